"""The paper's baselines. A direct method (DM) fits the logged rewards, and averages its predictions for the target."""

import os
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neural_network import MLPRegressor

from ..modeling.features import TRAITS, signal_features, text_features
from ..modeling.table import CANDIDATE, LOG, Floats, Table, is_flat
from .answer import Answer, NotRun, point

PENALTIES = np.logspace(-2, 5, 15)
TABULAR_COLUMNS = 32  # principal components given to the tabular models

# From the logged inputs, their standardised rewards and weights, and the target's inputs, to predicted rewards.
Regressor = Callable[[Floats, Floats, Floats, Floats], Floats]


def dm_ridge(table: Table, level: float = 0.9) -> Answer:
    return _direct(table, _embeddings(table), _ridge)


def dm_kernel(table: Table, level: float = 0.9) -> Answer:
    return _direct(table, _embeddings(table), _kernel)


def dm_mlp(table: Table, level: float = 0.9) -> Answer:
    return _direct(table, _embeddings(table), _mlp)


def dm_features(table: Table, level: float = 0.9) -> Answer:
    """DM-ridge on all that we know of a response: its traits, its signals and its embedding."""
    pair = table.of_systems([LOG, CANDIDATE])
    traits = text_features(pair, "features")["z_scores"][..., : len(TRAITS)]
    columns = np.dstack([traits, signal_features(pair)["signals"]]).swapaxes(0, 1)
    return _direct(table, np.dstack([columns / np.sqrt(columns.shape[2]), _embeddings(table) / 2]), _ridge)


def dm_tabpfn(table: Table, level: float = 0.9) -> Answer:
    return _direct(table, _embeddings(table), _tabular("tabpfn", "TabPFNRegressor"))


def dm_tabicl(table: Table, level: float = 0.9) -> Answer:
    return _direct(table, _embeddings(table), _tabular("tabicl", "TabICLRegressor"))


def mips(table: Table, level: float = 0.9) -> Answer:
    """Self-normalised importance weights from a classifier of target against logged embeddings, cross-fitted."""
    x, n = _embeddings(table), len(table.weights)
    halves = np.unique(table.cases[:, LOG], return_inverse=True)[1] % 2 == 0
    best_loss, log_ratios = np.log(2), np.zeros(n)
    for strength in (0.3, 3, 30) if 0 < halves.sum() < n else ():
        logits = np.zeros((2, n))
        for half in (halves, ~halves):
            sides = np.repeat([0, 1], (~half).sum())  # weights act as `C`, which scikit-learn 1.14 drops
            classifier = LogisticRegression().fit(np.vstack([*x[:, ~half]]), sides, np.full(len(sides), strength))
            logits[:, half] = classifier.decision_function(np.vstack([*x[:, half]])).reshape(2, -1)
        if (loss := np.logaddexp(0, logits * [[1], [-1]]).mean()) < best_loss:
            best_loss, log_ratios = loss, logits[0]
    weights = table.weights * table.scored[:, LOG] * np.exp(np.minimum(log_ratios, np.log(n) / 2))
    return point(table, np.average(np.nan_to_num(table.rewards[:, LOG]), weights=weights))


def _embeddings(table: Table) -> Floats:
    """[2, n, d]: the prompt's embedding beside the logged response's, then beside the target's; total variance 1."""
    vectors = table.records["embedding"]
    sides = [np.hstack([vectors[table.prompts], vectors[table.responses[:, side]]]) for side in (LOG, CANDIDATE)]
    x = np.stack(sides, dtype=float)
    return (x - x[0].mean(0)) / np.sqrt(x[0].var(0).sum() + 1e-9)


def _direct(table: Table, x: Floats, regressor: Regressor) -> Answer:
    """Copies of a row are merged first: left in, they would make every cross-validation choose too weak a penalty."""
    rewards, scored = table.rewards[:, LOG], np.flatnonzero(table.scored[:, LOG])
    mean, scale = table.of_systems([LOG]).offset_and_scale()
    keys = np.column_stack([table.cases[scored, LOG], x[0, scored].sum(1), rewards[scored]])
    _, first, copy = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    if is_flat(rewards) or len(first) < 4:
        return point(table, mean)
    rows, weights = scored[first], np.bincount(copy.ravel(), table.weights[scored]).astype(float)
    predicted = regressor(x[0, rows], (rewards[rows] - mean) / scale, weights, x[1])
    return point(table, mean + scale * float(table.share @ predicted))


def _ridge(x: Floats, y: Floats, weights: Floats, target: Floats) -> Floats:
    return RidgeCV(PENALTIES).fit(x, y, weights).predict(target)


def _kernel(x: Floats, y: Floats, weights: Floats, target: Floats) -> Floats:
    """RBF kernel ridge, with its bandwidth and penalty chosen by leave-one-out error."""
    among, across = (euclidean_distances(rows, x, squared=True) for rows in (x, target))
    fits = []
    for gamma in (0.25, 1.0):
        values, vectors = np.linalg.eigh(np.exp(-gamma * among))
        basis = vectors / np.sqrt(np.maximum(values, 1e-6))
        ridge = RidgeCV(PENALTIES).fit(np.exp(-gamma * among) @ basis, y, weights)
        fits.append((ridge.best_score_, ridge.predict(np.exp(-gamma * across) @ basis)))
    return max(fits, key=lambda fit: fit[0])[1]


def _mlp(x: Floats, y: Floats, weights: Floats, target: Floats) -> Floats:
    """One hidden layer, with its penalty chosen on a quarter of the logs."""

    def fit(penalty: float, rows: Any) -> MLPRegressor:
        model = MLPRegressor(hidden_layer_sizes=(16,), solver="lbfgs", alpha=penalty, max_iter=20, random_state=0)
        return model.fit(x[rows], y[rows], sample_weight=weights[rows])

    held = np.arange(len(y)) % 4 == 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        penalty = min((1, 4, 16), key=lambda a: weights[held] @ (fit(a, ~held).predict(x[held]) - y[held]) ** 2)
        return fit(penalty, slice(None)).predict(target)


@cache
def _tabular(package: str, name: str) -> Regressor:
    os.environ.setdefault("TABPFN_NO_BROWSER", "1")  # a benchmark must not stop to ask for a login
    try:
        model = getattr(__import__(package), name)(random_state=0)
    except ImportError as error:
        raise NotRun(f"{package} is not installed; it comes with the `tabular` extra") from error

    try:
        model.fit(np.eye(8), np.arange(8.0))  # the first fit fetches the weights
    except Exception as error:  # each package has its own errors for gated or absent ones
        raise NotRun(f"{package} stopped with {type(error).__name__}: {str(error).splitlines()[0][:120]}") from error

    def regress(x: Floats, y: Floats, weights: Floats, target: Floats) -> Floats:
        reduce = PCA(min(TABULAR_COLUMNS, len(x) - 1), random_state=0).fit(x)
        return model.fit(reduce.transform(x), y).predict(reduce.transform(target))

    return regress
