"""Fine-tuning against passing the same systems as a history: python benchmarks/finetune.py POOL... --output FILE

Half of a pool's systems are the team's past. A checkpoint is fine-tuned on them, on half of the prompts, with the
default settings. A task has the other prompts, a candidate from the other systems, and up to 8 of the past ones.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pfn_ope_hf import DEFAULT_CHECKPOINT, Estimator
from pfn_ope_hf.baselines.answer import Baseline
from pfn_ope_hf.evaluate.answers import answer_all, answer_with
from pfn_ope_hf.evaluate.holdout import divide
from pfn_ope_hf.evaluate.results import OURS, Results
from pfn_ope_hf.evaluate.tasks import BenchmarkTask, Setting, draw_tasks
from pfn_ope_hf.modeling.table import CANDIDATE, LOG
from pfn_ope_hf.pools.embed import load_pool_for
from pfn_ope_hf.pools.pool import Pool
from pfn_ope_hf.storage.atomic import atomic_path
from pfn_ope_hf.train.finetune import HOLD_OUT_SALT, finetune
from pfn_ope_hf.train.finetune_config import FinetuneConfig

HELD_OUT_SHARE, SCORED_SYSTEMS, LEVEL = 0.5, 8, 0.9


def new_candidates(pool: Pool, count: int, seed: int) -> list[BenchmarkTask]:
    past, new = divide(pool, HELD_OUT_SHARE, HOLD_OUT_SALT)
    pool = pool.select(np.isin(pool.prompt_ids, new.prompt_ids), np.ones(len(pool.systems), bool))
    rng, tasks = np.random.default_rng(seed), []
    for index in range(count):
        log, *history = rng.permutation(past.systems)[:SCORED_SYSTEMS]
        setting = Setting(systems=(log, rng.choice(new.systems), *history), history=SCORED_SYSTEMS)
        tasks += list(draw_tasks(pool, setting, 1, seed * count + index))
    return tasks


def without_history(answer: Baseline) -> Baseline:
    return lambda table, level: answer(table.of_systems([LOG, CANDIDATE]), level)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pools", nargs="+", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--tasks", type=int, default=100, help="for each pool (default: 100)")
    parser.add_argument("--seed", type=int, default=0)
    a = parser.parse_args()
    shipped, results = Estimator.from_pretrained(), Results(a.seed, LEVEL)
    config = FinetuneConfig(seed=a.seed, held_out_share=HELD_OUT_SHARE, tasks=10)
    for path in a.pools:
        with TemporaryDirectory() as output:
            finetune(DEFAULT_CHECKPOINT, [path], config, Path(output))
            tuned = Estimator.from_pretrained(Path(output) / "checkpoint")
        before, after = (answer_with(one.model, one.processor, doubts=False) for one in (shipped, tuned))
        estimators = {
            OURS: before,
            "alone": without_history(before),
            "finetuned_alone": without_history(after),
            "finetuned_with_history": after,
        }
        pool = load_pool_for(shipped.processor, path)
        tasks = new_candidates(pool, a.tasks, a.seed)
        results.add(pool.name, tasks, {name: answer_all(way, tasks, LEVEL, name) for name, way in estimators.items()})
    header = {"finetune_version": 1, "checkpoint_sha256": shipped.checkpoint_sha256, "seed": a.seed, "tasks": a.tasks}
    with atomic_path(a.output) as temporary:
        temporary.write_text(json.dumps(header | results.to_dict()) + "\n")


if __name__ == "__main__":
    main()
