"""Generation 1's answer about one candidate. The gap is its lead over the log, in standardised rewards."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import torch

from ..modeling.quantiles import quantile_levels
from ..modeling.table import Floats, Table
from .answers import ANSWER_KINDS
from .belief import FLAT_NOISE
from .config import OlderConfig
from .output import OlderAnswer
from .pair_features import PairTask, featurise
from .pair_likeness import alignment
from .pair_network import PairNetwork
from .quantiles import MOSTLY_TIED, TIED_DEVIATION, centre, deviation, few_prompts_factor, tied_share

# The network's two heads: the target's value less the mean of the logged rewards, and less the log's own true value.
CORRECTION, DIFFERENCE = 0, 1
LEAST_OWN_VARIANCE = 0.25  # the share of the difference's variance that is never put down to sampling


@dataclass(frozen=True)
class PairCalibration:
    shrink: float = 1.0  # multiplies every predicted gap
    doubt: float = 0.0  # a gap that is z standard deviations from 0 is also multiplied by z^2 / (z^2 + this)
    widen_correction: float = 1.0  # multiplies that head's standard deviation
    widen_difference: float = 1.0
    floor_error: float = 0.0  # the standard deviation of an added error, which no number of rows removes
    hidden_error: float = 0.0  # that of another, which is multiplied by the task's `exposure`

    def apply(self, quantiles: Floats, exposure: float) -> tuple[float, Floats]:
        """From both heads' quantiles [2, Q], the gap and their distances from it."""
        centres, deviations = centre(quantiles)[:, None], deviation(quantiles)[:, None] + 1e-9
        gap, gap_deviation = centres[DIFFERENCE, 0], deviation(np.arcsinh(quantiles[DIFFERENCE]))
        z_squared = (np.arcsinh(gap) / (gap_deviation + 1e-9)) ** 2 + 1e-12
        widening = np.array([[self.widen_correction], [self.widen_difference]])
        added_variance = self.floor_error**2 + (self.hidden_error * exposure) ** 2
        spread = (quantiles - centres) * np.sqrt(widening**2 + added_variance / deviations**2)
        return float(self.shrink * gap * z_squared / (z_squared + self.doubt)), spread


def pair_answer(network: PairNetwork, config: OlderConfig, table: Table, channels: Collection[str]) -> OlderAnswer:
    task, levels = PairTask(table), quantile_levels(config.num_quantiles).numpy()
    offset = task.logged_mean + task.scale * task.share @ (task.rewards * ~task.is_scored)
    scale, logged, (low, high) = task.scale, task.rewards - task.share @ task.rewards, table.reward_range
    prompts, scored_prompts = table.weights.sum(), task.scored_weights.sum()

    if task.is_flat:  # half of the belief lies at each end of what is possible
        ends = np.nan_to_num((np.array([low, high]) - offset) / scale, neginf=-1, posinf=1)
        gap, spread = 0.0, np.tile(np.where(levels < 0.5, *ends), (2, 1))
        changes, row_deviation = np.zeros_like(logged), math.sqrt(FLAT_NOISE)
    else:
        quantiles, changes, row_deviation = _predict(network, config.max_rows, task, channels, logged, table.weights)
        tied = tied_share(table.rewards, table.weights)
        gap, spread = PairCalibration(**config.calibration).apply(quantiles, _exposure(task, tied))
        if _is_copy(task):
            gap, spread, changes = 0.0, (spread - spread[:, ::-1]) / 2, 0 * changes
        if scored_prompts < config.min_rows:
            spread *= few_prompts_factor(float(scored_prompts), config.min_rows)
        if tied >= MOSTLY_TIED:
            spread *= np.maximum(1, TIED_DEVIATION * np.ptp(logged) / deviation(spread)[:, None])
        changes = changes - task.share @ changes

    # The network answers about the population. On these prompts alone, the error is less by that of sampling them.
    unscored = (1 - _judge_agreement(task) ** 2) * (1 / scored_prompts - 1 / prompts)
    sampling = task.share @ changes**2 / prompts + prompts**-2 + unscored
    own_share = 1 if task.is_flat else max(1 - sampling / deviation(spread[DIFFERENCE]) ** 2, LEAST_OWN_VARIANCE)
    value = np.clip(offset + scale * gap, low, high)
    return OlderAnswer(
        value=value,
        difference=value - offset,
        quantiles=np.clip(offset + scale * (gap + spread[CORRECTION]), low, high),
        difference_quantiles=np.clip(scale * (gap + spread[DIFFERENCE]), low - high, high - low),
        prob_better=np.array(1 - np.interp(0, gap + spread[DIFFERENCE], levels) if gap else 0.5),
        errors=scale * spread[DIFFERENCE] * math.sqrt(own_share),
        logged=offset + scale * logged,
        rewards=offset + scale * (logged + changes + gap),
        deviations=np.full_like(logged, scale * row_deviation),
    )


def _predict(
    network: PairNetwork, max_rows: int, task: PairTask, channels: Collection[str], logged: Floats, weights: Floats
) -> tuple[Floats, Floats, float]:
    """The rows are read in equal chunks, of no more than the network was trained on. Those are averaged."""
    by_row = featurise(task, channels) | {"rewards": logged, "weights": weights}
    whole = {"task_features": by_row.pop("task_features"), "units": np.array(task.scored_weights.sum())}
    chunks, parts = np.array_split(np.arange(len(logged)), math.ceil(len(logged) / max_rows)), []
    for rows in chunks:
        inputs = whole | {name: item[rows] for name, item in by_row.items()}
        tensors = {name: torch.as_tensor(item)[None].to(network.norm.weight.device) for name, item in inputs.items()}
        parts.append([part[0].cpu().double().numpy() for part in network(**tensors)])
    quantiles, changes, deviations = zip(*parts, strict=True)
    shares = np.array([task.share[rows].sum() for rows in chunks])
    return np.sinh(np.tensordot(shares, quantiles, 1)), np.concatenate(changes), float(shares @ np.array(deviations))


def _is_copy(task: PairTask) -> bool:
    """One kind of answer is a hash of the whole text."""
    same_answers = (task.logged["answers"] == task.target["answers"])[:, : len(ANSWER_KINDS)].all()
    return bool(same_answers and (task.logged["surface"] == task.target["surface"]).all())


def _exposure(task: PairTask, tied: float) -> float:
    """From 0 to 1: large where the reward is finely graded, the two sides say different things and no judge agrees."""
    unlikeness = np.clip(1 - task.share @ alignment(task.logged, task.target, task.share), 0, 1)
    return float((1 - tied) ** 2 * np.sqrt(unlikeness) * (1 - _judge_agreement(task) ** 2))


def _judge_agreement(task: PairTask) -> float:
    """The correlation of the judge's scores with the logged rewards; 0 where it is undefined."""
    if task.raw_judge is None or not (both := ~np.isnan(task.raw_judge[0] + task.raw_rewards)).any():
        return 0.0
    pair = np.stack([task.raw_judge[0, both], task.raw_rewards[both]])
    if (spans := np.ptp(pair, axis=1, keepdims=True)).min() == 0:
        return 0.0
    covariance = np.cov(pair / spans, aweights=task.share[both], ddof=0)
    return float(np.clip(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]), -1, 1))
