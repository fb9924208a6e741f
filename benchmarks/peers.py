"""Measures `decide` beside its peers, in three steps that each add to one file of results:

    .venv/peers/bin/python benchmarks/peers.py tune POOLS/train --output FILE
    .venv/peers/bin/python benchmarks/peers.py peers POOLS/test --output FILE
    python benchmarks/peers.py ours POOLS/test --output FILE

scripts/setup_peers.sh makes that environment. The file keeps every task's scores, so after a change to `decide` or to
the checkpoint only the last step is needed.
Each figure is [estimate, low, high] of a 95% bootstrap interval over systems.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from peers_scores import (
    BANDITS,
    DRAWS_TO_TUNE,
    ESTIMATORS,
    MARGINS,
    OFFSETS,
    PEERS,
    Scores,
    Settings,
    of_decide,
    peer_to_a_verdict,
    peer_with_a_budget,
)
from peers_tasks import Task, draw_decisions, fingerprint
from tqdm import tqdm

from pfn_ope_hf import Estimator
from pfn_ope_hf.evaluate import pool_seasons
from pfn_ope_hf.evaluate.metrics import bootstrap, resample, with_interval
from pfn_ope_hf.modeling.table import Floats
from pfn_ope_hf.pools.embed import load_pool_for
from pfn_ope_hf.pools.pool import Pool
from pfn_ope_hf.pools.table import find_pools
from pfn_ope_hf.storage.atomic import atomic_path

PEERS_VERSION = 1
OURS, WITHOUT_TEXT = "decide", "decide_without_text"
TASKS = {1: 16, 6: 8}  # of each test pool, by their number of candidates
# Of each training pool. The slow peers get fewer.
TASKS_TO_TUNE = dict.fromkeys(ESTIMATORS, 3) | {"diffuse": 1, "ucb_e": 3, "ucb_e_lrf": 2}
TASKS_FOR_THE_MARGIN = 6
AGREEMENT = 0.98  # with full scoring, which a peer's margin must reach on the training pools
COMPARED = ("squared_error", "labels", "regret")  # the scores that get a difference from ours; less is better

Results = dict[str, Any]


class Trial(NamedTuple):
    pool: Pool
    task: Task
    seed: int  # of its labels


def trials(pools: Iterable[Pool], counts: dict[int, int], seed: int) -> list[Trial]:
    """`counts` has the tasks of each pool, by their number of candidates."""
    return [
        Trial(pool, task, int(pool_seasons.generator(pool, seed, candidates, index).integers(2**28)))
        for pool in pools
        for candidates, count in counts.items()
        for index, task in enumerate(draw_decisions(pool, count, seed, candidates))
    ]


def tune(name: str, pools: list[Pool], seed: int) -> Results:
    """A bandit's settings are chosen by regret, and any other peer's by its error with 20 labels."""
    peer, (candidates, score) = PEERS[name], (6, "regret") if name in BANDITS else (1, "squared_error")
    tasks = trials(pools, {candidates: TASKS_TO_TUNE[name]}, seed)

    def loss(settings: Settings) -> float:
        settings = settings | peer.while_tuning
        found = (dict(peer_with_a_budget(name, settings, one.task, one.seed, DRAWS_TO_TUNE)) for one in tasks)
        return round(float(np.mean([scores[score] for scores in found])), 6)

    losses = [loss(settings) for settings in tqdm(peer.grid, name)]
    chosen = peer.grid[int(np.argmin(losses))]
    tuning = {
        "settings": chosen,
        "tasks": len(tasks),
        "tried": [settings | {score: one} for settings, one in zip(peer.grid, losses, strict=True)],
    }
    return tuning | ({"stopping": tune_stopping(name, chosen, pools, seed)} if name in ESTIMATORS else {})


def tune_stopping(name: str, settings: Settings, pools: list[Pool], seed: int) -> Results:
    """The rule with the fewest labels among those that agree with full scoring often enough."""
    tasks = trials(pools, {1: TASKS_FOR_THE_MARGIN}, seed)
    found = [peer_to_a_verdict(name, settings, one.task, one.seed, OFFSETS[1:]) for one in tqdm(tasks, name)]
    means = {rule: pd.DataFrame([scores[rule] for scores in found], dtype=float).mean() for rule in found[0]}
    agreeing = [rule for rule in means if means[rule]["same_verdict"] >= AGREEMENT]
    spread, margin = min(agreeing, key=lambda rule: means[rule]["labels"])
    return {"spread": spread, "margin": margin, "tasks": len(tasks), **means[spread, margin].round(4).to_dict()}


def measure(name: str, score: Callable[[Trial], Scores], tasks: list[Trial]) -> Results:
    """By pool and score, a number for each task. None marks one that is not counted."""
    found: Results = defaultdict(lambda: defaultdict(list))
    for trial in tqdm(tasks, name):
        for key, number in score(trial):
            found[trial.pool.name][key].append(None if np.isnan(number) else float(f"{number:.3g}"))
    return found


def measure_peer(name: str, tuning: Results, tasks: list[Trial]) -> Results:
    """With its mean scores at every other margin of the stopping rule, for the figure."""
    by_margin = defaultdict(list)

    def score(trial: Trial) -> Scores:
        yield from peer_with_a_budget(name, tuning["settings"], trial.task, trial.seed)
        if name in ESTIMATORS and trial.task.candidates == 1:
            spread = tuning["stopping"]["spread"]
            verdicts = peer_to_a_verdict(name, tuning["settings"], trial.task, trial.seed, (spread,))
            yield from verdicts[spread, tuning["stopping"]["margin"]].items()
            for margin in MARGINS:
                by_margin[margin].append(verdicts[spread, margin])

    scores, package = measure(name, score, tasks), PEERS[name].package
    curve = {margin: pd.DataFrame(own, dtype=float).mean().round(4).to_dict() for margin, own in by_margin.items()}
    return {"package": package and f"{package} {version(package)}", "by_margin": curve, "scores": scores}


def measure_decide(name: str, estimator: Estimator, tasks: list[Trial]) -> Results:
    def score(trial: Trial) -> Scores:
        predictor = pool_seasons.network(estimator, trial.pool) if name == OURS else pool_seasons.from_past_scores
        return of_decide(predictor, trial.task, trial.seed)

    return {"scores": measure(name, score, tasks)}


def summarise(methods: Results, tasks: list[Trial], seed: int) -> Results:
    """By method: each score's mean over pools, and by pool how far it lies above ours. All share one resampling."""
    pairs = defaultdict(list)
    for pool, task, _ in tasks:
        pairs[pool.name, task.candidates > 1].append(task.pair)
    weights = {key: resample(own, [seed, *key[0].encode()]) for key, own in pairs.items()}

    def resampled(scores: Results) -> dict[str, dict[str, Floats]]:
        found = defaultdict[str, dict[str, Floats]](dict)
        for pool, own in scores.items():
            for score, numbers in own.items():
                if any(number is not None for number in numbers):
                    found[score][pool] = bootstrap(np.array(numbers, float), weights[pool, score == "regret"])
        return found

    def above_ours(by_pool: dict[str, Floats], score: str) -> Results:
        gaps = {pool: draws - means[OURS][score][pool] for pool, draws in by_pool.items()}
        return {
            "overall": with_interval(np.mean([*gaps.values()], 0)),
            "pools": {pool: with_interval(draws) for pool, draws in gaps.items()},
        }

    means = {name: resampled(method["scores"]) for name, method in methods.items()}
    return {
        name: {
            "overall": {score: with_interval(np.mean([*by_pool.values()], 0)) for score, by_pool in own.items()},
            "above_ours": {score: above_ours(own[score], score) for score in COMPARED if score in own and name != OURS},
        }
        for name, own in means.items()
    }


