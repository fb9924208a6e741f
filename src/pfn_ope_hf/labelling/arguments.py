"""Checks the arguments of `Estimator.decide`, before any label is bought."""

import math
from collections import defaultdict
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..modeling.columns import as_list, is_missing
from ..modeling.errors import InputError
from ..modeling.limits import MAX_CANDIDATES
from ..result.diagnostics import Terms
from ..result.failed_calls import FailedCalls
from ..table.rows import Rows, read_rows
from .entry import Entry
from .limits import MAX_TIMEOUT, MAX_WORKERS


def check_question(scorer: Any, budget: Any, margin: Any, seed: Any) -> None:
    if not callable(scorer):
        raise InputError(f"scorer has the type {type(scorer).__name__}. Pass a function of a prompt and a response.")
    for name, number in (("budget", budget), ("seed", seed)):
        if not isinstance(number, Integral) or isinstance(number, bool) or int(number) < 0:
            raise InputError(f"{name} is {number!r}. Pass a whole number of 0 or more.")
    if not isinstance(margin, Real) or not 0 <= float(margin) < math.inf:
        raise InputError(f"margin is {margin!r}. Pass the size of the loss that is tolerated, which is 0 or more.")


def check_calls(workers: Any, timeout: Any) -> None:
    if workers is not None and (not isinstance(workers, Integral) or not 0 < int(workers) <= MAX_WORKERS):
        raise InputError(f"workers is {workers!r}. Pass a whole number from 1 to {MAX_WORKERS}.")
    if not isinstance(timeout, Real) or not 0 < float(timeout) <= MAX_TIMEOUT:
        raise InputError(f"timeout is {timeout!r}. Pass the seconds that one call may take, up to {MAX_TIMEOUT:,}.")


def read_candidates(
    prompts: Any,
    logged: Any,
    rewards: Any,
    candidates: Any,
    history: Any,
    signals: Any,
    is_random_subset: bool,
    optional: Mapping[str, Any],
) -> list[Entry]:
    """`optional` holds further arguments of `read_rows`."""
    if not isinstance(candidates, Mapping) or not 0 < len(candidates) <= MAX_CANDIDATES:
        raise InputError(f'Pass 1 to {MAX_CANDIDATES} candidates, as a dict such as {{"small": responses}}.')
    entries = []
    for name, column in candidates.items():
        responses = as_list(f"candidates[{name!r}]", column, len(as_list("prompts", prompts)))
        answered = np.array([not is_missing(response) for response in responses])
        texts = [response if given else "" for response, given in zip(responses, answered, strict=True)]
        try:
            rows = read_rows(prompts, logged, rewards, texts, history=history, signals=_own(signals, name), **optional)
        except InputError as error:
            raise InputError(str(error).replace("target_responses", f"candidates[{name!r}]")) from None
        failed = FailedCalls() if is_random_subset or answered.all() else _failed_calls(rows, answered)
        if not answered.all():
            rows = rows.only(answered)
            if rows.scored_units < 2:
                raise InputError(f"candidates[{name!r}] answers under 2 prompts with a logged reward. Leave it out.")
        entries.append(Entry(name, rows, failed, Terms()))
    return entries


def _failed_calls(rows: Rows, answered: NDArray[np.bool_]) -> FailedCalls:
    """Each prompt weighs the same, however many rows it has."""
    by_unit = defaultdict(list)
    for row in np.flatnonzero(rows.in_log):
        by_unit[rows.units[row]].append(row)
    share = float(np.mean([1 - answered[own].mean() for own in by_unit.values()]))
    never = [rows.rewards[own] for own in by_unit.values() if not answered[own].any()]
    logged = tuple(math.nan if np.isnan(rewards).all() else float(np.nanmean(rewards)) for rewards in never)
    return FailedCalls(share, len(by_unit), logged)


def _own(signals: Any, candidate: str) -> dict[str, Any] | None:
    """The signals as `estimate` takes them, for one candidate."""
    if signals is None:
        return None
    try:
        return {name: (logged, by_candidate[candidate]) for name, (logged, by_candidate) in signals.items()}
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InputError(
            f"signals has no scores for {candidate!r}. Pass {{name: (logged_scores, {{candidate: scores}})}}."
        ) from None
