"""The loop of `decide`: draw labels, buy them, update, and stop when the question is answered or the budget spent.

The question has two parts. Each candidate's verdict says whether it beats the log, and the race says which is best.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ..modeling.table import Floats
from ..result.failed_calls import FailedCalls
from ..result.verdicts import GOOD_ENOUGH, UNSURE, WORSE, verdict_on
from ..stats.conclusion import Conclusion
from .allocation import Race, importance, next_candidate, run_race
from .contender import Contender
from .recheck import Noise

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
    recheck: bool = True
    workers: int = 1  # labels that the scorer gives at once, and so the least that a round should buy


class Contest:
    """Candidates against one log. Their intervals hold together, by Bonferroni's rule, and at every round."""

    def __init__(
        self,
        contenders: list[Contender],
        question: Question,
        failed: Sequence[FailedCalls] = (),
        noise: Noise | None = None,
    ) -> None:
        self.contenders, self.question, self.rounds, self.noise = contenders, question, 0, noise or Noise()
        self.is_barred = False  # from any verdict, since the rewards that it would rest on are not confirmed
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
        verdict_is_open = np.array([verdict == UNSURE and self.needs_labels(k) for k, verdict in enumerate(verdicts)])
        weights = importance(race, race_is_open or not question.stop_early, verdict_is_open)
        if question.stop_early:
            in_the_race = race_is_open & (race.chances > (1 - question.level) / len(verdicts))
            weights *= verdict_is_open | in_the_race

        so_far = sum(contender.drawn for contender in self.contenders)
        size = question.round_size or max(FEWEST_IN_A_ROUND, len(verdicts), int(ROUND_GROWTH * so_far))
        if not question.round_size:
            size = question.workers * math.ceil(size / question.workers)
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
        conclusion = self._with_noise(self.contenders[place])
        is_one_look = len(self.contenders) == 1 and not self.question.stop_early
        return conclusion if is_one_look or not self.contenders[place].drawn else conclusion.at_every_look()

    def _with_noise(self, contender: Contender) -> Conclusion:
        """Sampling the prompts includes the scores' noise. For a question about these prompts, it is added."""
        conclusion, belief = contender.conclusion, contender.belief
        if not (variance := self.noise.variance / conclusion.belief.scale**2 * (1 - belief.unsampled_share)):
            return conclusion
        everywhere, apart = (
            np.sum(np.bincount(belief.responses, belief.share * rows) ** 2) for rows in (1, contender.is_scored_apart)
        )
        return replace(
            conclusion,
            value_bars=conclusion.value_bars.widened(variance * everywhere, self.noise.freedom),
            difference_bars=conclusion.difference_bars.widened(2 * variance * apart, self.noise.freedom),
        )

    def difference(self, place: int, worst: float | None = None) -> float:
        contender = self.contenders[place]
        logged, worst = contender.conclusion.logged_value, contender.extremes.worst if worst is None else worst
        if not self.failed[place].share:
            return contender.conclusion.difference
        value, logged = self.failed[place].means(logged + contender.conclusion.difference, logged, worst)
        return value - logged

    def quantiles(self, place: int, levels: Floats) -> Floats:
        """[2, Q]: of the value and of the difference, with the calls and the scores that failed."""
        contender, conclusion = self.contenders[place], self.conclusion(place)
        logged, extremes = conclusion.logged_value, contender.extremes
        value = logged + conclusion.difference
        found = contender.unscored.widen(np.array(conclusion.quantiles(levels)), levels, value, extremes)
        found[0] = np.clip(found[0], *conclusion.possible)
        return self.failed[place].quantiles(found, levels, value, logged, extremes, contender.belief.population)

    def lacks_worst_reward(self, place: int) -> bool:
        contender = self.contenders[place]
        return bool(self.failed[place].share or contender.failed) and not contender.extremes.is_known

    def needs_labels(self, place: int) -> bool:
        """Whether more could settle its verdict. None can where that hangs on what its failed calls are worth."""
        contender, least = self.contenders[place], -self.question.margin
        if not contender.left:
            return False
        if not (self.failed[place].share and contender.has_enough_to_ship) or contender.extremes.is_known:
            return True
        return not self.difference(place, contender.extremes.floor) < least <= self.difference(place)

    def verdicts(self) -> list[str]:
        return [self._verdict(place) for place in range(len(self.contenders))]

    def _verdict(self, place: int) -> str:
        """The network alone gives none."""
        contender = self.contenders[place]
        if self.is_barred or not contender.conclusion.rests_on_labels:
            return UNSURE
        low, high = self.quantiles(place, self.ends)[1]
        verdict = verdict_on(low, high, self.question.margin)
        return UNSURE if verdict in GOOD_ENOUGH and not contender.has_enough_to_ship else verdict

    def race(self, with_sampling: bool = False) -> Race:
        """On these prompts; or, `with_sampling`, on their population. Half of that error is common to all."""
        variances = []
        for contender in self.contenders:
            conclusion = contender.conclusion
            variance = conclusion.mean_variance + with_sampling * conclusion.error_terms["other_variance"] / 2
            variances.append(conclusion.belief.scale**2 * variance)
        return run_race(np.array([self.difference(place) for place in range(len(variances))]), np.array(variances))
