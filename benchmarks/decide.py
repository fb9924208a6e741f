"""Measures `decide` beside its peers: python benchmarks/decide.py POOLS/test --output hub_card/results/more/decide.json

A task is up to 300 prompts, and random systems as the log, the history and the candidates. The truth is the candidate's
mean on those prompts. Each figure is [estimate, low, high] of a 95% bootstrap interval over systems.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

import numpy as np
from ppi_py import ppi_mean_pointestimate
from tqdm import tqdm

from pfn_ope_hf import Estimator
from pfn_ope_hf.experiments import deciding
from pfn_ope_hf.experiments.deciding import Arm, contest, draw_tasks
from pfn_ope_hf.labelling.rounds import Contest, Question
from pfn_ope_hf.modeling.table import Floats
from pfn_ope_hf.pools.embed import load_pool_for
from pfn_ope_hf.pools.table import find_pools
from pfn_ope_hf.protocol.metrics import ROUNDING, bootstrap, resample, with_interval
from pfn_ope_hf.protocol.tasks import Setting
from pfn_ope_hf.result.verdicts import BETTER, UNSURE, WORSE
from pfn_ope_hf.stats.belief import Belief
from pfn_ope_hf.storage.atomic import atomic_path

Scores = Iterator[tuple[str, float]]
Measure = Callable[[list[Arm], int], Scores]  # from a task and the seed of its labels
Resampled = dict[str, Floats]  # by score, the output of `bootstrap`

SEEDS_APART = 10**6
ROWS = 300
CLEAR_GAP = 0.3  # in standard deviations of the pool's reward
PEERS = ("label_mean", "ppi_past_scores", "ppi_our_predictions", "active_without_text")
RATIOS = {f"{peer}_mse_ratio": (f"{peer}_mse", "mse") for peer in PEERS} | {
    "labels_ratio": ("labels_to_verdict", "random_labels_to_verdict")
}


def in_one_round(arm: Arm, labels: int, seed: int, change: Callable[[Arm], Belief] | None = None) -> Contest:
    return contest([arm], labels, Question(stop_early=False, round_size=labels), seed, change)


def covers(found: Contest, arm: Arm) -> float:
    """NaN where every response has been scored, since the answer is then exact by definition."""
    if not found.contenders[0].left:
        return np.nan
    low, high = found.quantiles(0, found.ends)[1]
    return float(low - ROUNDING <= arm.difference <= high + ROUNDING)


def ppi(arm: Arm, predictions: Floats, chosen: np.ndarray) -> float:
    labels = arm.rewards[chosen]
    if np.ptp(predictions) == 0 or np.ptp(labels) == 0:  # where the package would return NaN
        return float(labels.mean())
    return float(np.ravel(ppi_mean_pointestimate(labels, predictions[chosen], predictions))[0])


def fixed_budgets(arms: list[Arm], seed: int) -> Scores:
    (arm,), chosen = arms, np.random.default_rng(seed).permutation(len(arms[0].rewards))[:20]
    for labels in (10, 20, 40, 80):
        found = in_one_round(arm, labels, seed)
        yield f"coverage_{labels}", covers(found, arm)
        if labels == 20:
            yield "mse", (found.difference(0) - arm.difference) ** 2
            yield "width", float(np.ptp(found.quantiles(0, found.ends)[1]))
    for change in (deciding.shuffled, deciding.shifted):
        yield f"{change.__name__}_coverage", covers(in_one_round(arm, 20, seed, change), arm)
    truth, n = arm.rewards.mean(), len(arm.rewards)
    yield "label_mean_mse", arm.rewards.var(ddof=1) * (1 / 20 - 1 / n)
    yield "ppi_past_scores_mse", (ppi(arm, np.nanmean(arm.past_scores, 1), chosen) - truth) ** 2
    yield (
        "ppi_our_predictions_mse",
        (ppi(arm, arm.belief.offset + arm.belief.scale * arm.belief.rewards, chosen) - truth) ** 2,
    )
    active = in_one_round(arm, 20, seed, deciding.from_past_scores)
    yield "active_without_text_mse", (active.difference(0) - arm.difference) ** 2


def clear_gaps(arms: list[Arm], seed: int) -> Scores:
    (arm,) = arms
    for prefix, change in (("", None), ("random_", deciding.without_predictions)):
        labels = is_right = np.nan
        if abs(arm.difference) > CLEAR_GAP:
            found = contest(arms, len(arm.rewards), Question(), seed, change)
            labels, is_right = found.contenders[0].drawn, found.verdicts() == [BETTER if arm.difference > 0 else WORSE]
        yield from ((f"{prefix}labels_to_verdict", labels), (f"{prefix}right_verdict", is_right))


def equal_systems(arms: list[Arm], seed: int) -> Scores:
    yield "false_verdict", contest(arms, 100, Question(), seed).verdicts() != [UNSURE]


def best_of_six(arms: list[Arm], seed: int) -> Scores:
    truths, found = np.array([arm.difference for arm in arms]), contest(arms, 60, Question(), seed)
    yield "regret", truths.max() - truths[np.argmax([found.difference(place) for place in range(len(arms))])]
    winners = [deciding.successive_halving(arms, 60, np.random.default_rng([seed, draw])) for draw in range(10)]
    yield "halving_regret", truths.max() - truths[winners].mean()


EXPERIMENTS: dict[str, tuple[list[Measure], Setting]] = {
    "history": ([fixed_budgets, clear_gaps], Setting(ROWS, history=8)),
    "no_history": ([fixed_budgets], Setting(ROWS, history=1)),
    "equal_systems": ([equal_systems], Setting(ROWS, history=8, scenario="null")),
    "best_of_six": ([best_of_six], Setting(ROWS, history=8, candidates=6)),
}


def score_pool(pool: str, tasks: Iterable[list[Arm]], measures: list[Measure], draws: int, seed: int) -> Resampled:
    """Each task gets `draws` draws of labels."""
    scores, pairs = defaultdict(list), []
    for index, arms in enumerate(arms for arms in tasks for _ in range(draws)):
        pairs.append(arms[0].systems)
        for measure in measures:
            for score, number in measure(arms, seed * SEEDS_APART + index):
                scores[score].append(float(number))
    if not pairs:
        return {}
    weights = resample(pairs, [seed, *pool.encode()])
    found = {score: bootstrap(np.array(each), weights) for score, each in scores.items() if not np.isnan(each).all()}
    return found | {
        ratio: (found[top] + 1e-9) / (found[under] + 1e-9) for ratio, (top, under) in RATIOS.items() if top in found
    }


def over_pools(by_pool: Collection[Resampled]) -> Resampled:
    overall = {}
    for score in dict.fromkeys(score for found in by_pool for score in found):
        each = [found[score] for found in by_pool if score in found]
        overall[score] = np.exp(np.log(each).mean(0)) if score.endswith("_ratio") else np.mean(each, 0)
    if "regret" in overall:  # a pool's own may be 0, so this ratio is of the means
        overall["regret_ratio"] = overall["regret"] / overall["halving_regret"]
    return overall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pools", nargs="+", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--tasks", type=int, default=50, help="for each pool (default: 50)")
    parser.add_argument("--draws", type=int, default=4, help="of labels, for each task (default: 4)")
    parser.add_argument("--max-prompts", type=int, help="of each pool, chosen by hash")
    parser.add_argument("--max-systems", type=int, help="of each pool, chosen by hash")
    parser.add_argument("--seed", type=int, default=0)
    a = parser.parse_args()
    estimator, results = Estimator.from_pretrained(), {}
    paths = [path for place in a.pools for path in find_pools(place)]
    pools = [load_pool_for(estimator.processor, path, a.max_prompts, a.max_systems, damage=False) for path in paths]
    for name in a.only:
        (measures, setting), by_pool = EXPERIMENTS[name], {}
        # A false verdict is rare, and depends on the prompts as much as on the labels.
        count, draws = (2 * a.tasks, 1) if setting.scenario == "null" else (a.tasks, a.draws)
        for pool in tqdm(pools, name):
            tasks = draw_tasks(estimator, pool, setting, count, a.seed)
            if found := score_pool(pool.name, tasks, measures, draws, a.seed):
                by_pool[pool.name] = found
        by_pool["**over pools**"] = over_pools(by_pool.values())
        results[name] = {pool: {k: with_interval(v) for k, v in found.items()} for pool, found in by_pool.items()}
    header = {"decide_version": 1, "checkpoint_sha256": estimator.checkpoint_sha256, "seed": a.seed, "tasks": a.tasks}
    with atomic_path(a.output) as temporary:
        temporary.write_text(json.dumps(header | {"draws": a.draws, "experiments": results}) + "\n")


if __name__ == "__main__":
    main()
