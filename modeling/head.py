"""From the last tokens to each cell's reward, and to the error of each system's mean.

Shapes: B tasks, n prompts, S systems, W width, R predictions.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .attention import Context, ZeroLinear, normed
from .cells import TASK_FIGURES, TINY, Cells, in_float32, system_mean
from .extra_inputs import REFERENCE_FIGURES
from .offsets import hypotheses, posterior, prior_width
from .output import Prediction
from .paper import SoftmaxBlock

SUMMARY_WIDTH, SYSTEM_FIGURES = 32, 6
PRIOR_CELLS = 5  # the scored cells that pretraining's belief about the size of a cell's error is worth
LEAK = 0.1  # the slope of a prediction past the lowest and the highest known reward
START_SHARPNESS = 10  # of the preference for predictions with small errors
LARGEST_LOG_VARIANCE, LEAST_REACH = 4.5, 0.02


class CellGuess(NamedTuple):
    """Before the systems' offsets."""

    rewards: Tensor  # [B, n, S]
    variances: Tensor  # [B, n, S]
    reach: Tensor  # [B, n, S]: how far its system's offset moves a cell. It hardly moves one that is sure.
    gaps: Tensor  # [B, S, R]: each prediction's mean, less that of `rewards`
    log_errors: Tensor  # [B, R]: of each prediction on the scored cells, less their mean
    noise: Tensor  # [B, 1]: the scored cells' squared errors, over what their tokens expected


class TableHead(nn.Module):
    """Averages the layers' predictions of each cell, and then adds an offset for each system."""

    def __init__(self, width: int, predictions: int, reads_references: bool) -> None:
        super().__init__()
        predictions += 2  # the last token's, and one that reads no text
        self.last_reading = ZeroLinear(width, 1)
        self.cell = ZeroLinear(width, predictions + 2)
        self.sharpness = ZeroLinear(TASK_FIGURES, 1)
        self.summary = nn.Linear(width + 3 * predictions + SYSTEM_FIGURES + 1 + TASK_FIGURES, SUMMARY_WIDTH)
        self.across_systems = SoftmaxBlock(SUMMARY_WIDTH, heads=2)
        self.priors = ZeroLinear(SUMMARY_WIDTH, prior_width(predictions))
        self.error_shape = ZeroLinear(SUMMARY_WIDTH, 4)
        if reads_references:
            self.reference_summary = ZeroLinear(REFERENCE_FIGURES, SUMMARY_WIDTH, bias=False)

    def forward(self, tokens: Tensor, predictions: Tensor, context: Context, cells: Cells) -> Prediction:
        tokens = normed(tokens)
        guess = self._guess_cells(tokens, predictions, cells)
        summaries = self._summarise(tokens, context, guess, cells)  # [B, S, SUMMARY_WIDTH]
        log_width, log_temper, *shape = self.error_shape(summaries).float().unbind(-1)
        offsets, offset_variances = _find_offsets(self.priors(summaries).float(), log_temper[:, :1].exp(), guess, cells)

        # The open cells share the error of their offset, and each has one of its own.
        variance = offset_variances * (cells.open_weights * guess.reach).sum(1) ** 2
        variance = variance + (cells.open_weights * guess.variances).sum(1)
        deviation = log_width.exp() * (variance + TINY**2).sqrt() / (cells.weights.sum(1) + TINY)
        rewards = guess.rewards + guess.reach * offsets[:, None]
        return Prediction(rewards, guess.variances, deviation, torch.stack(shape, -1))

    def _guess_cells(self, tokens: Tensor, predictions: Tensor, cells: Cells) -> CellGuess:
        """Each cell weighs its predictions, by its own token and by how well each has done on the scored cells."""
        last = predictions[..., -1:] + self.last_reading(tokens)
        predictions = (
            torch.cat([predictions, last, cells.ease[..., None]], -1) + cells.origin[..., None]
        )  # [B, n, S, R]
        predictions = torch.lerp(
            predictions.clamp(cells.lowest[..., None], cells.highest[..., None]), predictions, LEAK
        )
        log_errors = _error_variance(predictions, 1.0, cells).log()
        log_errors = log_errors - log_errors.mean(1, keepdim=True)

        preference, size, reach = self.cell(tokens).float().split([predictions.shape[-1], 1, 1], -1)
        sharpness = START_SHARPNESS * self.sharpness(cells.task).float().exp()
        rewards = (predictions * (preference - (sharpness * log_errors)[:, None, None]).softmax(-1)).sum(
            -1, keepdim=True
        )
        expected = (LARGEST_LOG_VARIANCE * torch.tanh(size[..., 0] / 2 - 0.2)).exp()
        noise = _error_variance(rewards, expected, cells)
        return CellGuess(
            rewards=rewards[..., 0],
            variances=expected * noise[..., None],
            reach=1 + torch.tanh(reach[..., 0]) + LEAST_REACH,
            gaps=system_mean(predictions - rewards, cells.novel_weights),
            log_errors=log_errors,
            noise=noise,
        )

    def _summarise(self, tokens: Tensor, context: Context, guess: CellGuess, cells: Cells) -> Tensor:
        """A token for each system, which has attended to the others'. Each figure is brought to a size of about 1."""
        total, novel, trust = cells.weights.sum(1), cells.novel_weights.sum(1), cells.trust[..., None]
        pooled = system_mean(tokens, cells.weights)
        variance = system_mean(guess.variances[..., None], cells.novel_weights)[..., 0]
        of_system = [
            cells.trust,
            cells.trust.sqrt(),
            novel / (total + TINY),
            5 * (novel + 4) ** -0.5,
            _distance_to_scored(context.keys, cells).log() / 2 + 1,
            (variance + 0.01).log() / 2,
        ]
        of_task = torch.cat([5 * guess.log_errors, guess.noise.log(), cells.task], 1)
        figures = [
            pooled - (pooled * trust).sum(1, keepdim=True) / trust.sum(1, keepdim=True),
            (3 * guess.gaps).asinh(),
            (guess.gaps.abs() + 0.02).log() / 2 + 1.5,
            torch.stack(of_system, -1),
            of_task[:, None].expand(-1, total.shape[1], -1),
        ]
        summaries = self.summary(torch.cat(figures, -1))
        if context.references:
            summaries = summaries + self.reference_summary(context.references.figures)[:, None]
        return normed(self.across_systems(summaries, (total > 0).float()))


