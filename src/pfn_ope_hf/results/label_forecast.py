"""How wide the difference's interval should be under more labels."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from ..stats.full_mean import FEWEST_LABELS, FullMean
from ..stats.stopping import PairedTest


class LabelForecast(NamedTuple):
    test: PairedTest
    full: FullMean  # of the difference, standardised
    unit: float  # the reward's standard deviation
    open_share: float  # of the rows, those that lacked a score before any label
    row_variance: float  # of the error in such a row's predicted difference, standardised
    fewest_to_ship: int

    def more_for(self, width: float) -> int | None:
        """The fewest further labels that should give `width`; None if all that are left would not."""
        have, most = self.full.drawn, self.full.drawn + self.full.left
        counts = range(min(max(have + 1, FEWEST_LABELS), most), most + 1) if have < most else range(0)
        enough = bisect_left(counts, True, key=lambda count: self._width(count, most) <= width)
        return counts[enough] - have if enough < len(counts) else None

    def _width(self, count: int, most: int) -> float:
        weight = self.open_share**2 * (1 / count - 1 / most)
        variance, residuals = weight * self.row_variance, np.array([-1, 1]) * self.row_variance**0.5
        found = self.full._replace(drawn=count, left=most - count, variance=variance, sample_variance=variance)
        # Each label has the same influence, and half of them miss to either side.
        found = found._replace(residuals=np.resize(residuals, count), influence=np.full(count, weight / count))
        low, high = self.test.interval(found._replace(unfitted_variance=variance))
        return self.unit * (high - low)

    def unseen_share(self, level: float) -> float | None:
        """The largest share of the open responses that these labels would all miss, in 1 - `level` of draws.

        It is the "rule of three" for a finite population. None without labels, or with all of them.
        """
        have, left = self.full.drawn, self.full.left
        return (1 - (1 - level) ** (1 / have)) * (1 - (have - 1) / 2 / (have + left)) if have and left else None
