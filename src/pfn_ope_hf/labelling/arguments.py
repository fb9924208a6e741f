"""Checks the arguments of `Estimator.decide`, before any label is bought."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..modeling.columns import as_list, is_missing
from ..modeling.errors import InputError
from ..modeling.limits import MAX_CANDIDATES
from ..modeling.rows import read_rows
from ..result.diagnostics import Terms
from ..result.failed_calls import FailedCalls
from .decide import Entry


def check_question(scorer: Any, budget: Any, margin: Any, seed: Any) -> None:
    if not callable(scorer):
        raise InputError(f"scorer has the type {type(scorer).__name__}. Pass a function of a prompt and a response.")
    for name, number in (("budget", budget), ("seed", seed)):
        if not isinstance(number, Integral) or isinstance(number, bool) or int(number) < 0:
            raise InputError(f"{name} is {number!r}. Pass a whole number of 0 or more.")
    if not isinstance(margin, Real) or not 0 <= float(margin) < math.inf:
        raise InputError(f"margin is {margin!r}. Pass the size of the loss that is tolerated, which is 0 or more.")


def read_candidates(
    prompts: Any, logged: Any, rewards: Any, candidates: Any, history: Any, signals: Any, optional: Mapping[str, Any]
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
        if not answered.all():
            rows = rows.only(answered)
            if len({rows.units[row] for row in rows.used if not np.isnan(rows.rewards[row])}) < 2:
                raise InputError(f"candidates[{name!r}] answers under 2 prompts with a logged reward. Leave it out.")
        entries.append(Entry(name, rows, FailedCalls.of(rows, int((~answered).sum()), int(answered.sum())), Terms()))
    return entries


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
