"""Which known rewards to score again, to tell whether the scorer still gives them, is noisy, or has changed.

A few cells of each source are rechecked. If any disagrees, it is scored once more: two fresh scores that differ show
noise, and without that a disagreement is a change. Under noise, cells are added until their mean shift is clear.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ..modeling.table import Floats
from ..table.identity import Cell
from .question import Question
from .requests import Request

# Where in a source's range the first cells lie. 0 is the end at which a wrong reward would flatter a candidate.
PLACES_IN_THE_RANGE = (0.0, 1.0, 0.25, 0.45, 0.1, 0.75, 0.0, 0.3)
AFTER_A_DISAGREEMENT = 8  # cells of each source, at least
REPEATS = 3  # disagreeing cells whose fresh scores must each come out twice, before the scorer counts as changed
MOST_WITHOUT_NOISE, MOST_WITH_NOISE = 20, 48  # cells of a source
MOST_TO_SET_ASIDE = 80  # under noise. Rewards that are set aside in error must be bought again, which costs more.
WITNESSES = 2  # cells on which scores that were set aside are first tried again
FEWEST_UNRELATED = 12  # cells that show a scorer to be broken
STEP = 4  # cells that are added at a time, or as many as the scorer takes at once
NEGLIGIBLE = 1e-3  # in the rewards' standard deviations: a model's score moves by less with its batch and its device
TOLERATED_SHIFT = 0.4  # in the rewards' standard deviations. A noisy scorer must be shown to have moved less.
SURE_OF_NO_SHIFT, SURE_OF_A_SHIFT = 0.95, 0.999


class RecheckResult(Enum):
    CONFIRMED = auto()
    CHANGED = auto()
    UNRELATED = auto()  # changed, and the fresh scores do not even rise with the old ones
    NOT_SCORED = auto()  # the scorer fails on these cells
    OPEN = auto()


class Noise(NamedTuple):
    variance: float = 0.0  # of one score
    freedom: float = np.inf


class DoubtedScores(NamedTuple):
    """Kept, and not counted: an earlier version of the scorer gave them, or rechecks once contradicted them."""

    reward: str
    scores: Mapping[str, float]  # by label_id
    later: Mapping[str, float]  # the labels of the run that contradicted them, and of those since


@dataclass(eq=False)
class RewardSource:
    """Rewards of one origin, in the user's own sign, and what rechecks have shown of them."""

    system: str
    rewards: dict[Cell, float]
    first: int  # cells to recheck if all agree
    flatters_at: int  # -1 if a reward that is too low helps a candidate, and 1 if one that is too high does
    is_needed: bool = True  # False where it only informs the network, whose errors cost labels and no more
    earlier_scores: dict[Cell, int] = field(default_factory=dict)  # saved ones, which a recheck must not be given
    logged: dict[Cell, float] = field(default_factory=dict)  # the log's reward on each cell's prompt, where known
    is_the_log: bool = False  # any other source is dropped if it has changed, so it does not matter how
    is_of_this_scorer: bool = False  # its name and version are the same, so under noise it takes more to drop them
    witnesses: dict[Cell, float] = field(default_factory=dict)  # cells with the score that once contradicted theirs
    decisive_shift: float = np.inf  # one this large, in a candidate's favour, would explain its gain
    fresh: dict[Cell, list[float]] = field(default_factory=dict)
    failed: set[Cell] = field(default_factory=set)
    targeted: set[Cell] = field(default_factory=set)  # chosen by their outcome, so no part of the sample
    finding: RecheckResult = RecheckResult.OPEN

    def __post_init__(self) -> None:
        self.old = np.array(list(self.rewards.values()))
        places = next((p for p in range(7) if np.array_equal(self.old.round(p), self.old)), None)
        is_rounded = places is not None and places >= 2 and 10.0**-places <= self.old.std() / 10
        self._tolerance = 1e-6 * np.abs(self.old).max() + NEGLIGIBLE * self.old.std()
        self._tolerance += 0.5 * 10.0 ** -(places or 0) if is_rounded else 0

    def differ(self, first: float, second: float) -> bool:
        """A file may hold its rewards rounded, or as 32-bit floats."""
        return bool(abs(first - second) > self._tolerance)

    @property
    def disagreeing(self) -> list[Cell]:
        return [cell for cell, scores in self.fresh.items() if self.differ(scores[0], self.rewards[cell])]

    def scored_once(self, cells: Iterable[Cell]) -> list[Cell]:
        return [cell for cell in cells if len(self.fresh.get(cell, ())) == 1 and cell not in self.failed]

    @property
    def is_contradicted_again(self) -> bool:
        """Whether the witnesses' fresh scores lie nearer to those that contradicted them than to their own."""
        cells = self.witnesses.keys() & self.fresh.keys()
        from_own, from_other = (
            sum(abs(self.fresh[cell][0] - side[cell]) for cell in cells) for side in (self.rewards, self.witnesses)
        )
        return bool(cells) and from_own >= from_other

    @property
    def sample(self) -> tuple[Floats, Floats]:
        """The old rewards and the fresh ones."""
        cells = [cell for cell in self.fresh if cell not in self.targeted]
        return np.array([self.rewards[cell] for cell in cells]), np.array([self.fresh[cell][0] for cell in cells])


