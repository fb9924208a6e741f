"""The network of "Amortized Off-Policy Evaluation for LLMs". Shapes: B tasks, n prompts, S systems, W width."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .attention import ZeroLinear, mlp, normed
from .cells import TASK_FIGURES, TINY, Cells, system_mean
from .configuration_pfn_ope import PFNOPEConfig
from .features import Widths
from .output import Prediction


class SoftmaxNetwork(nn.Module):
    """Scored responses attend to each other, and the rest to all. Time is quadratic in the cells."""

    def __init__(self, config: PFNOPEConfig, widths: Widths) -> None:
        super().__init__()
        width, heads, layers = config.hidden_size, config.num_attention_heads, config.num_hidden_layers
        self.embed = nn.Linear(widths.traits + 2, width)
        self.summary = nn.Linear(width, width)
        self.blocks = nn.ModuleList(SoftmaxBlock(width, heads) for _ in range(layers))
        self.head = SummaryHead(width)

    def embed_table(self, inputs: Mapping[str, Tensor], cells: Cells) -> Tensor:
        """[B, n + 1, S, W]: a token for each cell, and a summary for each system."""
        reward_or_mask = torch.stack([cells.rewards, 1 - cells.scored], -1)
        tokens = self.embed(torch.cat([inputs["traits"], reward_or_mask], -1))
        summaries = self.summary((tokens * _shares(cells)[..., None]).sum(1, keepdim=True))  # a mean tells whose it is
        return torch.cat([tokens, summaries], 1)

    def run_blocks(self, tokens: Tensor, cells: Cells) -> Tensor:
        # No token attends to a summary.
        weights, is_scored = (F.pad(part, (0, 0, 0, 1)).flatten(1) for part in (_shares(cells), cells.scored > 0))
        in_one_row = tokens.flatten(1, 2)  # [B, (n + 1) S, W]
        for block in self.blocks:
            in_one_row = block(in_one_row, weights, is_scored)
        return in_one_row.view_as(tokens)

    def predict(self, tokens: Tensor, cells: Cells) -> Prediction:
        return self.head(tokens[:, :-1], tokens[:, -1], cells)


def _shares(cells: Cells) -> Tensor:
    return cells.weights / cells.weights.sum(1, keepdim=True).clamp(min=1e-6)


class SoftmaxBlock(nn.Module):
    """A standard pre-norm transformer block."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.mlp = mlp(width, 2 * width, width)

    def forward(self, tokens: Tensor, weights: Tensor, is_source: Tensor | None = None) -> Tensor:
        """`tokens` is [B, T, W]. One of weight 2 acts as two, and one of weight 0 as none.

        The directional mask: a token that `is_source` [B, T] attends to sources only, and any other token to all.
        """
        q, k, v = self.qkv(normed(tokens)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)  # [B, H, T, _]
        if is_source is None:
            attended = _attend(q, k, v, weights)
        else:  # two masks over the keys spare one of T x T
            attended = _attend_for(is_source, q, k, v, weights * is_source) + _attend_for(~is_source, q, k, v, weights)
        tokens = tokens + self.out(attended.transpose(1, 2).flatten(2))
        return tokens + self.mlp(normed(tokens))


def _attend(q: Tensor, k: Tensor, v: Tensor, weights: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q, k, v, weights.log()[:, None, None].to(q.dtype))


def _attend_for(is_query: Tensor, q: Tensor, k: Tensor, v: Tensor, weights: Tensor) -> Tensor:
    """0 where not `is_query` [B, T]. Queries and keys that no task of the batch uses are skipped."""
    queries, keys = (used.any(0).nonzero()[:, 0] for used in (is_query, weights > 0))
    found = _attend(q.index_select(2, queries), k.index_select(2, keys), v.index_select(2, keys), weights[:, keys])
    return torch.zeros_like(q).index_copy(2, queries, found) * is_query[:, None, :, None]


class SummaryHead(nn.Module):
    """A system's summary token gives the distribution of its mean, and each cell's token its departure."""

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
