"""The blocks of the transformer.

Shapes: B tasks, n prompts, S systems, M neighbours, W width, P a pair's width, H heads, D a key's width.
"""

from collections.abc import Collection
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .cells import TASK_FIGURES, TINY, Cells, in_float32, system_mean
from .extra_inputs import REFERENCE_FIGURES, REFERENCES, SIGNAL_FIT, References
from .references import MEASURES

PROMPT_HEADS = 4
LEARNED_KEYS = 24
# Where the least-squares heads start, from the first to the last: the logs of the prior deviation of a slope, and of
# the number of rows that a system's mean is worth in the fit.
SLOPE_START, SIGNAL_SLOPE_START, OFFSET_START = (-3.2, -1.8), (-1.5, -0.5), (1.5, 7.0)
REFERENCE_SLOPE_START = (-3.0, -1.6)
INTERCEPT_PENALTY = 0.1


class ZeroLinear(nn.Linear):
    """A linear layer whose weights start at 0."""


def mlp(inputs: int, hidden: int, outputs: int, last: type[nn.Linear] = nn.Linear) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), last(hidden, outputs))


def normed(tokens: Tensor) -> Tensor:
    return F.layer_norm(tokens, tokens.shape[-1:])


class Context(NamedTuple):
    """What every `TableBlock` reads, beside the tokens."""

    pairs: Tensor  # [B, n, S, M, P]: a response beside another to its prompt, with that one's reward or MASK
    bias: Tensor  # [B, n, S, M]: of the attention within a prompt; far below 0 for the response itself
    surprises: Tensor  # [B, n, S, M]: how far that other's reward lies above what is usual for the prompt
    keys: Tensor  # [B, n, S, D]: measures of the text
    signal_keys: Tensor  # [B, n, S, 2 J]
    references: References | None  # these two where the config turns them on
    by_signals: Tensor | None  # [B, n, S]: the reward by the signals alone


class PromptAttention(nn.Module):
    """Each response attends to the other responses to its prompt."""

    def __init__(self, width: int, pair_width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, PROMPT_HEADS * pair_width)
        self.out = nn.Linear(PROMPT_HEADS * pair_width, width)

    def forward(self, tokens: Tensor, context: Context) -> tuple[Tensor, Tensor]:
        """The update of the tokens, and each head's mean of the surprises [B, n, S, H]."""
        queries = self.query(tokens).unflatten(-1, (PROMPT_HEADS, -1))  # [B, n, S, H, P]
        scores = queries @ context.pairs.mT / queries.shape[-1] ** 0.5 + context.bias[:, :, :, None]  # [B, n, S, H, M]
        attention = scores.movedim(-1, 0).softmax(0).movedim(0, -1)  # over a short last axis, it is slow
        return self.out((attention @ context.pairs).flatten(-2)), (attention * context.surprises[:, :, :, None]).sum(-1)


