"""What training minimises. Shapes: B tasks, n prompts, S systems, Q quantiles."""

import torch
from torch import Tensor

from .cells import LARGEST_REWARD, Cells, system_mean, task_mean
from .output import Prediction, SystemMeans
from .quantiles import quantile_levels

NORMAL_PINBALL, NORMAL_SIZE = 0.282, 0.8  # of a standard normal: its own quantiles' mean loss, and their mean size
LEAST_DEVIATION, LEAST_SPREAD, LEAST_CELL_ERROR = 0.005, 0.05, 0.03  # keep tasks that are solved exactly from ruling
FEWEST_OPEN = 2
HALF_COUNTED = 10  # scored cells at which a system counts half: the hard question is about one with none
BEST_WEIGHT, DISTANCE_WEIGHT, VARIANCE_WEIGHT = 2.0, 2.0, 1 / 3


def training_loss(means: SystemMeans, true_rewards: Tensor, true_values: Tensor | None, cell_loss: float) -> Tensor:
    """Of a batch. `cell_loss` is the weight of the cells' loss beside the systems'."""
    cells, device = means.cells, means.values.device
    true_rewards = cells.standardised(true_rewards.to(device))
    true_means = system_mean(true_rewards[..., None], cells.weights)[..., 0]
    if true_values is not None:
        true_means = cells.standardised(true_values.to(device)[:, None])[:, 0]
    of_systems = systems_loss(cells, means.values, means.errors(), true_means)
    return (of_systems + cell_loss * cells_loss(cells, means.prediction, true_rewards)).mean()


def counted_systems(cells: Cells) -> Tensor:
    """[B, S]: the weight of each system in the loss."""
    return (cells.open_weights.sum(1) >= FEWEST_OPEN) * ~cells.is_flat[:, 0] / (1 + cells.counts / HALF_COUNTED)


def systems_loss(cells: Cells, values: Tensor, errors: Tensor, truths: Tensor) -> Tensor:
    """[B], from the systems' predicted and true means [B, S], and the quantiles of the errors [B, S, Q].

    Each term is relative to how hard its task is.
    """
    exists, misses, count = (cells.weights.sum(1) > 0).float(), truths - values, errors.shape[-1]
    levels, shortfalls = quantile_levels(count).float().to(errors.device), misses[..., None] - errors
    width = errors.abs().mean(-1) / NORMAL_SIZE + LEAST_DEVIATION
    pinball = torch.maximum(levels * shortfalls, (levels - 1) * shortfalls).mean(-1)
    losses = pinball / (NORMAL_PINBALL * width) + width.log()

    systems = exists.sum(1, keepdim=True)
    departures = (truths - (truths * exists).sum(1, keepdim=True) / systems) * exists
    spread = departures.square().sum(1, keepdim=True) / (systems - 1)
    losses = losses + DISTANCE_WEIGHT * (misses**2 / (spread + LEAST_SPREAD) + 1).sqrt()

    # The best of several systems is the one that gets shipped, so its top tenth of quantiles must reach as high.
    is_best = departures == departures.amax(1, keepdim=True)
    too_low = (misses.detach()[..., None] - errors[..., -count // 10 :]).relu().mean(-1) / width.detach()
    losses = losses + BEST_WEIGHT * is_best * (1 - 2 / systems) * too_low

    counted = counted_systems(cells)
    return (losses * counted).sum(1) / counted.sum(1).clamp(min=1)


def cells_loss(cells: Cells, prediction: Prediction, truths: Tensor) -> Tensor:
    """[B]: the size of the open cells' errors within each system, and how well their variances foretell it."""
    weights = cells.open_weights * counted_systems(cells)[:, None]
    errors = truths.clamp(-LARGEST_REWARD, LARGEST_REWARD) - prediction.rewards
    squares = (errors - system_mean(errors[..., None], weights)[:, None, :, 0]) ** 2
    size = (task_mean(squares, weights) + LEAST_CELL_ERROR).log() / 2
    surprise = ((squares.detach() + LEAST_CELL_ERROR) / prediction.variances + prediction.variances.log()) / 2
    return (size + VARIANCE_WEIGHT * task_mean(surprise, weights)).flatten()
