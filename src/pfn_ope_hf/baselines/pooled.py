"""Regressions over all scored cells of a table, on the network's own features and with no pretraining.

Each predicts a cell's reward less its prompt's ease, which the other systems' rewards give.
Shapes: n prompts, S systems, M neighbours of each response, F features.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingRegressor

from ..experiment.screening import shared_scores
from ..modeling.features import TRAITS, text_features
from ..modeling.likeness import LIKENESS
from ..modeling.table import CANDIDATE, Floats, Table
from .answer import Answer, point

# Chosen on the training pools, by benchmarks/tune_baselines.py.
PENALTY = 30.0  # on the slopes of standardised features, as a number of cells
ONE_LOG_PENALTY = 1000.0  # a lone system shows little of how systems differ
TREES, LEAVES, LEARNING_RATE = 40, 4, 0.15

SHARPNESS = 10.0  # of the softmax that weighs the neighbours' rewards by a measure of likeness
LEAST_DEVIATION = 0.05  # added to a feature's standard deviation, so that a nearly constant one is not blown up
LARGEST_Z = 4.0  # a predicted cell's standardised features are clipped at this


@dataclass(frozen=True)
class Regression:
    """In standardised rewards. No cell's features hold a reward of its own system."""

    table: Table  # without the candidate's labels
    features: NDArray[np.float32]  # [n, S, F]
    ease: Floats  # [n, S]: the mean reward of a cell's scored neighbours, as if one more had got 0
    targets: Floats  # [n, S]: its reward less that, or NaN

    def ridge(self, penalty: float) -> Answer:
        x, y, weights = self._fitted()
        x_mean, y_mean = np.average(x, 0, weights), np.average(y, weights=weights)
        deviation = np.sqrt(np.average((x - x_mean) ** 2, 0, weights)) + LEAST_DEVIATION
        z = (x - x_mean) / deviation
        slopes = np.linalg.solve((weights * z.T) @ z + penalty * np.eye(z.shape[1]), (weights * z.T) @ (y - y_mean))
        asked = np.clip((self.features[:, CANDIDATE] - x_mean) / deviation, -LARGEST_Z, LARGEST_Z)
        return self._answer(y_mean + asked @ slopes)

    def boosting(self, trees: int = TREES, leaves: int = LEAVES) -> Answer:
        model = HistGradientBoostingRegressor(
            learning_rate=LEARNING_RATE,
            max_iter=trees,
            max_leaf_nodes=leaves,
            max_bins=32,
            early_stopping=False,
            random_state=0,
        )
        x, y, _ = self._fitted()
        return self._answer(model.fit(x, y).predict(self.features[:, CANDIDATE]))

    def _fitted(self) -> tuple[NDArray[np.float32], Floats, Floats]:
        scored = self.table.scored
        return self.features[scored], self.targets[scored], (self.table.weights[:, None] * scored)[scored]

    def _answer(self, predicted: Floats) -> Answer:
        """As in the model, a response that another system has had scored takes that reward."""
        table, (offset, scale) = self.table, self.table.offset_and_scale()
        shared = shared_scores(table.rewards, table)[:, CANDIDATE]
        rewards = np.where(np.isnan(shared), offset + scale * (self.ease[:, CANDIDATE] + predicted), shared)
        return replace(point(table, float(table.share @ rewards)), rewards=rewards)


def history_ridge(table: Table, level: float = 0.9) -> Answer:
    cells = regression(table)
    return cells.ridge(PENALTY if cells.table.scored.any(0).sum() > 1 else ONE_LOG_PENALTY)


def history_boosting(table: Table, level: float = 0.9) -> Answer:
    return regression(table).boosting()


def regression(table: Table) -> Regression:
    table = table.without_rewards(CANDIDATE)
    (offset, scale), found = table.offset_and_scale(), text_features(table, "features")
    rewards, likeness, neighbours = (table.rewards - offset) / scale, found["likeness"], found["neighbours"]
    rows, systems = np.arange(len(rewards))[:, None], np.arange(rewards.shape[1])[:, None]

    def evenly_over(marked: NDArray[np.bool_]) -> NDArray[np.float32]:
        """[n, S, M]: equal weights on a cell's neighbours of other systems, where `marked` [n, S]."""
        counted = marked[rows, neighbours][:, None] & (neighbours[:, None] != systems)
        return counted / np.maximum(counted.sum(-1, keepdims=True, dtype=np.float32), 1)

    def mean_likeness(weights: NDArray[np.float32]) -> NDArray[np.float32]:
        return (weights[:, :, None] @ likeness)[:, :, 0]

    even = evenly_over(table.scored)
    weighted = even * np.nan_to_num(rewards[rows, neighbours]).astype(np.float32)[:, None]
    beside = weighted.sum(-1, keepdims=True)
    sums = np.stack([weighted, even], 2) @ np.exp(SHARPNESS * likeness)  # [n, S, 2, LIKENESS]
    traits = np.dstack([found["z_scores"][..., : len(TRAITS)], mean_likeness(evenly_over(table.present))])
    traits -= traits[table.scored].mean(0)  # as `beside` is 0 without a scored neighbour
    features = {
        "beside": beside,
        "reward_of_like_responses": sums[:, :, 0] / (sums[:, :, 1] + 1e-12) - beside,
        "reward_of_agreeing_responses": (weighted * likeness[..., LIKENESS.index("same_answer")]).sum(-1),
        "trait_differences": traits - even @ traits[rows, neighbours],
    }
    ease = beside[..., 0] / (1 + even.max(-1))  # the sum, over one more than the count
    return Regression(table, np.dstack(list(features.values())), ease, rewards - ease)
