"""Baselines that read the history: the log and every past system."""

from collections.abc import Callable

import numpy as np
from scipy.special import stdtrit
from sklearn.ensemble import HistGradientBoostingRegressor

from ..modeling.batching import Features
from ..modeling.grid import CANDIDATE, Grid
from ..modeling.grid_features import text_features
from ..modeling.grid_rewards import shared_rewards
from ..modeling.observation import Floats, Observation
from ..modeling.pooled_ridge import PENALTY, cell_features, ridge_differences
from ..protocol.answer import Answer, NotRun, point

TREES, LEAVES, LEARNING_RATE = 40, 4, 0.15  # chosen on the training pools, by benchmarks/tune_baselines.py


def history_mean(o: Observation, level: float = 0.9) -> Answer:
    """The mean of the scored systems' means, with Student's prediction interval for one more system."""
    means = _system_means(_grid(o))
    count = len(means)
    half = stdtrit(count - 1, (1 + level) / 2) * means.std(ddof=1) * np.sqrt(1 + 1 / count)
    return point(o, means.mean(), (means.mean() - half, means.mean() + half))


def nearest_system(o: Observation, level: float = 0.9) -> Answer:
    """The mean of the scored system whose responses are most like the candidate's."""
    grid = _grid(o)
    embeddings = grid.field("embedding")
    cosines = np.where(grid.scored, np.einsum("nsd,nd->ns", embeddings, embeddings[:, CANDIDATE]), np.nan)
    return point(o, _system_means(grid)[np.nanmean(cosines[:, grid.scored.any(0)], 0).argmax()])


def history_ridge(o: Observation, level: float = 0.9, penalty: float = PENALTY) -> Answer:
    """The model's own pooled ridge, without the network."""

    def predict(task: Features, rewards: Floats) -> Floats:
        return ridge_differences(task, rewards, [CANDIDATE], penalty)[:, 0]

    return _fit_on_history(o, predict)


def history_boosting(o: Observation, level: float = 0.9, trees: int = TREES, leaves: int = LEAVES) -> Answer:
    """On the same features."""
    model = HistGradientBoostingRegressor(
        learning_rate=LEARNING_RATE,
        max_iter=trees,
        max_leaf_nodes=leaves,
        max_bins=32,
        early_stopping=False,
        random_state=0,
    )

    def predict(task: Features, rewards: Floats) -> Floats:
        features, baseline = cell_features(task, rewards)
        is_fitted = ~np.isnan(rewards - baseline)
        return model.fit(features[is_fitted], (rewards - baseline)[is_fitted]).predict(features[:, CANDIDATE])

    return _fit_on_history(o, predict)


def _fit_on_history(o: Observation, predict: Callable[[Features, Floats], Floats]) -> Answer:
    """`predict` gives each of the candidate's rewards, less the scored systems' mean on its prompt, standardised.

    As in the model, no system's features hold its own rewards, and identical responses share their score.
    """
    grid = _grid(o)
    if (grid.scored.sum(1) < 2).all():
        raise NotRun("no prompt is scored for two systems")
    offset, scale = np.nanmean(grid.rewards), np.nanstd(grid.rewards) or 1.0
    predicted = np.nanmean(grid.rewards, 1) + scale * predict(text_features(grid), (grid.rewards - offset) / scale)
    shared = shared_rewards(grid.rewards, grid.twins())[:, CANDIDATE]
    return point(o, np.average(np.where(np.isnan(shared), predicted, shared), weights=o.weights))


def _grid(o: Observation) -> Grid:
    if not o.history:
        raise NotRun("it needs a history")
    return Grid.of(o)


def _system_means(grid: Grid) -> Floats:
    weights = (grid.weights[:, None] * grid.scored)[:, grid.scored.any(0)]
    return (weights * np.nan_to_num(grid.rewards[:, grid.scored.any(0)])).sum(0) / weights.sum(0)
