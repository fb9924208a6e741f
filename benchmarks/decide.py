"""Measures the intervals of `decide` under a fixed budget: python benchmarks/decide.py POOLS/test --output FILE

The tasks are those of benchmarks/peers.py, with eight scored systems and with the log alone. The truth is the
candidate's mean on a task's prompts. Each figure is [estimate, low, high] of a 95% bootstrap interval over systems.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
from peers_tasks import SCORED_SYSTEMS, Decide, Task, draw_decisions
from tqdm import tqdm

from pfn_ope_hf import Estimator
from pfn_ope_hf.evaluate import pool_seasons
from pfn_ope_hf.evaluate.metrics import ROUNDING, bootstrap, resample, with_interval
from pfn_ope_hf.experiment.prediction import Predictor
from pfn_ope_hf.experiment.sequential_test import SequentialTest
from pfn_ope_hf.modeling.table import Floats
from pfn_ope_hf.pools.embed import load_pool_for
from pfn_ope_hf.pools.table import find_pools
from pfn_ope_hf.storage.atomic import atomic_path

SEEDS_APART = 10**6
BUDGETS, USUAL_BUDGET = (10, 20, 40, 80), 20
EXPERIMENTS = {"history": SCORED_SYSTEMS, "no_history": 1}  # with their scored systems

Resampled = dict[str, Floats]  # by score, the output of `bootstrap`


def covers(test: SequentialTest, task: Task) -> float:
    """NaN where every response has been scored, since the answer is then exact by definition."""
    look = test.standing(0).whole[0]
    low, high = look.interval or (np.nan, np.nan)
    return float(low - ROUNDING <= task.differences[0] <= high + ROUNDING) if look.left else np.nan


def fixed_budgets(decide: Decide, seed: int) -> Iterator[tuple[str, float]]:
    task, rewards = decide.task, decide.task.hidden[0]
    tests = {labels: decide.with_budget(labels, seed) for labels in BUDGETS}
    for labels, test in tests.items():
        yield f"coverage_{labels}", covers(test, task)
    misled = Decide(task, pool_seasons.shuffled(decide.predict))
    yield "shuffled_coverage", covers(misled.with_budget(USUAL_BUDGET, seed), task)
    if len(task.past) == 1:  # with a history, benchmarks/peers.py measures the error
        yield "mse", (tests[USUAL_BUDGET].standing(0).whole[0].difference - task.differences[0]) ** 2
        yield "label_mean_mse", rewards.var(ddof=1) * (1 / USUAL_BUDGET - 1 / len(rewards))


def score_pool(pool: str, tasks: list[Task], network: Predictor, draws: int, seed: int) -> Resampled:
    """Each task gets `draws` draws of labels."""
    scores, pairs = defaultdict(list), list[tuple[int, int]]()
    for task in tasks:
        decide = Decide(task, network)
        for _ in range(draws):
            for score, number in fixed_budgets(decide, seed * SEEDS_APART + len(pairs)):
                scores[score].append(float(number))
            pairs.append(task.pair)
    weights = resample(pairs, [seed, *pool.encode()])
    found = {score: bootstrap(np.array(each), weights) for score, each in scores.items() if not np.isnan(each).all()}
    if "mse" in found:
        found["label_mean_mse_ratio"] = (found["label_mean_mse"] + ROUNDING) / (found["mse"] + ROUNDING)
    return found


def over_pools(by_pool: Collection[Resampled]) -> Resampled:
    overall = {}
    for score in dict.fromkeys(score for found in by_pool for score in found):
        each = [found[score] for found in by_pool if score in found]
        overall[score] = np.exp(np.log(each).mean(0)) if score.endswith("_ratio") else np.mean(each, 0)
    return overall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pools", nargs="+", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--tasks", type=int, default=50, help="for each pool (default: 50)")
    parser.add_argument("--draws", type=int, default=4, help="of labels, for each task (default: 4)")
    parser.add_argument("--max-prompts", type=int, help="of each pool, chosen by hash")
    parser.add_argument("--max-systems", type=int, help="of each pool, chosen by hash")
    parser.add_argument("--seed", type=int, default=0)
    a = parser.parse_args()
    estimator, results = Estimator.from_pretrained(), {}
    paths = [path for place in a.pools for path in find_pools(place)]
    pools = [load_pool_for(estimator.processor, path, a.max_prompts, a.max_systems, damage=False) for path in paths]
    for name, scored in EXPERIMENTS.items():
        by_pool = {}
        for pool in tqdm(pools, name):
            if tasks := list(draw_decisions(pool, a.tasks, a.seed, scored=scored)):
                network = pool_seasons.network(estimator, pool)
                by_pool[pool.name] = score_pool(pool.name, tasks, network, a.draws, a.seed)
        by_pool["**over pools**"] = over_pools(by_pool.values())
        results[name] = {pool: {k: with_interval(v) for k, v in found.items()} for pool, found in by_pool.items()}
    header = {"decide_version": 3, "checkpoint_sha256": estimator.checkpoint_sha256, "seed": a.seed, "tasks": a.tasks}
    with atomic_path(a.output) as temporary:
        temporary.write_text(json.dumps(header | {"draws": a.draws, "experiments": results}) + "\n")


if __name__ == "__main__":
    main()
