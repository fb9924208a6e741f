"""From the last tokens to each cell's reward, and to the quantiles of each system's mean.

Shapes: B tasks, n prompts, S systems, W width, R readings, H hypotheses, Q quantiles.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .attention import SoftmaxBlock, ZeroLinear, mlp, normed
from .cells import TASK_FIGURES, TINY, Cells, in_float32, system_mean

SUMMARY_WIDTH = 32
LEVEL_STARTS = (
    -3.0,
    -2.2,
    -1.4,
    -0.6,
)  # logs of how far levels may lie from their predictions, at the start of training
PRIOR_CELLS = 5  # the scored cells that pretraining's belief about the size of a cell's error is worth
LEAK = 0.1  # the slope of a prediction past the lowest and the highest known reward


class Prediction(NamedTuple):
    """In standardised rewards."""

    rewards: Tensor  # [B, n, S]: of every cell, scored or not
    variances: Tensor  # [B, n, S]: of their errors
    deviation: Tensor  # [B, S]: of the error of a system's mean
    shape: Tensor  # [B, S, 2]: the skew and the tails of that error


class TableHead(nn.Module):
    """Mixes the blocks' readings of each cell, and then moves each system by what its level is likely to be.

    A system's level is what all of its responses gain or lose beyond their predictions. The scored systems show how
    large levels are here, and how they go with the predicted gaps. A system's own scored cells show its own.
    """

    def __init__(self, width: int, readings: int) -> None:
        super().__init__()
        readings += 2
        self.last_reading = ZeroLinear(width, 1)
        self.cell = ZeroLinear(width, readings + 2)
        self.sharpness = ZeroLinear(TASK_FIGURES, 1)
        self.summary = nn.Linear(width + 3 * readings + 7 + TASK_FIGURES, SUMMARY_WIDTH)
        self.across_systems = SoftmaxBlock(SUMMARY_WIDTH, heads=2)
        self.priors = ZeroLinear(SUMMARY_WIDTH, 4 * readings + 2 * len(LEVEL_STARTS) + 1)
        self.error_shape = ZeroLinear(SUMMARY_WIDTH, 4)

    def forward(self, tokens: Tensor, readings: Tensor, keys: Tensor, cells: Cells) -> Prediction:
        tokens, evidence = normed(tokens), cells.novel_weights * cells.scored

        # Two more readings: the last token's, and one that reads no text.
        last = readings[..., -1] + self.last_reading(tokens)[..., 0]
        readings = torch.cat([readings, last[..., None], cells.ease[..., None]], -1) + cells.origin[..., None]
        within = readings.clamp(cells.lowest[..., None], cells.highest[..., None])
        readings = torch.lerp(within, readings, LEAK)

        # Each cell weighs its readings, by its own token and by how well each has done on the scored cells.
        log_errors = _cell_variance(cells.rewards[..., None] - readings, 1.0, evidence).log()  # [B, R]
        log_errors = log_errors - log_errors.mean(1, keepdim=True)
        preference, log_variances, reach = self.cell(tokens).float().split([readings.shape[-1], 1, 1], -1)
        sharpness = 10 * self.sharpness(cells.task).float().exp()
        rewards = (readings * (preference - (sharpness * log_errors)[:, None, None]).softmax(-1)).sum(-1)
        variances = (3 * torch.tanh(log_variances[..., 0] / 2 - 0.2)).mul(1.5).exp()
        noise = _cell_variance((cells.rewards - rewards)[..., None], variances, evidence)  # [B, 1]
        variances = variances * noise[..., None]
        reach = 2 * (2 * reach[..., 0]).sigmoid() + 0.02  # how far the system's level moves this cell

        novel_reach = system_mean(reach[..., None], cells.novel_weights) + TINY
        gaps = system_mean(readings - rewards[..., None], cells.novel_weights)  # [B, S, R]
        summaries = self._summarise(tokens, keys, gaps, log_errors, noise, variances, cells)
        log_width, log_temper, *shape = self.error_shape(summaries).float().unbind(-1)
        priors = self.priors(summaries).float()
        with in_float32(tokens):
            standard_error = ((evidence * variances).sum(1) + TINY).sqrt()
            precision = (evidence * reach).sum(1) / standard_error
            misses = (evidence * (cells.rewards - rewards)).sum(1) / standard_error
            temper = log_temper[:, :1].exp()
            mean, covariance, log_odds = _hypotheses(priors, gaps / novel_reach)
            covariance = covariance * cells.unexplained[..., None].sqrt()  # a good signal leaves less room for a level
            levels, level_variances = posterior(mean, covariance, log_odds, misses, precision, temper)

        total, open_weights = cells.weights.sum(1) + TINY, cells.open_weights
        variance = level_variances * (open_weights * reach).sum(1) ** 2 + (open_weights * variances).sum(1)
        deviation = log_width.exp() * (variance + TINY**2).sqrt() / total
        return Prediction(rewards + reach * levels[:, None], variances, deviation, torch.stack(shape, -1))

    def _summarise(
        self,
        tokens: Tensor,
        keys: Tensor,
        gaps: Tensor,
        log_errors: Tensor,
        noise: Tensor,
        variances: Tensor,
        cells: Cells,
    ) -> Tensor:
        """[B, S, SUMMARY_WIDTH]: a token for each system, which has attended to the others'."""
        total, trust = cells.weights.sum(1), cells.trust[..., None]
        pooled, mean_keys = system_mean(tokens, cells.weights), system_mean(keys, cells.weights)
        distances = (mean_keys[:, :, None] - mean_keys[:, None]).square().mean(-1)  # [B, S, S]
        others = cells.trust[:, None] * (1 - torch.eye(total.shape[1], device=total.device))
        nearest = (others * (distances + 0.01) ** -2).sum(-1).add(0.1) ** -0.5  # a soft minimum over scored systems
        of_system = [
            cells.trust,
            cells.trust.sqrt(),
            cells.novel_weights.sum(1) / (total + TINY),
            5 * (cells.novel_weights.sum(1) + 4) ** -0.5,
            nearest.log() / 2 + 1,
            (system_mean(variances[..., None], cells.novel_weights)[..., 0] + 0.01).log() / 2,
        ]
        of_task = torch.cat([5 * log_errors, noise.log(), cells.task], 1)[:, None].expand(-1, total.shape[1], -1)
        pooled = pooled - (pooled * trust).sum(1, keepdim=True) / trust.sum(1, keepdim=True)
        figures = [pooled, (3 * gaps).asinh(), (gaps.abs() + 0.02).log() / 2 + 1.5, torch.stack(of_system, -1), of_task]
        return normed(self.across_systems(self.summary(torch.cat(figures, -1)), (total > 0).float()))


