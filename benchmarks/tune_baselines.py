"""Tries settings of the pooled baselines, by the screening protocol: python benchmarks/tune_baselines.py POOLS/train

Each figure is the gain over the scored cells' mean, as a geometric mean over pools.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from pfn_ope_hf import DEFAULT_CHECKPOINT, PFNOPEProcessor
from pfn_ope_hf.baselines.answer import Answer, scored_mean
from pfn_ope_hf.baselines.pooled import Regression, regression
from pfn_ope_hf.evaluate.tasks import Setting, draw_tasks
from pfn_ope_hf.pools.embed import load_pool_for
from pfn_ope_hf.pools.table import find_pools

MAX_PROMPTS, MAX_SYSTEMS, SEED = 400, 25, 0  # the part of a pool that pretraining embeds
SETTINGS = {
    "8 systems": Setting(history=8),
    "25 labels each": Setting(rows=250, history=8, scored_each=25),
    "one log": Setting(history=1),
}
TRIED: dict[str, dict[str, Callable[[Regression], Answer]]] = {
    "ridge": {f"penalty {p}": partial(Regression.ridge, penalty=p) for p in (10, 30, 100, 300, 1000, 3000)},
    "boosting": {
        f"{trees} trees of {leaves} leaves": partial(Regression.boosting, trees=trees, leaves=leaves)
        for trees, leaves in ((15, 8), (40, 4), (40, 8), (100, 8))
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pools", type=Path)
    parser.add_argument("--baseline", choices=TRIED, default="ridge")
    parser.add_argument("--tasks", type=int, default=10, help="for each pool and setting (default: 10)")
    a = parser.parse_args()
    processor, tried, errors = PFNOPEProcessor.from_pretrained(DEFAULT_CHECKPOINT), TRIED[a.baseline], []
    for path in tqdm(find_pools(a.pools)):
        pool = load_pool_for(processor, path, MAX_PROMPTS, MAX_SYSTEMS)
        for title, setting in SETTINGS.items():
            for task in draw_tasks(pool, setting, a.tasks, SEED):
                cells = regression(task.table)
                answers = {"mean": scored_mean(task.table)} | {name: fit(cells) for name, fit in tried.items()}
                squared = {name: (answer.value - task.value) ** 2 for name, answer in answers.items()}
                errors.append({"setting": title, "pool": pool.name} | squared)
    mse = pd.DataFrame(errors).groupby(["setting", "pool"]).mean()
    gains = mse[list(tried)].rdiv(mse["mean"], axis=0)
    print(np.exp(np.log(gains).groupby("setting").mean()).T.round(2))


if __name__ == "__main__":
    main()
