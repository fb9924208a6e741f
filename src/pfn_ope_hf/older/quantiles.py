"""A distribution is held as K quantiles, at the levels (j + 0.5) / K. These are the summaries that are read from it."""

import numpy as np
import torch

from .observation import Floats

CENTRAL_WIDTH = 2.5  # of a normal distribution between its 10.5% and 89.5% quantiles, in standard deviations


def quantile_levels(count: int) -> torch.Tensor:
    return (torch.arange(count, dtype=torch.float64) + 0.5) / count


def centre(quantiles: Floats) -> Floats:
    """The mean of the central 80% of quantiles [..., K]. Extreme quantiles would dominate a mean of all."""
    tenth = quantiles.shape[-1] // 10
    return quantiles[..., tenth:-tenth].mean(-1)


def deviation(quantiles: Floats) -> Floats:
    """The standard deviation of a normal distribution with the same central 80%."""
    tenth = quantiles.shape[-1] // 10
    return (quantiles[..., -1 - tenth] - quantiles[..., tenth]) / CENTRAL_WIDTH


def interval_ends(quantiles: Floats, level: float) -> Floats:
    """[2, ...]: the central interval, interpolated between quantiles [..., K]."""
    return np.quantile(quantiles, [(1 - level) / 2, (1 + level) / 2], axis=-1, method="hazen")


def central_interval(quantiles: Floats, level: float) -> tuple[float, float]:
    low, high = interval_ends(quantiles, level)
    return float(low), float(high)
