"""`rank` on twelve systems, beside other methods: python benchmarks/rank.py POOLS_OR_TABLES... --output FILE

Regret is how far the pick's mean lies below the best one's, in standard deviations. With a history, four of the twelve
have been scored, and the other eight are ranked. The systems of a table of scores are run on demand.
"""

import argparse
import json
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import rank_peers
from numpy.random import Generator
from scipy.stats import kendalltau
from tqdm import tqdm

from pfn_ope_hf import Estimator, Ranking
from pfn_ope_hf.evaluate import pool_seasons, runs
from pfn_ope_hf.evaluate.metrics import RESAMPLES, with_interval
from pfn_ope_hf.experiment.prediction import Predictor
from pfn_ope_hf.experiment.question import Question
from pfn_ope_hf.experiment.ranking import RankingExperiment
from pfn_ope_hf.experiment.runs import Runs
from pfn_ope_hf.experiment.season import Season
from pfn_ope_hf.modeling.columns import numbered
from pfn_ope_hf.pools.embed import load_pool_for
from pfn_ope_hf.pools.table import find_pools
from pfn_ope_hf.storage.atomic import atomic_path
from pfn_ope_hf.table.columns import NOBODY, decision_table
from pfn_ope_hf.table.identity import has_text, not_run, score_alone

SYSTEMS, PROMPTS, FEWEST_PROMPTS = 12, 200, 100
BUDGETS, SCORED_SYSTEMS, ORDER_BUDGET, EVEN_BUDGETS = (60, 180), (0, 4), 350, (350, 500)
PEERS_TRIES = {"halving": 10, "sysrs": 10, "wilcoxon": 2}  # for each task


def tasks(estimator: Estimator, path: Path, count: int, subset: tuple[int, int]) -> Iterator[tuple[Season, Predictor]]:
    predictor: Predictor = estimator.network
    if runs.is_a_score_table(path):
        whole = runs.read_score_table(path).once
        whole = replace(whole, responses=[[not_run(name, "", 0)] * len(whole.prompts) for name in whole.names])
    else:
        pool = load_pool_for(estimator.processor, path, *subset, damage=False)
        whole, predictor = pool_seasons.whole_pool(pool, 0).with_one_score_each(), pool_seasons.network(estimator, pool)
    rng = np.random.default_rng(zlib.crc32(path.stem.encode()))
    for _ in range(count) if len(whole.names) >= SYSTEMS and len(whole.prompts) >= FEWEST_PROMPTS else ():
        rows, systems = rng.permutation(len(whole.prompts))[:PROMPTS], rng.permutation(len(whole.names))[:SYSTEMS]
        responses = [[whole.responses[system][row] for row in rows] for system in systems]
        rewards = whole.rewards[np.ix_(systems, rows)]
        names, prompts = list(map(str, range(SYSTEMS))), [whole.prompts[row] for row in rows]
        yield Season(names, prompts, responses, rewards / rewards.std()), predictor


def rank(task: Season, predictor: Predictor, scored: int, top: int, budget: int, seed: int) -> Ranking:
    """The first so many systems are the history. It spends the whole budget, as the others do."""
    history = {
        name: ([text if has_text(text) else score_alone(name, 0) for text in texts], rewards)
        for name, texts, rewards in zip(task.names[:scored], task.responses, task.rewards, strict=False)
    }
    systems = dict(zip(task.names[scored:], task.responses[scored:], strict=True))
    about = {"history": history, "prompt_ids": range(len(task.prompts))}
    ends = task.rewards.min(), task.rewards.max()
    table = decision_table(["reward"], task.prompts, NOBODY, None, systems, reward_range=ends, **about)
    question = Question(scope="prompts", budget=budget, seed=seed, stop_early=False, recheck=False, top=top)
    experiment = RankingExperiment(table, question, predictor, runs=Runs(question, task.names))
    while requests := experiment.ask():
        for request in requests:
            experiment.tell(request, {"reward": task.rewards[int(request.system), int(request.cell.case.id)]})
    return experiment.result()


