"""What the network can read beside the texts. The config turns each on, and its layers add to the others' results.

Shapes: B tasks, n prompts, S systems, W width, L measures of likeness to a reference, J signals.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .cells import LARGEST_REWARD, TINY, Cells, in_float32, of_others, task_mean
from .features import LARGEST_Z
from .references import MEASURES

REFERENCES, ABSENT_TEXTS, SIGNAL_FIT = "references", "absent_texts", "signal_fit"
REFERENCE_FIGURES = 3  # of a task
REFERENCE_TOKEN = 2 * len(MEASURES) + 1 + REFERENCE_FIGURES
LEAST_DEVIATION = 0.05  # so that a nearly constant measure is not blown up
HALF_TRUSTED = 15  # scored cells at which a measure's correlation with the reward counts half
USUAL_MEASURES = [MEASURES.index(name) for name in ("characters_precision", "characters_recall")]
USUAL_LOG_ODDS, EVIDENCE_CELLS = 5.0, 64  # their head start; the cells that a measure's fit is taken to rest on
SLOPE_PENALTY, CURVE_PENALTY = 0.3, 3.0  # on a signal and on its square, as numbers of cells


class References(NamedTuple):
    token: Tensor  # [B, n, S, REFERENCE_TOKEN]
    keys: Tensor  # [B, n, S, L]; L is 0 where no task of the batch has references
    figures: Tensor  # [B, REFERENCE_FIGURES]: how many cells have one, and how well the best measures fit the rewards


class ReferenceFit(NamedTuple):
    measures: Tensor  # [L, B, n, S]
    z_scores: Tensor  # [L, B, n, S]
    correlations: Tensor  # [L, B, 1, 1]: with the reward, shrunk where few cells are scored


def _fit_references(inputs: Mapping[str, Tensor]) -> ReferenceFit:
    given, has = inputs["reference_likeness"], inputs["has_reference"].float()
    measures = F.pad(given, (0, len(MEASURES) - given.shape[-1])).movedim(-1, 0)
    z_scores, scored_weights = _z_scores(measures, inputs, LEAST_DEVIATION), inputs["weights"] * inputs["scored"] * has
    rewards = inputs["rewards"].clamp(-LARGEST_REWARD, LARGEST_REWARD)
    x, y = (values - task_mean(values, scored_weights) for values in (z_scores, rewards))
    count = scored_weights.sum((1, 2), keepdim=True)
    spread = (task_mean(x * x, scored_weights) * task_mean(y * y, scored_weights) + LEAST_DEVIATION**2).sqrt()
    return ReferenceFit(measures, z_scores, task_mean(x * y, scored_weights) / spread * count / (count + HALF_TRUSTED))


def _z_scores(values: Tensor, inputs: Mapping[str, Tensor], least_deviation: float) -> Tensor:
    """[..., B, n, S], over the cells that have a reference, and 0 in the others."""
    weights = inputs["weights"] * inputs["has_reference"]
    centred = (values - task_mean(values, weights)) * inputs["has_reference"]
    return (centred / (task_mean(centred**2, weights).sqrt() + least_deviation)).clamp(-LARGEST_Z, LARGEST_Z)


def with_reference_signals(inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    """Adds two signals: the precision and the recall of a response's characters against its reference.

    Each gives way to a measure that fits the rewards far better, such as having the same final answer.
    """
    if not inputs["reference_likeness"].shape[-1]:
        return inputs
    _, z_scores, correlations = _fit_references(inputs)
    evidence = -EVIDENCE_CELLS / 2 * (1 - correlations.clamp(min=0) ** 2).log()  # [L, B, 1, 1]
    signals = []
    for usual in USUAL_MEASURES:
        log_odds = evidence.clone()
        log_odds[USUAL_MEASURES] = -torch.inf
        log_odds[usual] = evidence[USUAL_MEASURES].amax(0) + USUAL_LOG_ODDS
        signals.append(_z_scores((log_odds.softmax(0) * z_scores).sum(0), inputs, TINY))
    added = torch.stack(signals, -1)
    has_added = inputs["has_reference"][..., None] & (added != 0).flatten(1, 2).any(1)[:, None, None]
    return inputs | {
        "signals": torch.cat([inputs["signals"], added], -1),
        "has_signals": torch.cat([inputs["has_signals"], has_added], -1),
    }


def read_references(inputs: Mapping[str, Tensor], cells: Cells, needs_keys: bool) -> References:
    """A reference counts as far as the scored cells bear it out."""
    given, has = inputs["reference_likeness"], inputs["has_reference"].float()
    if not (given.shape[-1] or needs_keys):
        return References(
            has.new_zeros(len(has), 1, 1, REFERENCE_TOKEN), given, has.new_zeros(len(has), REFERENCE_FIGURES)
        )
    measures, z_scores, correlations = _fit_references(inputs)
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
