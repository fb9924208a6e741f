"""A batch of tables as tensors, with the rewards standardised. Shapes: B tasks, n prompts, S systems, F features."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

TINY = 1e-6  # keeps a mean over nothing at 0
RANGE_FLOOR = 0.1  # the least scale of the rewards, as a share of their stated range
LARGEST_REWARD = 5  # in standard deviations: the network reads an outlier as this
HALF_TRUSTED = 30  # scored responses at which a system's mean reward counts half
ROWS_AT_ONCE = 256
TASK_FIGURES = 8
BY_CHANCE = 3  # a signal's squared correlation with the reward is discounted by this, over the number of cells
LEAST_UNEXPLAINED = 0.01


class Cells:
    """What is known of each cell. An attribute is [B, n, S] unless it says otherwise."""

    def __init__(self, inputs: Mapping[str, Tensor]) -> None:
        self.weights = inputs["weights"]  # 0 where there is no response
        self.scored = inputs["scored"].float()
        self.scored_weights = self.weights * self.scored
        self.counts = self.scored_weights.sum(1)  # [B, S]

        self.offset = task_mean(inputs["rewards"], self.scored_weights)  # [B, 1, 1], as is `scale`
        deviation = task_mean((inputs["rewards"] - self.offset) ** 2, self.scored_weights).sqrt()
        self.is_flat = deviation < 1e-4
        self.scale = torch.where(self.is_flat, 1, deviation.maximum(RANGE_FLOOR * inputs["range_width"][:, None, None]))
        exact = self.standardised(inputs["rewards"]) * self.scored
        self.rewards = exact.clamp(-LARGEST_REWARD, LARGEST_REWARD)
        self.lowest, self.highest = self.rewards.amin((1, 2), keepdim=True), self.rewards.amax((1, 2), keepdim=True)

        # A response that another system has had scored takes that reward. The others are novel.
        shared, is_shared = shared_rewards(exact, self.scored, inputs["duplicates"], inputs["own_duplicates"])
        self.novel_weights = self.weights * ~is_shared
        self.open_weights = self.novel_weights * (1 - self.scored)  # the cells that must be predicted
        self.evidence_weights = self.novel_weights * self.scored  # those that show how good predictions are
        self.known = torch.where(inputs["scored"], exact, shared)

        # Each system reads rewards relative to the other systems' mean. The mean of all would give its own away.
        self.means = (self.rewards * self.weights).sum(1) / (self.counts + 2)  # [B, S]
        self.trust = self.counts / (self.counts + HALF_TRUSTED)  # [B, S]
        self.origin = (of_others(self.means * self.trust) / (of_others(self.trust) + 1e-3))[:, None]  # [B, 1, S]
        self.scored_beside = of_others(self.scored)  # other systems, on the same prompt
        self.ease = of_others((self.rewards - self.means[:, None]) * self.scored) / (self.scored_beside + 1)

        self.at_lowest = self.scored * (self.rewards <= self.lowest + 1e-4)
        self.at_highest = self.scored * (self.rewards >= self.highest - 1e-4)

        # What mostly scored responses have, such as a second reward, is no signal of the open ones.
        signals, has_signals = inputs["signals"].movedim(-1, 0), inputs["has_signals"].movedim(-1, 0).float()
        is_usable = task_mean(has_signals, self.open_weights) > task_mean(has_signals, self.scored_weights) / 2
        self.signals, has_signals = signals * is_usable, has_signals * is_usable  # [J, B, n, S]
        self.has_signal = has_signals.sum(0).clamp(max=1)
        self.unexplained = self._left_by_signals(has_signals)  # [B, 1, 1]
        self.task = self._describe_task()  # [B, TASK_FIGURES]

    def standardised(self, rewards: Tensor) -> Tensor:
        return (rewards - self.offset) / self.scale

    def _left_by_signals(self, has_signals: Tensor) -> Tensor:
        """The share of the open rewards' variance that the best signal does not explain."""
        weights = has_signals * self.scored_weights
        x, y = (values - task_mean(values, weights) for values in (self.signals, self.rewards))
        fit = task_mean(x * y, weights) ** 2 / (task_mean(x * x, weights) * task_mean(y * y, weights) + TINY)
        count = weights.sum((-2, -1), keepdim=True)
        fit = (fit - BY_CHANCE * (1 - fit + 1 / (count + 1)) / (count - 2).clamp(min=0.1)) * task_mean(
            has_signals, self.open_weights
        )
        return 1 - (1 - LEAST_UNEXPLAINED) * torch.cat([fit, torch.zeros_like(self.offset)[None]]).amax(0)

    def _describe_task(self) -> Tensor:
        scored_systems = (self.counts / (self.counts + 10)).sum(1)
        figures = [
            task_mean(self.at_lowest, self.scored_weights),
            task_mean(self.at_highest, self.scored_weights),
            task_mean(self.rewards**3, self.scored_weights).asinh(),
            task_mean(self.has_signal, self.open_weights),
            self.unexplained.log(),
            task_mean(self.scored, self.weights),
            2 / (1 + scored_systems),
            self.counts.sum(1).clamp(1, 2000).log() / 2 - 2.5,
        ]
        return torch.stack([figure.flatten() for figure in figures], 1)