class Fit(NamedTuple):
    """A line through fresh scores against old ones, read at the mean of all old ones: the regression estimator."""

    shift: float
    shift_error: float
    slope: float  # NaN where the old rewards are all the same
    slope_error: float
    freedom: int

    @classmethod
    def of(cls, old: Floats, fresh: Floats, old_mean: float, noise_variance: float = 0) -> "Fit":
        centred, freedom = old - old.mean(), max(len(old) - 2, 1)
        squares = centred @ centred if np.ptp(old) else np.inf
        slope, distance = centred @ fresh / squares, old_mean - old.mean()
        variance = max(np.sum((fresh - fresh.mean() - slope * centred) ** 2) / freedom, noise_variance)
        shift_error = np.sqrt(variance * (1 / len(old) + distance**2 / squares))
        shift = fresh.mean() + slope * distance - old_mean
        return cls(shift, shift_error, slope if np.ptp(old) else np.nan, np.sqrt(variance / squares), freedom)


class Rechecker:
    """Of one reward. It says which rechecks are `due`, and is told their scores."""

    def __init__(self, deviation: float, question: Question) -> None:
        """`deviation` is that of the known rewards."""
        self._deviation, self._question = deviation, question
        self._orders: dict[RewardSource, list[Cell]] = {}
        self._sources: Sequence[RewardSource] = ()
        self._targets: list[tuple[RewardSource, Cell]] = []

    @property
    def is_noisy(self) -> bool:
        pairs = ((source, scores) for source in self._orders for scores in source.fresh.values())
        return any(source.differ(scores[0], scores[-1]) for source, scores in pairs)

    @property
    def _repeated(self) -> bool:
        return any(len(scores) > 1 for source in self._orders for scores in source.fresh.values())

    @property
    def noise(self) -> Noise:
        """From every two scores of one cell by this scorer."""
        if not self.is_noisy:
            return Noise()
        gaps = [
            scores[0] - (source.rewards[cell] if source.finding is RecheckResult.CONFIRMED else scores[-1])
            for source in self._orders
            for cell, scores in source.fresh.items()
            if source.finding is RecheckResult.CONFIRMED or len(scores) > 1
        ]
        squares = np.square(gaps / np.abs(gaps).max())
        freedom = 2 * squares.sum() ** 2 / (squares @ squares)  # few, where the noise is a rare flip
        return Noise(float(np.mean(np.square(gaps)) / 2), float(min(freedom, len(gaps))))

    def turn_to(self, sources: Sequence[RewardSource]) -> None:
        self._sources = sources
        self._orders |= {source: self._order(source) for source in sources if source not in self._orders}

    def target(self, cells: Iterable[Cell], count: int) -> None:
        """The first so many of these that have not been rechecked are due next."""
        held = ((source, cell) for cell in dict.fromkeys(cells) for source in self._sources if cell in source.rewards)
        self._targets += [(own, cell) for own, cell in held if cell not in own.fresh and cell not in own.failed][:count]

    @property
    def has_targets(self) -> bool:
        return bool(self._targets)

    def due(self) -> list[tuple[RewardSource, Request]]:
        """Sets each source's finding. It stays open for as long as rechecks of it are due."""
        is_doubted = self.is_noisy or any(source.disagreeing for source in self._sources)
        wanted = [(source, cell) for source in self._sources for cell in self._judge(source, is_doubted)]
        return [(source, _request(source, cell)) for source, cell in wanted or self._targets]

    def record(self, source: RewardSource, cell: Cell, score: float | None) -> None:
        """None says that the scorer failed."""
        if is_target := (source, cell) in self._targets:
            self._targets.remove((source, cell))
        if cell in source.witnesses or (is_target and cell not in source.fresh):
            source.targeted.add(cell)
        if score is None:
            source.failed.add(cell)
        else:
            source.fresh.setdefault(cell, []).append(score)

    def _order(self, source: RewardSource) -> list[Cell]:
        """The first cells are spread over the range of the rewards, and the rest follow at random."""
        cells = list(source.rewards)
        shuffled = np.random.default_rng([self._question.seed, 2]).permutation(len(source.old))
        logged = np.array([source.logged.get(cell, np.nan) for cell in cells])
        by_gain = shuffled[np.argsort(source.flatters_at * logged[shuffled], kind="stable")]  # settles ties
        suspicion = source.flatters_at * source.old[by_gain]
        places = (suspicion.max() - suspicion) / (np.ptp(suspicion) or 1)
        first: list[int] = []
        for place in PLACES_IN_THE_RANGE[: min(source.first, len(cells))]:
            nearest = np.abs(places - place).argmin()
            first.append(int(by_gain[nearest]))
            places[nearest] = np.inf
        return [cells[index] for index in (*first, *shuffled[~np.isin(shuffled, first)])]

    def _judge(self, source: RewardSource, is_doubted: bool) -> list[Cell]:
        """Sets the source's finding, or returns the cells that are needed for one."""
        untried = [cell for cell in self._orders[source] if cell not in source.fresh and cell not in source.failed]
        count, step = len(source.sample[0]), max(STEP, self._question.workers)
        least = max(source.first, AFTER_A_DISAGREEMENT) if is_doubted and source.is_needed else source.first
        source.finding = RecheckResult.OPEN
        if witnesses := [cell for cell in source.witnesses if cell not in source.fresh and cell not in source.failed]:
            return witnesses
        if source.is_contradicted_again and not self.is_noisy:  # under noise, the largest gaps are no evidence
            if once := source.scored_once(source.witnesses):
                return once[:1]
            source.finding = RecheckResult.CHANGED
        elif len(source.failed) >= max(source.first, 2 * count + 1) or not (count or untried):
            source.finding = RecheckResult.NOT_SCORED
        elif count < least and untried:
            return untried[: least - count]
        elif not source.disagreeing:
            source.finding = RecheckResult.CONFIRMED
        elif not source.is_needed:
            if not (self.is_noisy or self._repeated) and (once := source.scored_once(source.disagreeing)):
                return once
            source.finding = RecheckResult.CONFIRMED if self.is_noisy else RecheckResult.CHANGED
        elif self.is_noisy:
            source.finding = self._under_noise(source, is_exhausted=not untried)
        else:
            repeated = sum(len(scores) > 1 for scores in source.fresh.values())
            if (once := source.scored_once(source.disagreeing)) and repeated < REPEATS:
                return once[: REPEATS - repeated] + untried[: step * self._question.offline]
            if repeated >= REPEATS or count >= MOST_WITHOUT_NOISE or not untried:
                source.finding = self._without_noise(source, is_last=count >= FEWEST_UNRELATED or not untried)
        return untried[:step] if source.finding is RecheckResult.OPEN else []

    def _without_noise(self, source: RewardSource, is_last: bool) -> RecheckResult:
        old, fresh = source.sample
        if not source.is_the_log or (np.ptp(fresh) > 0 and not Fit.of(old, fresh, 0).slope <= 0):
            return RecheckResult.CHANGED
        return RecheckResult.UNRELATED if is_last else RecheckResult.OPEN

    def _under_noise(self, source: RewardSource, is_exhausted: bool) -> RecheckResult:
        old, fresh = source.sample
        fit = Fit.of(old, fresh, float(source.old.mean()), noise_variance := self.noise.variance)
        # The old rewards' own noise moves their mean too, and is no change of the scorer.
        error_if_unchanged = np.sqrt(fit.shift_error**2 + noise_variance / len(source.old))
        tolerated = TOLERATED_SHIFT * (self._deviation or float(fresh.std()))
        decisive, flattery = min(source.decisive_shift, tolerated), -source.flatters_at * fit.shift
        for_sure = stdtrit(fit.freedom, SURE_OF_A_SHIFT)
        if fit.slope < -for_sure * fit.slope_error:
            return RecheckResult.UNRELATED
        if abs(fit.shift) > for_sure * error_if_unchanged:
            return RecheckResult.CHANGED
        reach = stdtrit(fit.freedom, SURE_OF_NO_SHIFT) * fit.shift_error
        if abs(fit.shift) + reach <= tolerated and flattery + reach <= decisive:
            return RecheckResult.CONFIRMED
        if is_exhausted or len(old) * decisive**2 >= MOST_WITH_NOISE * tolerated**2:  # take the likelier of the two
            is_small = abs(fit.shift) < tolerated / 2 and flattery < decisive / 2
            by_chance = for_sure * error_if_unchanged if source.is_of_this_scorer else min(reach, tolerated)
            is_chance = not source.is_the_log and abs(fit.shift) <= by_chance  # its cells may be few
            if is_small or is_chance:
                return RecheckResult.CONFIRMED
            if is_exhausted or len(old) >= MOST_TO_SET_ASIDE:
                return RecheckResult.CHANGED
        return RecheckResult.OPEN


def _request(source: RewardSource, cell: Cell) -> Request:
    repeat = source.earlier_scores.get(cell, 0) + len(source.fresh.get(cell, ()))
    return Request(source.system, cell, round=0, chance=1 / len(source.rewards), repeat=repeat)
