"""Generation 1: from the network's prediction for one task to the answer, in the reward's own units.

A gap is the difference in mean reward between the target and the log, in standardised rewards.
"""

import numpy as np

from .batching import Features
from .calibration import CORRECTION, DIFFERENCE, Calibration, exposure
from .configuration_pfn_ope import PFNOPEConfig
from .observation import Floats, Observation
from .pair_labels import Evidence, condition
from .pair_likeness import identical
from .quantiles import central_interval as central_interval  # release 0.1 had it here
from .quantiles import centre, deviation, quantile_levels
from .quantiles import interval_ends as interval_ends  # release 0.1 had it here
from .widening import MOSTLY_TIED, TIED_DEVIATION, few_prompts_factor

NO_BELIEF = 100  # a prior this many times as wide as the labels are far from the log has no effect on them
FLAT_NOISE = 0.25  # the variance of a reward about which nothing is known, in units of its range
ROUNDING_DIGITS = 12  # of a gap, or else a labelled copy of the log would differ from it by rounding errors


def context(o: Observation, tokens: Features) -> Features:
    """What `conclude` needs of an observation beside its tokens. Training needs none of it."""
    return {
        "labels": (o.labels - tokens["offset"]) / tokens["scale"],
        "logged_mean": np.array(o.logged_mean),
        "reward_range": np.array(o.reward_range or (-np.inf, np.inf), np.float64),
        "exposure": np.array(exposure(o)),
        "tied_share": np.array(o.tied_share),
        "is_flat": np.array(o.is_flat),
        "is_copy": np.array(identical(o.logged, o.target).all()),
    }


def conclude(
    task: Features, quantiles: Floats, differences: Floats, row_deviation: float, config: PFNOPEConfig
) -> dict[str, Floats]:
    """The arguments are the network's, standardised: both heads' `quantiles` [2, K], and each row's change."""
    levels, real = quantile_levels(config.num_quantiles).numpy(), task["weights"] > 0  # the other rows are padding
    offset, scale, (low, high) = task["offset"], task["scale"], task["reward_range"]
    weights, logged, labels = task["weights"][real], task["rewards"][real], task["labels"][real]

    if task["is_flat"]:
        quantiles, noise = _knowing_nothing(task, labels, levels)
        gap, differences = 0.0, np.zeros_like(logged)
    else:
        gap, quantiles = _calibrated(task, quantiles, np.ptp(logged), config)
        noise = row_deviation**2
        differences = differences[real] * (not task["is_copy"])
        differences = differences - np.average(differences, weights=weights) + gap  # so that their mean is the gap
    if not np.isnan(labels).all():
        rows = Evidence(weights, logged, logged + differences, labels, noise)
        unscored_variance = 1 / task["units"] - 1 / weights.sum()  # of a mean of the scored prompts, for that of all
        quantiles = condition(quantiles, levels, rows, unscored_variance)
        gap = quantiles[DIFFERENCE].mean().round(ROUNDING_DIGITS)
        differences = np.where(np.isnan(labels), differences, labels - logged)

    value = np.clip(offset + scale * gap, low, high)
    return {
        "value": value,
        "correction": value - task["logged_mean"],
        "difference": value - offset,
        "quantiles": np.clip(offset + scale * quantiles[CORRECTION], low, high),
        "difference_quantiles": np.clip(scale * quantiles[DIFFERENCE], low - high, high - low),
        "prob_better": np.float64(0.5) if gap == 0 else 1 - np.interp(0, quantiles[DIFFERENCE], levels),
        "row_differences": np.pad(scale * differences, (0, (~real).sum())),
        "row_deviation": scale * np.sqrt(noise),
    }


def _calibrated(task: Features, quantiles: Floats, span: float, config: PFNOPEConfig) -> tuple[float, Floats]:
    """The gap and its quantiles, widened where the logs are fewer, or more tied, than the network can allow for."""
    quantiles = Calibration(**config.calibration).apply(quantiles, task["exposure"])
    gap, spread = float(centre(quantiles[DIFFERENCE])), quantiles - centre(quantiles)[:, None]
    if task["is_copy"]:
        gap, spread = 0.0, (spread - spread[:, ::-1]) / 2  # symmetric about 0
    if task["units"] < config.min_rows:
        spread *= few_prompts_factor(float(task["units"]), config.min_rows)
    if task["tied_share"] >= MOSTLY_TIED:
        spread *= np.maximum(1, TIED_DEVIATION * span / deviation(spread)[:, None])
    return gap, gap + spread


def _knowing_nothing(task: Features, labels: Floats, levels: Floats) -> tuple[Floats, float]:
    """Quantiles, and a row's variance, for constant logs: half of the belief lies at each end of what is possible."""
    known, ends = labels[~np.isnan(labels)], (task["reward_range"] - task["offset"]) / task["scale"]
    if len(known):  # no scale is known either, so the belief must be as wide as the labels are far
        ends = np.array([-NO_BELIEF, NO_BELIEF]) * max(1, np.abs(known).max())
    elif not np.isfinite(ends).all():
        ends = np.array([-1.0, 1.0])
    noise = float(known.var()) if len(set(known)) > 1 else FLAT_NOISE
    return np.tile(np.where(levels < 0.5, *ends), (2, 1)), noise
