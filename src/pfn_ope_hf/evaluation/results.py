"""Gathers scores by pool and over pools. Every figure is [estimate, low, high] of a 95% bootstrap interval."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..modeling.observation import Floats
from .metrics import bootstrap, resample, task_scores, with_interval
from .protocol import Case

OURS = "pfn_ope"
PAPERS_BASELINES = ("dm_ridge", "dm_kernel", "dm_mlp", "dm_tabpfn", "dm_tabicl", "mips")
BEST = "best_baseline"  # each pool's best of all that ran
BEST_OF = {
    "best_of_mean_and_ridge": ("logged_mean", "dm_ridge"),
    "best_paper_baseline": ("logged_mean", *PAPERS_BASELINES),
    "best_with_labels": ("label_mean", "ppi"),
}

Draws = dict[str, dict[str, Floats]]  # estimator -> score -> the output of `bootstrap`


class Results:
    def __init__(self, seed: int, level: float) -> None:
        self.seed, self.level = seed, level
        self.pools: dict[str, Draws] = {}

    def add(self, pool: str, cases: Sequence[Case], answers: dict[str, dict[str, Floats]]) -> None:
        """A score that ends in `_ratio` is the estimator's over ours, so above 1 is in our favour."""
        values, differences = np.array([(case.value, case.difference) for case in cases]).T
        weights = resample([case.pair for case in cases], [self.seed, *pool.encode()])
        flat = np.array([case.observation.is_flat for case in cases])
        draws: Draws = {}
        for name, columns in answers.items():
            scores = task_scores(columns, values, differences, self.level) | {"seconds": columns["seconds"]}
            if flat.any() and not flat.all():  # constant logs leave every estimator at the constant
                scores["varied_logs_mse"] = np.where(flat, np.nan, scores["mse"])
            draws[name] = {score: bootstrap(by_task, weights) for score, by_task in scores.items()}
        for name, members in (BEST_OF | {BEST: tuple(name for name in answers if name != OURS)}).items():
            if len(ran := [draws[member] for member in members if member in draws]) > 1:
                best = min(ran, key=lambda scores: scores["mse"][0])
                draws[name] = {score: best[score] for score in best if score.endswith("mse")}
        for name in draws.keys() - {OURS}:
            for score in draws[name].keys() & {"mse", "varied_logs_mse", "interval_score", "difference_interval_score"}:
                draws[name][f"{score}_ratio"] = (draws[name][score] + 1e-12) / (draws[OURS][score] + 1e-12)
        self.pools[pool] = draws

    def to_dict(self) -> dict[str, Any]:
        """Over pools, a ratio's mean is geometric and any other's is arithmetic."""
        gathered: dict[str, dict[str, list[Floats]]] = defaultdict(lambda: defaultdict(list))
        for draws in self.pools.values():
            for name, scores in draws.items():
                for score, values in scores.items():
                    gathered[name][score].append(values)
        overall = {
            name: {
                score: np.exp(np.log(found).mean(0)) if score.endswith("_ratio") else np.mean(found, axis=0)
                for score, found in scores.items()
            }
            for name, scores in gathered.items()
        }
        return {"pools": {pool: _figures(draws) for pool, draws in self.pools.items()}, "overall": _figures(overall)}


def _figures(draws: Draws) -> dict[str, dict[str, list[float]]]:
    return {name: {score: with_interval(scores[score]) for score in sorted(scores)} for name, scores in draws.items()}
