"""From the processor's inputs to tokens. No token holds its own reward.

Shapes: B tasks, n prompts, S systems, M neighbours, L measures of likeness, J signals, W width, P a pair's width.
"""

import os
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .attention import Context
from .cells import TASK_FIGURES, Cells, in_float32, of_others, system_mean
from .features import FLAGS, LARGEST_Z, Widths

X = os.environ.get("X", "").split(",")
REWARD_FIGURES = 6  # that a pair holds of the other response
SCORED_BIAS, NEVER = 2.0, -1e4  # added to the attention's scores
SHARPNESS = 3.0  # of the softmax that weighs the other responses by one measure of likeness
PROMPT_SHARE = 0.7  # of a prompt's mean z-score is removed: how responses to it differ says more than what they share
LEAST_DEVIATION = 0.05
PAIR_PENALTY = 20.0
ROWS_AT_ONCE = 512  # bounds the memory


class TableEmbedding(nn.Module):
    """A token for each response, and a smaller one for each pair of responses to a prompt."""

    def __init__(self, widths: Widths, width: int, pair_width: int) -> None:
        super().__init__()
        self.keys = widths.z_scores + (3 if "sharp" in X else 2) * widths.likeness
        self.token = nn.Linear(widths.traits + len(FLAGS) + 4 + TASK_FIGURES, width)
        self.pair = nn.Linear(widths.likeness + REWARD_FIGURES, pair_width)
        self.pair_traits = nn.Linear(widths.traits + len(FLAGS), pair_width, bias=False)
        self.pair_task = nn.Linear(TASK_FIGURES, pair_width, bias=False)

    def forward(self, inputs: Mapping[str, Tensor], cells: Cells) -> tuple[Tensor, Context]:
        neighbours, likeness, (_, n, S) = inputs["neighbours"].clamp(min=0), inputs["likeness"], cells.weights.shape

        def theirs(values: Tensor) -> Tensor:
            """[B, n, S] -> [B, n, 1, M]"""
            return values.gather(2, neighbours)[:, :, None]

        is_other = neighbours[:, :, None] != torch.arange(S, device=neighbours.device)[:, None]  # [B, n, S, M]
        is_other = is_other & (theirs(cells.weights) > 0) & (inputs["neighbours"][:, :, None] >= 0)
        visible = is_other * theirs(cells.scored)  # the other response has a reward
        rewards = visible * (theirs(cells.rewards) - cells.origin[..., None])
        surprises = rewards - visible * cells.ease[..., None]
        told = [  # all 0 is the MASK
            visible,
            rewards,
            visible * (theirs(cells.levels[:, None].expand(-1, n, -1)) - cells.origin[..., None]),
            visible * theirs(cells.at_lowest),
            visible * theirs(cells.at_highest),
        ]
        with in_float32(likeness):
            if "vario" in X:
                told.append(_expected_distance(likeness, neighbours, visible, theirs(cells.rewards), cells))
            else:
                told.append(0 * visible)
            keys = _text_keys(inputs, cells, is_other.float(), visible, surprises)
            signal_keys, has_signal = _signal_keys(inputs["signals"], inputs["has_signals"], cells)

        traits = torch.cat([inputs["traits"], 2 * inputs["flags"]], -1)
        measured = self.pair_traits(traits)  # [B, n, S, P]
        own = measured + self.pair_task(cells.task)[:, None, None]
        other = measured.gather(2, neighbours[..., None].expand(-1, -1, -1, measured.shape[-1]))
        parts = (part.split(ROWS_AT_ONCE, 1) for part in (likeness, torch.stack(told, -1), own, other))
        pairs = torch.cat([self._pairs(*rows) for rows in zip(*parts, strict=True)], 1)

        support = [cells.ease, 1 / (cells.scored_beside + 1), has_signal, (cells.novel_weights > 0).float()]
        task = cells.task[:, None, None].expand(-1, n, S, -1)
        tokens = self.token(torch.cat([traits, torch.stack(support, -1), task], -1))
        return tokens, Context(pairs, SCORED_BIAS * visible + NEVER * ~is_other, surprises, keys, signal_keys)

    def _pairs(self, likeness: Tensor, told: Tensor, own: Tensor, other: Tensor) -> Tensor:
        return F.gelu(self.pair(torch.cat([likeness, told], -1)) + own[:, :, :, None] - other[:, :, None])


