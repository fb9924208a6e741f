"""The parts of a `Table` that the network reads, with their texts embedded."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ..modeling import table as embedded
from ..modeling.columns import describe_references, numbered, unit_weights
from ..modeling.limits import MAX_TEXTS_READ
from ..modeling.table import NO_RESPONSE, UNBOUNDED, Indices, Records
from .boilerplate import without_boilerplate
from .cases import REFERENCE, part_of, value_text
from .table import BASELINE, NO_CELL, Mask, Table

NEARLY_ALL, LONGEST_ANSWER = 0.9, 40  # of the rows; characters of an answer that a system may well get exactly right
# In one part. More candidates would crowd the history out of a response's neighbours, unless there is little of it.
MOST_CANDIDATES, MOST_SYSTEMS = 8, 16

Describe = Callable[[list[str]], Records]


class Reading(NamedTuple):
    """What a checkpoint takes."""

    cuts_boilerplate: bool
    reads_references: bool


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


def embed(table: Table, reward: str, rows: Mapping[int, Mask], describe: Describe, reading: Reading) -> Iterator[Part]:
    """`rows` has those to read for each candidate. Candidates on the same rows, with the same signals, share a part."""
    history, alike = table.history(reward), defaultdict(list)
    for column, is_read in rows.items():
        signals = tuple(name for name, own in table.signals.items() if _is_of_use(own[is_read], column))
        alike[is_read.tobytes(), table.answered(column).tobytes(), signals].append(column)
    for (*_, signals), columns in alike.items():
        is_read = rows[columns[0]]
        most = max(MOST_CANDIDATES, MOST_SYSTEMS - 1 - len(history))
        size = most if is_read.sum() * (len(history) + min(most, len(columns)) + 2) <= MAX_TEXTS_READ else 1
        for group in (columns[start : start + size] for start in range(0, len(columns), size)):
            ordered = _in_order(table, reward, is_read, group[0], history)
            part = _embedded(table, reward, group, history, ordered, signals, describe, reading)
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
    reading: Reading,
) -> embedded.Table:
    """`describe` gets each text once. Where no response has a text, it gets none, so that no encoder is loaded."""
    columns, compared = [BASELINE, *candidates, *history], 1 + len(candidates)
    read = rows[: MAX_TEXTS_READ // (len(columns) + 1)].tolist()
    systems, cells = [table.systems[column] for column in columns], np.ix_(read, columns)
    lacks_text = table.lacks_text[cells]
    whole = [
        ["" if lacks else system.responses[row] or "" for row, lacks in zip(read, own, strict=True)]
        for system, own in zip(systems, lacks_text.T.tolist(), strict=True)
    ]
    asked, answers = [table.prompts[row] for row in read], whole
    if reading.cuts_boilerplate:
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
    has_texts = (is_present & ~lacks_text).any()
    references = _references(table, read, whole) if reading.reads_references and has_texts else []
    return embedded.Table(
        records=describe(list(places)) if has_texts else np.zeros(len(places), describe([]).dtype),
        prompts=np.array(prompts),
        responses=np.where(is_present, np.column_stack(responses), NO_RESPONSE),
        rewards=np.where(is_present, table.rewards[reward].gains[cells], np.nan),
        signals=np.moveaxis(cheap, 0, -1),
        cases=cases.reshape(len(systems), -1).T,
        weights=unit_weights([table.units[row] for row in rows.tolist()])[: len(read)],
        reward_range=table.rewards[reward].range_of_gains or UNBOUNDED,
        references=describe_references(describe, references) if any(references) else None,
        lacks_text=lacks_text if lacks_text.any() else None,
    )


def _references(table: Table, rows: list[int], responses: list[list[str]]) -> list[list[str]]:
    """Each row's. None counts if they are one system's own responses, since likeness to those is no merit."""

    def texts(value: object) -> list[str]:
        values = value if isinstance(value, list | tuple | np.ndarray) else [value]
        return [text for one in values if (text := value_text(one))]

    cases = (table.systems[BASELINE].cases[row] for row in rows)
    parts = (case.parts.items() if case.fields else () for case in cases)
    found = [[text for name, value in own if part_of(name) == REFERENCE for text in texts(value)] for own in parts]
    for own in responses if any(found) else ():
        is_copy = [
            len(one) > LONGEST_ANSWER and one.strip() in known for one, known in zip(own, found, strict=True) if known
        ]
        if np.mean(is_copy) > NEARLY_ALL:
            return []
    return found
