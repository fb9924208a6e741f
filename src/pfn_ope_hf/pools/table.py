"""A pool as it is stored: `NAME.parquet`, one row a response, and an optional `NAME.json` that says whose it is."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from filelock import FileLock
from numpy.typing import NDArray

from ..modeling.errors import InputError
from ..storage.atomic import atomic_path

POOL_VERSION = 1
TEXT_COLUMNS = ["prompt_id", "prompt", "system", "response"]


def find_pools(path: Path) -> list[Path]:
    """The pools in a folder, or the one that `path` names."""
    found = [path] if path.is_file() else sorted(file for file in path.glob("[!.]*.parquet") if file.is_file())
    if not found:
        raise InputError(f"{path}: no pool here. Give a pool's .parquet file, or a folder of them.")
    return found


def read_info(path: Path) -> dict[str, Any]:
    """The pool's source, licence, scorer and group. A pool without a group is its own."""
    file = path.with_suffix(".json")
    try:
        info = json.loads(file.read_bytes()) if file.exists() else {}
    except ValueError as error:
        raise InputError(f"{file}: not valid JSON ({error}). Correct it or remove it.") from error
    if not isinstance(info, dict) or not isinstance(info.get("group", ""), str):
        raise InputError(f'{file}: write one JSON object, such as {{"licence": "MIT", "group": "chat"}}.')
    _check_version(file, info)
    return {"group": path.stem, **info}


def read_table(path: Path, scored: bool = True) -> pd.DataFrame:
    """The checked rows. `attrs` holds the settings that made them: `systems` and `scorers`, each by name."""
    try:
        table = pd.read_parquet(path).reset_index(drop=True)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: not a readable Parquet file ({error}).") from error
    _check_version(path, table.attrs)
    if missing := [name for name in TEXT_COLUMNS if name not in table]:
        raise InputError(f"{path}: no column {', '.join(missing)}. Make a pool of a log with `pfn-ope pool import`.")
    if table.empty:
        raise InputError(f"{path}: the pool has no rows. Add some with `pfn-ope pool generate` or `import`.")
    if scored and not reward_columns(table):
        raise InputError(f"{path}: no column reward_NAME. Score the pool with `pfn-ope pool score`.")

    def refuse(bad: "pd.Series[bool]", column: str, fault: str) -> None:
        if bad.any():
            raise InputError(f"{path}, row {np.argmax(bad) + 1}: {column} {fault}. Correct it or remove the row.")

    for name in TEXT_COLUMNS:
        refuse(table[name].isna(), name, "is missing")
    for name in ("prompt", "response"):
        refuse(table[name].map(type).ne(str), name, "is not text")
    table = table.astype(dict.fromkeys(TEXT_COLUMNS, str))
    first = table.groupby("prompt_id")["prompt"].transform("first")
    refuse(table["prompt"] != first, "prompt", "differs from an earlier one with that prompt_id")
    for name in reward_columns(table):
        numbers = pd.to_numeric(table[name], errors="coerce").astype(float)
        refuse(table[name].notna() & ~np.isfinite(numbers), name, "is not a finite number")
        if scored and numbers.isna().all():
            raise InputError(f"{path}: {name} is missing in every row. Score the pool, or remove the column.")
    table.attrs = {"systems": {}, "scorers": {}} | table.attrs
    return table


def update_table(path: Path, change: Callable[[pd.DataFrame], pd.DataFrame]) -> None:
    """Replace a pool by `change` of it, whole or not at all. Commands that finish together take turns."""
    with FileLock(path.with_name(f".{path.name}.lock")):
        before = table_so_far(path)
        table = change(before)
        table.attrs = before.attrs | {"pool_version": POOL_VERSION}
        with atomic_path(path) as temporary:
            table.to_parquet(temporary, index=False, compression="zstd")


def table_so_far(path: Path) -> pd.DataFrame:
    """A pool that is being built: it may have no rewards, or not exist yet."""
    if path.exists():
        return read_table(path, scored=False)
    table = pd.DataFrame(columns=TEXT_COLUMNS, dtype=str)
    table.attrs = {"systems": {}, "scorers": {}}
    return table


def reward_columns(table: pd.DataFrame) -> list[str]:
    """The first is the pool's main reward."""
    return [name for name in table if name.startswith("reward_")]


def pool_fingerprint(path: Path) -> str:
    """The SHA-256 of the file's SHA-256. Records and the cache's folder names hold it, so it cannot change."""
    with path.open("rb") as file:
        return hashlib.sha256(hashlib.file_digest(file, "sha256").digest()).hexdigest()


def hashed(salt: str, names: Iterable[str]) -> NDArray[np.float64]:
    """A number in [0, 1) for each name, the same on every machine: what subsets and held-out sets are chosen by."""
    return np.array([int.from_bytes(hashlib.sha256(f"{salt}:{name}".encode()).digest()[:6]) / 2**48 for name in names])


def _check_version(path: Path, info: Mapping[Any, Any]) -> None:
    if (version := info.get("pool_version", POOL_VERSION)) not in range(1, POOL_VERSION + 1):
        raise InputError(f"{path}: pool_version {version!r} is unknown to this release. Upgrade pfn-ope-hf.")
