"""The features of a grid's rewards. The track record computes them again with some systems' rewards hidden."""

import numpy as np
from numpy.typing import NDArray

from .batching import Features
from .grid import LOG
from .observation import FLAT_SPREAD, RANGE_FLOOR, Floats
from .signals import combine_signals

STATISTICS = (
    "share_highest", "share_lowest", "two_valued", "skew", "reach_below", "reach_above",
    "inverse_systems", "one_system", "sampling_noise",
)  # fmt: skip
FEWEST_ROWS, MOST_ROWS = 8, 256  # met in training. The feature `sampling_noise` is clipped to them.
NOISE_GAIN = 4  # brings 1 / sqrt(rows) to a size of about 1


def reward_features(
    rewards: Floats, weights: Floats, twins: NDArray[np.int64], signals: Floats, reward_range: Floats
) -> Features:
    """`rewards` [n, S] is NaN where unknown. An unknown `reward_range` is infinite."""
    scored = ~np.isnan(rewards)
    cell_weights = weights[:, None] * scored
    offset, scale, is_flat = location_and_scale(rewards[scored], cell_weights[scored], reward_range)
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
        "is_flat": np.array(is_flat),
    }


def location_and_scale(known: Floats, weights: Floats, reward_range: Floats) -> tuple[float, float, bool]:
    """The mean and standard deviation of the known rewards, and whether they are too alike to give a scale."""
    low, high = known.min(), known.max()
    width = np.nan_to_num(reward_range[1] - reward_range[0], posinf=0.0)
    mean = float(np.clip(np.average(known, weights=weights), low, high))
    if high - low <= FLAT_SPREAD * max(abs(low), abs(high)):
        return mean, float(width or max(1.0, abs(mean))), True
    span = high - low  # divided out, so that squares neither overflow nor vanish
    deviation = span * np.sqrt(np.average(((known - mean) / span) ** 2, weights=weights))
    return mean, float(max(deviation, RANGE_FLOOR * width)), False


def shared_rewards(rewards: Floats, twins: NDArray[np.int64]) -> Floats:
    """[n, S]: the reward that other systems got for the same response to the same question; else NaN.

    The log's own row comes first, so that a copy of the log never differs from it, however noisy the scorer.
    """
    scored = ~np.isnan(rewards)
    in_column = np.unique(twins * rewards.shape[1] + np.arange(rewards.shape[1]), return_inverse=True)[1]

    def over_other_systems(values: Floats) -> Floats:
        everywhere, own = (np.bincount(keys.ravel(), values.ravel())[keys] for keys in (twins, in_column))
        return (everywhere - own.reshape(twins.shape)).astype(float)

    total, count = over_other_systems(np.nan_to_num(rewards)), over_other_systems(scored.astype(float))
    shared = np.divide(total, count, out=np.full(rewards.shape, np.nan), where=count > 0)
    as_logged = (twins == twins[:, [LOG]]) & scored[:, [LOG]]
    as_logged[:, LOG] = False
    return np.where(as_logged, rewards[:, [LOG]], shared)


def tied_share(rewards: Floats, weights: Floats) -> float:
    """The share of the known rewards [n, S] that equal the commonest one."""
    rows, columns = np.nonzero(~np.isnan(rewards))
    values = np.unique(rewards[rows, columns], return_inverse=True)[1]
    return float(np.bincount(values, weights[rows]).max() / weights[rows].sum())
