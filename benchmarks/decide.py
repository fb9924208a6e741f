"""Measures what labels are worth beside the peers: python benchmarks/decide.py POOLS/test --output FILE

A task is up to 300 prompts, and random systems as the log, the history and the candidates. The truth is the candidate's
mean on those prompts. Each figure is [estimate, low, high] of a 95% bootstrap interval over systems.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from ppi_py import ppi_mean_pointestimate
from tqdm import tqdm

from pfn_ope_hf import Estimator
from pfn_ope_hf.decide.contest import Contest
from pfn_ope_hf.decide.entry import Entries
from pfn_ope_hf.decide.look import State
from pfn_ope_hf.decide.predictions import PairedPrediction, Predictor
from pfn_ope_hf.decide.question import Question
from pfn_ope_hf.decide.season import Season, replay
from pfn_ope_hf.experiments import pool_seasons
from pfn_ope_hf.modeling.table import Floats
from pfn_ope_hf.pools.embed import load_pool_for
from pfn_ope_hf.pools.pool import Pool
from pfn_ope_hf.pools.table import find_pools
from pfn_ope_hf.protocol.metrics import ROUNDING, bootstrap, resample, with_interval
from pfn_ope_hf.storage.atomic import atomic_path

SEEDS_APART = 10**6
FEWEST_PROMPTS = 40
PEERS = ("label_mean", "ppi_past_scores", "ppi_our_predictions", "active_without_text")
RATIOS = {f"{peer}_mse_ratio": (f"{peer}_mse", "mse") for peer in PEERS}


@dataclass(frozen=True)
class Task:
    """The season's systems are the log, the candidates and the history."""

    season: Season
    candidates: int
    systems: tuple[int, int]  # the log and the first candidate, in the pool
    predictions: Sequence[PairedPrediction] = ()  # the network's

    @property
    def differences(self) -> Floats:
        return (self.season.rewards[1 : 1 + self.candidates] - self.season.rewards[0]).mean(1)

    @cached_property
    def entries(self) -> Entries:
        known, places = self.season.rewards.copy(), range(1, 1 + self.candidates)
        known[places] = np.nan
        return self.season.columns(known, 0, places, range(places.stop, len(known))).entries(["reward"], False)

    def label(self, budget: int, seed: int, predictor: Predictor | None = None) -> Contest:
        question = Question(
            stop_early=False, round_size=budget if self.candidates == 1 else None, recheck=False, seed=seed
        )
        return replay(self.entries, self.season.lookup(), predictor or self.predict, question, budget)[0].contest

    def predict(self, _: object) -> list[PairedPrediction]:
        return list(self.predictions)


Scores = Iterator[tuple[str, float]]
Measure = Callable[[Task, int], Scores]  # from a task and the seed of its labels
Resampled = dict[str, Floats]  # by score, the output of `bootstrap`


def draw_tasks(estimator: Estimator, pool: Pool, scored: int, candidates: int, count: int, seed: int) -> Iterator[Task]:
    whole, network = pool_seasons.whole_pool(pool, seed), pool_seasons.network(estimator, pool)
    for index in range(count if len(whole.prompts) >= FEWEST_PROMPTS and len(whole.names) > candidates else 0):
        chosen = pool_seasons.generator(pool, seed, index).permutation(len(whole.names))[: scored + candidates].tolist()
        season = replace(pool_seasons.of_systems(whole, chosen).with_one_score_each(), scope="prompts")
        task = Task(season, candidates, (chosen[0], chosen[1]))
        yield replace(task, predictions=network([entry.rows.on_every_row() for entry in task.entries["reward"]]))


def covers(contest: Contest, task: Task) -> float:
    """NaN where every response has been scored, since the answer is then exact by definition."""
    look = contest.standing(0).whole[0]
    low, high = look.interval or (np.nan, np.nan)
    return float(low - ROUNDING <= task.differences[0] <= high + ROUNDING) if look.left else np.nan


def squared_error(contest: Contest, task: Task) -> float:
    return float(contest.standing(0).whole[0].difference - task.differences[0]) ** 2


