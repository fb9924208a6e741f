"""Builds one public table in a corpus folder: download, convert, check, write."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name

import pandas as pd
import pyarrow as pa

from ...modeling.errors import InputError
from ...storage.atomic import atomic_path, refuse_foreign
from ..table import POOL_VERSION
from . import converters
from .converters.source import Source
from .download import download
from .recipe import Recipe
from .rows import digest, make_pairwise, make_references, make_scores, make_table

# The shipped checkpoints know their pools by the hash of the file, and those files have this level.
ZSTD_LEVEL = 15
MOVE_IT = "Move it away, or name another folder."
MAKERS: dict[str, Callable[..., pd.DataFrame]] = {"pool": make_table, "scores": make_scores, "pairwise": make_pairwise}


def build(recipe: Recipe, folder: Path, mirror: str | None) -> str:
    """Write `NAME.parquet` and its JSON in the folder of their kind, unless they are there, and say which it was."""
    path = folder / recipe.folder / f"{recipe.name}.parquet"
    info_path = path.with_suffix(".json")
    refuse_foreign(info_path, lambda content: _describes(content, recipe), MOVE_IT)
    is_built = os.path.lexists(path)
    if is_built:
        table = _read_built(path, recipe)
    else:
        table = _convert(recipe, download(recipe, folder / "downloads", mirror), folder)
        path.parent.mkdir(parents=True, exist_ok=True)
    # The JSON goes first: it is no pool on its own, whereas rows without it would lack their credit and their group.
    if not info_path.exists() or not info_path.stat().st_size:
        _write_info(info_path, recipe, table)
    if is_built:
        return f"{path} is already built."
    with atomic_path(path) as temporary:
        table.to_parquet(temporary, index=False, compression="zstd", compression_level=ZSTD_LEVEL)
    return f"Wrote {len(table):,} rows to {path}."


def _convert(recipe: Recipe, files: dict[str, Path], folder: Path) -> pd.DataFrame:
    converter = resolve_name(f"{converters.__name__}.{recipe.converter}")
    if recipe.kind == "references":
        pool = pd.read_parquet(folder / recipe.split / f"{recipe.name}.parquet")
        table = make_references(converter(Source(files, pool), **recipe.options), pool)
    else:
        table = MAKERS[recipe.kind](converter(Source(files), **recipe.options), recipe)
    if digest(table) != recipe.rows_sha256:
        raise RuntimeError(f"The files of {recipe.name} have the pinned hashes, but its converter gave other rows.")
    return table


def _read_built(path: Path, recipe: Recipe) -> pd.DataFrame:
    """Other rows under this name may be the user's own, so they are never replaced."""
    try:
        table = pd.read_parquet(path)
    except (pa.ArrowException, OSError):
        table = None
    if table is None or digest(table) != recipe.rows_sha256:
        raise InputError(f"{path} does not hold the rows of the public table, so it is not replaced. {MOVE_IT}")
    return table


def _describes(content: bytes, recipe: Recipe) -> bool:
    try:
        info = json.loads(content)
    except (ValueError, RecursionError):
        return False
    return isinstance(info, dict) and (info.get("source"), info.get("commit")) == (recipe.source, recipe.commit)


def _write_info(path: Path, recipe: Recipe, table: pd.DataFrame) -> None:
    systems = {"systems": table["system"].nunique()} if "system" in table else {}
    counts = {"prompts": table["prompt_id"].nunique(), **systems, "rows": len(table)}
    info = {"pool_version": POOL_VERSION, "source": recipe.source, "commit": recipe.commit, **recipe.about, **counts}
    with atomic_path(path) as temporary:
        temporary.write_text(f"{json.dumps(info, indent=2)}\n", "utf-8")
