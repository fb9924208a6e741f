"""The loop of `decide`: draw rows, buy their labels, and stop once the verdict of scoring everything is clear."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import ndtr

from ..modeling.table import Floats
from ..stats.stopping import PairedTest
from .contender import Contender
from .labels import NO_SCALE, Labels, Scale
from .look import Look, State, look_at, look_at_segment
from .pairing import BASELINE, CANDIDATE
from .question import Question
from .recheck import Noise

FIRST_LOOK, GROWTH = 10, 1.12  # rows of a candidate at its first look, and how each look grows on the one before
NEGLIGIBLE_REGRET = 0.02  # in the reward's standard deviations: candidates this close need not be told apart
CLOSE_BEHIND = 0.25  # while none has passed, those with this chance of beating the leader get labels beside it


class Draw(NamedTuple):
    """A cell that is to be labelled."""

    place: int  # of the candidate that it was drawn for
    row: int
    side: int
    cell: int
    rewards: list[int]  # that it lacks


class Market(Protocol):
    """Where labels are bought."""

    @property
    def remaining(self) -> float:
        """Of the budget."""

    def cost(self, draws: Sequence[Draw]) -> int:
        """A cell that was bought before costs nothing, and one that is drawn twice is paid for once."""

    def buy(self, draws: Sequence[Draw], round: int) -> Floats | None:
        """[R, draws], with NaN where the scorer failed. None if they have to be waited for."""


class Standing(NamedTuple):
    """One candidate's looks."""

    whole: list[Look]  # by reward
    segments: dict[tuple[int, str], Look]  # by reward and segment

    @property
    def state(self) -> State:
        """To pass, it must pass each test, so no test needs a stricter level for the others' sake (Berger 1982)."""
        states = {look.state for look in (*self.whole, *self.segments.values())}
        return next(state for state in (State.FAILS, State.BLOCKED, State.OPEN, State.PASSES) if state in states)


