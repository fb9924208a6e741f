"""What is expected of each response that has no score yet. A wrong prediction costs labels, and no verdict."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..modeling.table import Floats
from ..table.table import Table

FEWEST_TO_LEARN_FROM = 8  # known rewards


class Prediction(NamedTuple):
    """Of the baseline and one candidate, in the reward's own units and with higher as better. NaN is no prediction."""

    rewards: Floats  # [n, 2]
    deviations: Floats  # [n, 2]: the error to expect of each
    mean_deviation: float  # that of the difference of the two systems' means

    @classmethod
    def blank(cls, rows: int) -> "Prediction":
        return cls(np.full((rows, 2), np.nan), np.full((rows, 2), np.nan), np.nan)


Predictor = Callable[[Table, str], list[Prediction]]  # from a table and a reward, one for each candidate