def _find_offsets(priors: Tensor, temper: Tensor, guess: CellGuess, cells: Cells) -> tuple[Tensor, Tensor]:
    """Their means and variances [B, S]."""
    with in_float32(priors):
        reach = system_mean(guess.reach[..., None], cells.novel_weights) + TINY
        means, covariances, log_odds = hypotheses(priors, guess.gaps / reach)
        covariances = covariances * cells.unexplained[..., None].sqrt()  # a good signal leaves less room for an offset
        standard_error = ((cells.evidence_weights * guess.variances).sum(1) + TINY).sqrt()
        misses = (cells.evidence_weights * (cells.rewards - guess.rewards)).sum(1) / standard_error
        precision = (cells.evidence_weights * guess.reach).sum(1) / standard_error
        return posterior(means, covariances, log_odds, misses, precision, temper)


def _error_variance(predicted: Tensor, expected: Tensor | float, cells: Cells) -> Tensor:
    """[B, F]: the squared errors of `predicted` [B, n, S, F] within systems, as a multiple of the `expected` ones."""
    errors, weights = cells.rewards[..., None] - predicted, cells.evidence_weights
    squares, counts = (errors - system_mean(errors, weights)[:, None]).square() * weights[..., None], weights.sum(1)
    freedom = ((weights * expected).sum(1) * (counts - 1).clamp(min=0) / (counts + TINY)).sum(1, keepdim=True)
    return (squares.sum((1, 2)) + PRIOR_CELLS) / (freedom + PRIOR_CELLS)


def _distance_to_scored(keys: Tensor, cells: Cells) -> Tensor:
    """[B, S]: how unlike the nearest other scored system a system writes, as a soft minimum of squared distances."""
    means = system_mean(keys, cells.weights)
    distances = (means[:, :, None] - means[:, None]).square().mean(-1)  # [B, S, S]
    others = cells.trust[:, None] * (1 - torch.eye(means.shape[1], device=means.device))
    return ((others * (distances + 0.01) ** -2).sum(-1) + 0.1) ** -0.5
