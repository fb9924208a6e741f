"""Baselines that learn from the same pools as the network."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingRegressor
from tqdm import trange

from ..modeling.calibration import exposure
from ..modeling.features import RELATIVE_CHANNELS, featurise
from ..modeling.observation import Floats, Observation
from ..pools.pool import Pool
from ..prior import Prior
from ..protocol.answer import Answer, Baseline, point
from ..protocol.tasks import Setting, draw_cases, eligible_systems
from ..train.config import RunConfig
from ..train.validation import Trial, fit_calibration
from .simple import logged_mean, sampling_quantiles

SHRINKS = np.linspace(0, 1, 11)


def calibrated_logged_mean(pools: Sequence[Pool], run: RunConfig) -> Baseline:
    """The logged mean, with an interval fitted as the network's is: the same pools, sizes, form and objective."""
    trials = []
    for pool in filter(lambda pool: eligible_systems(pool, Setting()), pools):
        for rows in run.validation.rows:
            cases = draw_cases(pool, Setting(rows), run.validation.tasks, run.seed)
            seen = ((case, case.observation) for case in cases if not case.observation.is_flat)
            found = np.array([(c.value - o.logged_mean, c.difference, o.scale, exposure(o)) for c, o in seen])
            if len(found):
                quantiles = np.tile(sampling_quantiles(rows), (len(found), 1, 1))
                trials.append(Trial(pool.name, rows, quantiles, found[:, :2] / found[:, 2:3], *found[:, 2:].T))
    return partial(logged_mean, calibration=fit_calibration(trials))


def boosting(pools: Sequence[Pool], run: RunConfig, tasks: int = 30_000) -> Baseline:
    """Gradient boosting on the statistics of a task, trained on the checkpoint's prior.

    Like the network, it is weighted towards close pairs, and its answer is shrunk by what the run's folds call for.
    """
    prior = Prior([pool.split("train", run.data.held_out_share) for pool in pools], run.prior)
    rows, gaps, groups = [], [], []
    for index in trange(tasks, desc="Tasks for boosting", leave=False):
        rng = np.random.default_rng([run.seed, index])
        example = prior.sample_example(rng, min(prior.sample_rows(rng), 512))
        rows.append(_statistics(example.observation))
        gaps.append((example.value - example.logged_value) / example.observation.scale)
        groups.append(example.group)
    x, y = np.array(rows), np.arcsinh(gaps)

    def fit(kept: NDArray[np.bool_]) -> HistGradientBoostingRegressor:
        model = HistGradientBoostingRegressor(max_iter=300, min_samples_leaf=40, max_features=0.3, random_state=0)
        return model.fit(x[kept], y[kept], sample_weight=weights[kept])

    sizes = {group: np.mean(y[np.equal(groups, group)] ** 2) for group in set(groups)}
    weights = np.array([sizes[group] ** -0.5 for group in groups])
    losses = np.zeros(len(SHRINKS))
    for fold in run.validation.folds:
        model = fit(~np.isin(groups, fold))
        for pool in filter(lambda pool: pool.info["group"] in fold and eligible_systems(pool, Setting()), pools):
            cases = list(draw_cases(pool, Setting(), run.validation.tasks, run.seed))
            predicted = model.predict([_statistics(case.observation) for case in cases])
            for place, shrink in enumerate(SHRINKS):
                errors = [
                    _answer(c.observation, p, shrink).value - c.value for c, p in zip(cases, predicted, strict=True)
                ]
                losses[place] += np.log(np.mean(np.square(errors)))
    model, shrink = fit(np.ones(tasks, bool)), SHRINKS[losses.argmin()] if run.validation.folds else 1.0
    return lambda o, level: _answer(o, model.predict([_statistics(o)])[0], shrink)


def _statistics(o: Observation) -> Floats:
    features = featurise(o, RELATIVE_CHANNELS)
    means = np.average(features["target_features"], axis=0, weights=o.weights)
    return np.concatenate([features["task_features"], means, [features["units"]]])


def _answer(o: Observation, compressed_gap: float, shrink: float) -> Answer:
    return point(o, o.logged_mean + (not o.is_flat) * shrink * o.scale * np.sinh(compressed_gap))