@dataclass
class Contest:
    contenders: list[Contender]
    labels: Labels
    question: Question
    population: bool
    systems: int  # that could pass by luck, over which the level is kept by Bonferroni's rule
    noise: Sequence[Noise]  # by reward
    rounds: int = 0
    _standings: dict[int, Standing] = field(default_factory=dict)

    def run(self, market: Market, after_round: Callable[[], bool] = lambda: False) -> None:
        """`after_round` says whether it has changed the predictions."""
        while planned := self._plan_round(market):
            draws = [draw for place, count in planned.items() for draw in self._draws(place, 0, count)]
            if (rewards := market.buy(draws, self.rounds + 1)) is None:
                return
            self.rounds += 1
            self.labels.record([draw.cell for draw in draws], rewards)
            before = [contender.drawn for contender in self.contenders]
            for place, contender in enumerate(self.contenders):
                contender.drawn += planned.get(place, 0)
                contender.take_the_rest_if_free()
            is_all_new = after_round()
            for place, contender in enumerate(self.contenders):
                if is_all_new or contender.drawn > before[place] or not self.standing(place).whole[0].interval:
                    self._standings.pop(place, None)

    def standing(self, place: int) -> Standing:
        """As of the candidate's last draw."""
        if place not in self._standings:
            contender, whole, segments = self.contenders[place], [], {}
            checked_segments = len(contender.pairing.segments) * len(self.question.requirements)
            for reward, requirement in enumerate(self.question.requirements):
                if not self.labels.scale(reward) and len(contender.queue):
                    whole.append(Look(left=contender.left))
                    continue
                scale = self.labels.scale(reward) or NO_SCALE
                whole.append(look_at(contender, reward, requirement, scale, self.test(place, reward, scale)))
                for name, among in contender.pairing.segments.items():
                    test = self.test(place, reward, scale, among, checked_segments)
                    segments[reward, name] = look_at_segment(contender, reward, requirement, scale, test, among)
            self._standings[place] = Standing(whole, segments)
        return self._standings[place]

    def test(
        self, place: int, reward: int, scale: Scale, among: np.ndarray | bool = True, tests: int = 0
    ) -> PairedTest:
        """The level is kept over so many `tests`, or else over the systems."""
        pairing, noise, noise_variance = self.contenders[place].pairing, self.noise[reward], 0.0
        if noise.variance:  # rows that share a cell share its noise
            shares = pairing.weights * among / (pairing.weights * among).sum() * pairing.is_scored_apart[reward]
            squares = sum(np.sum(np.bincount(pairing.cells[:, side], shares) ** 2) for side in (BASELINE, CANDIDATE))
            noise_variance = noise.variance / scale.deviation**2 * float(squares)
        tail = (1 - self.question.level) / 2 / (tests or self.systems)
        unmet = scale.rare_gain, scale.rare_loss
        return PairedTest(tail, self.population, *unmet, noise_variance, noise.freedom, self.question.caution)

    def labels_in_full(self) -> int:
        """What scoring every response would take that has no reward of its own."""
        return sum(int(one.pairing.lacks_own_reward[:, CANDIDATE].sum()) for one in self.contenders) + len(
            {
                cell
                for one in self.contenders
                for cell in one.pairing.cells[one.pairing.lacks_own_reward[:, BASELINE], BASELINE]
            }
        )

    def in_state(self, *states: State) -> list[int]:
        """From the best candidate down."""
        places = (place for place in range(len(self.contenders)) if self.standing(place).state in states)
        return sorted(places, key=lambda place: -self.standing(place).whole[0].difference)

    def in_doubt(self) -> list[int]:
        """The candidates whose further labels could change the decision. Empty once it is settled."""
        if not (passed := self.in_state(State.PASSES)):
            return self._leading(self.in_state(State.OPEN))
        leader, running = passed[0], self.in_state(State.OPEN, State.PASSES)
        rivals = [place for place in running if place != leader and self._may_be_better(place, leader)]
        # The leader needs more labels too, once a rival has as many as it has, or as it can get.
        have_caught_up = (
            self.contenders[place].drawn >= self.contenders[leader].drawn or not self.contenders[place].left
            for place in rivals
        )
        places = [*rivals, leader] if any(have_caught_up) else rivals
        return [place for place in places if self.contenders[place].left]

    def _leading(self, best_first: list[int]) -> list[int]:
        """Of those with rows left, the best, and any that are close behind it."""
        places = [place for place in best_first if self.contenders[place].left]
        return places[:1] + [place for place in places[1:] if self._race(place, places[0])[0] >= CLOSE_BEHIND]

    def _may_be_better(self, place: int, leader: int) -> bool:
        """The network alone rules no candidate out."""
        look, scale = self.standing(place).whole[0], self.labels.scale(0)
        chance, regret = self._race(place, leader)
        negligible = NEGLIGIBLE_REGRET * scale.deviation if scale else 0
        return not look.rests_on_labels or (chance > 1 - self.question.level and regret > negligible)

    def _race(self, place: int, leader: int) -> tuple[float, float]:
        """The chance that scoring everything would put a candidate above the leader, and its expected lead."""
        one, other = (self.standing(own).whole[0] for own in (place, leader))
        gap, deviation = one.difference - other.difference, math.hypot(one.deviation, other.deviation)
        if not deviation:
            return float(gap > 0), max(gap, 0)
        chance, density = float(ndtr(gap / deviation)), math.exp(-((gap / deviation) ** 2) / 2) / math.sqrt(2 * math.pi)
        return chance, gap * chance + deviation * density

    def _plan_round(self, market: Market) -> dict[int, int]:
        """How many more rows each candidate draws. Empty when it is time to stop."""
        places, question = self.in_doubt(), self.question
        if not (places or question.stop_early):
            places = self._leading(self.in_state(*State))
        drawn = {place: self.contenders[place].drawn for place in places}
        steps = {place: max(FIRST_LOOK - count, math.ceil((GROWTH - 1) * count)) for place, count in drawn.items()}
        planned, draws, new_cells = dict.fromkeys(places, 0), list[Draw](), set[int]()

        def progress(place: int) -> tuple[int, float]:
            """A first look is finished before the next is begun, so that a small budget goes to the likeliest."""
            return planned[place] // steps[place], planned[place] / steps[place] if drawn[place] else 0

        while places:
            place = min(places, key=progress)
            upcoming = self._draws(place, planned[place], 1)
            further = {draw.cell for draw in upcoming if not self.labels.was_asked[draw.cell]} - new_cells
            with_it = len(new_cells) + len(further)
            size = question.round_size or question.workers * math.ceil(len(new_cells) / question.workers)
            if new_cells and with_it > size and (question.round_size or planned[place] >= steps[place]):
                break
            if not upcoming or (with_it > market.remaining and market.cost([*draws, *upcoming]) > market.remaining):
                places = [own for own in places if own != place]
                continue
            planned[place] += 1
            draws += upcoming
            new_cells |= further
        return {place: count for place, count in planned.items() if count}

    def _draws(self, place: int, skipped: int, count: int) -> list[Draw]:
        """Of a candidate's next rows."""
        contender = self.contenders[place]
        return [
            Draw(place, row, side, int(contender.pairing.cells[row, side]), rewards)
            for row in contender.queue[contender.drawn + skipped :][:count].tolist()
            for side, rewards in contender.needs(row)
        ]