def _cell_variance(errors: Tensor, expected: Tensor | float, weights: Tensor) -> Tensor:
    """[B, F]: the squares of `errors` [B, n, S, F] within systems, as a multiple of what was `expected` of them."""
    squares = (errors - system_mean(errors, weights)[:, None]).square() * weights[..., None]
    counts = weights.sum(1)
    freedom = ((weights * expected).sum(1) * (counts - 1).clamp(min=0) / (counts + TINY)).sum(1, keepdim=True)
    return (squares.sum((1, 2)) + PRIOR_CELLS) / (freedom + PRIOR_CELLS)


def _hypotheses(priors: Tensor, gaps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Normal priors over the systems' levels: means [B, H, S], covariances [B, H, S, S] and log odds [B, H, S].

    Each says that one reading is right about the systems, up to a slope, a constant and a part of each system's own.
    There is one for each reading and each size of that part. `gaps` [B, S, R] lead from the prediction to each reading.
    """
    readings, sizes = gaps.shape[-1], len(LEVEL_STARTS)
    parts = priors.mT.split([readings] * 4 + [sizes, sizes, 1], 1)  # [B, _, S] each
    mix, slopes, log_slope_deviations, reading_odds, size_odds, log_sizes, log_constant = parts
    gaps = gaps.mT  # [B, R, S]
    by_text = gaps - gaps[:, -1:]  # the last reading reads none

    means = gaps + (slopes / 2 - 0.1) * by_text + (mix / 2 * gaps).sum(1, keepdim=True)
    shared = torch.stack(
        [by_text * (log_slope_deviations / 2 - 1.2).exp(), (log_constant / 2).exp().expand_as(gaps)], -1
    )
    own = (2 * gaps.new_tensor(LEVEL_STARTS)[:, None] + log_sizes).exp().diag_embed()  # [B, sizes, S, S]
    covariances = (shared @ shared.mT)[:, :, None] + own[:, None]
    log_odds = reading_odds[:, :, None] + size_odds[:, None]
    return means.repeat_interleave(sizes, 1), covariances.flatten(1, 2), log_odds.flatten(1, 2)


def posterior(
    mean: Tensor, covariance: Tensor, log_odds: Tensor, misses: Tensor, precision: Tensor, temper: Tensor
) -> tuple[Tensor, Tensor]:
    """The mean and the variance of each system's level [B, S], by Bayes' rule over a mixture of normal priors.

    The scored cells measure a level: `misses` is the level times `precision`, plus standard normal noise.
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


class SummaryHead(nn.Module):
    """The paper's: a system's summary token gives the distribution of its mean, and each cell's token its departure."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.cell = ZeroLinear(width, 2)
        self.system = mlp(width + TASK_FIGURES, width, 4, last=ZeroLinear)

    def forward(self, tokens: Tensor, summaries: Tensor, cells: Cells) -> Prediction:
        departures, log_variances = self.cell(normed(tokens)).float().split(1, -1)
        task = cells.task[:, None].expand(-1, summaries.shape[1], -1)
        centre, log_deviation, *shape = self.system(torch.cat([normed(summaries), task], -1)).float().unbind(-1)
        rewards = departures[..., 0] + (centre - system_mean(departures, cells.open_weights)[..., 0])[:, None]
        deviation = (log_deviation - 1.5).exp() * cells.open_weights.sum(1) / (cells.weights.sum(1) + TINY)
        return Prediction(rewards, log_variances[..., 0].clamp(-4, 4).exp(), deviation, torch.stack(shape, -1))
