"""The uncertainty of a mean, as quantiles at any level."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from ..modeling.table import Floats

TAIL_FREEDOM = 8  # extends the network's quantiles past its last level


@dataclass(frozen=True)
class ErrorBars:
    """A sum of independent errors around `centre`. Their quantiles are added in squares, level by level."""

    centre: float
    network_errors: Floats | None = None  # [Q]: quantiles at the levels (j + 0.5) / Q
    variance: float = 0.0  # of a Student error
    freedom: float = np.inf

    def widened(self, variance: float, freedom: float) -> "ErrorBars":
        """With one more Student error. The degrees of freedom are Satterthwaite's (1946)."""
        if not (total := self.variance + variance):
            return self
        spread = (self.variance / total) ** 2 / self.freedom + (variance / total) ** 2 / freedom
        return replace(self, variance=total, freedom=1 / spread if spread else np.inf)

    def quantiles(self, levels: Floats) -> Floats:
        side, tails = np.sign(levels - 0.5), np.minimum(levels, 1 - levels)
        squares = self.variance * stdtrit(min(self.freedom, 1e6), tails) ** 2
        if self.network_errors is not None:
            squares += at_levels(self.network_errors, levels) ** 2
        return self.centre + side * np.sqrt(squares)


def even_levels(count: int) -> Floats:
    return (np.arange(count) + 0.5) / count


def at_levels(errors: Floats, levels: Floats) -> Floats:
    """Quantiles [Q] of an error around 0, read at other levels. Past the last one they grow as Student's do."""
    own = even_levels(len(errors))
    growth = np.abs(stdtrit(TAIL_FREEDOM, levels)) / stdtrit(TAIL_FREEDOM, own[-1])
    return np.interp(levels, own, errors) * np.maximum(growth, 1)
