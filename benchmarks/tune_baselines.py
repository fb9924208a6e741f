"""Tries settings of the baselines that read a history: python benchmarks/tune_baselines.py POOLS/train"""

import sys
from functools import partial
from pathlib import Path

import numpy as np

from pfn_ope_hf import Estimator
from pfn_ope_hf.baselines.history import history_boosting, history_mean, history_ridge
from pfn_ope_hf.modeling.encoder import Encoder
from pfn_ope_hf.pools.embed import load_pool
from pfn_ope_hf.pools.table import find_pools
from pfn_ope_hf.protocol.answer import Baseline
from pfn_ope_hf.protocol.tasks import Setting, draw_cases

TASKS, SEED = 16, 0
SETTINGS: dict[str, Baseline] = {
    **{f"ridge, penalty {p}": partial(history_ridge, penalty=p) for p in (10, 30, 100, 300, 1000)},
    **{
        f"boosting, {trees} trees of {leaves} leaves": partial(history_boosting, trees=trees, leaves=leaves)
        for trees, leaves in ((15, 8), (40, 4), (40, 8), (100, 8))
    },
}


def main(folder: Path) -> None:
    encoder, log_ratios = Encoder(**Estimator.from_pretrained().processor.encoder), []
    for path in find_pools(folder):
        cases = list(draw_cases(load_pool(path, encoder, features_version=2), Setting(history=8), TASKS, SEED))
        errors = [
            np.mean([(estimate(case.observation, 0.9).value - case.value) ** 2 for case in cases])
            for estimate in (history_mean, *SETTINGS.values())
        ]
        log_ratios.append(np.log(errors[0] / np.array(errors[1:])))
    for name, ratio in zip(SETTINGS, np.exp(np.mean(log_ratios, 0)), strict=True):
        print(f"{name:<36}{ratio:5.2f}x lower MSE than the history's mean")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
