"""Preferences. A candidate's reward is its result against the baseline's response: 1, 0.5 for a tie, or 0.

So the baseline has 0.5 on every row, and a gain over it is a win rate above one half.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..modeling.errors import InputError
from ..storage.labels import PREFERENCE, TIE
from ..table.identity import Cell, has_text, is_not_run
from ..table.table import BASELINE, NO_CELL, Reward, Table
from .prediction import Prediction, Predictor
from .requests import COMPARE, Request
from .runs import Runs


def with_preference(table: Table) -> Table:
    """A preference belongs to its pair, so no file or past system has one, and only equal pairs share a cell."""
    has_cell, scores = table.cells != NO_CELL, np.full(table.cells.shape, np.nan)
    scores[has_cell[:, BASELINE], BASELINE] = TIE
    pairs = table.cells * (table.cells.max() + 2) + table.cells[:, [BASELINE]]
    cells = np.where(has_cell, np.unique(pairs, return_inverse=True)[1].reshape(pairs.shape), NO_CELL)
    return replace(table, cells=cells, rewards={**table.rewards, PREFERENCE: Reward(scores, range=(0.0, 1.0))})


def runs_to_compare(requests: Sequence[Request], baseline: str) -> list[Request]:
    """Those that must be made before these requests have both of their responses."""
    return [
        replace(request, system=system, cell=Cell(request.cell.case, response), needs=(), is_shown_second=False)
        for request in requests
        if request.kind == COMPARE
        for system, response in ((baseline, request.cell.opponent or ""), (request.system, request.cell.response))
        if is_not_run(response)
    ]


def with_responses(pair: Cell, runs: Runs) -> Cell:
    """From the runs that have been made. One that failed keeps its placeholder."""

    def response(text: str) -> str:
        if not (is_not_run(text) and (stored := runs.stored.get(Cell(pair.case, text).id))) or stored.run.error:
            return text
        if stored.run.response is None:
            raise InputError(f"{stored.system} returned no response, and a comparison needs one. Return it.")
        return stored.run.response

    return pair if pair.opponent is None else Cell(pair.case, response(pair.response), response(pair.opponent))


def foregone_result(pair: Cell) -> float | None:
    """Identical responses tie, and a run that failed loses. None where someone must compare them."""
    is_answered, is_opposed = has_text(pair.response), has_text(pair.opponent or "")
    if is_answered and is_opposed and pair.response != pair.opponent:
        return None
    return TIE + (is_answered - is_opposed) / 2


def predicting_preferences(predictor: Predictor) -> Predictor:
    """It is shown each comparison as two scores, 1 for the winner and 0 for the loser."""

    def predict(table: Table, reward: str) -> list[Prediction]:
        if reward != PREFERENCE:
            return predictor(table, reward)
        scores = table.rewards[reward].scores.copy()
        counts = (~np.isnan(results := scores[:, table.candidates])).sum(1)
        scores[:, BASELINE] = np.where(counts, 1 - np.nansum(results, 1) / np.maximum(counts, 1), np.nan)
        return [_as_a_result(one) for one in predictor(table.with_scores(reward, scores), reward)]

    return predict


def _as_a_result(scores: Prediction) -> Prediction:
    results = np.clip(TIE + (scores.rewards - scores.rewards[:, [BASELINE]]) / 2, 0, 1)
    return Prediction(results, scores.deviations, np.nan)
