"""Builds one public pool in a corpus folder: download, convert, check, write."""

import json
import os
from pathlib import Path
from pkgutil import resolve_name

import pandas as pd
import pyarrow as pa

from ..modeling.errors import InputError
from ..pools.table import POOL_VERSION
from ..storage.atomic import atomic_path, refuse_foreign
from . import converters
from .converters.source import Source
from .download import download
from .recipe import Recipe
from .rows import digest, make_table

# The shipped checkpoints know their pools by the hash of the file, and those files have this level.
ZSTD_LEVEL = 15
MOVE_IT = "Move it away, or name another folder."


def build(recipe: Recipe, folder: Path, mirror: str | None) -> str:
    """Write `FOLDER/SPLIT/NAME.parquet` and its JSON, unless they are there, and say which it was."""
    path = folder / recipe.split / f"{recipe.name}.parquet"
    info_path = path.with_suffix(".json")
    refuse_foreign(info_path, lambda content: _describes(content, recipe), MOVE_IT)
    is_built = os.path.lexists(path)
    if is_built:
        table = _read_built(path, recipe)
    else:
        table = _convert(recipe, Source(download(recipe, folder / "downloads", mirror)))
        path.parent.mkdir(parents=True, exist_ok=True)
    # The JSON goes first: it is no pool on its own, whereas rows without it would lack their credit and their group.
    if not info_path.exists() or not info_path.stat().st_size:
        _write_info(info_path, recipe, table)
    if is_built:
        return f"{path} is already built."
    with atomic_path(path) as temporary:
        table.to_parquet(temporary, index=False, compression="zstd", compression_level=ZSTD_LEVEL)
    return f"Wrote {len(table):,} rows to {path}."


def _convert(recipe: Recipe, source: Source) -> pd.DataFrame:
    converter = resolve_name(f"{converters.__name__}.{recipe.converter}")
    table = make_table(converter(source, **recipe.options), recipe)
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
        raise InputError(f"{path} does not hold the rows of the public pool, so it is not replaced. {MOVE_IT}")
    return table


def _describes(content: bytes, recipe: Recipe) -> bool:
    try:
        info = json.loads(content)
    except (ValueError, RecursionError):
        return False
    return isinstance(info, dict) and (info.get("source"), info.get("commit")) == (recipe.source, recipe.commit)


def _write_info(path: Path, recipe: Recipe, table: pd.DataFrame) -> None:
    counts = {"prompts": table["prompt_id"].nunique(), "systems": table["system"].nunique(), "rows": len(table)}
    info = {"pool_version": POOL_VERSION, "source": recipe.source, "commit": recipe.commit, **recipe.about, **counts}
    with atomic_path(path) as temporary:
        temporary.write_text(f"{json.dumps(info, indent=2)}\n", "utf-8")
