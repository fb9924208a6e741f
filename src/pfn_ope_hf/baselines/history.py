"""Baselines that read the history: the log and every past system."""

from collections.abc import Callable

import numpy as np
from scipy.special import stdtrit
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

from ..evaluation.answer import Answer, NotRun, point
from ..modeling.grid import CANDIDATE, Grid
from ..modeling.grid_features import text_features
from ..modeling.grid_rewards import shared_rewards
from ..modeling.likeness import LIKENESS
from ..modeling.observation import Floats, Observation

# These were chosen on the training pools, by `benchmarks/tune_baselines.py`.
RIDGE_PENALTY = 30.0
TREES, LEAVES, LEARNING_RATE = 40, 4, 0.15
SHARPNESS = 10.0  # of the softmax that weighs the other systems' rewards by likeness

Regressor = Callable[[Floats, Floats, Floats], Floats]  # inputs, targets and the candidate's inputs -> its predictions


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


def history_ridge(o: Observation, level: float = 0.9, penalty: float = RIDGE_PENALTY) -> Answer:
    def ridge(x: Floats, y: Floats, target: Floats) -> Floats:
        mean, deviation = x.mean(0), x.std(0) + 0.05
        return Ridge(penalty).fit((x - mean) / deviation, y).predict(np.clip((target - mean) / deviation, -4, 4))

    return _fit_on_history(o, ridge)


def history_boosting(o: Observation, level: float = 0.9, trees: int = TREES, leaves: int = LEAVES) -> Answer:
    model = HistGradientBoostingRegressor(
        learning_rate=LEARNING_RATE,
        max_iter=trees,
        max_leaf_nodes=leaves,
        max_bins=32,
        early_stopping=False,
        random_state=0,
    )
    return _fit_on_history(o, lambda x, y, target: model.fit(x, y).predict(target))


def _fit_on_history(o: Observation, regressor: Regressor) -> Answer:
    """Learn a response's reward, less the other systems' on its prompt, from the network's own features.

    As in the network, no system's features hold its own rewards, and identical responses share their score.
    """
    grid = _grid(o)
    features = text_features(grid)
    neighbours, likeness, traits = features["neighbours"], features["likeness"], features["standard_traits"]
    n, systems = grid.rewards.shape
    visible = (neighbours[:, None] >= 0) & (neighbours[:, None] != np.arange(systems)[:, None])  # [n, S, M]
    even = visible / np.maximum(visible.sum(-1, keepdims=True), 1)
    theirs = np.nan_to_num(np.take_along_axis(grid.rewards, neighbours, 1))[:, None]
    baseline = (even * theirs).sum(-1)
    attention = even[..., None] * np.exp(SHARPNESS * likeness)
    by_likeness = (attention * theirs[..., None]).sum(2) / (attention.sum(2) + 1e-12) - baseline[..., None]
    agreement = likeness[..., [LIKENESS.index("answers_agree")]] * theirs[..., None]
    x = np.dstack(
        [
            baseline,
            by_likeness,
            (even[..., None] * np.concatenate([likeness, agreement], -1)).sum(2),
            traits - even @ traits[np.arange(n)[:, None], neighbours],
        ]
    )
    if not (fit := grid.scored & visible.any(-1)).any():
        raise NotRun("no prompt is scored for two systems")
    predicted = baseline[:, CANDIDATE] + regressor(x[fit], (grid.rewards - baseline)[fit], x[:, CANDIDATE])
    shared = shared_rewards(grid.rewards, grid.twins())[:, CANDIDATE]
    return point(o, np.average(np.where(np.isnan(shared), predicted, shared), weights=o.weights))


def _grid(o: Observation) -> Grid:
    if not o.history:
        raise NotRun("it needs a history")
    return Grid.of(o)


def _system_means(grid: Grid) -> Floats:
    weights = (grid.weights[:, None] * grid.scored)[:, grid.scored.any(0)]
    return (weights * np.nan_to_num(grid.rewards[:, grid.scored.any(0)])).sum(0) / weights.sum(0)
