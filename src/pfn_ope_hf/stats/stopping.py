"""When the verdict of a paired test on every row is clear from a sample: stochastic curtailment (Lan, Simon and
Halperin 1982). All is standardised.

The test passes a mean that lies `reach` above the least that is tolerated. A sample adds its own error to that reach,
times a bound that falls as the sample grows. Read as a range of means, the rule is a repeated confidence interval
(Jennison and Turnbull 1989): it holds at whichever look the sample stops, and ends as the test's own interval.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from ..modeling.table import Floats
from .full_mean import FullMean, freedom_of


class Bound(NamedTuple):
    """In standard deviations of the sample's error. An early look needs more, since more looks follow it."""

    at_the_end: float  # its square, with nearly every row drawn
    per_halving: float  # what is added to that square for each halving of the sample
    surprises: float  # the variance is at least that of so many rare outcomes, which the sample may have missed

    def squared(self, found: FullMean) -> float:
        return self.at_the_end + self.per_halving * float(np.log2(1 + found.left / found.drawn))


# Chosen on the training pools, for the fewest labels at which equal systems ship at about the test's own level, and
# 96% of the candidates that pass the test ship.
TO_SHIP, TO_GIVE_UP = Bound(2.0, 0.5, 1.0), Bound(1.4, 0.5, 0.5)
LARGE_GAIN = 0.3  # no candidate is given up while its interval holds a gain of this size
USUAL_TAIL = 0.05  # for which those are
# The test's own reach hides a sample's small misses, and not its large ones. `TO_SHIP` is for a sample with this share
# of the variance of random rows without predictions. Each doubling adds to its square.
USUAL_VARIANCE_SHARE, PER_DOUBLING, MOST_ADDED = 0.35, 1.0, 2.5
# That square also allows for the candidates that a fair network gives up on, and a wrong one may give up on none. It
# shows in predictions that need fitting: this much is added for each doubling of their variance over the fit's.
USUAL_MISFIT, PER_DOUBLING_OF_MISFIT, MOST_ADDED_FOR_MISFIT = 1.2, 8.0, 8.0
BELOW, ABOVE = -1, 1
ROUNDING_DIGITS = 12  # or else a tie would get a sign from rounding errors


@dataclass(frozen=True)
class PairedTest:
    """A one-sided t-test on the differences. Its two-sided interval has `tail` on each side."""

    tail: float
    population: bool  # False asks about these prompts alone, whose mean is uncertain only by the scorer's noise
    rare_gain: float  # how far above its prediction a row may lie that no label has met
    rare_loss: float  # the same below it
    noise_variance: float = 0.0  # of the mean of all rows, by the scorer's noise
    noise_freedom: float = np.inf
    caution: float = 1.0  # scales both bounds' squares. The benchmark lowers it, to compare rules at equal agreement.

    def reach(self, found: FullMean, added_variance: float = 0.0) -> float:
        """How far the test's own interval reaches from the mean of all rows."""
        if not self.population:
            return float(_critical(self.tail, self.noise_freedom) * np.sqrt(self.noise_variance))
        # The rows' spread holds the scorer's noise already.
        return float(
            _critical(self.tail, max(found.clusters - 1, 1)) * np.sqrt(found.standard_error**2 + added_variance)
        )

    def interval(self, found: FullMean) -> tuple[float, float]:
        def end(side: int) -> float:
            distance, growth = self.sample_reach(found, side)
            reach = self.reach(found, growth * distance * found.row_weight)
            return round(found.mean + side * (distance + reach), ROUNDING_DIGITS)

        return end(BELOW), end(ABOVE)

    def sample_reach(self, found: FullMean, side: int) -> tuple[float, float]:
        """How far to this side of the sample's estimate the mean of all rows may lie. No prediction narrows it."""
        if not found.left:
            return 0.0, 0.0
        added = self._added_for_a_poor_sample(found) + _added_for_wrong_predictions(found)
        usual = self.caution * TO_SHIP.squared(found) + added
        own, other = ndtri(self.tail) ** 2, ndtri(USUAL_TAIL) ** 2
        squared = usual + own - other if own > other else usual * own / other
        return self._distance(found, side, _critical(ndtr(-np.sqrt(squared)), freedom_of(found)), TO_SHIP.surprises)

    def is_out_of_reach(self, found: FullMean, least: float) -> bool:
        """Whether the labels alone show that the test will most likely fail.

        Its own interval is twice its reach wide, so more labels could not rule out a gain under that.
        """
        critical, reach = np.sqrt(self.caution * TO_GIVE_UP.squared(found)), self.reach(found)
        hope = found.mean + self._distance(found, ABOVE, critical, TO_GIVE_UP.surprises)[0]
        return hope - reach < least and self.interval(found)[1] - least < max(LARGE_GAIN, 2 * reach)

    def _distance(self, found: FullMean, side: int, critical: float, surprises: float) -> tuple[float, float]:
        """So many of the sample's standard errors to this side, and the rate at which the variance grows on the way.

        A sample that has met few of some rare outcome understates both that distance and the rows' variance. So, as in
        Wilson's (1927) interval, the variance grows with the distance, by the residuals' skew.
        """
        residuals, rare = side * found.residuals, self.rare_gain if side == ABOVE else self.rare_loss
        # Rare outcomes on the other side say nothing of those on this one.
        missed = max(surprises * rare**2 * found.influence.mean() - found.influence @ np.maximum(residuals, 0) ** 2, 0)
        cubes, squares = found.influence @ residuals**3, found.influence @ residuals**2
        growth = max(float((cubes + missed * rare) / (squares + missed)), 0)
        half_lean = critical**2 * growth * found.influence.sum() / 2
        variance = max(found.variance, found.sample_variance) + missed
        return float(half_lean + np.sqrt(half_lean**2 + critical**2 * variance)), float(growth)

    def _added_for_a_poor_sample(self, found: FullMean) -> float:
        usual = USUAL_VARIANCE_SHARE * self.population * found.standard_error**2 * found.left / found.drawn
        if not usual:
            return MOST_ADDED
        return min(PER_DOUBLING * float(np.log2(max(found.variance / usual, 1))), MOST_ADDED)


def _added_for_wrong_predictions(found: FullMean) -> float:
    misfit = found.unfitted_variance / found.variance / USUAL_MISFIT
    return min(PER_DOUBLING_OF_MISFIT * float(np.log2(max(misfit, 1))), MOST_ADDED_FOR_MISFIT)


def _critical(tail: float, freedom: float) -> float:
    return -stdtrit(min(freedom, 1e6), tail)


def rare_outcome(rewards: Floats, low: float) -> float:
    """How far below their mean the low `rewards` typically lie, each weighed by its squared distance.

    Where none lies below, the lowest possible reward, `low`, stands in.
    """
    below = rewards.mean() - rewards
    below = below[below > 1e-9]
    return float(below @ below**2 / (below @ below) if len(below) else rewards.mean() - low)
