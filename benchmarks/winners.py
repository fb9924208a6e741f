"""Counts the clear winners that `decide` misses: python benchmarks/winners.py POOL... --output FILE

Every pair of a pool's systems in which full scoring finds a winner at 1%, one-sided, is decided again and again, with
no history: beside the baseline's scores, and from no scores. The hardest are those that only just reach 1%.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path

import numpy as np
from scipy.stats import binomtest, ttest_rel
from tqdm import tqdm

from pfn_ope_hf import Estimator
from pfn_ope_hf.evaluate import pool_seasons
from pfn_ope_hf.experiment.question import Question
from pfn_ope_hf.experiment.season import replay
from pfn_ope_hf.pools.embed import load_pool_for
from pfn_ope_hf.pools.pool import Pool
from pfn_ope_hf.storage.atomic import atomic_path

CLEAR, BARELY_CLEAR = 0.01, 0.003  # p-values
MORE_RUNS_IF_BARELY = 10


def misses(estimator: Estimator, pool: Pool, runs: int) -> Iterator[tuple[str, bool]]:
    whole, network = pool_seasons.whole_pool(pool, 0), pool_seasons.network(estimator, pool)
    for pair in tqdm(list(permutations(range(len(whole.names)), 2)), pool.name):
        season = pool_seasons.of_systems(whole, pair).with_one_score_each()
        if not (p := ttest_rel(season.rewards[1], season.rewards[0], alternative="greater").pvalue) < CLEAR:
            continue
        is_barely = bool(p >= BARELY_CLEAR)
        for has_scores in (True, False):
            known = np.where([[has_scores], [False]], season.rewards, np.nan)
            table = season.table(known, 0, [1], ())
            for seed in range(runs * (MORE_RUNS_IF_BARELY if is_barely else 1)):
                is_missed = replay(table, Question(seed=seed), network, season.lookup()).ship is None
                yield from [("clear", is_missed)] * (seed < runs) + [("barely_clear", is_missed)] * is_barely


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pools", nargs="+", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--runs", type=int, default=10, help="of each pair, with the seeds from 0 (default: 10)")
    a = parser.parse_args()
    estimator, missed = Estimator.from_pretrained(), defaultdict(list)
    for pool in (load_pool_for(estimator.processor, path, None, None, damage=False) for path in a.pools):
        for kind, is_missed in misses(estimator, pool, a.runs):
            missed[kind].append(is_missed)
            missed[f"{pool.name}/{kind}"].append(is_missed)
    found = {
        kind: {"runs": len(own), "share": [np.mean(own), *binomtest(sum(own), len(own)).proportion_ci(method="wilson")]}
        for kind, own in missed.items()
    }
    header = {"winners_version": 1, "checkpoint_sha256": estimator.checkpoint_sha256}
    with atomic_path(a.output) as temporary:
        temporary.write_text(json.dumps(header | {"pools": [path.stem for path in a.pools], "missed": found}) + "\n")


if __name__ == "__main__":
    main()
