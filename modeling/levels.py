"""A system's level: what all of its responses gain or lose beyond their predictions.

The summary tokens give priors on the levels, and the scored cells update them by Bayes' rule. So the scored systems
show which reading to trust and how large levels are here, and a system's own scored cells show its own.

Shapes: B tasks, S systems, R readings, H hypotheses.
"""

import torch
from torch import Tensor

# Where training starts.
LOG_SIZES = (-3.0, -2.2, -1.4, -0.6)  # of how far a level may lie from what a reading says, in standard deviations
SLOPE, LOG_SLOPE_DEVIATION = 0.9, -1.2  # of a system's true gap on the gap that a reading finds in its texts


def prior_width(readings: int) -> int:
    return 4 * readings + 2 * len(LOG_SIZES) + 1


def hypotheses(priors: Tensor, gaps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Normal priors over the levels: their means [B, H, S], covariances [B, H, S, S] and log odds [B, H, S].

    Each says that one reading is right about the systems, up to a slope, a constant and a part of each system's own.
    There is one for each reading and each size of that part. `gaps` [B, S, R] lead from the prediction to each reading.
    """
    readings, sizes = gaps.shape[-1], len(LOG_SIZES)
    parts = priors.mT.split([readings] * 4 + [sizes, sizes, 1], 1)  # [B, _, S] each
    mix, slopes, log_slope_variances, reading_odds, size_odds, log_own_variances, log_constant_variance = parts
    gaps = gaps.mT  # [B, R, S]
    by_text = gaps - gaps[:, -1:]  # the last reading reads none
    means = gaps + (SLOPE - 1 + slopes / 2) * by_text + (mix / 2 * gaps).sum(1, keepdim=True)

    of_slope = by_text * (LOG_SLOPE_DEVIATION + log_slope_variances / 2).exp()
    shared = torch.stack([of_slope, (log_constant_variance / 2).exp().expand_as(gaps)], -1)  # [B, R, S, 2]
    own = (2 * gaps.new_tensor(LOG_SIZES)[:, None] + log_own_variances).exp().diag_embed()  # [B, sizes, S, S]
    covariances = (shared @ shared.mT)[:, :, None] + own[:, None]
    log_odds = reading_odds[:, :, None] + size_odds[:, None]
    return means.repeat_interleave(sizes, 1), covariances.flatten(1, 2), log_odds.flatten(1, 2)


def posterior(
    mean: Tensor, covariance: Tensor, log_odds: Tensor, misses: Tensor, precision: Tensor, temper: Tensor
) -> tuple[Tensor, Tensor]:
    """The mean and the variance of each system's level [B, S], by Bayes' rule over a mixture of normal priors.

    The scored cells measure a level: `misses` is the level times `precision`, plus standard normal noise. `temper`
    is the power of the evidence, since the systems were predicted from each other and are not independent.
    """
    precision = precision[:, None]
    cross = precision[..., None] * covariance  # of the misses with the levels
    marginal = cross * precision[:, :, None] + torch.eye(mean.shape[-1], device=mean.device)
    surprises = misses[:, None] - precision * mean
    solved = torch.linalg.solve(marginal, torch.cat([surprises[..., None], cross], -1))
    means = mean + (cross * solved[..., :1]).sum(-2)
    variances = (covariance.diagonal(dim1=-2, dim2=-1) - (cross * solved[..., 1:]).sum(-2)).clamp(min=0)

    log_evidence = -((surprises * solved[..., 0]).sum(-1) + torch.linalg.slogdet(marginal).logabsdet) / 2  # [B, H]
    chances = (log_odds + (temper * log_evidence)[..., None]).softmax(1)
    level = (chances * means).sum(1)
    return level, (chances * (variances + (means - level[:, None]) ** 2)).sum(1)
