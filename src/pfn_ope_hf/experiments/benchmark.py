"""The benchmark: a checkpoint beside the baselines, under one setting of the protocol."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from ..baselines import BASELINES, TRAINED_BASELINES
from ..estimator import Estimator
from ..modeling.encoder import Encoder
from ..modeling.errors import InputError
from ..pools.embed import load_pool
from ..pools.table import find_pools, fingerprint
from ..protocol.answer import Baseline, NotRun
from ..protocol.results import OURS, Results
from ..protocol.tasks import Setting, draw_cases, eligible_systems
from ..train.data import open_pools
from ..train.record import papers_recipe, read_record
from .runner import Entrants, Method, Runner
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
    def train(name: str) -> Baseline:
        if train_pools is None:
            raise NotRun("it needs --train-pools")
        run = papers_recipe(home)
        return TRAINED_BASELINES[name](open_pools(run, train_pools), run)

    entrants: Entrants = {OURS: estimator, **dict.fromkeys(names)}
    for name in TRAINED_BASELINES.keys() & names:
        entrants[name] = Method([name, estimator.checkpoint_sha256, sources], partial(train, name))
    encoder = Encoder(**estimator.processor.encoder)
    results, runner = Results(plan.seed, plan.level), Runner()
    for path in [path for place in pools for path in find_pools(place)]:
        pool = split_for(load_pool(path, encoder, features_version=generation), plan.split, record)
        if len(pool.prompts) < 2 or not eligible_systems(pool, plan.setting):
            runner.not_run[f"pool {pool.name}"] = "it has no two systems with the prompts and rewards that it needs"
            continue
        cases = list(draw_cases(pool, plan.setting, plan.tasks, plan.seed))
        key = [pool.name, pool.info["fingerprint"], pool.prompt_ids.tolist(), pool.systems.tolist()]
        key += [asdict(encoder), asdict(plan)]
        results.add(pool.name, cases, runner.answers(entrants, cases, plan.level, pool.name, key))
    if not results.pools:
        raise InputError("No pool has two systems with the prompts and rewards that this setting needs.")
    header = {"benchmark_version": BENCHMARK_VERSION, "checkpoint_sha256": estimator.checkpoint_sha256, **asdict(plan)}
    return header | results.to_dict() | {"not_run": runner.not_run}
