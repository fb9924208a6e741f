"""From the network's prediction of each cell to each system's mean and its quantiles.

Shapes: B tasks, n prompts, S systems, Q quantiles.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from scipy.special import stdtrit
from torch import Tensor
from transformers.utils.generic import ModelOutput

from .cells import TINY, Cells, system_mean
from .quantiles import error_quantiles, quantile_levels
from .table import CANDIDATE, LOG


class Prediction(NamedTuple):
    """In standardised rewards."""

    rewards: Tensor  # [B, n, S]: of every cell, scored or not
    variances: Tensor  # [B, n, S]: of their errors
    deviation: Tensor  # [B, S]: of the error of a system's mean
    shape: Tensor  # [B, S, 2]: the skew and the tails of that error


@dataclass
class PFNOPEOutput(ModelOutput):
    """But for the loss: in the reward's own units, in float64 and on the CPU. Rows and systems are the processor's."""

    loss: Tensor | None = None  # given the true rewards
    # Of the first candidate.
    value: Tensor | None = None  # [B]: its mean reward
    difference: Tensor | None = None  # [B]: that, less the log's
    quantiles: Tensor | None = None  # [B, Q]: of the value
    difference_quantiles: Tensor | None = None  # [B, Q]
    quantile_levels: Tensor | None = None  # [Q]
    prob_better: Tensor | None = None  # [B]
    # Of every system: the log, the candidates, and then the history.
    system_values: Tensor | None = None  # [B, S]
    system_quantiles: Tensor | None = None  # [B, S, Q]
    rewards: Tensor | None = None  # [B, n, S]: predicted, for a scored cell too
    reward_deviations: Tensor | None = None  # [B, n, S]: the error to expect of each


class SystemMeans:
    """In standardised rewards. A mean's error is the network's and, for a population, that of sampling the prompts."""

    def __init__(
        self, prediction: Prediction, cells: Cells, inputs: Mapping[str, Tensor], quantiles: int, width_factor: float
    ) -> None:
        self.cells, self._population, self._units = cells, inputs["population"], inputs["units"]
        # Constant rewards teach nothing.
        self.prediction = prediction._replace(rewards=prediction.rewards * ~cells.is_flat)
        self._bounds = cells.standardised(inputs["bounds"][:, None]).unbind(-1)  # the lowest and the highest, [B, 1]
        self._filled = _fill(self.prediction.rewards, cells, *self._bounds)
        self.values = system_mean(self._filled[..., None], cells.weights)[..., 0]  # [B, S]
        self._own_errors = (prediction.deviation * width_factor)[..., None] * error_quantiles(
            prediction.shape, quantiles
        )

    def errors(self) -> Tensor:
        """[B, S, Q], for the loss."""
        return _with_sampling(self._own_errors, self._filled, self.cells, self._population)

    def in_reward_units(self) -> dict[str, Tensor]:
        """The fields of `PFNOPEOutput`."""
        cells, prediction, values, bounds, filled = self.cells, self.prediction, self.values, self._bounds, self._filled
        own_errors = _unless_flat(self._own_errors, cells, *bounds)
        own_errors = own_errors.clamp(*((bound - values)[..., None] for bound in bounds))
        errors = _with_sampling(own_errors, filled, cells, self._population)
        difference_errors = _in_squares(own_errors, own_errors[:, [LOG]].flip(-1))
        difference_errors = _with_sampling(difference_errors, filled - filled[..., [LOG]], cells, self._population)

        offset, scale = self._units.cpu().view(torch.float64)[..., None, None].unbind(1)  # [B, 1, 1] each
        offset, scale = offset + scale * _exact(cells.offset), scale * _exact(cells.scale)
        low, high, values = (_exact(part)[..., None] for part in (*bounds, values))
        quantiles = offset + scale * (values + _exact(errors)).clamp(low, high)
        differences = values - values[:, [LOG]]
        difference_quantiles = (differences + _exact(difference_errors)).clamp(low - high, high - low)
        return {
            "value": (offset + scale * values)[:, CANDIDATE, 0],
            "difference": (scale * differences)[:, CANDIDATE, 0],
            "quantiles": quantiles[:, CANDIDATE],
            "difference_quantiles": (scale * difference_quantiles)[:, CANDIDATE],
            "quantile_levels": quantile_levels(errors.shape[-1]),
            "prob_better": (1 + difference_quantiles[:, CANDIDATE].round(decimals=5).sign().mean(1)) / 2,
            "system_values": (offset + scale * values)[..., 0],
            "system_quantiles": quantiles,
            "rewards": offset + scale * _exact(prediction.rewards),
            "reward_deviations": scale * _exact(prediction.variances).sqrt(),
        }


def _fill(predicted: Tensor, cells: Cells, low: Tensor, high: Tensor) -> Tensor:
    """[B, n, S]: the known reward, or else the prediction. A system's mean prediction stays possible."""
    mean = system_mean(predicted[..., None], cells.open_weights)[..., 0]
    return torch.where(cells.open_weights > 0, predicted + (mean.clamp(low, high) - mean)[:, None], cells.known)


def _with_sampling(errors: Tensor, rewards: Tensor, cells: Cells, population: Tensor) -> Tensor:
    """Adds Student's error of a mean over the prompts, as if one more prompt had differed by a standard deviation."""
    prompts, mean = cells.weights.sum(1).clamp(min=2), system_mean(rewards[..., None], cells.weights)
    spread = system_mean((rewards[..., None] - mean[:, None]) ** 2, cells.weights)[..., 0]
    variance = spread / (prompts - 1) + ~cells.is_flat[:, 0] / prompts**2 + TINY**3
    student = stdtrit(prompts[..., None].cpu().numpy() - 1, quantile_levels(errors.shape[-1]).numpy())
    sampling = variance[..., None].sqrt() * torch.from_numpy(student).float().to(errors.device)
    return _in_squares(errors, population[:, None, None] * sampling)


def _in_squares(errors: Tensor, others: Tensor) -> Tensor:
    """The quantiles [..., Q] of a sum of two independent errors, each with a median of 0."""
    side = torch.linspace(-1, 1, errors.shape[-1], device=errors.device).sign()
    return side * (errors**2 + others**2 + TINY**3).sqrt()


def _unless_flat(errors: Tensor, cells: Cells, low: Tensor, high: Tensor) -> Tensor:
    """Under constant rewards, an open response may lie at either end of what is possible."""
    low, high = low.nan_to_num(neginf=-1)[..., None], high.nan_to_num(posinf=1)[..., None]
    ends = torch.where(torch.arange(errors.shape[-1], device=errors.device) < errors.shape[-1] / 2, low, high)
    open_share = cells.open_weights.sum(1) / (cells.weights.sum(1) + TINY)
    return torch.where(cells.is_flat, ends * open_share[..., None], errors)


def _exact(values: Tensor) -> Tensor:
    return values.cpu().double()  # not every device has float64
