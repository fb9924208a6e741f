"""Long work in shards, which survive a kill and which Accelerate's processes divide between them."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import pandas as pd
from accelerate import PartialState
from accelerate.utils import parse_flag_from_env
from tqdm import tqdm

from ..storage.atomic import atomic_path

SHARD_VERSION = 1
PATIENCE = timedelta(hours=24)  # of a process that has done its share and waits for the others


def processes() -> PartialState:
    return PartialState(cpu=parse_flag_from_env("ACCELERATE_USE_CPU"), timeout=PATIENCE)  # as `Accelerator` does


@contextmanager
def together() -> Iterator[PartialState]:
    """Run a whole command in every process, and end it in all of them at once."""
    state = processes()
    yield state
    state.wait_for_everyone()
    state.destroy_process_group()


def fill_shards(shards: Sequence[Path], write: Callable[[int, Path], None], label: str) -> None:
    """Call `write(number, path)` for each shard that is missing. On return all exist, whichever process made them."""
    state = processes()
    mine = range(state.process_index, len(shards), state.num_processes)
    missing = [number for number in mine if not shards[number].exists()]
    done = len(mine) - len(missing)
    for number in tqdm(missing, label, len(mine), initial=done, unit="shard", disable=not state.is_main_process):
        shards[number].parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(shards[number]) as temporary:
            write(number, temporary)
    state.wait_for_everyone()


def map_rows(
    rows: pd.DataFrame, work: Callable[[pd.DataFrame], pd.DataFrame], size: int, folder: Path, label: str
) -> pd.DataFrame:
    """`work` on `size` rows at a time. A shard is named by its input, so it is never taken for that of other rows.

    Only the main process gets the result.
    """
    hashes = pd.util.hash_pandas_object(rows, index=False).to_numpy()
    starts = range(0, len(rows), size)
    shards = [folder / f"{hashlib.sha256(hashes[at : at + size].tobytes()).hexdigest()[:32]}.parquet" for at in starts]

    def write(number: int, path: Path) -> None:
        result = work(rows.iloc[starts[number] : starts[number] + size])
        result.attrs = {"shard_version": SHARD_VERSION}
        result.to_parquet(path, index=False)

    fill_shards(shards, write, label)
    if not processes().is_main_process:
        return pd.DataFrame()
    return pd.concat(map(pd.read_parquet, shards), ignore_index=True).set_axis(rows.index)


def shard_folder(pool: Path, name: str, settings: Mapping[str, Any]) -> Path:
    """Where the unfinished work of one stage with these settings is kept, beside its pool."""
    digest = hashlib.sha256(json.dumps([SHARD_VERSION, name, settings], sort_keys=True).encode()).hexdigest()
    return pool.with_name(f"{pool.stem}.{digest[:16]}.shards")
