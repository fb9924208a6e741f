"""Scores that a sheet, a labels file or a candidate's own file holds, as draws of an experiment."""

from collections import Counter

import numpy as np

from ..modeling.table import Floats, Indices
from ..table.table import BASELINE, Mask, Table
from .candidate import CANDIDATE, Candidate
from .sequential_test import SequentialTest


def has_known_draws(table: Table, column: int) -> bool:
    """Whether a sheet or a labels file says which of the candidate's rows were drawn."""
    draws = table.draws
    return bool(draws and (draws.rounds[:, column].any() or not np.isnan(draws.chances[:, column]).all()))


def drawn_rounds(table: Table, reward: str) -> Indices:
    """[n, S]: the round in which a cell was drawn; 0 for one that was known anyway, or is open.

    Where no sheet says so, the rows on which both the baseline and a candidate are scored count as an even draw.
    """
    own = table.rewards[reward]
    is_scored = ~np.isnan(own.scores)
    was_sought = is_scored if own.scorer_failed is None else is_scored | own.scorer_failed
    rounds = np.zeros(is_scored.shape, int) if table.draws is None else table.draws.rounds * was_sought
    for column in table.candidates:
        is_answered = table.answered(column)
        on_both_sides = is_answered & was_sought[:, column] & is_scored[:, BASELINE]
        if not has_known_draws(table, column) and is_scored[:, column].any():
            side = BASELINE if is_scored[is_answered, column].all() else column
            if not is_scored[is_answered, side].all():
                rounds[on_both_sides, side] = np.maximum(rounds[on_both_sides, side], 1)
    others = table.with_scores(reward, np.where(rounds > 0, np.nan, own.scores)).shared_scores(reward)
    is_a_tie = np.any([table.is_unchanged(column) & is_scored[:, column] for column in table.candidates], 0)
    is_kept = ~np.isnan(others) | (is_a_tie[:, None] & (table.cells == table.cells[:, [BASELINE]]))
    return rounds * ~is_kept * table.is_compared[:, None]


def tell_sample(test: SequentialTest, table: Table, rounds: Indices) -> None:
    """`table` has the scores that `test` began without. It takes them round by round, as if it had drawn them."""
    (reward,) = test.question.rewards
    gains, is_drawn = table.rewards[reward].gains, rounds > 0
    round_of_cell = np.zeros(len(test.labels.was_asked), int)
    round_of_cell[table.cells[is_drawn]] = rounds[is_drawn]
    is_scored = is_drawn & ~np.isnan(gains)
    totals, counts = (
        np.bincount(table.cells[is_scored], part, len(round_of_cell)) for part in (gains[is_scored], None)
    )
    by_cell = totals / np.where(counts, counts, np.nan)
    by_candidate = [_put_first(candidate, table, rounds, round_of_cell) for candidate in test.candidates]
    for round in np.unique(round_of_cell[round_of_cell > 0]):
        cells = np.flatnonzero(round_of_cell == round)
        rows_drawn = {place: min(own[round], test.candidates[place].left) for place, own in enumerate(by_candidate)}
        test.record(rows_drawn, cells.tolist(), by_cell[None, cells])


def _put_first(candidate: Candidate, table: Table, rounds: Indices, round_of_cell: Indices) -> Counter[int]:
    """Moves its drawn rows to the front of its queue, and counts them by round. Failures join `round_of_cell`."""
    queue, is_needed = candidate.queue, candidate.is_needed[0]
    chances: Floats = np.full(len(is_needed), np.nan)
    if table.draws:
        chances = table.draws.chances[candidate.rows, candidate.column]
    own_rounds = rounds[candidate.rows][:, [BASELINE, candidate.column]]
    is_complete: Mask = ((round_of_cell[candidate.cells] > 0) | ~is_needed).all(1)
    is_its_own = (own_rounds[:, CANDIDATE] > 0) | ~np.isnan(chances)
    if not is_its_own.any() and not is_needed[:, CANDIDATE].any():  # the baseline's scores are the sample
        is_its_own = own_rounds[:, BASELINE] > 0
    rows = queue[(is_its_own & is_complete)[queue]]
    # A response that was drawn once may stand on several rows, of which one counts.
    cells = np.where(is_needed[rows, CANDIDATE], *candidate.cells[rows].T[::-1])
    _, first, repeats = np.unique(cells, return_index=True, return_counts=True)
    rows = rows[first]
    candidate.chances[rows] = np.where(np.isnan(chances[rows]), 1 / max(len(queue), 1) / repeats, chances[rows])
    row_rounds = (round_of_cell[candidate.cells] * is_needed)[rows].max(1, initial=1)

    rest = queue[~np.isin(queue, rows)]
    failures = table.draws.failures[BASELINE] + table.draws.failures[candidate.column] if table.draws else 0
    failed = rest[~is_complete[rest]][: failures * bool(len(rows))]  # the next in the queue stand in for them
    open_cells = candidate.cells[failed][is_needed[failed]]
    round_of_cell[open_cells[round_of_cell[open_cells] == 0]] = last = row_rounds.max(initial=1)
    rows, row_rounds = np.concatenate([rows, failed]), np.concatenate([row_rounds, np.full(len(failed), last)])
    candidate.queue = np.concatenate([rows[np.argsort(row_rounds, kind="stable")], rest[~np.isin(rest, failed)]])
    return Counter(row_rounds.tolist())
