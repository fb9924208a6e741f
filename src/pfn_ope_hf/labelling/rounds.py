"""The loop of `decide`: draw labels, buy them, update, and stop when the question is answered or the budget spent.

The question has two parts. Each candidate's verdict says whether it beats the log, and the race says which is best.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..modeling.conclusion import Conclusion
from ..modeling.observation import Floats
from ..result.failed_calls import FailedCalls
from ..result.verdicts import UNSURE, WORSE, verdict_on
from .allocation import Race, importance, next_candidate, run_race
from .contender import Contender

NEGLIGIBLE_REGRET = 0.01  # in the rewards' standard deviations: candidates this close need not be told apart
FEWEST_IN_A_ROUND, ROUND_GROWTH = 2, 0.1  # a round buys at least the first, and the second times all before it

Draw = tuple[int, int]  # a contender's place, and one of its rows


class Market(Protocol):
    """Where labels are bought."""

    @property
    def remaining(self) -> int:
        """Of the budget."""

    def cost(self, draws: Sequence[Draw]) -> int:
        """A response whose reward is known costs nothing, and one that is drawn twice is paid for once."""

    def buy(self, draws: Sequence[Draw], round: int) -> list[float] | None:
        """Their rewards, with NaN where the scorer failed. None if they have to be waited for."""


@dataclass(frozen=True)
class Question:
    level: float = 0.9
    margin: float = 0.0
    stop_early: bool = True
    round_size: int | None = None


class Contest:
    """Candidates against one log. Their intervals hold together, by Bonferroni's rule, and at every round."""

    def __init__(self, contenders: list[Contender], question: Question, failed: Sequence[FailedCalls] = ()) -> None:
        self.contenders, self.question, self.rounds = contenders, question, 0
        self.failed = failed or [FailedCalls()] * len(contenders)
        tail = (1 - question.level) / 2 / len(contenders)
        self.ends = np.array([tail, 1 - tail])

    def run(self, market: Market, after_round: Callable[[], object] = lambda: None) -> None:
        while draws := self.draw_round(market):
            if (rewards := market.buy(draws, self.rounds + 1)) is None:
                return
            self.rounds += 1
            for (place, row), reward in zip(draws, rewards, strict=True):
                self.contenders[place].record(row, reward)
            after_round()

    def draw_round(self, market: Market) -> list[Draw]:
        """Empty when it is time to stop."""
        race, verdicts, question = self.race(), self.verdicts(), self.question
        tolerated = max(question.margin, NEGLIGIBLE_REGRET * self.contenders[0].belief.scale)
        race_is_open = race.chances.max() < question.level and race.regret > tolerated and set(verdicts) != {WORSE}
        verdict_is_open = np.array(verdicts) == UNSURE
        weights = importance(race, race_is_open or not question.stop_early, verdict_is_open)
        if question.stop_early:
            in_the_race = race_is_open & (race.chances > (1 - question.level) / len(verdicts))
            weights *= verdict_is_open | in_the_race

        so_far = sum(contender.drawn for contender in self.contenders)
        size = question.round_size or max(FEWEST_IN_A_ROUND, len(verdicts), int(ROUND_GROWTH * so_far))
        draws: list[Draw] = []
        while len(draws) < size:
            drawn, left = zip(*((contender.drawn, contender.left) for contender in self.contenders), strict=True)
            if (place := next_candidate(weights, drawn, left)) is None:
                break
            contender = self.contenders[place]
            upcoming = place, int(contender.queue[contender.drawn])
            if len(draws) >= market.remaining and market.cost([*draws, upcoming]) > market.remaining:
                weights[place] = 0
            else:
                draws.append((place, contender.draw()))
        return draws

    def conclusion(self, place: int) -> Conclusion:
        """One candidate with a fixed number of labels is looked at once. Otherwise the labels decide how many."""
        conclusion = self.contenders[place].conclusion
        is_one_look = len(self.contenders) == 1 and not self.question.stop_early
        return conclusion if is_one_look or not self.contenders[place].drawn else conclusion.at_every_look()

    def difference(self, place: int) -> float:
        conclusion = self.contenders[place].conclusion
        return self.failed[place].difference(conclusion.difference, conclusion.logged_value)

    def quantiles(self, place: int, levels: Floats) -> tuple[Floats, Floats]:
        """Of the value and the difference. Responses that the scorer failed on may have any reward that is known."""
        contender, conclusion = self.contenders[place], self.conclusion(place)
        belief, value = contender.belief, conclusion.logged_value + conclusion.difference
        found = np.array(conclusion.quantiles(levels))
        if contender.failures:
            known = np.concatenate([belief.scored_rewards, contender.labels, [value], conclusion.possible])
            extremes = np.where(levels < 0.5, known[np.isfinite(known)].min(), known[np.isfinite(known)].max())
            found += belief.open_share * contender.failures / contender.drawn * (extremes - value)
            found[0] = np.clip(found[0], *conclusion.possible)
        return self.failed[place].quantiles(found, levels, value, conclusion.logged_value, belief.population)

    def verdicts(self) -> list[str]:
        return [self._verdict(place) for place in range(len(self.contenders))]

    def _verdict(self, place: int) -> str:
        """The network alone gives none."""
        if not self.contenders[place].conclusion.rests_on_labels:
            return UNSURE
        low, high = self.quantiles(place, self.ends)[1]
        return verdict_on(low, high, self.question.margin)

    def race(self, with_sampling: bool = False) -> Race:
        """On these prompts; or, `with_sampling`, on their population. Half of that error is common to all."""
        variances = []
        for contender in self.contenders:
            conclusion = contender.conclusion
            variance = conclusion.mean_variance + with_sampling * conclusion.error_terms["other_variance"] / 2
            variances.append(conclusion.belief.scale**2 * variance)
        return run_race(np.array([self.difference(place) for place in range(len(variances))]), np.array(variances))
