"""The benchmark: a checkpoint beside the baselines, under one setting of the protocol."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ..baselines import BASELINES
from ..estimator import Estimator
from ..modeling.errors import InputError
from ..pools.embed import load_pool_for
from ..pools.pool import Pool
from ..pools.references import with_references
from ..pools.table import find_pools
from ..storage.training_record import read_record
from .results import OTHER, OURS, Results
from .runner import Entrants, Runner
from .score_table import Answers
from .split import split_for
from .tasks import BenchmarkTask, Setting, draw_tasks, eligible_systems

BENCHMARK_VERSION = 1
WITHOUT = "without_references"


@dataclass(frozen=True)
class BenchmarkPlan:
    setting: Setting
    split: str = "all"
    tasks: int = 1000
    seed: int = 0
    level: float = 0.9
    max_prompts: int | None = None
    max_systems: int | None = None


def benchmark(
    estimator: Estimator,
    pools: Sequence[Path],
    plan: BenchmarkPlan,
    names: Sequence[str],
    other: Estimator | None = None,
    references: Path | None = None,
) -> dict[str, Any]:
    """Give the same tasks to `pfn_ope`, to each baseline in `names` and to any `other` checkpoint, and score them.

    With a folder of `references`, the checkpoint also meets the tasks without them, as `without_references`.
    """
    if unknown := set(names) - set(BASELINES):
        raise InputError(f"No baseline is called {sorted(unknown)}. Choose from {list(BASELINES)}.")
    record = read_record(Path(str(estimator.model.name_or_path)))
    results, runner = Results(plan.seed, plan.level), Runner()

    def open_pool(path: Path, reader: Estimator) -> Pool:
        pool = load_pool_for(reader.processor, path, plan.max_prompts, plan.max_systems, damage=False)
        return split_for(with_references(pool, references, reader.processor.describe), plan.split, record)

    def answer(pool: Pool, reader: Estimator, entrants: Entrants) -> tuple[list[BenchmarkTask], Answers]:
        tasks = list(draw_tasks(pool, plan.setting, plan.tasks, plan.seed))
        key = [pool.name, pool.info["fingerprint"], pool.prompt_ids.tolist(), pool.systems.tolist(), asdict(plan)]
        key += [reader.processor.encoder, reader.processor.features_version, pool.references is None]
        return tasks, runner.answers(entrants, tasks, plan.level, pool.name, key)

    for path in [path for place in pools for path in find_pools(place)]:
        pool = open_pool(path, estimator)
        if len(pool.prompts) < 2 or not eligible_systems(pool, plan.setting):
            runner.not_run[f"pool {pool.name}"] = "it has no two systems with the prompts and rewards that it needs"
            continue
        if references and pool.references is None:
            runner.not_run[f"pool {pool.name}"] = "it has no references"
            continue
        tasks, answers = answer(pool, estimator, {OURS: estimator, **dict.fromkeys(names)})
        if references:
            answers = {**answers, **answer(replace(pool, references=None), estimator, {WITHOUT: estimator})[1]}
        if other:
            answers = {**answers, **answer(open_pool(path, other), other, {OTHER: other})[1]}
        results.add(pool.name, tasks, answers)
    if not results.pools:
        raise InputError("No pool has two systems with the prompts and rewards that this setting needs.")
    header = {"benchmark_version": BENCHMARK_VERSION, "checkpoint_sha256": estimator.checkpoint_sha256, **asdict(plan)}
    header |= {f"{OTHER}_sha256": other.checkpoint_sha256} if other else {}
    return header | results.to_dict() | {"not_run": runner.not_run}
