"""A second opinion that owes nothing to pretraining: one ridge regression over all scored cells of a task.

The network's own ridge is fitted within systems, under a learned prior, and so is slow to believe in a scorer unlike
those of its training. This one also fits the differences between systems, with every feature on an equal footing.
Shapes: n prompts, S systems, M neighbours, F features.
"""

import numpy as np
from numpy.typing import NDArray

from ..modeling.features import Features
from ..modeling.table import Floats
from .grid_features import LIKENESS

PENALTY = 30.0  # on the slopes of standardised features, as a number of cells
SHARPNESS = 10.0  # of the softmax that weighs the neighbours' rewards by a measure of likeness
LEAST_DEVIATION = 0.05  # added to a feature's standard deviation, so that a nearly constant one is not blown up
LARGEST_Z = 4.0  # a predicted cell's standardised features are clipped at this
PAIRS_AT_ONCE = 8192  # of a cell and a neighbour, which bounds the memory


def _cell_features(task: Features, rewards: Floats) -> tuple[NDArray[np.float32], Floats]:
    """[n, S, F], and each cell's neighbours' mean reward [n, S], or NaN. `rewards` [n, S] is NaN where unknown.

    No cell's features hold a reward of its own system.
    """
    n, systems, count = task["likeness"].shape[:3]
    step = max(PAIRS_AT_ONCE // (systems * count), 1)
    likeness, neighbours, traits = task["likeness"], task["neighbours"], task["standard_traits"]
    parts = (slice(start, start + step) for start in range(0, n, step))
    chunks = [
        _features(likeness[part], neighbours[part], traits[part], rewards[part].astype(np.float32)) for part in parts
    ]
    features, baseline = map(np.concatenate, zip(*chunks, strict=True))
    return features, baseline


def _features(
    likeness: NDArray[np.float32], neighbours: NDArray[np.int64], traits: NDArray[np.float32], rewards: Floats
) -> tuple[NDArray[np.float32], Floats]:
    rows, systems = np.arange(len(rewards))[:, None], np.arange(rewards.shape[1])[:, None]
    their_rewards = np.where(neighbours >= 0, rewards[rows, neighbours], np.nan)[:, None]  # [n, 1, M]
    visible = ~np.isnan(their_rewards) & (neighbours[:, None] != systems)  # [n, S, M]
    even = visible / np.maximum(visible.sum(-1, keepdims=True, dtype=np.float32), 1)
    weighted_rewards = even * np.nan_to_num(their_rewards)
    baseline = weighted_rewards.sum(-1, keepdims=True)  # [n, S, 1]

    sums = np.stack([weighted_rewards, even], 2) @ np.exp(SHARPNESS * likeness)  # [n, S, 2, LIKENESS]
    agreement = likeness[..., LIKENESS.index("answers_agree")]
    features = {
        "baseline": baseline,
        "reward_of_like_responses": sums[:, :, 0] / (sums[:, :, 1] + 1e-12) - baseline,
        "mean_likeness": (even[:, :, None] @ likeness)[:, :, 0],
        "reward_of_agreeing_responses": (weighted_rewards * agreement).sum(-1, keepdims=True),
        "trait_differences": traits - even @ traits[rows, neighbours],
    }
    return np.concatenate(list(features.values()), -1), np.where(visible.any(-1), baseline[..., 0], np.nan)


def ridge_differences(task: Features, rewards: Floats, systems: list[int]) -> Floats:
    """[n, systems]: each cell's predicted reward, less its neighbours'. NaN if no prompt is scored for two systems."""
    nothing = np.full((len(rewards), len(systems)), np.nan)
    if ((~np.isnan(rewards)).sum(1) < 2).all():
        return nothing
    features, baseline = _cell_features(task, rewards)
    if not (is_fitted := ~np.isnan(rewards - baseline)).any():  # all of their neighbours are hidden
        return nothing
    x, y, weights = features[is_fitted], (rewards - baseline)[is_fitted], task["cell_weights"][is_fitted]
    share = weights / weights.sum()
    x_mean, y_mean = share @ x, share @ y
    x -= x_mean
    x_deviation = np.sqrt(share @ x**2) + LEAST_DEVIATION
    x *= np.sqrt(weights)[:, None] / x_deviation
    gram = (x.T @ x).astype(float) + PENALTY * np.eye(x.shape[1])
    slopes = np.linalg.solve(gram, x.T @ (np.sqrt(weights) * (y - y_mean)).astype(np.float32))
    return y_mean + np.clip((features[:, systems] - x_mean) / x_deviation, -LARGEST_Z, LARGEST_Z) @ slopes
