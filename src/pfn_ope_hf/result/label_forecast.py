"""How wide the difference's interval should be under more labels."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from ..stats.labelled_mean import FEWEST_LABELS, SURPRISE_FREEDOM

ALLOWANCE = 2.0  # the variance that is reported from m labels is about 1 + this / m times the true one


class LabelForecast(NamedTuple):
    """The model's `error_terms`, in the reward's units."""

    open_responses: float
    labelled_responses: float
    label_variance: float  # of the candidate's mean, if one label had to stand for all of its open responses
    other_variance: float  # what no label of the candidate removes
    rare_size: float

    def more_for(self, width: float, width_now: float, level: float) -> int | None:
        """The fewest further labels that should give `width`; None if all that are left would not."""
        have, most, tail = int(self.labelled_responses), int(self.open_responses), (1 + level) / 2
        if have == most:
            return None

        def widths(counts: np.typing.NDArray[np.int64]) -> np.typing.NDArray[np.float64]:
            unsampled = 1 / counts - 1 / most
            labels = stdtrit(counts - 1 + SURPRISE_FREEDOM, tail) ** 2 * self.label_variance * unsampled
            squares = labels * (1 + ALLOWANCE / counts) + ndtri(tail) ** 2 * self.other_variance
            return np.sqrt(squares) + np.sqrt(squares + (ndtri(tail) ** 2 * self.rare_size * unsampled) ** 2)

        counts = np.arange(min(max(have + 1, FEWEST_LABELS), most), most + 1)
        # An interval that already rests on labels shows how far this formula is off.
        correction = width_now / widths(np.array([have]))[0] if have >= FEWEST_LABELS else 1.0
        enough = counts[correction * widths(counts) <= width]
        return int(enough[0]) - have if len(enough) else None

    def unseen_share(self, level: float) -> float | None:
        """The largest share of the open responses that these labels would all miss, in 1 - `level` of draws.

        It is the "rule of three" for a finite population. None without labels, or with all of them.
        """
        have, most = self.labelled_responses, self.open_responses
        if not 0 < have < most:
            return None
        return float((1 - (1 - level) ** (1 / have)) * (1 - (have - 1) / 2 / most))
