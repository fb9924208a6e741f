"""The pools that a pretraining config asks for."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ..modeling.errors import InputError
from ..modeling.texts import describe
from ..pools.embed import load_pool
from ..pools.pool import Pool
from ..pools.references import with_references
from ..pools.table import find_pools, read_info, read_table
from .config import RunConfig


def choose_pools(run: RunConfig, folder: Path) -> tuple[list[Path], list[Path]]:
    """The files to learn from, and those to validate on, in order of name. No group may be in both."""
    paths = {path.stem: path for path in find_pools(folder)}
    named = {
        "data.include": run.data.include or [],
        "data.without_prompts": list(run.data.without_prompts),
        "data.without_references": run.data.without_references,
        "validation.pools": run.validation.pools,
    }
    for key, names in named.items():
        if unknown := set(names) - set(paths):
            raise InputError(f"{key} names {sorted(unknown)}, but {folder} holds {sorted(paths)}.")
    to_learn = [paths[name] for name in sorted(run.data.include or paths.keys() - run.validation.pools)]
    to_validate = [paths[name] for name in sorted(run.validation.pools)]
    if not to_learn:
        raise InputError("validation.pools holds every pool, which leaves nothing to train on. Take some out.")
    groups = {read_info(path)["group"] for path in to_learn}
    if unknown := set(run.prior.group_weights) - groups:
        raise InputError(f"The config names the groups {sorted(unknown)}, but the pools' are {sorted(groups)}.")
    if shared := [path.stem for path in to_validate if read_info(path)["group"] in groups]:
        raise InputError(f"validation.pools names {shared}, whose groups are trained on. Hold whole groups out.")
    return to_learn, to_validate


def open_pools(run: RunConfig, paths: Sequence[Path], references: Path | None = None) -> list[Pool]:
    """Embedded, and without the prompts that the config leaves out."""
    pools = []
    for path in paths:
        pool = embed_pool(run, path)
        if pattern := run.data.without_prompts.get(pool.name):
            pool = pool.select(~np.isin(pool.prompt_ids, _matching(path, pattern)), np.ones(len(pool.systems), bool))
        own = None if pool.name in run.data.without_references else references
        pools.append(with_references(pool, own, partial(describe, encoder=run.encoder)))
    return pools


def embed_pool(run: RunConfig, path: Path) -> Pool:
    return load_pool(path, run.encoder, run.data.max_prompts, run.data.max_systems, damage=run.prior.damaged > 0)


def _matching(path: Path, pattern: re.Pattern[str]) -> list[str]:
    """The ids of the prompts in whose id or text the pattern is found."""
    prompts = read_table(path)[["prompt_id", "prompt"]].drop_duplicates().itertuples(index=False)
    if not (found := [name for name, text in prompts if pattern.search(name) or pattern.search(text)]):
        raise InputError(f"data.without_prompts.{path.stem} matches no prompt's id or text. Mend it, or take it out.")
    return found