def _expected_distance(likeness: Tensor, neighbours: Tensor, visible: Tensor, their_rewards: Tensor, cells: Cells) -> Tensor:
    """[B, n, S, M]: how far apart two rewards lie, as the other systems' scored pairs predict it from their likeness."""
    weights = visible * cells.scored_weights[..., None] / cells.scored_beside.clamp(min=1)[..., None]
    distance = (cells.rewards[..., None] - their_rewards).abs()
    terms = torch.stack([weights, weights * distance], -1)  # [B, n, S, M, 2]
    rows = F.pad(likeness, (0, 1), value=1.0)
    as_own = (terms.mT @ rows).sum(1)  # [B, S, 2, L + 1]
    by_neighbour = terms.permute(0, 1, 3, 4, 2) @ rows.transpose(2, 3)  # [B, n, M, 2, L + 1]
    as_other = torch.zeros_like(as_own).scatter_add(
        1, neighbours.flatten(1)[..., None, None].expand(-1, -1, *as_own.shape[2:]), by_neighbour.flatten(1, 2)
    )
    sums = as_own.sum(1, keepdim=True) - as_own - as_other
    count = sums[..., 0, -1:].clamp(min=0)
    mean, mean_distance = sums[..., 0, :-1] / (count + 1e-3), sums[..., 1, -1:] / (count + 1e-3)
    moments = sums[..., 1, :-1] - count * mean * mean_distance
    flat, flat_weights = likeness.flatten(1, 3), weights.flatten(1)[..., None]
    total = flat_weights.sum(1, keepdim=True) + 1e-3
    usual = flat_weights.mT @ flat / total
    covariance = (flat * flat_weights).mT @ flat / total - usual.mT * usual
    gram = covariance[:, None] * count[..., None] + 0.3 * PAIR_PENALTY * torch.eye(flat.shape[-1], device=flat.device)
    slopes = torch.linalg.solve(gram, moments)  # [B, S, L]
    fitted = (likeness @ slopes[:, None, :, :, None])[..., 0] - (mean * slopes).sum(-1)[:, None, :, None]
    return 3 * fitted * (count > 0.5)[:, None]


def _text_keys(inputs: Mapping[str, Tensor], cells: Cells, is_other: Tensor, visible: Tensor, surprises: Tensor) -> Tensor:
    """A response's own measures, its mean likeness to the others, and its likeness to those that scored well."""
    likeness, z_scores, present = inputs["likeness"], inputs["z_scores"], (cells.weights > 0).float()
    evenly = is_other / is_other.sum(-1, keepdim=True).clamp(min=1)
    by_reward = surprises / (visible.sum(-1, keepdim=True) + 1)
    alike = (torch.stack([evenly, by_reward], 3) @ likeness).flatten(3)  # [B, n, S, 2 L]
    if "sharp" in X:
        sums = torch.stack([surprises, visible], 3) @ (SHARPNESS * likeness).exp()
        alike = torch.cat([alike, sums[:, :, :, 0] / (sums[:, :, :, 1] + 0.3)], -1)

    share = (cells.weights / cells.weights.sum((1, 2), keepdim=True)).flatten(1)[:, None]  # [B, 1, n S]
    alike = alike - (share @ alike.flatten(1, 2))[:, None]
    deviation = (share @ alike.flatten(1, 2) ** 2).sqrt()[:, None]
    alike = (alike / (deviation + LEAST_DEVIATION)).clamp(-LARGEST_Z, LARGEST_Z)
    of_prompt = z_scores.sum(2, keepdim=True) / present.sum(2).clamp(min=1)[..., None, None]
    return torch.cat([z_scores - PROMPT_SHARE * of_prompt, alike], -1)


def _signal_keys(signals: Tensor, has_signals: Tensor, cells: Cells) -> tuple[Tensor, Tensor]:
    """[B, n, S, 2 J]: a response's signals, and those of the scored ones beside it; and whether it has any.

    What mostly scored responses have, such as a second reward, cannot stand for the open ones' own.
    """
    has = has_signals.float().flatten(1, 2)[:, :, None]
    of_open, of_scored = (system_mean(has, part.flatten(1)[..., None]) for part in (cells.open_weights, cells.scored_weights))
    is_own = (of_open > of_scored / 2)[:, None]  # [B, 1, 1, J]
    scored_signals = (signals * cells.scored[..., None]).transpose(2, 3)
    beside = of_others(scored_signals).transpose(2, 3) / (cells.scored_beside[..., None] + 1)
    return torch.cat([signals * is_own, beside], -1), (has_signals & is_own).any(-1).float()