def run(step: str, only: list[str], pools: list[Pool], estimator: Estimator, results: Results) -> Iterator[Results]:
    """The results after each method."""
    seed, methods = results["seed"], results["methods"]
    if step == "tune":
        for name in only or PEERS:
            results["tuning"][name] = tune(name, pools, seed)
            yield results
        return
    tasks = trials(pools, TASKS, seed)
    drawn = fingerprint(trial.task for trial in tasks)
    if step == "ours" and {method["tasks_sha256"] for name, method in methods.items() if name in PEERS} - {drawn}:
        raise SystemExit("The peers were measured on other tasks. Give the same pools, or run the step `peers` again.")
    for name in (OURS, WITHOUT_TEXT) if step == "ours" else only or PEERS:
        if step == "ours":
            methods[name] = measure_decide(name, estimator, tasks)
            results["checkpoint_sha256"] = estimator.checkpoint_sha256
        elif name in results["tuning"]:
            methods[name] = measure_peer(name, results["tuning"][name], tasks)
        else:
            raise SystemExit(f"{name} has no settings yet. Run the step `tune` first.")
        methods[name]["tasks_sha256"] = drawn
        current = {own: method for own, method in methods.items() if method["tasks_sha256"] == drawn}
        results["summary"] = summarise(current, tasks, seed) if OURS in current else {}
        yield results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["tune", "peers", "ours"])
    parser.add_argument("pools", nargs="+", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=PEERS, default=[], help="the peers to tune or to measure")
    parser.add_argument("--max-prompts", type=int, help="of each pool, chosen by hash")
    parser.add_argument("--max-systems", type=int, help="of each pool, chosen by hash")
    parser.add_argument("--seed", type=int, default=0, help="of a new file (default: 0)")
    a = parser.parse_args()
    results = {"peers_version": PEERS_VERSION, "seed": a.seed, "tuning": {}, "methods": {}}
    results = json.loads(a.output.read_bytes()) if a.output.exists() else results
    if results.get("peers_version") != PEERS_VERSION:
        raise SystemExit(f"{a.output} does not hold results of the peers in version {PEERS_VERSION}.")
    estimator, paths = Estimator.from_pretrained(), [path for place in a.pools for path in find_pools(place)]
    pools = [load_pool_for(estimator.processor, path, a.max_prompts, a.max_systems, damage=False) for path in paths]
    for so_far in run(a.step, a.only, pools, estimator, results):
        with atomic_path(a.output) as temporary:
            temporary.write_text(json.dumps(so_far, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
