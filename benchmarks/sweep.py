"""Picks the best of twelve systems by sequential halving: python benchmarks/sweep.py POOLS --output FILE

The systems share their labelled prompts, and a response that has been scored is free. They are ranked by their labels'
means, or by the network alone. Regret is how far the pick's mean lies below the best one's, in standard deviations.
"""

import argparse
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from tqdm import tqdm

from pfn_ope_hf import Estimator
from pfn_ope_hf.evaluate.metrics import RESAMPLES, with_interval
from pfn_ope_hf.evaluate.pool_seasons import generator, whole_pool
from pfn_ope_hf.modeling.table import Floats, Indices, Table, is_flat
from pfn_ope_hf.pools.embed import load_pool_for
from pfn_ope_hf.pools.table import find_pools
from pfn_ope_hf.storage.atomic import atomic_path

SYSTEMS, PROMPTS, FEWEST_PROMPTS, BUDGETS, SCORED_SYSTEMS = 12, 200, 100, (60, 180), (0, 4)
PLAIN_TRIES = 10  # for each task, since they cost nothing

Values = Callable[[NDArray[np.bool_], Indices], Floats]  # of each system, from the scored cells and the drawn rows


def halving(texts: Indices, scored_systems: int, budget: int, values: Values, rng: Generator) -> int:
    """`texts` [n, S] is equal for identical responses to a prompt."""
    alive, is_scored = np.arange(scored_systems, SYSTEMS), np.tile(np.arange(SYSTEMS) < scored_systems, (len(texts), 1))
    rows, paid, drawn = rng.permutation(len(texts)), set(texts[is_scored]), 0
    free, stages = len(paid), (4, 2, 1) if scored_systems else (6, 3, 2, 1)
    for stage, kept in enumerate(stages, 1):
        for row in rows[drawn:]:
            if drawn and len(paid | set(texts[row, alive])) - free > budget * stage / len(stages):
                break
            paid, is_scored[row, alive], drawn = paid | set(texts[row, alive]), True, drawn + 1
        alive = alive[np.argsort(1e-9 * rng.random(len(alive)) - values(is_scored, rows[:drawn])[alive])[:kept]]
    return int(alive[0])


def regrets(estimator: Estimator, table: Table, scored_systems: int, budget: int, rng: Generator) -> list[float]:
    """By the labels' means, and by the network. `table` is scored in full."""

    def plain(is_scored: NDArray[np.bool_], drawn: Indices) -> Floats:
        return table.rewards[drawn].mean(0)

    def network(is_scored: NDArray[np.bool_], drawn: Indices) -> Floats:
        known = replace(table, rewards=np.where(is_scored, table.rewards, np.nan))
        return plain(is_scored, drawn) if is_flat(known.rewards) else forward(known).system_values[0].numpy()

    forward, means, texts = estimator.network.forward, table.rewards.mean(0), table.duplicates()[0]
    behind = means[scored_systems:].max() - means
    picks = [halving(texts, scored_systems, budget, own, rng) for own in (*[plain] * PLAIN_TRIES, network)]
    return [behind[picks[:-1]].mean(), behind[picks[-1]]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pools", nargs="+", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--checkpoint")
    parser.add_argument("--tasks", type=int, default=10, help="for each pool (default: 10)")
    parser.add_argument("--max-prompts", type=int, default=300)
    parser.add_argument("--max-systems", type=int, default=20)
    a = parser.parse_args()
    estimator, by_task = Estimator.from_pretrained(a.checkpoint), []
    settings = [(scored, budget) for scored in SCORED_SYSTEMS for budget in BUDGETS]
    for path in tqdm([path for place in a.pools for path in find_pools(place)], unit="pool"):
        pool = load_pool_for(estimator.processor, path, a.max_prompts, a.max_systems, damage=False)
        whole, rng = whole_pool(pool, 0).with_one_score_each(), generator(pool, 0)
        for _ in range(a.tasks) if len(whole.names) >= SYSTEMS and len(whole.prompts) >= FEWEST_PROMPTS else ():
            rows, columns = rng.permutation(len(whole.prompts))[:PROMPTS], rng.permutation(len(whole.names))[:SYSTEMS]
            texts, rewards = (np.array(own)[np.ix_(columns, rows)].T for own in (whole.responses, whole.rewards))
            about = np.empty((*texts.shape, 0)), np.broadcast_to(rows[:, None], texts.shape), np.ones(len(rows))
            table = Table(pool.records, np.array(whole.prompts, int)[rows], texts.astype(int), rewards, *about)
            seeds = rng.integers(2**31, size=len(settings))
            by_task.append(
                [
                    regrets(estimator, table, *one, np.random.default_rng(seed))
                    for one, seed in zip(settings, seeds, strict=True)
                ]
            )
    count = len(by_task)
    weights = np.vstack(
        [np.ones(count), np.random.default_rng(0).multinomial(count, np.ones(count) / count, RESAMPLES)]
    )
    means = np.einsum("rt,tsm->smr", weights / count, np.array(by_task))
    found = [
        {"scored_systems": scored, "labels": budget, "halving": with_interval(plain), "network": with_interval(network)}
        | {"ratio": with_interval(network / plain)}
        for (scored, budget), (plain, network) in zip(settings, means, strict=True)
    ]
    header = {"sweep_version": 1, "checkpoint_sha256": estimator.checkpoint_sha256, "tasks": count}
    with atomic_path(a.output) as temporary:
        temporary.write_text(json.dumps(header | {"settings": found}) + "\n")
    print(*found, sep="\n")


if __name__ == "__main__":
    main()