class LeastSquaresAttention(nn.Module):
    """Each response attends to the other systems' scored responses, on all prompts.

    q (K'K + penalty)^-1 K'v takes the place of softmax(q K') v. That is a ridge regression of the values on the keys,
    and its time is linear in the number of prompts. The heads differ in their penalties.
    """

    def __init__(self, keys: int, heads: int, reads_references: bool = False) -> None:
        super().__init__()
        self.heads = heads
        self.priors = ZeroLinear(TASK_FIGURES, heads * (keys + 2))
        if reads_references:
            self.reference_priors = ZeroLinear(TASK_FIGURES + REFERENCE_FIGURES, heads * len(MEASURES))

    def forward(
        self,
        keys: Tensor,
        signals: Tensor,
        values: Tensor,
        weights: Tensor,
        task: Tensor,
        references: References | None = None,
    ) -> tuple[Tensor, ...]:
        """The fitted values [B, n, S, H], and the share of the values' variance that each fit explains [B, S, H]."""
        penalties, offset_rows = self._penalties(task, signals)
        if references and references.keys.shape[-1]:
            keys = torch.cat([references.keys, keys], -1)
            penalties = torch.cat([self._reference_penalties(task, references), penalties], -1)
        with in_float32(keys):
            design = torch.cat([keys.float(), signals, torch.ones_like(values)[..., None]], -1).transpose(1, 2)
            values, weights = values.transpose(1, 2), weights.transpose(1, 2)  # [B, S, n], and `design` [B, S, n, D]
            weighted = design * weights[..., None]
            counts, key_sums, value_sums = weights.sum(2), weighted.sum(2), (weights * values).sum(2)

            # A system may be better or worse for reasons that no key shows, so its mean counts as a few rows only.
            discount = 1 / (counts[..., None] + offset_rows[:, None])  # [B, S, H]
            discounted = discount[..., None] * key_sums[:, :, None]  # [B, S, H, D]
            grams = torch.addcmul(
                (weighted.mT @ design)[:, :, None], -discounted[..., None], key_sums[:, :, None, None]
            )
            moments = values[:, :, None] @ weighted - discounted * value_sums[..., None, None]  # [B, S, H, D]
            squares = (weights * values**2).sum(2)[..., None] - discount * value_sums[..., None] ** 2  # [B, S, H]

            # The mask: each system's fit leaves out its own sums.
            gram, moment = grams.sum(1, keepdim=True) + penalties.diag_embed()[:, None], moments.sum(1, keepdim=True)
            slopes = torch.linalg.solve(gram - grams, moment - moments)  # [B, S, H, D]
            explained = (slopes * (moment - moments)).sum(-1) / (_without_own(squares).clamp(min=0) + 2)
            offset_weights = 1 - discount * counts[..., None]
            other_keys = _without_own(offset_weights[..., None] * key_sums[:, :, None])
            centre = (other_keys * slopes).sum(-1) / (other_keys[..., -1] + 1e-4)  # the others' mean fit
            fitted = design @ slopes.mT - centre[:, :, None]  # [B, S, n, H]

            # An unscored response also learns from its own system's scored ones, but not their mean.
            further = (torch.linalg.solve(gram, moment) - slopes).mT
            own_centre = (key_sums / (counts[..., None] + TINY))[:, :, None] @ further
            fitted = fitted + ((weights == 0) & (counts[..., None] > 0))[..., None] * (design @ further - own_centre)
        return fitted.transpose(1, 2), explained

    def _penalties(self, task: Tensor, signals: Tensor) -> tuple[Tensor, Tensor]:
        """Of the slopes and the intercept [B, H, D + 1], and the rows that a system's mean is worth [B, H]."""
        learned = self.priors(task).float().unflatten(-1, (self.heads, -1))
        slope, signal_slope, offset = (
            torch.linspace(*ends, self.heads, device=task.device)[:, None]
            for ends in (SLOPE_START, SIGNAL_SLOPE_START, OFFSET_START)
        )
        signal_count = (signals.abs().amax((1, 2)) > 0).sum(-1).clamp(min=2)[:, None, None] / 2  # they share one prior
        of_signals = signal_count * (-2 * (signal_slope + learned[..., -2:-1])).exp()
        of_texts = (-2 * (slope + learned[..., :-2])).exp()
        penalties = torch.cat([of_texts, of_signals.expand(-1, -1, signals.shape[-1])], -1)
        return F.pad(penalties, (0, 1), value=INTERCEPT_PENALTY), (offset + learned[..., -1:])[..., 0].exp()

    def _reference_penalties(self, task: Tensor, references: References) -> Tensor:
        """[B, H, L]"""
        learned = (
            self.reference_priors(torch.cat([task, references.figures], 1)).float().unflatten(-1, (self.heads, -1))
        )
        return (-2 * (torch.linspace(*REFERENCE_SLOPE_START, self.heads, device=task.device)[:, None] + learned)).exp()


def _without_own(by_system: Tensor) -> Tensor:
    return by_system.sum(1, keepdim=True) - by_system


class TableBlock(nn.Module):
    """Attention within each prompt, then across prompts, then an MLP."""

    def __init__(self, width: int, pair_width: int, keys: int, heads: int, extra_inputs: Collection[str]) -> None:
        super().__init__()
        self.within = PromptAttention(width, pair_width)
        self.guess = ZeroLinear(width, 2)
        self.key = nn.Linear(width, LEARNED_KEYS)
        self.across = LeastSquaresAttention(LEARNED_KEYS + PROMPT_HEADS + keys, heads, REFERENCES in extra_inputs)
        self.out = nn.Linear(2 * heads + 1, width)
        self.summary = nn.Linear(width, width)
        self.mlp = mlp(width, 2 * width, width)
        if SIGNAL_FIT in extra_inputs:
            self.signal_trust = ZeroLinear(width, 1)

    def forward(self, tokens: Tensor, context: Context, cells: Cells) -> tuple[Tensor, Tensor]:
        """The new tokens, and predictions of each cell's reward [B, n, S, H + 1]: a guess, and each head's revision."""
        update, attended = self.within(normed(tokens), context)
        tokens = tokens + update

        states = normed(tokens)
        change, importance = self.guess(states).float().unbind(-1)
        guess, weights = cells.ease + change, 2 * importance.sigmoid() * cells.scored_weights
        if context.by_signals is not None:  # nearly exact signals leave the texts nothing to add
            log_odds = ((1 - cells.unexplained + TINY) / cells.unexplained).log() + self.signal_trust(states).float()[
                ..., 0
            ]
            guess = torch.lerp(guess, context.by_signals - cells.origin, cells.has_signal * log_odds.sigmoid())
        keys = torch.cat([self.key(states), 3 * attended, context.keys], -1)
        errors = cells.rewards - cells.origin - guess
        fitted, explained = self.across(keys, context.signal_keys, errors, weights, cells.task, context.references)
        predictions = torch.cat([guess[..., None], guess[..., None] + fitted], -1)
        tokens = tokens + self.out(torch.cat([predictions, 3 * explained[:, None].expand_as(fitted)], -1))

        tokens = tokens + self.summary(system_mean(states, cells.weights))[:, None]
        return tokens + self.mlp(normed(tokens)), predictions
