"""The coverage plane: tasks, placed by how hard they are for a linear reward model."""

import numpy as np
from scipy.spatial import KDTree

from ...baselines.direct import dm_ridge
from ...modeling.observation import Floats, Observation
from ...prior import Prior
from ...protocol.table import figure
from ...protocol.tasks import Setting
from .experiments import Experiments, Part

ROWS = 128
TIMES = 10  # as many tasks as the other experiments have
NEIGHBOURS = 10
SPARSE_SHARE = 0.2
NARROW, FULL = "one_direct", "combined_shifted"


def place(o: Observation, true_gap: float) -> tuple[float, float]:
    """log10 of L, the mean target embedding's distance from the logged ones, and of B^2, a ridge probe's error."""
    logged, target = (side["embedding"].astype(float) for side in (o.logged, o.target))
    shift, covariance = o.share @ (target - logged), np.cov(logged.T, aweights=o.weights, ddof=0)
    ridge = covariance.diagonal().mean() + 1e-9  # fewer prompts than dimensions leave the covariance singular
    distance = shift @ np.linalg.solve(covariance + ridge * np.eye(len(shift)), shift)
    return np.log10(distance + 1e-3), np.log10((dm_ridge(o).difference - true_gap) ** 2 + 1e-6)


def coverage_plane(experiments: Experiments, priors: dict[str, Prior], as_many: bool = False) -> Part:
    """Ten times `tasks` of each prior, and about as many of unseen targets under another scorer.

    With `as_many`, each prior has exactly as many as those, however the bench counts its `tasks`.

    The `sparse` ones are the fifth that lie farthest from their 10th neighbour among the narrow prior's tasks.
    """
    bench, sources = experiments.bench, experiments.suites["shift"]
    if not sources:
        return {}
    times = max(1, round(TIMES / len(sources)))
    cases = (case for source in sources for case in bench.cases(source, Setting(ROWS), times))
    tasks = np.array([place(case.observation, case.difference) for case in cases])
    table = bench.table(sources, Setting(ROWS), experiments.seeds(NARROW, FULL), times=times)
    drawn = {
        name: _draw(priors[name], len(tasks) if as_many else TIMES * bench.tasks, bench.seed) for name in (NARROW, FULL)
    }

    unit = drawn[NARROW].std(0) + 1e-9
    distances = KDTree(drawn[NARROW] / unit).query(tasks / unit, [NEIGHBOURS])[0][:, 0]
    sparse = distances.argsort().argsort() >= (1 - SPARSE_SHARE) * len(distances)
    far, near = (bench.means(table, only=part) + 1e-12 for part in (sparse, ~sparse))
    return {
        "sparse_over_dense": figure(far[NARROW] / near[NARROW]),
        "narrow_over_full_where_sparse": figure(far[NARROW] / far[FULL]),
        "tasks": tasks.round(2).tolist(),
        "prior_tasks": {name: points.round(2).tolist() for name, points in drawn.items()},
        "log_errors": {name: np.log10(table[name] + 1e-6).round(2).tolist() for name in drawn},
    }


def _draw(prior: Prior, count: int, seed: int) -> Floats:
    examples = (prior.sample_example(np.random.default_rng([seed, index]), ROWS) for index in range(count))
    return np.array([place(e.observation, e.value - e.logged_value) for e in examples])
