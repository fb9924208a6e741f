"""The two ways to stack blocks: ours, and the paper's. Shapes: B tasks, n prompts, S systems, W width."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from .attention import SoftmaxBlock, TableBlock
from .cells import Cells
from .configuration_pfn_ope import PFNOPEConfig
from .embedding import TableEmbedding
from .features import Widths
from .head import Prediction, SummaryHead, TableHead


class LeastSquaresNetwork(nn.Module):
    """Blocks that attend within a prompt and across prompts. Time and memory are linear in the prompts."""

    def __init__(self, config: PFNOPEConfig, widths: Widths) -> None:
        super().__init__()
        width, heads, layers = config.hidden_size, config.num_attention_heads, config.num_hidden_layers
        self.embed = TableEmbedding(widths, width, config.pair_size)
        self.blocks = nn.ModuleList(TableBlock(width, config.pair_size, self.embed.keys, heads) for _ in range(layers))
        self.head = TableHead(width, layers * (heads + 1))

    def forward(self, inputs: Mapping[str, Tensor], cells: Cells) -> Prediction:
        tokens, context = self.embed(inputs, cells)  # [B, n, S, W]
        readings = []
        for block in self.blocks:
            tokens, found = block(tokens, context, cells)
            readings.append(found)
        return self.head(tokens, torch.cat(readings, -1), context.keys, cells)


class SoftmaxNetwork(nn.Module):
    """The paper's: scored responses attend to each other, and the rest to all. Time is quadratic in the cells."""

    def __init__(self, config: PFNOPEConfig, widths: Widths) -> None:
        super().__init__()
        width, heads, layers = config.hidden_size, config.num_attention_heads, config.num_hidden_layers
        self.embed = nn.Linear(widths.traits + 2, width)
        self.summary = nn.Linear(width, width)
        self.blocks = nn.ModuleList(SoftmaxBlock(width, heads) for _ in range(layers))
        self.head = SummaryHead(width)

    def forward(self, inputs: Mapping[str, Tensor], cells: Cells) -> Prediction:
        n, S = cells.weights.shape[1:]
        reward_or_mask = torch.stack([cells.rewards, 1 - cells.scored], -1)
        tokens = self.embed(torch.cat([inputs["traits"], reward_or_mask], -1))  # [B, n, S, W]
        shares = cells.weights / cells.weights.sum(1, keepdim=True).clamp(min=1e-6)
        summaries = self.summary((tokens * shares[..., None]).sum(1, keepdim=True))  # its mean tells whose it is

        tokens = torch.cat([tokens, summaries], 1).flatten(1, 2)  # [B, (n + 1) S, W]
        # No token attends to a summary.
        weights, is_scored = (nn.functional.pad(part, (0, 0, 0, 1)).flatten(1) for part in (shares, inputs["scored"]))
        for block in self.blocks:
            tokens = block(tokens, weights, is_scored)
        tokens = tokens.unflatten(1, (n + 1, S))
        return self.head(tokens[:, :-1], tokens[:, -1], cells)


NETWORKS = {"least_squares": LeastSquaresNetwork, "softmax": SoftmaxNetwork}
