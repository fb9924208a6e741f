"""What is absent counts against a candidate: calls that failed, and responses that the scorer failed on.

Here higher is better. Quantiles come as [2, Q]: those of the value, and those of the difference.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ..modeling.table import Floats
from ..table.rows import Rows
from .estimate import Estimate

PASS_AND_FAIL = ({0, 1}, {1}, {-1, 0}, {-1, 1})  # the third is a rate of errors, negated
COST_FACTOR = 10  # times the highest cost that is known. Unlike a score's 0, a cost has no natural worst.
# So many labels meet, 19 times in 20, a failure on 10% of the prompts, and one on 3%. An interval can allow for a
# failure that no label has met only if it knows the worst reward.
FEWEST_TO_SHIP, FEWEST_WITH_NO_KNOWN_WORST = 30, 100
UNSCORED = (
    "scorer_failed: a label was sought for some responses and not given. The interval allows for any reward there."
)


class Extremes(NamedTuple):
    """The rewards that a failure may stand for."""

    worst: float  # the stated one, or that of a fail, or else the lowest that is known
    floor: float  # the same where it is stated or a fail. Otherwise a verdict must hold down to here.
    best: float
    is_pass_or_fail: bool

    @classmethod
    def of(cls, known: Floats, stated: Floats | tuple[float, float] | None) -> "Extremes":
        lowest, highest = float(np.nanmin(known)), float(np.nanmax(known))
        is_two_valued = bool(np.isin(known[~np.isnan(known)], (lowest, highest)).all())
        is_pass_or_fail = is_two_valued and {lowest, highest} in PASS_AND_FAIL
        if stated is not None and np.isfinite(stated).all():
            low, high = map(float, stated)
            return cls(low, low, high, is_two_valued and {lowest, highest} <= {low, high})
        if is_pass_or_fail:
            return cls(min(lowest, 0), min(lowest, 0), highest, True)
        low = min(lowest, 0)
        floor = low - (highest - low) if highest > 0 else COST_FACTOR * low or -1
        return cls(lowest, floor, highest, False)

    @classmethod
    def of_rows(cls, rows: Rows) -> "Extremes":
        known = np.concatenate([rows.rewards, rows.labels, *(past.rewards for past in rows.history)])
        return cls.of(known, rows.reward_range)

    @property
    def is_known(self) -> bool:
        return self.worst == self.floor

    @property
    def fewest_to_ship(self) -> int:
        """Labels, unless fewer are left."""
        return FEWEST_TO_SHIP if self.is_known else FEWEST_WITH_NO_KNOWN_WORST

    @property
    def too_few_labels(self) -> str:
        fewer = "" if self.is_known else f" With --reward-range (in Python, reward_range), {FEWEST_TO_SHIP} may do."
        return f"too_few_labels: to ship takes {self.fewest_to_ship} labels, since fewer often miss a failure.{fewer}"


@dataclass(frozen=True)
class Unscored:
    """Responses that were drawn and got no label. They may have any reward, and more like them may be undrawn."""

    rate: float = 0.0  # among the draws
    draws: int = 1
    responses: int = 1  # that could be drawn
    weight: float = 1.0  # of those, among all of the candidate's

    def widen(self, quantiles: Floats, levels: Floats, value: float, extremes: Extremes) -> Floats:
        if not self.rate:
            return quantiles
        spread = ndtri(levels) ** 2 * max(1 / self.draws - 1 / self.responses, 0)
        # The upper end of Wilson's (1927) interval.
        most = (self.rate + spread / 2 + np.sqrt(spread * self.rate * (1 - self.rate) + spread**2 / 4)) / (1 + spread)
        reach = np.where(levels < 0.5, min(extremes.floor - value, 0), max(extremes.best - value, 0))
        return quantiles + self.weight * most * reach


@dataclass(frozen=True)
class FailedCalls:
    """They count as responses with the worst reward."""

    share: float = 0.0  # of the candidate's calls on the log's prompts
    prompts: int = 1  # that it was asked
    logged: tuple[float, ...] = ()  # the log's reward on each prompt that it never answered; NaN where there is none

    def means(self, value: float, logged: float, worst: float) -> tuple[float, float]:
        """The candidate's and the log's over all prompts, from those over the answered ones."""
        if not self.share:
            return value, logged
        beyond = float(np.nansum(np.array(self.logged) - logged)) / self.prompts
        return value + self.share * (worst - value), logged + beyond

    def quantiles(
        self, of_answers: Floats, levels: Floats, value: float, logged: float, extremes: Extremes, population: bool
    ) -> Floats:
        if not self.share:
            return of_answers
        worst = np.where(levels < 0.5, extremes.floor, extremes.worst)
        values, all_logged = value + self.share * (worst - value), self.means(value, logged, 0)[1]
        errors = (1 - self.share) * (of_answers - [[value], [value - logged]])
        there = np.nan_to_num(self.logged or (np.nan,), nan=logged)
        gaps = np.array([value - worst, value - logged - (worst - there.mean())])
        variances = self.share * ((1 - self.share) * gaps**2 + [[0], [there.var()]]) / self.prompts
        errors = np.sign(levels - 0.5) * np.sqrt(errors**2 + population * variances * ndtri(levels) ** 2)
        return np.array([values, values - all_logged]) + errors

    def warning(self, extremes: Extremes) -> str:
        state = "" if extremes.is_known else ", which is not known: state it with --reward-range"
        return (
            f"failed_calls: {self.share:.1%} of the candidate's calls on the log's prompts failed or are absent. "
            f"They count as the worst reward{state}. Call it again for those, or pass --random-subset if it was "
            "run on a random part of the prompts, or --failed-calls ignore if the fault was not its own."
        )


def with_failures(e: Estimate, failed: FailedCalls, unscored: Unscored, extremes: Extremes) -> Estimate:
    if not (failed.share or unscored.rate):
        return e
    logged, tail = e.value - e.difference, (1 - e.level) / 2

    def counted(quantiles: Floats, levels: Floats) -> Floats:
        widened = unscored.widen(quantiles, levels, e.value, extremes)
        return failed.quantiles(widened, levels, e.value, logged, extremes, e.scope == "population")

    (low, high), (least, most) = counted(np.array([e.interval, e.difference_interval]), np.array([tail, 1 - tail]))
    quantiles, difference_quantiles = counted(np.array([e.quantiles, e.difference_quantiles]), e.quantile_levels)
    value, all_logged = failed.means(e.value, logged, extremes.worst)
    return replace(
        e,
        value=value,
        interval=(float(low), float(high)),
        difference=value - all_logged,
        difference_interval=(float(least), float(most)),
        prob_better=chance_above_zero(difference_quantiles, e.quantile_levels),
        logged_mean=e.logged_mean + all_logged - logged,
        quantiles=quantiles,
        difference_quantiles=difference_quantiles,
        warnings=[failed.warning(extremes)] * bool(failed.share) + [UNSCORED] * bool(unscored.rate) + e.warnings,
    )


def chance_above_zero(quantiles: Floats, levels: Floats) -> float:
    """One half where 0 lies in a gap at the middle, or is the only value."""
    if quantiles[levels < 0.5].max() <= 0 <= quantiles[levels > 0.5].min():
        return 0.5
    return float(1 - np.interp(0, quantiles, levels, left=0, right=1))