def figures(
    task: Season, predictor: Predictor, peers: Mapping[str, rank_peers.Picker], rng: Generator
) -> Iterator[tuple[str, float]]:
    means, rewards = task.rewards.mean(1), task.rewards.T
    cells = numbered(cell for texts in task.responses for cell in enumerate(texts)).reshape(SYSTEMS, -1).T

    def about_intervals(ranking: Ranking) -> Iterator[tuple[str, float]]:
        holds = [one.interval[0] - 1e-9 <= means[int(one.system)] <= one.interval[1] + 1e-9 for one in ranking.entries]
        yield from (("intervals_hold", float(np.mean(holds))), ("winners_interval_holds", holds[0]))
        yield from (
            ("winners_chance", ranking.entries[0].chance_best),
            ("winner_is_best", means[int(ranking.best)] >= max(means[int(name)] for name in ranking.order)),
        )
        yield "winners_error", ranking.entries[0].mean - means[int(ranking.best)]

    for scored in SCORED_SYSTEMS:
        regrets, unpaid = means[scored:].max() - means, np.where(np.isin(cells, cells[:, :scored]), -1, cells)
        for budget in BUDGETS:
            ranking = rank(task, predictor, scored, 1, budget, int(rng.integers(2**31)))
            yield f"{scored}/{budget}/rank", regrets[int(ranking.best)]
            yield from about_intervals(ranking)
            for name, pick in peers.items():
                for _ in range(PEERS_TRIES[name]):
                    yield (
                        f"{scored}/{budget}/{name}",
                        regrets[scored + pick(rewards[:, scored:], unpaid[:, scored:], budget, rng)],
                    )
    ranking = rank(task, predictor, 0, SYSTEMS, ORDER_BUDGET, int(rng.integers(2**31)))
    yield f"tau/rank_{ORDER_BUDGET}", kendalltau(-np.argsort(list(map(int, ranking.order))), means).statistic
    yield from about_intervals(ranking)
    for budget in EVEN_BUDGETS * PEERS_TRIES["halving"]:
        yield f"tau/even_{budget}", kendalltau(rank_peers.even_means(rewards, cells, budget, rng), means).statistic


def over_tasks(by_task: list[dict[str, float]], peers: list[str]) -> dict[str, list[float]]:
    count = len(by_task)
    weights = np.vstack(
        [np.ones(count), np.random.default_rng(0).multinomial(count, np.ones(count) / count, RESAMPLES)]
    )
    found = {name: weights @ [task[name] for task in by_task] / count for name in by_task[0]}
    for setting in (f"{scored}/{budget}" for scored in SCORED_SYSTEMS for budget in BUDGETS):
        best = min(peers, key=lambda name: found[f"{setting}/{name}"][0])
        found[f"{setting}/over_the_best"] = found[f"{setting}/rank"] / found[f"{setting}/{best}"]
    return {name: with_interval(draws) for name, draws in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pools", nargs="+", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--sysrs", type=Path, metavar="FILE", help="its bai_algs.py; without that, it is left out")
    parser.add_argument("--checkpoint")
    parser.add_argument("--tasks", type=int, default=10, help="for each pool (default: 10)")
    parser.add_argument("--max-prompts", type=int, default=300)
    parser.add_argument("--max-systems", type=int, default=20)
    a = parser.parse_args()
    warnings.simplefilter("ignore")  # Optuna's, of its pruner and of few observations
    peers: dict[str, rank_peers.Picker] = {"halving": rank_peers.halving, "wilcoxon": rank_peers.wilcoxon}
    peers |= {"sysrs": rank_peers.sysrs(a.sysrs)} if a.sysrs else {}
    estimator, rng, by_pool = Estimator.from_pretrained(a.checkpoint), np.random.default_rng(0), defaultdict(list)
    for path in tqdm([path for place in a.pools for path in find_pools(place)], unit="pool"):
        for task, predictor in tasks(estimator, path, a.tasks, (a.max_prompts, a.max_systems)):
            found = defaultdict(list)
            for name, figure in figures(task, predictor, peers, rng):
                found[name].append(figure)
            by_pool[path.stem].append({name: float(np.mean(own)) for name, own in found.items()})
    by_task = [task for own in by_pool.values() for task in own]
    pools = {
        pool: {name: round(float(np.mean([task[name] for task in own])), 4) for name in own[0]}
        for pool, own in by_pool.items()
    }
    header = {"rank_version": 1, "checkpoint_sha256": estimator.checkpoint_sha256, "tasks": len(by_task)}
    overall = over_tasks(by_task, list(peers))
    with atomic_path(a.output) as temporary:
        temporary.write_text(json.dumps(header | {"overall": overall, "pools": pools}) + "\n")
    print(*overall.items(), sep="\n")


if __name__ == "__main__":
    main()
