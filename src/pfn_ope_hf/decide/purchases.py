"""Buys labels from a scorer within a budget. A failure is kept apart, and never becomes a reward."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import takewhile
from typing import Protocol

from ..modeling.errors import InputError
from ..modeling.limits import MAX_MAGNITUDE, is_outside
from ..table.direction import may_be_a_loss
from .identity import Cell
from .ledger import OWN_FIELDS, Ledger
from .requests import Failure, Label, Request, Rewards, Score

FAILURES_IN_A_ROW = 5  # after which the scorer is taken to be down, and the rest of the budget is kept
SKIPPED = "a rater skipped it"


class Scorer(Protocol):
    is_by_people: bool  # its answers come between runs, so each run of the command carries on the one before
    workers: int  # requests that it answers at once

    def begin(self, ledger: Ledger, cells_by_id: Callable[[], dict[str, Cell]], rewards: Sequence[str]) -> None:
        """Before the first request. `rewards` are those that it must give."""

    def score(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Score | Failure]]:
        """In any order, taking each request only when it can start. People leave out what they have yet to score."""

    def end(self, waiting: Sequence[Request]) -> str:
        """After the last. Says what the user must do about the requests that were left out."""
        return ""


@dataclass
class Purchases:
    """Saved labels count towards the budget as they did when bought, so a resumed run takes the same course."""

    scorer: Scorer
    budget: int | None
    ledger: Ledger
    ranges: Mapping[str, tuple[float, float] | None] = field(default_factory=dict)  # by reward, where one is stated
    void_scores: Collection[float] = ()
    wanted: Sequence[str] = ()  # the rewards that the scorer must give; a plain number stands for the only one
    given: set[str] = field(default_factory=set)  # those that it has given
    labels: list[Label] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    waiting: list[Request] = field(default_factory=list)  # for people
    used: int = 0  # of the budget
    calls: int = 0  # of the scorer, in this run
    reused: int = 0  # labels that an earlier run paid for
    prepaid: int = 0  # saved labels that cost nothing, since `used` holds them, or rechecks in their place
    is_down: bool = False
    is_direction_stated: bool = False  # of the first reward
    _obtained: dict[str, Rewards] = field(default_factory=dict)  # by `Request.id`; empty for a failure
    _failed_draws: Counter[str] = field(default_factory=Counter)  # by system
    _failures_in_a_row: int = 0

    @property
    def remaining(self) -> float:
        budget = math.inf if self.budget is None else self.budget
        return 0 if self.is_down else budget - self.used - len(self.waiting)

    def cost(self, requests: Sequence[Request]) -> int:
        new = self._new(requests)
        return len(new) - min(sum(map(self._is_saved, new)), self.prepaid)

    def affordable(self, requests: Sequence[Request]) -> Sequence[Request]:
        """The longest beginning that the budget allows."""
        return requests[
            : bisect_right(range(1, len(requests) + 1), self.remaining, key=lambda n: self.cost(requests[:n]))
        ]

    def buy(self, requests: Sequence[Request]) -> list[Rewards] | None:
        """The rewards, with none where the scorer failed or was down; None if people have yet to give some."""
        new = self._new(requests)
        unsaved = [request for request in new if not self._is_saved(request)]
        for request in filter(self._is_saved, new):
            self._reuse(request)
        for request, outcome in self.scorer.score(takewhile(lambda _: not self.is_down, unsaved)):
            self._receive(request, outcome)
        if self.scorer.is_by_people:
            self.waiting += [request for request in unsaved if request.id not in self._obtained]
        for request in new:
            if rewards := self._numbers(request):
                self.given |= rewards.keys()
                self.labels.append(Label(*(getattr(request, one.name) for one in fields(request)), rewards=rewards))
        if {request.id for request in self.waiting} & {request.id for request in requests}:
            return None
        for request in filter(self._numbers, requests):
            self.ledger.add_draw(request)
        return list(map(self._numbers, requests))

    def keep_only(self, requests: Mapping[Request, str]) -> None:
        """The saved labels are stale. The scores with these ids, just bought, are the first of their cells."""
        fresh = {request: self._obtained[id] for request, id in requests.items()}
        self.ledger.supersede()
        self._obtained = {request.id: rewards for request, rewards in fresh.items()}
        for request, rewards in fresh.items():
            self.ledger.add(request, rewards)

    def _numbers(self, request: Request) -> Rewards:
        return {name: reward for name, reward in self._obtained.get(request.id, {}).items() if not math.isnan(reward)}

    def _is_saved(self, request: Request) -> bool:
        return request.id in self.ledger.rewards and self.ledger.rewards[request.id].keys() >= set(request.needs)

    def _new(self, requests: Sequence[Request]) -> list[Request]:
        asked = {request.id for request in self.waiting}
        first = {one.id: one for one in reversed(requests)}
        return [
            one for one in requests if first[one.id] is one and one.id not in self._obtained and one.id not in asked
        ]

    def _reuse(self, request: Request) -> None:
        rewards = self._obtained[request.id] = self.ledger.rewards[request.id]
        if fault := self._fault(rewards):
            raise InputError(f"{self.ledger.path}: the label {request.id} is wrong: {fault}. Correct it.")
        self.failures += [SKIPPED] * any(map(math.isnan, rewards.values()))
        self._failures_in_a_row = 0  # or a rerun would meet its earlier failures one after another
        self.used += not self.prepaid
        self.prepaid = max(self.prepaid - 1, 0)
        self.reused += 1

    def _receive(self, request: Request, outcome: Score | Failure) -> None:
        self.used, self.calls = self.used + 1, self.calls + 1
        rewards, cause = ({}, outcome.cause) if isinstance(outcome, Failure) else self._named(outcome.reward, request)
        self._obtained[request.id] = rewards
        if isinstance(outcome, Score) and rewards:
            self.ledger.add(request, rewards, outcome.notes, self._failed_draws[request.drawn_for])
            self.failures += [SKIPPED] * any(map(math.isnan, rewards.values()))
        if cause:
            self.failures.append(cause)
            self._failed_draws[request.drawn_for] += not request.is_recheck
        self._failures_in_a_row = self._failures_in_a_row + 1 if cause else 0
        self.is_down |= self._failures_in_a_row >= FAILURES_IN_A_ROW

    def _named(self, given: float | Rewards, request: Request) -> tuple[Rewards, str]:
        """The rewards under the names that the decision has for them, and what is wrong with them."""
        if not isinstance(given, Mapping):
            if len(self.wanted) > 1:
                return {}, f"it returned one number, where a dict of {', '.join(self.wanted)} is needed"
            given = {self.wanted[0]: given}
        names = {name.casefold(): name for name in self.ledger.names}
        rewards = {names.get(name.casefold(), name): reward for name, reward in given.items()}
        if list(names) == ["reward"] and len(rewards) == 1:  # the decision has no name of its own for it
            if may_be_a_loss(name := next(iter(rewards))) and not self.is_direction_stated:
                words = "higher may not be better for its score. Name that with --require (in Python, require)"
                return {}, Failure.quoting(words, name, [request]).cause
            rewards = dict(zip(self.ledger.names, rewards.values(), strict=True))
        required = {name: rewards[name] for name in self.ledger.names if name in rewards}
        if fault := self._fault(required):
            return {}, fault
        others = {name: reward for name, reward in rewards.items() if name not in OWN_FIELDS and math.isfinite(reward)}
        lacking = [name for name in (request.needs if required else self.wanted) if name not in required]
        words = f"it returned no number for {', '.join(lacking)}" + ", only for" * bool(given)
        cause = Failure.quoting(words, ", ".join(given), [request]).cause if lacking else ""
        return (required and required | others), cause

    def _fault(self, rewards: Rewards) -> str:
        for name, reward in rewards.items():
            if abs(reward) > MAX_MAGNITUDE:
                return f"it gave {reward}"
            if reward in self.void_scores:
                return f"it gave {reward:g}, which is a --void-score"
            if (ends := self.ranges.get(name)) and is_outside(reward, *ends):
                return f"{reward:g} is outside the reward's range, {ends[0]:g} to {ends[1]:g}"
        return ""
