"""What training minimises. Shapes: B tasks, n prompts, S systems, Q quantiles."""

from torch import Tensor, maximum

from .cells import TINY, Cells
from .head import Prediction
from .quantiles import quantile_levels

NORMAL_PINBALL = 0.282  # the mean pinball loss of a standard normal's own quantiles
LEAST_DEVIATION, LEAST_SPREAD, LEAST_CELL_ERROR = 0.005, 0.05, 0.03  # keep tasks that are solved exactly from ruling
FEWEST_OPEN = 2
HALF_COUNTED = 10  # scored cells at which a system counts half: the hard question is about one with none


def task_losses(
    cells: Cells, prediction: Prediction, values: Tensor, errors: Tensor, truths: tuple[Tensor, Tensor], cell_weight: float
) -> Tensor:
    """[B]. `values` [B, S] are the predicted means, and `errors` [B, S, Q] the quantiles of their errors.

    `truths` are the rewards [B, n, S] and the means [B, S]. Each term is relative to how hard its task is.
    """
    true_rewards, true_values = truths
    counted = (cells.open_weights.sum(1) >= FEWEST_OPEN) * ~cells.is_flat[:, 0] / (1 + cells.counts / HALF_COUNTED)
    misses = true_values - values

    levels, shortfalls = quantile_levels(errors.shape[-1]).float().to(errors.device), misses[..., None] - errors
    width = errors.abs().mean(-1) * 1.25 + LEAST_DEVIATION
    pinball = maximum(levels * shortfalls, (levels - 1) * shortfalls).mean(-1) / (NORMAL_PINBALL * width) + width.log()
    exists = (cells.weights.sum(1) > 0).float()
    usual = (true_values * exists).sum(1, keepdim=True) / exists.sum(1, keepdim=True)
    spread = ((true_values - usual) ** 2 * exists).sum(1, keepdim=True) / (exists.sum(1, keepdim=True) - 1).clamp(min=1)
    distance = 2 * (misses**2 / (spread + LEAST_SPREAD) + 1).sqrt()
    of_systems = ((pinball + distance) * counted).sum(1) / counted.sum(1).clamp(min=1)

    weights = cells.open_weights * counted[:, None]
    cell_errors = true_rewards.clamp(-5, 5) - prediction.rewards
    cell_errors = cell_errors - ((cell_errors * weights).sum(1) / (weights.sum(1) + TINY))[:, None]
    share = weights / (weights.sum((1, 2), keepdim=True) + TINY)
    size = ((share * cell_errors**2).sum((1, 2)) + LEAST_CELL_ERROR).log() / 2
    fit = ((cell_errors.detach() ** 2 + 0.02) / prediction.variances + prediction.variances.log()) / 2
    return of_systems + cell_weight * (size + (share * fit).sum((1, 2)) / 3)
