"""The default network. The paper's is in paper.py. Shapes: B tasks, n prompts, S systems, W width."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .attention import Context, TableBlock
from .cells import Cells
from .configuration_pfn_ope import PFNOPEConfig
from .embedding import TableEmbedding
from .extra_inputs import REFERENCES
from .features import Widths
from .head import TableHead
from .output import Prediction
from .paper import SoftmaxNetwork


class TableTokens(NamedTuple):
    tokens: Tensor  # [B, n, S, W]
    context: Context  # what every block reads beside them
    predictions: list[Tensor]  # each block's predictions of the cells


class LeastSquaresNetwork(nn.Module):
    """Blocks that attend within a prompt and across prompts. Time and memory are linear in the prompts."""

    def __init__(self, config: PFNOPEConfig, widths: Widths) -> None:
        super().__init__()
        width, heads, layers = config.hidden_size, config.num_attention_heads, config.num_hidden_layers
        self.embed = TableEmbedding(widths, width, config.pair_size, extra := config.extra_inputs)
        self.blocks = nn.ModuleList(
            TableBlock(width, config.pair_size, self.embed.keys, heads, extra) for _ in range(layers)
        )
        self.head = TableHead(width, layers * (heads + 1), REFERENCES in extra)

    def embed_table(self, inputs: Mapping[str, Tensor], cells: Cells) -> TableTokens:
        tokens, context = self.embed(inputs, cells)
        return TableTokens(tokens, context, predictions=[])

    def run_blocks(self, embedded: TableTokens, cells: Cells) -> TableTokens:
        tokens, predictions = embedded.tokens, []
        for block in self.blocks:
            tokens, found = block(tokens, embedded.context, cells)
            predictions.append(found)
        return TableTokens(tokens, embedded.context, predictions)

    def predict(self, last: TableTokens, cells: Cells) -> Prediction:
        return self.head(last.tokens, torch.cat(last.predictions, -1), last.context, cells)


NETWORKS = {"least_squares": LeastSquaresNetwork, "softmax": SoftmaxNetwork}
