"""Any scorer as a signal: it is called on every response once, and its scores are cached."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from ..amounts import counted
from ..experiment.requests import Failure, Request
from ..modeling.errors import InputError
from ..storage.cache import ScratchCache, TextCache
from ..table.checking import check_signals
from ..table.table import NO_CELL, Table
from .scorer import Scorer

FAILURES_FROM_THE_START = 10  # after which a signal's scorer is taken to be broken


class SignalScorer(NamedTuple):
    scorer: Scorer
    version: str  # changes with its scores


def with_signals(
    table: Table, scorers: Mapping[str, SignalScorer], cache: bool, progress: bool, warn: Callable[[str], object]
) -> Table:
    """A scorer that returns a dict gives a signal for each key. Where it fails, the signal has a gap."""
    signals, has_text = dict(table.signals), (table.cells != NO_CELL) & ~table.lacks_text
    numbers, first = np.unique(table.cells[has_text], return_index=True)
    cells = [table.cell(*place) for place in np.argwhere(has_text)[first].tolist()] if scorers else []
    for name, own in scorers.items():
        requests = [Request(name, cell, round=0, chance=1.0) for cell in cells]
        scores = _scores(name, own, requests, TextCache() if cache else ScratchCache(), progress, warn)
        for key in dict.fromkeys(key for one in scores for key in one):
            by_cell = np.full(table.cells.max() + 2, np.nan)  # the last is for `NO_CELL`
            by_cell[numbers] = [one.get(key, np.nan) for one in scores]
            signals[f"{name} {key}".strip()] = by_cell[table.cells]
    check_signals(signals)
    return replace(table, signals=dict(sorted(signals.items())))


def _scores(
    name: str,
    signal: SignalScorer,
    requests: list[Request],
    cache: TextCache | ScratchCache,
    progress: bool,
    warn: Callable[[str], object],
) -> list[dict[str, float]]:
    keys = {one.id: hashlib.sha256(f"signal {signal.version} {one.id}".encode()).digest() for one in requests}
    saved, failures, scored = cache.get(list(keys.values())), list[str](), 0
    new = [request for request in requests if keys[request.id] not in saved]
    for request, found in tqdm(signal.scorer.score(new), name, len(new), leave=False, disable=not (progress and new)):
        if isinstance(found, Failure):
            failures.append(found.cause)
            if not scored and len(failures) >= min(FAILURES_FROM_THE_START, len(requests)) and not saved:
                raise InputError(f"the signal {name} fails on every response (first: {failures[0]}). Mend it.")
        else:
            given = found.reward if isinstance(found.reward, Mapping) else {"": found.reward}
            saved[keys[request.id]] = json.dumps(
                {key: one for key, one in given.items() if math.isfinite(one)}
            ).encode()
            cache.put([(keys[request.id], saved[keys[request.id]])])
            scored += 1
    if failures:
        warn(f"the signal {name} has no score for {counted(len(failures), 'response')} (first: {failures[0]}).")
    return [json.loads(saved.get(keys[request.id], b"{}")) for request in requests]
