"""The features of a grid's rewards. The track record computes them again with some systems' rewards hidden."""

import numpy as np
import torch
from numpy.typing import NDArray

from ..modeling import cells
from ..modeling.features import Features
from ..modeling.table import Floats, is_flat
from .signals import combine_signals

STATISTICS = (
    "share_highest", "share_lowest", "two_valued", "skew", "reach_below", "reach_above",
    "inverse_systems", "one_system", "sampling_noise",
)  # fmt: skip
RANGE_FLOOR = 0.1  # the least scale, as a share of a known reward range
FEWEST_ROWS, MOST_ROWS = 8, 256  # met in training. The feature `sampling_noise` is clipped to them.
NOISE_GAIN = 4  # brings 1 / sqrt(rows) to a size of about 1


def reward_features(
    rewards: Floats, weights: Floats, twins: NDArray[np.int64], signals: Floats, reward_range: tuple[float, float]
) -> Features:
    """`rewards` [n, S] is NaN where unknown. An unknown `reward_range` is infinite."""
    scored = ~np.isnan(rewards)
    cell_weights = weights[:, None] * scored
    offset, scale, flat = location_and_scale(rewards[scored], cell_weights[scored], reward_range)
    standard = (rewards - offset) / scale
    known, share = standard[scored], cell_weights[scored] / cell_weights.sum()
    highest, lowest = rewards == rewards[scored].max(), rewards == rewards[scored].min()
    systems = scored.any(0).sum()
    statistics = {
        "share_highest": share @ highest[scored],
        "share_lowest": share @ lowest[scored],
        "two_valued": (highest | lowest)[scored].all(),
        "skew": np.arcsinh(share @ known**3),
        "reach_below": np.log1p(abs(known.min())),
        "reach_above": np.log1p(abs(known.max())),
        "inverse_systems": 1 / systems,
        "one_system": systems == 1,
        "sampling_noise": NOISE_GAIN / np.sqrt(np.clip(weights @ scored.any(1), FEWEST_ROWS, MOST_ROWS)),
    }
    signal = combine_signals(signals, standard, weights)
    return {
        "rewards": np.nan_to_num(standard).astype(np.float32),
        "scored": scored,
        "extremes": np.dstack([highest, lowest]).astype(np.float32),
        "novel": np.isnan(shared_rewards(standard, twins)),
        "statistics": np.array([statistics[name] for name in STATISTICS], np.float32),
        "signal": np.nan_to_num(signal.predictions).astype(np.float32),
        "has_signal": ~np.isnan(signal.predictions),
        "signal_trust": np.array(
            [signal.reliability, NOISE_GAIN / np.sqrt(max(signal.evidence, FEWEST_ROWS))], np.float32
        ),
        "offset": np.array(offset),
        "scale": np.array(scale),
        "is_flat": np.array(flat),
    }


def location_and_scale(known: Floats, weights: Floats, reward_range: tuple[float, float]) -> tuple[float, float, bool]:
    """The mean and standard deviation of the known rewards, and whether they are too alike to give a scale."""
    low, high = known.min(), known.max()
    width = np.nan_to_num(reward_range[1] - reward_range[0], posinf=0.0)
    mean = float(np.clip(np.average(known, weights=weights), low, high))
    if is_flat(known):
        return mean, float(width or max(1.0, abs(mean))), True
    span = high - low  # divided out, so that squares neither overflow nor vanish
    deviation = span * np.sqrt(np.average(((known - mean) / span) ** 2, weights=weights))
    return mean, float(max(deviation, RANGE_FLOOR * width)), False


def shared_rewards(rewards: Floats, twins: NDArray[np.int64]) -> Floats:
    """[n, S]: the reward that other systems got for the same response to the same question; else NaN."""
    in_column = twins * rewards.shape[1] + np.arange(rewards.shape[1])
    numbers = (np.unique(keys, return_inverse=True)[1].reshape(keys.shape) for keys in (twins, in_column))
    parts = np.nan_to_num(rewards), np.isfinite(rewards).astype(float), *numbers
    shared, is_shared = cells.shared_rewards(*(torch.as_tensor(part)[None] for part in parts))
    return np.where(is_shared[0].numpy(), shared[0].numpy(), np.nan)
