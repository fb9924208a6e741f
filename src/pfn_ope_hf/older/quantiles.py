"""Summaries of a distribution's quantiles, and two cases in which either generation's are too narrow."""

import numpy as np
from scipy.special import stdtrit

from ..modeling.table import Floats

CENTRAL_WIDTH = 2.5  # of a normal distribution between its 10.5% and 89.5% quantiles, in standard deviations
MOSTLY_TIED = 0.97  # where this share of the known rewards is one value, they say little about any other response
TIED_DEVIATION = 0.08  # the least standard deviation of an answer from such rewards, as a share of their range
BOUND = 0.95  # the upper end of the 90% interval, at which Student's distributions are compared


def centre(quantiles: Floats) -> Floats:
    """The mean of the central 80% of quantiles [..., K]. Extreme quantiles would dominate a mean of all."""
    tenth = quantiles.shape[-1] // 10
    return quantiles[..., tenth:-tenth].mean(-1)


def deviation(quantiles: Floats) -> Floats:
    """The standard deviation of a normal distribution with the same central 80%."""
    tenth = quantiles.shape[-1] // 10
    return (quantiles[..., -1 - tenth] - quantiles[..., tenth]) / CENTRAL_WIDTH


def few_prompts_factor(prompts: float, fewest_in_training: int) -> float:
    """The network answers as if it had `fewest_in_training` prompts. This widens that to Student's interval."""
    student_ratio = stdtrit(max(prompts - 1, 1), BOUND) / stdtrit(fewest_in_training, BOUND)
    return float(np.sqrt(fewest_in_training / prompts) * student_ratio)


def tied_share(rewards: Floats, weights: Floats) -> float:
    """The share of the known rewards [n, S] that equal the commonest one."""
    rows, columns = np.nonzero(~np.isnan(rewards))
    values = np.unique(rewards[rows, columns], return_inverse=True)[1]
    return float(np.bincount(values, weights[rows]).max() / weights[rows].sum())
