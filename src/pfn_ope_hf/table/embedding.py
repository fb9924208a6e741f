"""The parts of a `Table` that the network reads, with their texts embedded."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ..modeling import table as embedded
from ..modeling.columns import numbered, unit_weights
from ..modeling.limits import MAX_TEXTS_READ
from ..modeling.table import NO_RESPONSE, UNBOUNDED, Indices, Records
from .boilerplate import without_boilerplate
from .table import BASELINE, NO_CELL, Mask, Table

MOST_CANDIDATES = 8  # in one part. More would crowd the history out of a response's neighbours.

Describe = Callable[[list[str]], Records]


class Part(NamedTuple):
    """The baseline, some candidates and the history, on one reward."""

    candidates: list[int]  # their columns in the whole table
    history: list[int]
    rows: Indices  # of the whole table, in the network's order
    table: embedded.Table  # of a very large input, only the first of those rows


def with_evidence(table: Table, reward: str, column: int) -> Mask:
    """[n]: the candidate's rows on which a score, a signal or a past response says something."""
    history, scores = table.history(reward), table.rewards[reward].scores
    on_both_sides = [own[:, BASELINE] + own[:, column] for own in table.signals.values()]
    has_number = ~np.isnan([scores[:, BASELINE], scores[:, column], *on_both_sides]).all(0)
    return table.answered(column) & (has_number | (table.cells[:, history] != NO_CELL).any(1))


def embed(
    table: Table, reward: str, rows: Mapping[int, Mask], describe: Describe, cut_boilerplate: bool
) -> Iterator[Part]:
    """`rows` has those to read for each candidate. Candidates on the same rows, with the same signals, share a part."""
    history, alike = table.history(reward), defaultdict(list)
    for column, is_read in rows.items():
        signals = tuple(name for name, own in table.signals.items() if _is_of_use(own[is_read], column))
        alike[is_read.tobytes(), table.answered(column).tobytes(), signals].append(column)
    for (*_, signals), columns in alike.items():
        is_read = rows[columns[0]]
        size = MOST_CANDIDATES if is_read.sum() * (len(history) + MOST_CANDIDATES + 2) <= MAX_TEXTS_READ else 1
        for group in (columns[start : start + size] for start in range(0, len(columns), size)):
            ordered = _in_order(table, reward, is_read, group[0], history)
            part = _embedded(table, reward, group, history, ordered, signals, describe, cut_boilerplate)
            yield Part(group, history, ordered, part)


def _is_of_use(signal: embedded.Floats, column: int) -> bool:
    """Whether the candidate has it, and some other system too."""
    counts = (~np.isnan(signal)).sum(0)
    return bool(0 < counts[column] < counts.sum())


def _in_order(table: Table, reward: str, is_read: Mask, column: int, history: list[int]) -> Indices:
    rows = table.in_order(is_read).tolist()
    is_sampled = len(rows) > MAX_TEXTS_READ // (len(history) + 3)
    if (history or is_sampled) and not any(table.prompts):  # the first rows must be a random sample here too
        rows.sort(key=lambda row: zlib.crc32(table.units[row].encode()))
    if is_sampled:  # the network reads the first rows, so those that tell most lead
        rows.sort(key=np.isnan(table.rewards[reward].scores[:, [BASELINE, column]]).tolist().__getitem__)
    return np.array(rows, np.int64)


def _embedded(
    table: Table,
    reward: str,
    candidates: list[int],
    history: list[int],
    rows: Indices,
    signals: tuple[str, ...],
    describe: Describe,
    cut_boilerplate: bool,
) -> embedded.Table:
    """`describe` is called once, with each text once."""
    columns, compared = [BASELINE, *candidates, *history], 1 + len(candidates)
    read = rows[: MAX_TEXTS_READ // (len(columns) + 1)].tolist()
    systems, cells = [table.systems[column] for column in columns], np.ix_(read, columns)
    whole = [[system.responses[row] or "" for row in read] for system in systems]
    asked, answers = [table.prompts[row] for row in read], whole
    if cut_boilerplate:
        (asked,), answers = without_boilerplate([asked], sides=1), without_boilerplate(whole, compared)

    places: dict[str, int] = {}
    prompts, *responses = ([places.setdefault(text, len(places)) for text in texts] for texts in (asked, *answers))
    is_present = table.cells[cells] != NO_CELL
    is_present[:, :compared] = table.answered(candidates[0])[read, None]
    cases = numbered(  # a response that lost its boilerplate is no duplicate of one that never had it
        (system.cases[row], len(before) - len(after))
        for system, uncut, cut in zip(systems, whole, answers, strict=True)
        for row, before, after in zip(read, uncut, cut, strict=True)
    )
    cheap = np.array([table.signals[name][cells] for name in signals]).reshape(len(signals), *is_present.shape)
    return embedded.Table(
        records=describe(list(places)),
        prompts=np.array(prompts),
        responses=np.where(is_present, np.column_stack(responses), NO_RESPONSE),
        rewards=np.where(is_present, table.rewards[reward].gains[cells], np.nan),
        signals=np.moveaxis(cheap, 0, -1),
        cases=cases.reshape(len(systems), -1).T,
        weights=unit_weights([table.units[row] for row in rows.tolist()])[: len(read)],
        reward_range=table.rewards[reward].range_of_gains or UNBOUNDED,
    )
