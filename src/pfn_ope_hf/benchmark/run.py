"""Runs estimators on the protocol's tasks, and scores them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from .. import __version__
from ..baselines import BASELINES, TRAINED_BASELINES
from ..estimator import Estimator
from ..evaluation.answer import Baseline, NotRun, answer_with
from ..evaluation.protocol import Setting, draw_cases, eligible_systems
from ..evaluation.results import OURS, Results
from ..modeling.encoder import Encoder
from ..modeling.errors import InputError
from ..pools.embed import load_pool
from ..pools.table import find_pools, fingerprint
from ..train.data import open_pools
from ..train.record import papers_recipe, read_record
from .saved import saved_answers
from .split import split_for

BENCHMARK_VERSION = 1


@dataclass(frozen=True)
class Plan:
    setting: Setting
    split: str = "all"
    tasks: int = 1000
    seed: int = 0
    level: float = 0.9


def benchmark(
    estimator: Estimator, pools: Sequence[Path], plan: Plan, names: Sequence[str], train_pools: Path | None = None
) -> dict[str, Any]:
    """Give the same observations to `pfn_ope` and to each baseline in `names`, and score them."""
    if unknown := set(names) - {*BASELINES, *TRAINED_BASELINES}:
        raise InputError(f"No baseline is called {sorted(unknown)}. Choose from {[*BASELINES, *TRAINED_BASELINES]}.")

    home = Path(str(estimator.model.name_or_path))
    record, generation = read_record(home), estimator.model.config.generation
    if plan.setting.history and generation == 1:
        raise InputError("The history protocol needs a checkpoint of generation 2. Leave out --history.")
    sources = list(map(fingerprint, find_pools(train_pools))) if train_pools else []

    @cache
    def build(name: str) -> Baseline:
        if name not in TRAINED_BASELINES:
            return answer_with(estimator.model, estimator.processor) if name == OURS else BASELINES[name]
        if train_pools is None:
            raise NotRun("it needs --train-pools")
        run = papers_recipe(home)
        return TRAINED_BASELINES[name](open_pools(run, train_pools), run)

    encoder = Encoder(**estimator.processor.encoder)
    results, not_run = Results(plan.seed, plan.level), {}
    for path in [path for place in pools for path in find_pools(place)]:
        pool = split_for(load_pool(path, encoder, features_version=generation), plan.split, record)
        if len(pool.prompts) < 2 or not eligible_systems(pool, plan.setting):
            not_run[f"pool {pool.name}"] = "it has no two systems with the prompts and rewards that this setting needs"
            continue
        cases = list(draw_cases(pool, plan.setting, plan.tasks, plan.seed))
        answers = {}
        for name in (name for name in (OURS, *names) if name not in not_run):
            learned: list[Any] = [estimator.checkpoint_sha256] * (name not in BASELINES)
            learned += [estimator.model.config.calibration] * (name == OURS)
            learned += sources * (name in TRAINED_BASELINES) + [pool.prompt_ids.tolist(), pool.systems.tolist()]
            key = [BENCHMARK_VERSION, __version__, pool.name, pool.info["fingerprint"], asdict(encoder), asdict(plan)]
            try:
                answers[name] = saved_answers(partial(build, name), name, cases, plan.level, pool.name, key + learned)
            except NotRun as reason:
                not_run[name] = str(reason)
        results.add(pool.name, cases, answers)
    if not results.pools:
        raise InputError("No pool has two systems with the prompts and rewards that this setting needs.")
    header = {"benchmark_version": BENCHMARK_VERSION, "checkpoint_sha256": estimator.checkpoint_sha256, **asdict(plan)}
    return header | results.to_dict() | {"not_run": not_run}
