"""Checks the arguments of `Estimator.decide`, before any label is bought."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..modeling.columns import as_ids, as_list, as_numbers, as_past_system, is_missing
from ..modeling.errors import InputError
from ..modeling.limits import MAX_CANDIDATES
from ..modeling.table import Floats
from ..result.diagnostics import Terms
from ..table.direction import is_lower_better
from ..table.rows import read_rows
from .entry import Entries, Entry
from .limits import MAX_TIMEOUT, MAX_WORKERS


def check_question(budget: Any, margin: Any, seed: Any) -> None:
    for name, number in (("budget", 0 if budget is None else budget), ("seed", seed)):
        if not isinstance(number, Integral) or isinstance(number, bool) or int(number) < 0:
            raise InputError(f"{name} is {number!r}. Pass a whole number of 0 or more.")
    if not isinstance(margin, Real) or not 0 <= float(margin) < math.inf:
        raise InputError(f"margin is {margin!r}. Pass the size of the loss that is tolerated, which is 0 or more.")


def check_calls(workers: Any, timeout: Any) -> None:
    if workers is not None and (not isinstance(workers, Integral) or not 0 < int(workers) <= MAX_WORKERS):
        raise InputError(f"workers is {workers!r}. Pass a whole number from 1 to {MAX_WORKERS}.")
    if not isinstance(timeout, Real) or not 0 < float(timeout) <= MAX_TIMEOUT:
        raise InputError(f"timeout is {timeout!r}. Pass the seconds that one call may take, up to {MAX_TIMEOUT:,}.")


def range_of(reward_range: Any, reward: str) -> Any:
    """`reward_range` is one for all rewards, or a dict of them."""
    return reward_range.get(reward) if isinstance(reward_range, Mapping) else reward_range


def stated_directions(minimise: Any, maximise: Any, rewards: Sequence[str]) -> dict[str, bool]:
    """By reward, whether lower is better."""
    stated: dict[str, bool] = {}
    for argument, names, is_lower in (("minimise", minimise, True), ("maximise", maximise, False)):
        for name in [names] if isinstance(names, str) else names:
            if name not in rewards:
                raise InputError(f"{argument} names {name!r}, and the rewards are {list(rewards)}. See require.")
            if stated.setdefault(name, is_lower) != is_lower:
                raise InputError(f"minimise and maximise both name {name!r}. Keep one.")
    return stated


@dataclass(frozen=True)
class DecisionData:
    """The data of a decision, as `Estimator.decide` takes and describes it."""

    prompts: Any
    logged_responses: Any
    rewards: Any
    candidates: Any
    candidate_rewards: Any = None
    history: Any = None
    signals: Any = None
    prompt_ids: Any = None
    clusters: Any = None
    fields: Any = None
    by: Any = None
    reward_range: Any = None
    scope: str = "population"
    random_subset: bool = False
    minimise: Collection[str] = ()
    maximise: Collection[str] = ()

    def entries(self, rewards: Sequence[str]) -> Entries:
        if not isinstance(self.candidates, Mapping) or not 0 < len(self.candidates) <= MAX_CANDIDATES:
            raise InputError(f'Pass 1 to {MAX_CANDIDATES} candidates, as a dict such as {{"small": responses}}.')
        own = {} if self.candidate_rewards is None else self.candidate_rewards
        if not isinstance(own, Mapping) or own.keys() - self.candidates.keys():
            raise InputError("candidate_rewards must be a dict whose keys are among those of candidates.")
        stated = stated_directions(self.minimise, self.maximise, rewards)
        entries = {}
        for reward in rewards:
            logged = self._column("rewards", self.rewards, reward, rewards)
            labels = {
                name: self._column(f"candidate_rewards[{name!r}]", own.get(name), reward, rewards)
                for name in self.candidates
            }
            is_lower = is_lower_better(reward, stated.get(reward), [logged, *labels.values()])
            terms = Terms(sign=-1.0 if is_lower else 1.0, is_direction_stated=reward in stated)
            history = self._history(reward, rewards, terms.sign)
            entries[reward] = [self._entry(name, reward, logged, labels[name], history, terms) for name in labels]
        return entries

    def _column(self, place: str, given: Any, reward: str, rewards: Sequence[str]) -> Floats:
        """From a DataFrame, a dict of columns or a dict for each row. A plain column is the first reward's."""
        n = len(as_list("prompts", self.prompts))
        if isinstance(given, Mapping) or hasattr(given, "columns"):
            columns = {str(name): column for name, column in given.items()}
        elif given is not None and any(isinstance(row, Mapping) for row in as_list(place, given, n)):
            rows = [row if isinstance(row, Mapping) else {} for row in as_list(place, given, n)]
            columns = {str(name): [row.get(name) for row in rows] for name in {name for row in rows for name in row}}
        else:
            return as_numbers(place, given if reward == rewards[0] else None, n)
        if columns and not columns.keys() & set(rewards):
            raise InputError(
                f"{place} has the columns {sorted(columns)}, and none of {list(rewards)}. Name them in require."
            )
        return as_numbers(f"{place}[{reward!r}]", columns.get(reward), n)

    def _history(self, reward: str, rewards: Sequence[str], sign: float) -> Any:
        """The past systems that have this reward."""
        if not isinstance(self.history, Mapping):
            return self.history
        systems = {}
        for name, past in self.history.items():
            responses, given, *signals = as_past_system(name, past)
            column = self._column(f"history[{name!r}] rewards", given, reward, rewards)
            if len(rewards) == 1 or not np.isnan(column).all():
                systems[name] = responses, sign * column, *signals
        return systems

    def _entry(self, name: str, reward: str, logged: Floats, labels: Floats, history: Any, terms: Terms) -> Entry:
        responses = as_list(f"candidates[{name!r}]", self.candidates[name], len(logged))
        answered = np.array([not is_missing(response) for response in responses])
        texts = [response if given else "" for response, given in zip(responses, answered, strict=True)]
        ends, sign = range_of(self.reward_range, reward), terms.sign
        try:
            rows = read_rows(
                self.prompts,
                self.logged_responses,
                sign * logged,
                texts,
                np.where(answered, sign * labels, np.nan),
                self.prompt_ids,
                [-end for end in reversed(ends)] if sign < 0 and ends is not None else ends,
                history=history,
                signals=_own(self.signals, name),
                scope=self.scope,
                clusters=self.clusters,
                fields=self.fields,
                needs_rewards=False,
            )
        except InputError as error:
            message = str(error).replace("target_responses", f"candidates[{name!r}]")
            raise InputError(message.replace("target_rewards", f"candidate_rewards[{name!r}]")) from None
        if len({rows.units[row] for row in np.flatnonzero(rows.in_log & answered)}) < 2:
            raise InputError(f"candidates[{name!r}] answers under 2 of the log's prompts. Leave it out.")
        entry = Entry(name, rows, 1.0 * ~answered, terms, self._segments(len(logged)))
        return replace(entry, rows=rows.only(answered)) if self.random_subset else entry

    def _segments(self, n: int) -> list[str]:
        if self.by is None:
            return []
        return as_ids(
            ["(blank)" if is_missing(name) or name == "" else name for name in as_list("by", self.by, n)], n, "by"
        )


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
