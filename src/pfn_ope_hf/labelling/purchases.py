"""Buys labels from a scorer within a budget. A failure is kept apart, and never becomes a reward."""

import math
import os
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Protocol

from ..modeling.errors import InputError
from ..modeling.limits import MAX_MAGNITUDE, is_outside
from .identity import Cell
from .ledger import Ledger
from .requests import Failure, Label, Request, Score

FAILURES_IN_A_ROW = 5  # after which the scorer is taken to be down, and the rest of the budget is kept
SHOWN_CHARACTERS = 200
_SECRET_NAME, _SHORTEST_SECRET = re.compile("(KEY|TOKEN|SECRET|PASSWORD)$"), 8


class Scorer(Protocol):
    is_by_people: bool  # its answers come between runs, so each run of the command carries on the one before
    workers: int  # requests that it answers at once

    def begin(self, ledger: Ledger, cells_by_id: Callable[[], dict[str, Cell]]) -> None:
        """Before the first request."""

    def score(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Score | Failure]]:
        """In any order, taking each request only when it can start. People leave out what they have yet to score."""

    def end(self, waiting: Sequence[Request]) -> str:
        """After the last. Says what the user must do about the requests that were left out."""
        return ""


@dataclass
class Purchases:
    """Saved labels count towards the budget as they did when bought, so a resumed run takes the same course."""

    scorer: Scorer
    budget: int
    ledger: Ledger
    reward_range: tuple[float, float] | None = None
    void_scores: Collection[float] = ()
    known: dict[Cell, float] = field(default_factory=dict)  # rewards of the user's files, which cost nothing
    labels: list[Label] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    waiting: list[Request] = field(default_factory=list)  # for people
    used: int = 0  # of the budget
    reused: int = 0  # labels that an earlier run paid for
    prepaid: int = 0  # saved labels that cost nothing, since `used` holds them, or rechecks in their place
    is_down: bool = False
    _obtained: dict[str, float] = field(default_factory=dict)  # by `Request.id`; NaN for a failure
    _failed_draws: Counter[str] = field(default_factory=Counter)  # by system
    _failures_in_a_row: int = 0

    @property
    def remaining(self) -> int:
        return 0 if self.is_down else self.budget - self.used - len(self.waiting)

    def cost(self, requests: Sequence[Request]) -> int:
        new = self._new(requests)
        return len(new) - min(sum(request.id in self.ledger.rewards for request in new), self.prepaid)

    def affordable(self, requests: Sequence[Request]) -> Sequence[Request]:
        """The longest beginning that the budget allows."""
        return requests[
            : bisect_right(range(1, len(requests) + 1), self.remaining, key=lambda n: self.cost(requests[:n]))
        ]

    def buy(self, requests: Sequence[Request]) -> list[float] | None:
        """The rewards, with NaN where the scorer failed or was down; None if people have yet to give some."""
        new = self._new(requests)
        unsaved = [request for request in new if request.id not in self.ledger.rewards]
        for request in new:
            if request.id in self.ledger.rewards:
                self._reuse(request)
        for request, outcome in self.scorer.score(takewhile(lambda _: not self.is_down, unsaved)):
            self._receive(request, outcome)
        if self.scorer.is_by_people:
            self.waiting += [request for request in unsaved if request.id not in self._obtained]
        self.labels += [
            Label(one.system, one.cell, one.round, one.chance, one.drawn_for, one.repeat, reward=self._obtained[one.id])
            for one in new
            if not math.isnan(self._obtained.get(one.id, math.nan))
        ]
        if {request.id for request in self.waiting} & {request.id for request in requests}:
            return None
        for request in requests:
            if not self._is_known(request) and not math.isnan(self._obtained.get(request.id, math.nan)):
                self.ledger.add_draw(request)
        return [self.known[r.cell] if self._is_known(r) else self._obtained.get(r.id, math.nan) for r in requests]

    def keep_only(self, requests: Sequence[Request], rewards: Sequence[float]) -> None:
        """The saved labels are stale. These scores, just bought, are the first of their cells."""
        self.ledger.supersede()
        self._obtained.clear()
        for request, reward in zip(requests, rewards, strict=True):
            self._obtained[request.id] = reward
            self.ledger.add(request, Score(reward))

    def _is_known(self, request: Request) -> bool:
        return not request.is_recheck and request.cell in self.known

    def _new(self, requests: Sequence[Request]) -> list[Request]:
        asked = {request.id for request in self.waiting}
        first = {one.id: one for one in reversed(requests) if not self._is_known(one)}
        return [
            one for one in requests if first.get(one.id) is one and one.id not in self._obtained and one.id not in asked
        ]

    def _reuse(self, request: Request) -> None:
        reward = self._obtained[request.id] = self.ledger.rewards[request.id]
        if math.isnan(reward):
            self.failures.append("a rater skipped it")
        elif fault := self._fault(reward):
            raise InputError(f"{self.ledger.path}: the label {request.id} is wrong: {fault}. Correct it.")
        self._failures_in_a_row = 0  # or a rerun would meet its earlier failures one after another
        self.used += not self.prepaid
        self.prepaid = max(self.prepaid - 1, 0)
        self.reused += 1

    def _receive(self, request: Request, outcome: Score | Failure) -> None:
        self.used += 1
        if isinstance(outcome, Score) and (fault := self._fault(outcome.reward)):
            outcome = Failure(fault)
        if isinstance(outcome, Failure):
            self._obtained[request.id] = math.nan
            self.failures.append(" ".join(_without_secrets(outcome.cause).split())[:SHOWN_CHARACTERS])
            self._failed_draws[request.drawn_for] += not request.is_recheck
            self._failures_in_a_row += 1
            self.is_down |= self._failures_in_a_row >= FAILURES_IN_A_ROW
            return
        self._obtained[request.id] = outcome.reward
        self.ledger.add(request, outcome, self._failed_draws[request.drawn_for])
        self.failures += ["a rater skipped it"] * math.isnan(outcome.reward)
        self._failures_in_a_row = 0

    def _fault(self, reward: float) -> str:
        if abs(reward) > MAX_MAGNITUDE:
            return f"it gave {reward}"
        if reward in self.void_scores:
            return f"it gave {reward:g}, which is a --void-score"
        if self.reward_range and is_outside(reward, *self.reward_range):
            return f"{reward:g} is outside the reward's range, {self.reward_range[0]:g} to {self.reward_range[1]:g}"
        return ""


def _without_secrets(text: str) -> str:
    """A scorer's error may quote a server that quotes its key."""
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name) and len(value.strip()) >= _SHORTEST_SECRET:
            text = text.replace(value.strip(), f"[{name}]")
    return text
