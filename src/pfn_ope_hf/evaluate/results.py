"""A benchmark's JSON: every score of every estimator, by pool and over pools."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..baselines.answer import scored_mean
from ..modeling.table import CANDIDATE, LOG, is_flat
from .metrics import bootstrap, resample
from .score_table import BEST, Answers, Figure, figures, lowest, resampled_means, score_tables
from .tasks import BenchmarkTask

OURS, OTHER = "pfn_ope", "other_checkpoint"
PAPERS_BASELINES = ("dm_ridge", "dm_kernel", "dm_mlp", "dm_tabpfn", "dm_tabicl", "mips")
BEST_OF = {
    "best_of_mean_and_ridge": ("logged_mean", "dm_ridge"),
    "best_paper_baseline": ("logged_mean", *PAPERS_BASELINES),
    "best_with_labels": ("label_mean", "ppi"),
}
ERRORS = ("mse", "varied_logs_mse")
COMPARED = (*ERRORS, "interval_score", "difference_interval_score")  # the scores that get a ratio
TINY = 1e-12  # added to both sides of a ratio

Means = dict[str, pd.DataFrame]  # by score


class Results:
    def __init__(self, seed: int, level: float) -> None:
        self.seed, self.level = seed, level
        self.pools: dict[str, Means] = {}

    def add(self, pool: str, tasks: Sequence[BenchmarkTask], answers: Answers) -> None:
        """A score that ends in `_ratio` is the estimator's over ours, so above 1 is in our favour.

        `gain` is the MSE of the scored cells' mean over the estimator's. `row_gain` is the variance of a candidate's
        rewards over that of the errors in them.
        """
        weights = resample([task.pair for task in tasks], [self.seed, *pool.encode()])
        tables = score_tables(tasks, answers, self.level)
        means = {score: resampled_means(table, weights) for score, table in tables.items()}
        flat = np.array([is_flat(task.table.rewards[:, LOG]) for task in tasks])
        if flat.any() and not flat.all():  # constant logs leave every estimator at the constant
            means["varied_logs_mse"] = resampled_means(tables["mse"], weights, only=~flat)
        for group, members in (BEST_OF | {BEST: tuple(answers.keys() - {OURS, OTHER})}).items():
            if len(answers.keys() & members) > 1:
                best = lowest(means["mse"], members)
                for score in means.keys() & ERRORS:
                    means[score][group] = means[score][best]
        for score in means.keys() & COMPARED:
            above_zero = means[score] + TINY
            means[f"{score}_ratio"] = above_zero.div(above_zero[OURS], axis=0).drop(columns=OURS)
        for gain, error, plain in (
            ("gain", "mse", [(scored_mean(task.table).value - task.value) ** 2 for task in tasks]),
            ("row_gain", "row_error", [task.true_rewards[:, CANDIDATE].var() for task in tasks]),
        ):
            if error in means and np.mean(plain) > TINY:
                means[gain] = (means[error] + TINY).rdiv(bootstrap(np.array(plain), weights) + TINY, axis=0)
        self.pools[pool] = means

    def to_dict(self) -> dict[str, Any]:
        scores = dict.fromkeys(score for means in self.pools.values() for score in means)
        overall = {score: self._over_pools(score) for score in scores}
        by_pool = {pool: _by_estimator(means) for pool, means in self.pools.items()}
        return {"pools": by_pool, "overall": _by_estimator(overall)}

    def _over_pools(self, score: str) -> pd.DataFrame:
        """The mean of a ratio or a gain is geometric, and any other's is arithmetic."""
        stacked = pd.concat([means[score] for means in self.pools.values() if score in means])
        if score.endswith(("_ratio", "gain")):
            return np.exp(np.log(stacked).groupby(level=0).mean())
        return stacked.groupby(level=0).mean()


def _by_estimator(means: Means) -> dict[str, dict[str, Figure]]:
    found: dict[str, dict[str, Figure]] = defaultdict(dict)
    for score in sorted(means):
        for name, figure in figures(means[score]).items():
            found[name][score] = figure
    return {name: found[name] for name in means["mse"]}
