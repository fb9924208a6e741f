"""What needs no weights: the plain keys of the least-squares attention, and each pair's expected distance.

Shapes: B tasks, n prompts, S systems, M neighbours, L measures of likeness, J signals.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .cells import Cells, by_rows, of_others
from .features import LARGEST_Z

SHARPNESS = 3.0  # of the softmax that weighs the other responses by one measure of likeness
NO_SURPRISE = 0.3  # the weight, in that softmax, of one more response with the usual reward
PROMPT_SHARE = 0.7  # of a prompt's mean z-score is removed: how its responses differ says more than what they share
LEAST_DEVIATION = 0.05  # so that a nearly constant measure is not blown up
PAIR_PENALTY = 6.0  # on the slopes of the regression over pairs, as a number of cells
FEW = 1e-3  # keeps a mean over no pairs at 0


class Neighbours(NamedTuple):
    """The other responses to a response's prompt. Each is [B, n, S, M] unless it says otherwise."""

    columns: Tensor  # [B, n, M]
    likeness: Tensor  # [B, n, S, M, L]
    exists: Tensor  # 1 where it is a response, and of another system
    scored: Tensor  # 1 where it has a reward too
    rewards: Tensor  # [B, n, 1, M]
    surprises: Tensor  # how far that reward lies above what is usual for the prompt


def text_keys(z_scores: Tensor, others: Neighbours, cells: Cells) -> Tensor:
    """A response's own measures, its mean likeness to the others, and how those that are like it were scored."""
    alike = by_rows(_likeness_keys, others.likeness, others.exists, others.scored, others.surprises)
    share = (cells.weights / cells.weights.sum((1, 2), keepdim=True)).flatten(1)[:, None]  # [B, 1, n S]
    alike = alike - (share @ alike.flatten(1, 2))[:, None]
    deviation = (share @ alike.flatten(1, 2) ** 2).sqrt()[:, None]
    alike = (alike / (deviation + LEAST_DEVIATION)).clamp(-LARGEST_Z, LARGEST_Z)
    of_prompt = z_scores.sum(2, keepdim=True) / (cells.weights > 0).sum(2).clamp(min=1)[..., None, None]
    return torch.cat([z_scores - PROMPT_SHARE * of_prompt, alike], -1)


def _likeness_keys(likeness: Tensor, exists: Tensor, scored: Tensor, surprises: Tensor) -> Tensor:
    """[B, n, S, 3 L]"""
    evenly = exists / exists.sum(-1, keepdim=True).clamp(min=1)
    by_reward = surprises / (scored.sum(-1, keepdim=True) + 1)
    means = (torch.stack([evenly, by_reward], 3) @ likeness).flatten(3)
    surprise, weight = (torch.stack([surprises, scored], 3) @ (SHARPNESS * likeness).exp_()).unbind(3)
    return torch.cat([means, surprise / (weight + NO_SURPRISE)], -1)


def signal_keys(signals: Tensor, cells: Cells) -> Tensor:
    """[B, n, S, 2 J]: a response's own signals, and those of the scored responses beside it."""
    beside = of_others(signals.movedim(-1, 0) * cells.scored) / (cells.scored_beside + 1)
    return torch.cat([cells.signals, beside]).movedim(0, -1)


def expected_distances(others: Neighbours, cells: Cells) -> Tensor:
    """[B, n, S, M]: how much further apart than usual two rewards lie, by a ridge regression on the texts' likeness.

    It shows which likeness counts in this task, such as the same final number. A system's own pairs are left out.
    """
    likeness = others.likeness
    weights = others.scored * (cells.scored_weights / cells.scored_beside.clamp(min=1))[..., None]
    terms = torch.stack([weights, weights * (cells.rewards[..., None] - others.rewards).abs()], -1)  # [B, n, S, M, 2]

    # Sums of the terms, and of their products with the likeness, over the pairs that a system is no part of.
    as_first = _sums(terms, likeness).sum(1)  # [B, S, 2, L + 1]
    by_neighbour = by_rows(_sums, terms.transpose(2, 3), likeness.transpose(2, 3))  # [B, n, M, 2, L + 1]
    is_column = F.one_hot(others.columns.flatten(1), as_first.shape[1]).float()  # [B, n M, S]
    as_second = (is_column.mT @ by_neighbour.flatten(1, 2).flatten(2)).view_as(as_first)
    sums = as_first.sum(1, keepdim=True) - as_first - as_second
    count = sums[..., 0, -1:].clamp(min=0)  # [B, S, 1]
    mean_likeness, mean_distance = sums[..., 0, :-1] / (count + FEW), sums[..., 1, -1:] / (count + FEW)
    moments = sums[..., 1, :-1] - count * mean_likeness * mean_distance

    # The covariance of the likeness holds no reward, so one serves all systems.
    total = weights.sum((1, 2, 3))[:, None, None] + FEW
    usual = as_first[:, :, 0, :-1].sum(1, keepdim=True) / total  # [B, 1, L]
    covariance = by_rows(_products, weights, likeness).sum(1) / total - usual.mT * usual
    penalty = PAIR_PENALTY * torch.eye(likeness.shape[-1], device=likeness.device)
    gram = covariance[:, None] * count[..., None] + penalty
    slopes = torch.linalg.solve(gram, moments) * (count > 0.5)  # [B, S, L]
    return (likeness @ slopes[:, None, :, :, None])[..., 0] - (mean_likeness * slopes).sum(-1)[:, None, :, None]


def _sums(terms: Tensor, likeness: Tensor) -> Tensor:
    """[..., pairs, 2] and [..., pairs, L] -> [..., 2, L + 1]"""
    return torch.cat([terms.mT @ likeness, terms.sum(-2)[..., None]], -1)


def _products(weights: Tensor, likeness: Tensor) -> Tensor:
    """[B, n, L, L]"""
    return (likeness * weights[..., None]).flatten(2, 3).mT @ likeness.flatten(2, 3)
