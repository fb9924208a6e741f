"""From the processor's inputs to tokens. No token holds its own reward.

Shapes: B tasks, n prompts, S systems, M neighbours, W width, P a pair's width.
"""

from collections.abc import Collection, Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .attention import Context, ZeroLinear
from .cells import TASK_FIGURES, Cells, by_rows, in_float32, task_mean
from .extra_inputs import ABSENT_TEXTS, REFERENCE_TOKEN, REFERENCES, SIGNAL_FIT, fit_to_signals, read_references
from .features import FLAGS, Widths
from .keys import Neighbours, expected_distances, signal_keys, text_keys

CELL_FIGURES, PAIR_FIGURES = 4, 6  # beside the measures of the texts
FLAG_GAIN, DISTANCE_GAIN, ABSENCE_GAIN = 2, 3, 3  # bring them to a size of about 1
SCORED_BIAS, NEVER = 2.0, -1e4  # added to the attention's scores


class TableEmbedding(nn.Module):
    """A token for each response, and a smaller one for each pair of responses to a prompt."""

    def __init__(self, widths: Widths, width: int, pair_width: int, extra_inputs: Collection[str]) -> None:
        super().__init__()
        self.keys = widths.z_scores + 3 * widths.likeness
        self.token = nn.Linear(widths.traits + len(FLAGS) + CELL_FIGURES + TASK_FIGURES, width)
        self.pair = nn.Linear(widths.likeness + PAIR_FIGURES, pair_width)
        self.pair_traits = nn.Linear(widths.traits + len(FLAGS), pair_width, bias=False)
        self.pair_task = nn.Linear(TASK_FIGURES, pair_width, bias=False)
        self.extra_inputs = extra_inputs
        if REFERENCES in extra_inputs:
            self.reference = ZeroLinear(REFERENCE_TOKEN, width, bias=False)
        if ABSENT_TEXTS in extra_inputs:
            self.absent_text = ZeroLinear(2, width + 2 * pair_width, bias=False)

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
        lacks_text = (cells.weights > 0) & ~inputs["has_text"]
        with in_float32(scored):
            keys, distances = _keys_of_texts(inputs["z_scores"], others, lacks_text, cells)
            signals = signal_keys(inputs["signals"], cells)
            references = read_references(inputs, cells, self.training) if REFERENCES in self.extra_inputs else None
            by_signals = fit_to_signals(cells) if SIGNAL_FIT in self.extra_inputs else None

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
        added: Tensor | float = self.reference(references.token) if references else 0.0  # to the tokens
        if ABSENT_TEXTS in self.extra_inputs:
            share = task_mean(lacks_text.float(), cells.scored_weights).expand_as(lacks_text)
            marks = self.absent_text(ABSENCE_GAIN * torch.stack([lacks_text.float(), share], -1))
            of_token, as_own, as_other = marks.split([self.token.out_features, own.shape[-1], own.shape[-1]], -1)
            added, own, measured = added + of_token, own + as_own, measured + as_other
        other = measured.gather(2, columns[..., None].expand(-1, -1, -1, measured.shape[-1]))
        pairs = by_rows(self._pairs, others.likeness, figures, own, other)

        # A token: the text's measures, and how much there is to go by.
        support = [cells.ease, 1 / (cells.scored_beside + 1), cells.has_signal, (cells.novel_weights > 0).float()]
        task = cells.task[:, None, None].expand(-1, n, S, -1)
        tokens = self.token(torch.cat([traits, torch.stack(support, -1), task], -1)) + added
        bias = SCORED_BIAS * scored + NEVER * (1 - exists)
        return tokens, Context(pairs, bias, surprises, keys, signals, references, by_signals)

    def _pairs(self, likeness: Tensor, figures: Tensor, own: Tensor, other: Tensor) -> Tensor:
        return F.gelu(self.pair(torch.cat([likeness, figures], -1)) + own[:, :, :, None] - other[:, :, None])


def _keys_of_texts(z_scores: Tensor, others: Neighbours, lacks_text: Tensor, cells: Cells) -> tuple[Tensor, Tensor]:
    """The plain keys and the expected distances, from the pairs in which both have a text."""
    has_text = 1 - lacks_text.float()
    both = has_text[..., None] * has_text.gather(2, others.columns)[:, :, None]
    others = others._replace(
        exists=both * others.exists, scored=both * others.scored, surprises=both * others.surprises
    )
    return has_text[..., None] * text_keys(z_scores, others, cells), both * expected_distances(others, cells)
