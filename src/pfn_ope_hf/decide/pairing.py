"""A candidate's rows beside the baseline's, as arrays. A cell is a number here, which identical responses share."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..modeling.columns import numbered, unit_weights
from ..modeling.table import Floats, Indices
from ..table.templates import find_templates
from .entry import Entries, Entry
from .identity import Cell

BASELINE, CANDIDATE = 0, 1  # the two sides of a row
COPY_OF_A_PAST_SYSTEM = 0.95  # the share of a candidate's changed responses that one past system has scored


@dataclass(frozen=True)
class Pairing:
    """n rows and R rewards."""

    rows: Indices  # [n] -> the entry's
    cells: Indices  # [n, 2]
    known: Floats  # [R, n, 2]: NaN where a reward is not known before any draw
    failed: Floats  # [n]: the share of the candidate's calls that failed
    weights: Floats  # [n]: the rows of one prompt weigh 1 together
    units: Indices  # [n]: the prompt
    clusters: Indices  # [n]: as the user named them, or else the prompt
    templates: Indices | None  # [n]: groups that were found in the prompts' texts
    segments: dict[str, NDArray[np.bool_]]
    lots: Floats  # [n]: random numbers from 0 to 1, which candidates share so that they share the baseline's labels
    is_scored_apart: NDArray[np.bool_]  # [R, n]: False where the candidate takes the baseline's score, with its noise
    lacks_own_reward: NDArray[np.bool_]  # [n, 2]: on the first row that has the response


def pair_all(entries: Entries, seed: int) -> tuple[list[Pairing], list[Cell]]:
    """A pairing for each candidate, and the cell that each number stands for."""
    first, numbers = next(iter(entries.values())), dict[Cell, int]()
    shared = [_rewards_by_cell(own) for own in entries.values()]
    salt = name_of_the_draws(first, seed)
    templates = _templates(first) if first[0].rows.clusters is None and first[0].rows.scope == "population" else {}
    by_candidate = zip(*entries.values(), strict=True)
    return [_pair(own, shared, numbers, salt, templates) for own in by_candidate], list(numbers)


def name_of_the_draws(entries: Sequence[Entry], seed: int) -> str:
    """Other candidates get other draws, so that what earlier decisions have labelled has no bearing on this one's."""
    return hashlib.sha256(" ".join([str(seed), *sorted({entry.fingerprint for entry in entries})]).encode()).hexdigest()


def compared_systems(entries: Sequence[Entry]) -> int:
    """How many systems had the chance to pass by luck. A past system was picked from all of them, by its scores."""
    return len(entries) + any(map(_is_a_past_system, entries)) * (len(entries[0].rows.history) - 1)


def _is_a_past_system(entry: Entry) -> bool:
    rows = entry.rows
    changed = [row for row in entry.answered if not rows.is_unchanged(row)]
    copied = (
        sum(past.responses[row] == rows.target[row] and not np.isnan(past.rewards[row]) for row in changed)
        for past in rows.history
    )
    return max(copied, default=0) > COPY_OF_A_PAST_SYSTEM * len(changed)


def _rewards_by_cell(entries: Sequence[Entry]) -> dict[Cell, float]:
    sources = (
        source(entry) for source in (Entry.past_rewards, Entry.own_rewards, Entry.logged_rewards) for entry in entries
    )
    return {cell: entries[0].terms.sign * reward for source in sources for cell, reward in source.items()}


def _templates(entries: Sequence[Entry]) -> dict[str, int]:
    """By unit; empty where there are none."""
    prompts = {entry.rows.units[row]: entry.rows.prompts[row] for entry in entries for row in entry.compared}
    units = sorted(prompts, key=lambda unit: (prompts[unit], unit))
    found = find_templates([prompts[unit] for unit in units])
    return {} if found is None else dict(zip(units, found.tolist(), strict=True))


def _pair(
    entries: Sequence[Entry],
    shared: Sequence[dict[Cell, float]],
    numbers: dict[Cell, int],
    salt: str,
    templates: dict[str, int],
) -> Pairing:
    """`entries` and `shared` are by reward. `numbers` grows by the cells that are new."""
    entry, given = entries[0], entries[0].rows
    rows = np.array(sorted(entry.compared, key=lambda row: (given.units[row], given.logged[row], given.target[row])))
    cells = [(entry.logged_cell(row), entry.cell(row)) for row in rows]
    units, is_unchanged = [given.units[row] for row in rows], np.array([old == new for old, new in cells])
    own = np.array([np.column_stack([one.rows.rewards[rows], one.rows.labels[rows]]) for one in entries])
    borrowed = np.array([[[by_cell.get(cell, np.nan) for cell in pair] for pair in cells] for by_cell in shared])
    known = np.where(np.isnan(own), borrowed, own)
    is_scored_apart = ~is_unchanged | ~np.isnan(own).any(2) | (entry.failed[rows] > 0)
    for side, other in ((CANDIDATE, BASELINE), (BASELINE, CANDIDATE)):  # an unchanged response has its own row's reward
        known[..., side] = np.where(is_unchanged & np.isnan(own[..., side]), known[..., other], known[..., side])
    segments = np.array(entry.segments, object)[rows] if len(entry.segments) else np.empty(0)
    numbered_cells = np.array([[numbers.setdefault(cell, len(numbers)) for cell in pair] for pair in cells])
    is_asked = np.column_stack([np.ones(len(rows), bool), entry.failed[rows] < 1])
    return Pairing(
        rows=rows,
        cells=numbered_cells,
        known=known,
        failed=entry.failed[rows],
        weights=unit_weights(units),
        units=numbered(units),
        clusters=numbered((given.clusters or given.units)[row] for row in rows),
        templates=numbered(map(templates.get, units)) if templates else None,
        segments={str(name): segments == name for name in sorted(set(segments))},
        lots=_lots(units, salt),
        is_scored_apart=is_scored_apart,
        lacks_own_reward=is_asked & _is_first(numbered_cells) & np.isnan(own).any(0),
    )


def _is_first(cells: Indices) -> NDArray[np.bool_]:
    """[n, 2]: whether no earlier row has that cell on that side."""
    is_first = np.zeros(cells.shape, bool)
    for side in (BASELINE, CANDIDATE):
        is_first[np.unique(cells[:, side], return_index=True)[1], side] = True
    return is_first


def _lots(units: Sequence[str], salt: str) -> Floats:
    turns, lots = Counter[str](), []
    for unit in units:
        turns[unit] += 1
        digest = hashlib.sha256(f"{salt} {turns[unit]} {unit}".encode(errors="replace")).digest()
        lots.append(int.from_bytes(digest[:6]) / 2**48)
    return np.array(lots)
