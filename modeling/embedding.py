"""From the processor's inputs to tokens. No token holds its own reward.

Shapes: B tasks, n prompts, S systems, M neighbours, W width, P a pair's width.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .attention import Context
from .cells import TASK_FIGURES, Cells, by_rows, in_float32
from .features import FLAGS, Widths
from .keys import Neighbours, expected_distances, signal_keys, text_keys

CELL_FIGURES, PAIR_FIGURES = 4, 6  # beside the measures of the texts
FLAG_GAIN, DISTANCE_GAIN = 2, 3  # bring them to a size of about 1
SCORED_BIAS, NEVER = 2.0, -1e4  # added to the attention's scores


class TableEmbedding(nn.Module):
    """A token for each response, and a smaller one for each pair of responses to a prompt."""

    def __init__(self, widths: Widths, width: int, pair_width: int) -> None:
        super().__init__()
        self.keys = widths.z_scores + 3 * widths.likeness
        self.token = nn.Linear(widths.traits + len(FLAGS) + CELL_FIGURES + TASK_FIGURES, width)
        self.pair = nn.Linear(widths.likeness + PAIR_FIGURES, pair_width)
        self.pair_traits = nn.Linear(widths.traits + len(FLAGS), pair_width, bias=False)
        self.pair_task = nn.Linear(TASK_FIGURES, pair_width, bias=False)

    def forward(self, inputs: Mapping[str, Tensor], cells: Cells) -> tuple[Tensor, Context]:
        columns, (_, n, S) = inputs["neighbours"].clamp(min=0), cells.weights.shape

        def theirs(values: Tensor) -> Tensor:
            """[B, n, S] -> [B, n, 1, M]"""
            return values.gather(2, columns)[:, :, None]

        is_own = columns[:, :, None] == torch.arange(S, device=columns.device)[:, None]  # [B, n, S, M]
        exists = (~is_own & (theirs(cells.weights) > 0) & (inputs["neighbours"][:, :, None] >= 0)).float()
        scored, origin = exists * theirs(cells.scored), cells.origin[..., None]
        surprises = scored * (theirs(cells.rewards) - origin - cells.ease[..., None])
        others = Neighbours(columns, inputs["likeness"], exists, scored, theirs(cells.rewards), surprises)
        with in_float32(scored):
            keys, distances = text_keys(inputs["z_scores"], others, cells), expected_distances(others, cells)
            signals = signal_keys(inputs["signals"], cells)

        # A pair: the two texts' likeness, how they differ, and the other's reward. Five zeros there are the MASK.
        their_means = theirs(cells.means[:, None].expand(-1, n, -1))
        told = [
            scored,
            others.rewards - origin,
            their_means - origin,
            theirs(cells.at_lowest),
            theirs(cells.at_highest),
        ]
        figures = torch.stack([*(scored * figure for figure in told), DISTANCE_GAIN * distances], -1)
        traits = torch.cat([inputs["traits"], FLAG_GAIN * inputs["flags"]], -1)
        measured = self.pair_traits(traits)  # [B, n, S, P]
        own = measured + self.pair_task(cells.task)[:, None, None]
        other = measured.gather(2, columns[..., None].expand(-1, -1, -1, measured.shape[-1]))
        pairs = by_rows(self._pairs, others.likeness, figures, own, other)

        # A token: the text's measures, and how much there is to go by.
        support = [cells.ease, 1 / (cells.scored_beside + 1), cells.has_signal, (cells.novel_weights > 0).float()]
        task = cells.task[:, None, None].expand(-1, n, S, -1)
        tokens = self.token(torch.cat([traits, torch.stack(support, -1), task], -1))
        return tokens, Context(pairs, SCORED_BIAS * scored + NEVER * (1 - exists), surprises, keys, signals)

    def _pairs(self, likeness: Tensor, figures: Tensor, own: Tensor, other: Tensor) -> Tensor:
        return F.gelu(self.pair(torch.cat([likeness, figures], -1)) + own[:, :, :, None] - other[:, :, None])
