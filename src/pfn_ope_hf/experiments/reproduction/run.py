"""One reproduction: train, measure, judge the claims and draw. All that is slow is saved, so a second run resumes."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...baselines import BASELINES
from ...estimator import Estimator
from ...modeling.errors import InputError
from ...pools.embed import load_pool
from ...pools.table import find_pools
from ...storage.atomic import atomic_path
from ...storage.checkpoints import locate
from ...train.record import describe_pools, read_record, read_run, trained_pools
from .bench import Bench
from .claims import judge_claims
from .config import ReproductionConfig
from .experiments import Experiments
from .figures import draw_figures
from .networks import train_networks, training_prior, variants, withholding_recipe
from .plane import FULL, NARROW, coverage_plane
from .suites import FEWEST_PROMPTS, make_suites

REPRODUCTION_VERSION = 1


def reproduce(
    checkpoint: str, folder: Path, new_folder: Path | None, config: ReproductionConfig, runs: Path, jobs: int
) -> dict[str, Any]:
    """The networks train on the pools in `folder`, with the checkpoint's settings, and are kept in `runs`."""
    if unknown := set(config.baselines) - set(BASELINES):
        raise InputError(f"No baseline is called {sorted(unknown)}. Choose from {list(BASELINES)}.")
    home = locate(checkpoint)
    recipe, paths, new_paths = (
        withholding_recipe(home),
        find_pools(folder),
        find_pools(new_folder) if new_folder else [],
    )
    known = [info for _, info in trained_pools(read_record(home))]
    _refuse_trained_on(new_paths, [*describe_pools(paths).values(), *known])
    version = read_run(home).model.generation  # its records hold all that the other networks read
    pools, new_pools = (
        [load_pool(path, recipe.encoder, features_version=version) for path in part] for part in (paths, new_paths)
    )
    config, share = config.for_pools(pools), recipe.data.held_out_share
    suites = make_suites(pools, new_pools, config, share)
    if not any(suites.values()):
        raise InputError(f"No pool in {folder} has two scored systems and enough prompts to hold out. Add some.")

    def load(path: Path) -> Estimator:
        return Estimator.from_pretrained(path, cache=False)

    trained = train_networks(recipe, paths, config, runs, jobs)
    networks = {name: {seed: load(path) for seed, path in seeds.items()} for name, seeds in trained.items()}
    shipped, uncalibrated = load(home), load(home)
    uncalibrated.model.config.calibration = {}
    bench = Bench(config.seed, config.tasks, asdict(recipe.encoder))
    baselines = ["logged_mean", *config.baselines]
    # A checkpoint that held no prompt out has none on which to be measured at home.
    trained_on = {info["fingerprint"] for info in known} if read_run(home).data.held_out_share else set()
    experiments = Experiments(bench, suites, baselines, networks, shipped, uncalibrated, trained_on)
    priors = {name: training_prior(variants(recipe)[name], pools, config) for name in (NARROW, FULL)}
    measured = {source.pool.name: len(source.pool.prompts) for sources in suites.values() for source in sources}
    for name in sorted({pool.name for pool in pools + new_pools} - measured.keys()):
        bench.not_run[f"pool {name}"] = f"it has no two scored systems, or under {FEWEST_PROMPTS} held-out prompts"
    results = {
        "reproduction_version": REPRODUCTION_VERSION,
        "checkpoint_sha256": shipped.checkpoint_sha256,
        "config": config.model_dump(),
        "pools": {pool.name: pool.info["fingerprint"] for pool in pools},
        "new_pools": {pool.name: pool.info["fingerprint"] for pool in new_pools},
        "withheld_systems": {pool.name: pool.split("unseen", share).systems.tolist() for pool in pools},
        "measured_prompts": measured,
        "networks": {name: [net.checkpoint_sha256 for net in seeds.values()] for name, seeds in networks.items()},
        "reward_shift": experiments.reward_shift(),
        "pairs": experiments.pairs(),
        "corrections": experiments.corrections(),
        "rows": experiments.rows(),
        "priors": experiments.priors(),
        "plane": coverage_plane(experiments, priors),
        "calibration": experiments.calibration(),
        "labels": experiments.labels(),
        "ladder": experiments.ladder(),
        "not_run": bench.not_run,
    }
    return json.loads(json.dumps(results | {"claims": judge_claims(results)}))  # as it will be read back


def write_results(results: dict[str, Any], output: Path) -> None:
    write_files({"results/reproduction.json": f"{json.dumps(results)}\n".encode()} | draw_figures(results), output)


def write_files(files: dict[str, bytes], output: Path) -> None:
    for name, content in files.items():
        (output / name).parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(output / name) as temporary:
            temporary.write_bytes(content)


def _refuse_trained_on(new_paths: list[Path], trained: list[dict[str, Any]]) -> None:
    for name, info in describe_pools(new_paths).items():
        if any(info[key] == other[key] for other in trained for key in ("group", "fingerprint")):
            raise InputError(f"The pool {name}, or one of its group, is trained on. Take it out of --new-pools.")
