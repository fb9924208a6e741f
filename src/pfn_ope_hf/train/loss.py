"""The training loss of each generation."""

import torch
from torch import Tensor

from ..modeling.grid_network import GridPrediction
from ..modeling.network import Prediction
from ..modeling.quantiles import quantile_levels
from .batches import Batch

ROW_CLIP = 10.0  # logs that hardly vary put a target's reward thousands of deviations away
LEAST_SPREAD = 0.05  # keeps the tasks that the network is surest of from outweighing all others
STUDENT_FREEDOM = 4  # of the likelihood of a gap
HUBER_REACH = 2.0  # a row's miss counts by its square up to this
VARIANCE_CLIP = 4.0  # and for its variance, as no more than this
PINBALL_WEIGHT, LIKELIHOOD_WEIGHT, VARIANCE_WEIGHT = 2.0, 0.3, 0.25


def training_loss(prediction: Prediction, batch: Batch, row_weight: float) -> Tensor:
    """Pinball loss on both heads, and a loss on each target's reward, which is the denser signal.

    A task's pinball loss is divided by its predicted spread, so close pairs of systems count as much as distant ones.
    That weight depends on the observation alone, so the posterior's quantiles are still the best answer.
    """
    quantiles = prediction.quantiles
    levels = quantile_levels(quantiles.shape[-1]).to(quantiles)
    errors = batch["truths"].asinh().to(quantiles)[..., None] - quantiles
    pinball = torch.maximum(levels * errors, (levels - 1) * errors).mean(-1) / (
        quantiles.detach().std(-1) + LEAST_SPREAD
    )

    share = (batch["weights"] / batch["weights"].sum(1, keepdim=True)).to(quantiles)
    misses = batch["row_truths"].clamp(-ROW_CLIP, ROW_CLIP).to(quantiles) - prediction.row_differences
    log_error = 0.5 * ((share * misses**2).sum(1) + 0.05).log()
    deviation_loss = (prediction.row_deviation.log() - log_error.detach()) ** 2
    return pinball.mean() + row_weight * log_error.mean() + 0.1 * deviation_loss.mean()


def grid_loss(prediction: GridPrediction, batch: Batch, row_weight: float) -> Tensor:
    """The same for generation 2, as a mean over each task's candidates. Only novel responses count."""
    quantiles, shares = prediction.quantiles, prediction.shares
    rows = (batch["truths"] - prediction.baseline).clamp(-ROW_CLIP, ROW_CLIP)  # [batch, n, S]
    true_gap = (shares * rows).sum(1)  # [batch, S]

    levels = quantile_levels(quantiles.shape[-1]).to(quantiles)
    errors = true_gap.asinh()[..., None] - quantiles.asinh()
    spread = prediction.deviation.detach().asinh() + LEAST_SPREAD
    pinball = torch.maximum(levels * errors, (levels - 1) * errors).mean(-1) / spread
    squared_z = ((true_gap - prediction.gap) / prediction.deviation) ** 2
    surprise = (STUDENT_FREEDOM + 1) / 2 * torch.log1p(squared_z / (STUDENT_FREEDOM - 2)) + prediction.deviation.log()

    misses = rows - true_gap[:, None] - prediction.departures
    huber = torch.nn.functional.huber_loss(misses, torch.zeros_like(misses), reduction="none", delta=HUBER_REACH)
    squares = misses.detach().clamp(-VARIANCE_CLIP, VARIANCE_CLIP) ** 2
    variance_loss = squares / prediction.log_variances.exp() + prediction.log_variances
    row_loss = (shares * (row_weight * huber + VARIANCE_WEIGHT * variance_loss)).sum(1)

    is_candidate = ~batch["scored"].any(1) & (shares.sum(1) > 0)
    losses = (PINBALL_WEIGHT * pinball + LIKELIHOOD_WEIGHT * surprise + row_loss) * is_candidate
    return (losses.sum(1) / is_candidate.sum(1).clamp(min=1)).mean()
