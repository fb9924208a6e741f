"""A distribution is held as Q quantiles, at the levels (j + 0.5) / Q."""

import numpy as np
import torch
from torch import Tensor

from .table import Floats

LARGEST_SKEW, LARGEST_LOG_TAIL = 0.6, 0.5


def quantile_levels(count: int) -> Tensor:
    return (torch.arange(count, dtype=torch.float64) + 0.5) / count


def error_quantiles(shape: Tensor, count: int) -> Tensor:
    """[..., Q]: a standard normal's, bent by `shape` [..., 2] as a sinh-arcsinh (Jones and Pewsey 2009)."""
    normal = torch.special.ndtri(quantile_levels(count)).float().to(shape.device)
    skew, log_tail = (shape.tanh() * shape.new_tensor([LARGEST_SKEW, LARGEST_LOG_TAIL])).split(1, -1)
    return (torch.sinh(log_tail.exp() * normal.asinh() + skew) - skew.sinh()) / (log_tail.exp() * skew.cosh())


def central_interval(quantiles: Floats, level: float) -> tuple[float, float]:
    low, high = np.quantile(quantiles, [(1 - level) / 2, (1 + level) / 2], method="hazen")
    return float(low), float(high)
