"""The uncertainty of a mean, as quantiles at any level."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from ..modeling.table import Floats

CENTRAL_WIDTH = 2.5  # of a normal distribution between its 10.5% and 89.5% quantiles, in standard deviations
TAIL_FREEDOM = 8  # extends the network's quantiles past its last level


@dataclass(frozen=True)
class ErrorBars:
    """A sum of independent errors around `centre`. Their quantiles are added in squares, level by level."""

    centre: float
    network_errors: Floats | None = None  # [Q]: quantiles at the levels (j + 0.5) / Q
    variance: float = 0.0  # of a Student error
    freedom: float = np.inf
    # A sample that misses a rare outcome understates both the mean's distance and its own variance. As in Wilson's
    # (1927) interval, a bound then lies z^2 times these further out.
    rare_below: float = 0.0
    rare_above: float = 0.0

    def widened(self, variance: float, freedom: float) -> "ErrorBars":
        """With one more Student error. The degrees of freedom are Satterthwaite's (1946)."""
        if not (total := self.variance + variance):
            return self
        spread = (self.variance / total) ** 2 / self.freedom + (variance / total) ** 2 / freedom
        return replace(self, variance=total, freedom=1 / spread if spread else np.inf)

    def quantiles(self, levels: Floats) -> Floats:
        side, tails = np.sign(levels - 0.5), np.minimum(levels, 1 - levels)
        squares = self.variance * stdtrit(min(self.freedom, 1e6), tails) ** 2
        squares += (np.where(side < 0, self.rare_below, self.rare_above) * ndtri(tails) ** 2) ** 2
        if self.network_errors is not None:
            squares += at_levels(self.network_errors, levels) ** 2
        return self.centre + side * np.sqrt(squares)


def even_levels(count: int) -> Floats:
    return (np.arange(count) + 0.5) / count


def deviation(quantiles: Floats) -> float:
    """The standard deviation of a normal distribution with the same central 80%."""
    tenth = len(quantiles) // 10
    return float(quantiles[-1 - tenth] - quantiles[tenth]) / CENTRAL_WIDTH


def at_levels(errors: Floats, levels: Floats) -> Floats:
    """Quantiles [Q] of an error around 0, read at other levels. Past the last one they grow as Student's do."""
    own = even_levels(len(errors))
    growth = np.abs(stdtrit(TAIL_FREEDOM, levels)) / stdtrit(TAIL_FREEDOM, own[-1])
    return np.interp(levels, own, errors) * np.maximum(growth, 1)


def rare_outcome_sizes(rewards: Floats, mean: float, low: float, high: float) -> tuple[float, float]:
    """How fast the variance grows as the mean is moved down from `mean`, and up: the skew of the known `rewards`.

    On each side, the typical distance is the mean distance weighted by its square, and the skew is their difference.
    For pass and fail that is |2p - 1|, as in Wilson's interval, and for a symmetric reward it is 0. On a side where no
    reward is known, the end of the range `low` to `high` stands in.
    """

    def typical(distances: Floats, to_end: float) -> float:
        beyond = distances[distances > 1e-9]
        return float(beyond @ beyond**2 / (beyond @ beyond) if len(beyond) else np.nan_to_num(to_end, posinf=0))

    skew = typical(mean - rewards, mean - low) - typical(rewards - mean, high - mean)
    return max(skew, 0), max(-skew, 0)
