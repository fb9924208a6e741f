"""What is believed of a candidate's rows before any label."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..modeling.table import Floats

FLAT_NOISE = 0.25  # the variance of a reward about which nothing is known, in units of its range


@dataclass(frozen=True)
class Belief:
    """In standardised rewards. A row is open unless the very same response to its prompt has been scored."""

    offset: float  # a reward is `offset + scale * standardised`
    scale: float
    is_flat: bool  # the known rewards are all the same, so they give neither a scale nor a prediction
    reward_range: tuple[float, float]  # in the reward's own units; infinite where it was not stated
    scored_rewards: Floats  # of the log and the history, in the reward's own units
    population: bool  # the question is about all prompts like these, and not about these alone
    weights: Floats
    clusters: NDArray[np.int64]  # rows that were drawn together, numbered from 0
    responses: NDArray[np.int64]  # equal for rows with the same response to the same prompt
    logged: Floats  # the log's reward, predicted where it has none
    logged_variance: float  # of their mean, for that reason
    known: Floats  # the candidate's reward; NaN on an open row
    repeat_variance: float  # of a second score for the same response, as far as the scored systems show it
    predicted: Floats  # the candidate's reward on an open row
    variances: Floats  # of that prediction's error
    errors: Floats  # [Q]: the quantiles of the error in the candidate's mean over all of these rows
    # On each row without a logged reward on which the candidate repeats the log, its share of all rows without one.
    # There `known` is only a prediction, whose error is the value's and not the difference's.
    repeats_unscored: Floats | float = 0.0

    @property
    def share(self) -> Floats:
        return self.weights / self.weights.sum()

    @property
    def is_open(self) -> NDArray[np.bool_]:
        return np.isnan(self.known)

    @property
    def rewards(self) -> Floats:
        return np.where(self.is_open, self.predicted, self.known)

    @property
    def open_share(self) -> float:
        return float(self.share @ self.is_open)

    def standardised(self, rewards: Floats) -> Floats:
        return (rewards - self.offset) / self.scale
