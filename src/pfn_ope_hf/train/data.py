"""The pools that a pretraining config asks for, and the prior over them."""

from collections.abc import Sequence
from pathlib import Path

from ..modeling.errors import InputError
from ..pools.embed import load_pool
from ..pools.pool import Pool
from ..pools.table import find_pools, read_info
from ..prior import Prior
from ..prior.grid_sampler import GridPrior
from .config import RunConfig


def open_pools(run: RunConfig, folder: Path) -> list[Pool]:
    paths = choose_pools(run, folder)
    limits = run.data.max_prompts, run.data.max_systems
    return [load_pool(path, run.encoder, *limits, run.model.generation, run.prior.damages) for path in paths]


def prior_over(pools: Sequence[Pool], run: RunConfig) -> Prior:
    return (Prior if run.model.generation == 1 else GridPrior)(pools, run.prior)


def choose_pools(run: RunConfig, folder: Path) -> list[Path]:
    """Their files, in order of name. A config that names a pool or a group that is not there is refused."""
    paths = {path.stem: path for path in find_pools(folder)}
    if unknown := set(run.data.include or []) - set(paths):
        raise InputError(f"data.include names {sorted(unknown)}, but {folder} holds {sorted(paths)}.")
    chosen = [paths[name] for name in sorted(run.data.include or paths)]
    groups = {read_info(path)["group"] for path in chosen}
    for named in (*run.validation.folds, run.prior.group_weights):
        if unknown := set(named) - groups:
            raise InputError(f"The config names the groups {sorted(unknown)}, but the pools' are {sorted(groups)}.")
    if any(set(fold) == groups for fold in run.validation.folds):
        raise InputError("One of validation.folds holds every group, which leaves nothing to train on. Split it.")
    return chosen
