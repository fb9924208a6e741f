"""Buys labels from a scorer within a budget. A failure is kept apart, and never becomes a reward."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..modeling.errors import InputError
from ..modeling.limits import MAX_MAGNITUDE, is_outside
from .ledger import Label, Ledger, Request

FAILURES_IN_A_ROW = 5  # after which the scorer is taken to be down, and the rest of the budget is kept
SHOWN_CHARACTERS = 200

# Yields a result for each request in turn: a reward, or the cause of a failure. It may raise `LabelsPending`.
Scorer = Callable[[Sequence[Request]], Iterator[float | str]]


class LabelsPending(Exception):
    """The labels will come later, as from people. The message says what to do."""


def function_scorer(function: Callable[[str, str], Any]) -> Scorer:
    def score(requests: Sequence[Request]) -> Iterator[float | str]:
        for request in requests:
            try:
                result = function(request.prompt, request.response)
            except (Exception, SystemExit) as error:  # an exit with 0 must not read as a verdict
                yield f"it raised {error!r}"
                continue
            try:
                yield float(result)
            except (TypeError, ValueError, OverflowError):
                yield f"it returned {result!r}, which is no number"

    return score


@dataclass
class Purchases:
    """Saved labels count towards the budget as they did when bought, so a resumed run takes the same course."""

    scorer: Scorer
    budget: int
    ledger: Ledger
    reward_range: tuple[float, float] | None = None
    known: dict[tuple[str, str], float] = field(default_factory=dict)  # by `Request.key`: what costs nothing (more)
    labels: list[Label] = field(default_factory=list)
    reused: int = 0  # of those, from the ledger
    failures: list[str] = field(default_factory=list)
    pending: str = ""
    _failures_in_a_row: int = 0

    @property
    def is_down(self) -> bool:
        return self._failures_in_a_row >= FAILURES_IN_A_ROW

    @property
    def remaining(self) -> int:
        return 0 if self.is_down or self.pending else self.budget - len(self.labels) - len(self.failures)

    def cost(self, requests: Sequence[Request]) -> int:
        return len({request.key for request in requests if request.key not in self.known})

    def buy(self, requests: Sequence[Request]) -> list[float] | None:
        """The rewards, with NaN where the scorer failed or was down; None if they are pending."""
        first: dict[tuple[str, str], Request] = {}
        new = [one for one in requests if one.key not in self.known and first.setdefault(one.key, one) is one]
        unsaved = [request for request in new if request.id not in self.ledger.rewards]
        try:
            for request, result in zip(unsaved, self.scorer(unsaved) if unsaved else (), strict=True):
                self._receive(request, result)
                if self.is_down:
                    break
        except LabelsPending as waiting:
            self.pending = str(waiting)
            return None
        self.reused += len(new) - len(unsaved)
        for request in new:
            reward = self.known[request.key] = self.ledger.rewards.get(request.id, math.nan)
            if fault := not math.isnan(reward) and self._fault(reward):
                raise InputError(f"{self.ledger.path}: the label {request.id} is wrong: {fault}. Correct it.")
            if not math.isnan(reward):
                self.labels.append(Label(**vars(request), reward=reward))
        return [self.known[request.key] for request in requests]

    def _receive(self, request: Request, result: float | str) -> None:
        if fault := result if isinstance(result, str) else self._fault(result):
            self.failures.append(" ".join(fault.split())[:SHOWN_CHARACTERS])
            self._failures_in_a_row += 1
        else:
            self.ledger.add(request, float(result))
            self._failures_in_a_row = 0

    def _fault(self, reward: float) -> str:
        if not abs(reward) <= MAX_MAGNITUDE:
            return f"it gave {reward}"
        if self.reward_range and is_outside(reward, *self.reward_range):
            return f"{reward:g} is outside the reward's range, {self.reward_range[0]:g} to {self.reward_range[1]:g}"
        return ""
