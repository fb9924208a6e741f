"""Compares a checkpoint with its fine-tuned copy, on the same tasks of the benchmark's protocol."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..baselines.answer import Baseline, scored_mean
from ..evaluate.answers import answer_all, answer_with
from ..evaluate.results import OURS, Results
from ..evaluate.tasks import Setting, draw_tasks
from ..modeling.modeling_pfn_ope import PFNOPEModel
from ..modeling.processing_pfn_ope import PFNOPEProcessor
from ..pools.pool import Pool
from .finetune_config import FinetuneConfig
from .validation import LEVEL

COMPARISON_VERSION = 1


def compare_checkpoints(
    before: PFNOPEModel,
    after: PFNOPEModel,
    processor: PFNOPEProcessor,
    kept: Sequence[Pool],
    held_out: Sequence[Pool],
    config: FinetuneConfig,
) -> dict[str, Any]:
    """The figures are laid out as the benchmark's. `before`'s `mse_ratio` is above 1 where fine-tuning helped."""
    results, sizes = Results(config.seed, LEVEL), {}
    estimators: dict[str, Baseline] = {
        "logged_mean": scored_mean,
        "before": answer_with(before, processor, doubts=False),
        OURS: answer_with(after, processor, doubts=False),
    }
    for trained, pool in zip(kept, held_out, strict=True):
        tasks = list(draw_tasks(pool, Setting(config.rows), config.tasks, config.seed))
        results.add(pool.name, tasks, {name: answer_all(way, tasks, LEVEL, name) for name, way in estimators.items()})
        unseen = len(np.setdiff1d(pool.systems, trained.systems))
        sizes[pool.name] = {"prompts": len(pool.prompts), "systems": unseen}
    header = {"comparison_version": COMPARISON_VERSION, "seed": config.seed, "rows": config.rows, "tasks": config.tasks}
    return header | {"level": LEVEL, "held_out": sizes} | results.to_dict()


def whether_it_helped(estimators: dict[str, Any]) -> str:
    ratio, low, high = estimators["before"]["mse_ratio"]
    figure = f"the error before is {ratio:.2f}x the error after (95% interval {low:.2f} to {high:.2f})"
    if low > 1:
        return f"Fine-tuning helped: {figure}."
    if ratio > 1:
        return f"Fine-tuning did not clearly help: {figure}, which may be chance. More systems would tell."
    return f"Fine-tuning did not help: {figure}. Keep the checkpoint that you started from."