def ppi(rewards: Floats, predictions: Floats, chosen: np.ndarray) -> float:
    if np.ptp(predictions) == 0 or np.ptp(rewards[chosen]) == 0:  # where the package would return NaN
        return float(rewards[chosen].mean())
    return float(np.ravel(ppi_mean_pointestimate(rewards[chosen], predictions[chosen], predictions))[0])


def fixed_budgets(task: Task, seed: int) -> Scores:
    for labels in (10, 20, 40, 80):
        yield f"coverage_{labels}", covers(contest := task.label(labels, seed), task)
        if labels == 20:
            yield "mse", squared_error(contest, task)
            contender = contest.contenders[0]
    yield "shuffled_coverage", covers(task.label(20, seed, pool_seasons.shuffled(task.predict)), task)
    yield "active_without_text_mse", squared_error(task.label(20, seed, pool_seasons.from_past_scores), task)

    rewards, past = task.season.rewards[1], np.delete(task.season.rewards, 1, 0).mean(0)
    ours = np.nan_to_num(task.predictions[0].rewards[:, 1])
    chosen = np.random.default_rng(seed).permutation(len(rewards))[:20]
    shared = contender.pairing.known[0, :, 1]
    ours[contender.pairing.rows] = np.where(np.isnan(shared), ours[contender.pairing.rows], shared)
    yield "label_mean_mse", rewards.var(ddof=1) * (1 / 20 - 1 / len(rewards))
    yield "ppi_past_scores_mse", (ppi(rewards, past, chosen) - rewards.mean()) ** 2
    yield "ppi_our_predictions_mse", (ppi(rewards, ours, chosen) - rewards.mean()) ** 2


def successive_halving(rewards: Floats, budget: int, rng: np.random.Generator) -> int:
    """The winner by plain means (Karnin, Koren and Somekh 2013). Every candidate is scored on the same prompts."""
    alive, order, each = list(range(len(rewards))), rng.permutation(rewards.shape[1]), 0
    for rounds_left in range(int(np.ceil(np.log2(len(rewards)))), 0, -1):
        more = budget // rounds_left // len(alive)
        budget, each = budget - more * len(alive), each + more
        means = {place: (rewards[place, order[:each]].mean(), rng.random()) for place in alive}
        alive = sorted(alive, key=means.__getitem__, reverse=True)[: (len(alive) + 1) // 2]
    return alive[0]


def best_of_six(task: Task, seed: int) -> Scores:
    truths, rewards = task.differences, task.season.rewards[1 : 1 + task.candidates]
    yield "regret", truths.max() - truths[task.label(60, seed).in_state(*State)[0]]
    winners = [successive_halving(rewards, 60, np.random.default_rng([seed, draw])) for draw in range(10)]
    yield "halving_regret", truths.max() - truths[winners].mean()


EXPERIMENTS: dict[str, tuple[Measure, int, int]] = {  # with its scored systems, and its candidates
    "history": (fixed_budgets, 8, 1),
    "no_history": (fixed_budgets, 1, 1),
    "best_of_six": (best_of_six, 8, 6),
}


def score_pool(pool: str, tasks: Iterable[Task], measure: Measure, draws: int, seed: int) -> Resampled:
    """Each task gets `draws` draws of labels."""
    scores, pairs = defaultdict(list), []
    for index, task in enumerate(task for task in tasks for _ in range(draws)):
        pairs.append(task.systems)
        for score, number in measure(task, seed * SEEDS_APART + index):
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
        (measure, scored, candidates), by_pool = EXPERIMENTS[name], {}
        for pool in tqdm(pools, name):
            tasks = draw_tasks(estimator, pool, scored, candidates, a.tasks, a.seed)
            if found := score_pool(pool.name, tasks, measure, a.draws, a.seed):
                by_pool[pool.name] = found
        by_pool["**over pools**"] = over_pools(by_pool.values())
        results[name] = {pool: {k: with_interval(v) for k, v in found.items()} for pool, found in by_pool.items()}
    header = {"decide_version": 2, "checkpoint_sha256": estimator.checkpoint_sha256, "seed": a.seed, "tasks": a.tasks}
    with atomic_path(a.output) as temporary:
        temporary.write_text(json.dumps(header | {"draws": a.draws, "experiments": results}) + "\n")


if __name__ == "__main__":
    main()