def shared_rewards(
    rewards: Tensor, scored: Tensor, duplicates: Tensor, own_duplicates: Tensor
) -> tuple[Tensor, Tensor]:
    """The mean reward that other systems got for the same response to the same question, and whether there is one.

    The log's reward in the same row comes first, so that a copy of the log never differs from it.
    """

    def over_other_systems(values: Tensor) -> Tensor:
        everywhere, own = (_total_by(keys.flatten(1), values.flatten(1)) for keys in (duplicates, own_duplicates))
        return (everywhere - own).view_as(values)

    total, count = over_other_systems(rewards * scored), over_other_systems(scored)
    as_logged = (duplicates == duplicates[..., :1]) & (scored[..., :1] > 0)
    as_logged[..., 0] = False
    return torch.where(as_logged, rewards[..., :1], total / count.clamp(min=1)), count > 0


def of_others(values: Tensor) -> Tensor:
    """[..., S]: the sum over every system but one's own."""
    return values @ (1 - torch.eye(values.shape[-1], dtype=values.dtype, device=values.device))


def system_mean(values: Tensor, weights: Tensor) -> Tensor:
    """[B, n, S, F] and [B, n, S] -> [B, S, F]"""
    return (values * weights[..., None]).sum(1) / (weights.sum(1)[..., None] + TINY)


def task_mean(values: Tensor, weights: Tensor) -> Tensor:
    """[..., n, S] and [..., n, S] -> [..., 1, 1]"""
    return (values * weights).sum((-2, -1), keepdim=True) / weights.sum((-2, -1), keepdim=True).clamp(min=TINY)


def by_rows(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """`function` of tensors [B, n, ...], a few rows at a time, so that its temporaries stay small."""
    first, n = function(*(tensor[:, :ROWS_AT_ONCE] for tensor in tensors)), tensors[0].shape[1]
    if n <= ROWS_AT_ONCE:
        return first
    result = first.new_empty(len(first), n, *first.shape[2:])
    result[:, :ROWS_AT_ONCE] = first
    for rows in (slice(start, start + ROWS_AT_ONCE) for start in range(ROWS_AT_ONCE, n, ROWS_AT_ONCE)):
        result[:, rows] = function(*(tensor[:, rows] for tensor in tensors))
    return result


def in_float32(like: Tensor) -> Any:
    """A context without mixed precision, for sums over many cells and for solvers."""
    return torch.autocast(like.device.type, enabled=False)


def _total_by(keys: Tensor, values: Tensor) -> Tensor:
    return torch.zeros_like(values).scatter_add(1, keys, values).gather(1, keys)
