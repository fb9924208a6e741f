"""A system's offset: what all of its responses gain or lose beyond their predictions.

The summary tokens give priors on the offsets, and the scored cells update them by Bayes' rule. So the scored systems
show which prediction to trust and how large offsets are here, and a system's own scored cells show its own.

Shapes: B tasks, S systems, R predictions, H hypotheses.
"""

import torch
from torch import Tensor

# Where training starts.
LOG_SIZES = (-3.0, -2.2, -1.4, -0.6)  # of how far an offset may lie from what a prediction says, in standard deviations
SLOPE, LOG_SLOPE_DEVIATION = 0.9, -1.2  # of a system's true gap on the gap that a prediction finds in its texts


def prior_width(predictions: int) -> int:
    return 4 * predictions + 2 * len(LOG_SIZES) + 1


def hypotheses(priors: Tensor, gaps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Normal priors over the offsets: their means [B, H, S], covariances [B, H, S, S] and log odds [B, H, S].

    Each says that one prediction is right about the systems, up to a slope, a constant and a part of each system's own.
    There is one for each prediction and each size of that part. `gaps` [B, S, R] lead from their mix to each.
    """
    predictions, sizes = gaps.shape[-1], len(LOG_SIZES)
    parts = priors.mT.split([predictions] * 4 + [sizes, sizes, 1], 1)  # [B, _, S] each
    mix, slopes, log_slope_variances, prediction_odds, size_odds, log_own_variances, log_constant_variance = parts
    gaps = gaps.mT  # [B, R, S]
    by_text = gaps - gaps[:, -1:]  # the last prediction reads none
    means = gaps + (SLOPE - 1 + slopes / 2) * by_text + (mix / 2 * gaps).sum(1, keepdim=True)

    of_slope = by_text * (LOG_SLOPE_DEVIATION + log_slope_variances / 2).exp()
    shared = torch.stack([of_slope, (log_constant_variance / 2).exp().expand_as(gaps)], -1)  # [B, R, S, 2]
    own = (2 * gaps.new_tensor(LOG_SIZES)[:, None] + log_own_variances).exp().diag_embed()  # [B, sizes, S, S]
    covariances = (shared @ shared.mT)[:, :, None] + own[:, None]
    log_odds = prediction_odds[:, :, None] + size_odds[:, None]
    return means.repeat_interleave(sizes, 1), covariances.flatten(1, 2), log_odds.flatten(1, 2)


def posterior(
    mean: Tensor, covariance: Tensor, log_odds: Tensor, misses: Tensor, precision: Tensor, temper: Tensor
) -> tuple[Tensor, Tensor]:
    """The mean and the variance of each system's offset [B, S], by Bayes' rule over a mixture of normal priors.

    The scored cells measure an offset: `misses` is the offset times `precision`, plus standard normal noise. `temper`
    is the power of the evidence, since the systems were predicted from each other and are not independent.
    """
    precision = precision[:, None]
    cross = precision[..., None] * covariance  # of the misses with the offsets
    marginal = cross * precision[:, :, None] + torch.eye(mean.shape[-1], device=mean.device)
    surprises = misses[:, None] - precision * mean
    solved = torch.linalg.solve(marginal, torch.cat([surprises[..., None], cross], -1))
    means = mean + (cross * solved[..., :1]).sum(-2)
    variances = (covariance.diagonal(dim1=-2, dim2=-1) - (cross * solved[..., 1:]).sum(-2)).clamp(min=0)

    log_evidence = -((surprises * solved[..., 0]).sum(-1) + torch.linalg.slogdet(marginal).logabsdet) / 2  # [B, H]
    chances = (log_odds + (temper * log_evidence)[..., None]).softmax(1)
    offset = (chances * means).sum(1)
    return offset, (chances * (variances + (means - offset[:, None]) ** 2)).sum(1)
