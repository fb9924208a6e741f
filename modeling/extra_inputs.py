"""What the network can read beside the texts. The config turns each on, and its layers add to the others' results.

Shapes: B tasks, n prompts, S systems, W width, L measures of likeness to a reference, J signals.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .cells import TINY, Cells, in_float32, of_others, task_mean
from .features import LARGEST_Z
from .references import MEASURES

REFERENCES, ABSENT_TEXTS, SIGNAL_FIT = "references", "absent_texts", "signal_fit"
REFERENCE_FIGURES = 3  # of a task
REFERENCE_TOKEN = 2 * len(MEASURES) + 1 + REFERENCE_FIGURES
LEAST_DEVIATION = 0.05  # so that a nearly constant measure is not blown up
HALF_TRUSTED = 15  # scored cells at which a measure's correlation with the reward counts half
SLOPE_PENALTY, CURVE_PENALTY = 0.3, 3.0  # on a signal and on its square, as numbers of cells


class References(NamedTuple):
    token: Tensor  # [B, n, S, REFERENCE_TOKEN]
    keys: Tensor  # [B, n, S, L]; L is 0 where no task of the batch has references
    figures: Tensor  # [B, REFERENCE_FIGURES]: how many cells have one, and how well the best measures fit the rewards


def read_references(inputs: Mapping[str, Tensor], cells: Cells, needs_keys: bool) -> References:
    """A reference counts as far as the scored cells bear it out."""
    given, has = inputs["reference_likeness"], inputs["has_reference"].float()
    if not (given.shape[-1] or needs_keys):
        return References(
            has.new_zeros(len(has), 1, 1, REFERENCE_TOKEN), given, has.new_zeros(len(has), REFERENCE_FIGURES)
        )
    measures = F.pad(given, (0, len(MEASURES) - given.shape[-1])).movedim(-1, 0)  # [L, B, n, S]
    weights, scored_weights = cells.weights * has, cells.scored_weights * has
    centred = (measures - task_mean(measures, weights)) * has
    z_scores = (centred / (task_mean(centred**2, weights).sqrt() + LEAST_DEVIATION)).clamp(-LARGEST_Z, LARGEST_Z)

    x, y = (values - task_mean(values, scored_weights) for values in (z_scores, cells.rewards))
    count = scored_weights.sum((1, 2), keepdim=True)
    spread = (task_mean(x * x, scored_weights) * task_mean(y * y, scored_weights) + LEAST_DEVIATION**2).sqrt()
    correlations = task_mean(x * y, scored_weights) / spread * count / (count + HALF_TRUSTED)  # [L, B, 1, 1]
    best = correlations.amax(0)
    figures = torch.cat([task_mean(has, cells.weights), 2 * best, -(1 - best**2).log()], 1)[..., 0]

    own = torch.cat([2 * measures, 2 * correlations * z_scores, has[None]]).movedim(0, -1)
    token = torch.cat([own, figures[:, None, None].expand(*has.shape, -1)], -1)
    beside = of_others(z_scores * cells.scored) / (cells.scored_beside + 1)  # as a prompt's ease is taken from rewards
    return References(token, ((z_scores - beside) * has).movedim(0, -1), figures)


def fit_to_signals(cells: Cells) -> Tensor:
    """[B, n, S]: the reward by the signals alone, on a parabola in each."""
    with in_float32(cells.rewards):
        signals, weights = cells.signals.movedim(0, -1), (cells.scored_weights * cells.has_signal).flatten(1)
        design = torch.cat([signals, signals.clamp(-3, 3) ** 2, torch.ones_like(cells.rewards)[..., None]], -1)
        penalties = [SLOPE_PENALTY] * signals.shape[-1] + [CURVE_PENALTY] * signals.shape[-1] + [1e3 * TINY]
        weighted = (design := design.flatten(1, 2)).mT * weights[:, None]  # [B, 2 J + 1, n S]
        gram = weighted @ design + design.new_tensor(penalties).diag()
        slopes = torch.linalg.solve(gram, weighted @ cells.rewards.flatten(1)[..., None])
        return (design @ slopes).view_as(cells.rewards).clamp(cells.lowest, cells.highest)
