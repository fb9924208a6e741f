"""A caller's history and cheap signals, checked and turned into plain columns."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..modeling.columns import as_list, as_numbers, as_past_system, is_missing
from ..modeling.errors import InputError
from ..modeling.limits import MAX_HISTORY, MAX_SIGNALS
from ..modeling.table import Floats
from .cases import Case
from .columns import as_texts


@dataclass(frozen=True)
class PastRows:
    """A past system's columns, in the caller's order. A missing response is empty, and has no reward."""

    name: str
    responses: list[str]
    present: NDArray[np.bool_]
    rewards: Floats
    signals: dict[str, Floats]
    cases: list[Case]


def read_history(history: Any, cases: list[Case]) -> list[PastRows]:
    if history is None:
        return []
    if not isinstance(history, Mapping):
        raise InputError(
            f'history has the type {type(history).__name__}. Pass a dict such as {{"march": (responses, rewards)}}.'
        )
    if len(history) > MAX_HISTORY:
        raise InputError(f"history has {len(history):,} systems, and the limit is {MAX_HISTORY}. Pass the latest ones.")
    return [_read_system(str(name), entry, cases) for name, entry in history.items()]


def in_order_of_content(history: list[PastRows], cases: list[Case]) -> list[PastRows]:
    """The order depends on the systems' texts: neither on the caller's order, nor on any reward."""

    def content(past: PastRows) -> tuple[int, str]:
        rows = zip(cases, past.responses, strict=True)
        return sum(zlib.crc32(f"{case.prompt}\0{response}".encode()) for case, response in rows), past.name

    return sorted(history, key=content)


def _read_system(name: str, entry: Any, cases: list[Case]) -> PastRows:
    place, n = f"history[{name!r}]", len(cases)
    entry = as_past_system(name, entry)
    responses = as_list(f"{place} responses", entry[0], n)
    rewards = as_numbers(f"{place} rewards", entry[1], n)
    present = np.array([not is_missing(response) for response in responses])
    rewards[~present] = np.nan
    if np.isnan(rewards).all():
        raise InputError(f"{place} has no response with a reward. Score some of its responses, or leave it out.")
    kept = [response if is_there else "" for response, is_there in zip(responses, present, strict=True)]
    texts = as_texts(f"{place} responses", kept)
    signals = _named(f"{place} signals", entry[2] if len(entry) == 3 else None, '{"judge": scores}')
    scores = {signal: as_numbers(f"{place} signals[{signal!r}]", column, n) for signal, column in signals.items()}
    return PastRows(name, texts, present, rewards, scores, cases)


def read_signals(signals: Any, judge: Floats | None, n: int) -> dict[str, Floats]:
    """Each signal as [2, n]: the log and the target. `judge` is the one called judge_score."""
    sides = {} if judge is None else {"judge_score": judge}
    for name, pair in _named("signals", signals, '{"judge": (logged_scores, target_scores)}').items():
        if name in sides:
            raise InputError("signals has judge_score, which logged_judge_scores gives too. Pass it in one way.")
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(f"signals[{name!r}] is not a pair. Pass (logged_scores, target_scores).")
        sides[name] = np.stack([as_numbers(f"signals[{name!r}]", scores, n) for scores in pair])
    return sides


def with_past_signals(sides: dict[str, Floats], history: list[PastRows], n: int) -> dict[str, Floats]:
    """From [2, n] to [systems, n]: the log, the target and then the history."""
    if len(sides) > MAX_SIGNALS:
        raise InputError(f"There are {len(sides)} signals, and the limit is {MAX_SIGNALS}. Pass the best ones.")
    for past in history:
        if unknown := sorted(past.signals.keys() - sides.keys()):
            raise InputError(
                f"history[{past.name!r}] has the signal {unknown[0]!r}, which the candidate lacks. "
                "Pass it in signals too, or leave it out."
            )
    absent = np.full(n, np.nan)
    return {name: np.vstack([sides[name], *(p.signals.get(name, absent) for p in history)]) for name in sorted(sides)}


def _named(place: str, columns: Any, example: str) -> dict[str, Any]:
    if columns is not None and not isinstance(columns, Mapping):
        raise InputError(f"{place} has the type {type(columns).__name__}. Pass a dict such as {example}.")
    return {str(name): column for name, column in (columns or {}).items()}
