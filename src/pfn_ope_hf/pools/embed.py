"""Embeds a pool once, in shards that survive a kill and that Accelerate's processes divide between them."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
from filelock import FileLock
from safetensors.numpy import load_file, save

from ..modeling.encoder import Encoder
from ..modeling.table import Records
from ..modeling.texts import FEATURES_VERSION, describe
from ..storage.atomic import atomic_folder
from ..storage.cache import cache_folder
from .damage import STOCK_TEXTS, damage_responses
from .pool import Pool
from .shards import fill_shards, processes
from .table import hashed, pool_fingerprint, read_info, read_table, reward_columns

EMBEDDED_VERSION = 1
SHARD_TEXTS = 2048

Describe = Callable[[list[str], str], Records]  # from texts and a device


def load_pool(
    path: Path,
    encoder: Encoder,
    max_prompts: int | None = None,
    max_systems: int | None = None,
    damage: bool = True,
) -> Pool:
    """Open a pool, or a subset of it chosen by hash, embedding it first unless the cache has it.

    Without `damage`, no broken versions of its responses are made, which halves the texts.
    """

    def describe_on(texts: list[str], device: str) -> Records:
        return describe(texts, encoder, device)

    return _load(path, encoder, FEATURES_VERSION, describe_on, max_prompts, max_systems, damage)


def load_pool_for(
    processor: Any, path: Path, max_prompts: int | None = None, max_systems: int | None = None, damage: bool = True
) -> Pool:
    """As `load_pool`, with the encoder and the features of a checkpoint's processor, which may be an older one's."""
    encoder = Encoder(**processor.encoder)
    return _load(path, encoder, processor.features_version, processor.describe, max_prompts, max_systems, damage)


def _load(
    path: Path,
    encoder: Encoder,
    features_version: int,
    describe_on: Describe,
    max_prompts: int | None,
    max_systems: int | None,
    damage: bool,
) -> Pool:
    info = read_info(path) | {"fingerprint": pool_fingerprint(path)}
    identity = [EMBEDDED_VERSION, features_version, info["fingerprint"], asdict(encoder), max_prompts, max_systems]
    identity += [] if damage else ["undamaged"]
    folder = cache_folder() / "pools" / f"{path.stem}-{hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]}"
    if not folder.exists():
        with _one_run_at_a_time(folder):
            if not folder.exists():  # another run may have made it meanwhile
                table = read_table(path)
                kept = _first(table["prompt_id"], max_prompts) & _first(table["system"], max_systems)
                _embed(table[kept].reset_index(drop=True), encoder, describe_on, damage, folder)
    names = json.loads((folder / "names.json").read_bytes())
    index = safetensors.torch.load_file(folder / "index.safetensors")  # mapped, where the numpy reader would copy
    return Pool(
        name=path.stem,
        info=info,
        prompt_ids=np.array(names["prompt_ids"]),
        systems=np.array(names["systems"]),
        reward_names=names["rewards"],
        records=np.asarray(np.load(folder / "records.npy", mmap_mode="r")),
        **{name: tensor.numpy() for name, tensor in index.items()},
    )


@contextmanager
def _one_run_at_a_time(folder: Path) -> Iterator[None]:
    """The main process holds the lock for all the processes of its run."""
    state = processes()
    with FileLock(folder.with_name(f".{folder.name}.lock")) if state.is_main_process else nullcontext():
        state.wait_for_everyone()
        yield


def _first(names: "pd.Series[str]", count: int | None) -> "pd.Series[bool]":
    """Marks the rows of the first `count` names, in the order of a hash."""
    distinct = names.unique()
    return names.isin(distinct[np.argsort(hashed("subset", distinct))][:count])


def _embed(table: pd.DataFrame, encoder: Encoder, describe_on: Describe, damage: bool, folder: Path) -> None:
    damaged = damage_responses(table) if damage else pd.DataFrame({"text": pd.Series(dtype=str), "kept": 1.0})
    texts = pd.Index(pd.concat([pd.Series(STOCK_TEXTS), table["prompt"], table["response"], damaged["text"]]).unique())
    state, scratch = processes(), folder.with_name(f"{folder.name}.shards")
    starts = range(0, len(texts), SHARD_TEXTS)
    shards = [scratch / f"{start:012}.safetensors" for start in starts]

    def write(number: int, path: Path) -> None:
        part = texts[starts[number] : starts[number] + SHARD_TEXTS].tolist()
        records = describe_on(part, str(state.device))
        path.write_bytes(save({"records": records.view(np.uint8)}, {"version": str(EMBEDDED_VERSION)}))

    fill_shards(shards, write, f"Embedding {folder.name}")
    if state.is_main_process:
        with atomic_folder(folder) as temporary:
            _merge(shards, temporary / "records.npy", len(texts), describe_on([], str(state.device)).dtype)
            _write_index(table, damaged, texts, encoder, temporary)
        shutil.rmtree(scratch)
    state.wait_for_everyone()


def _merge(shards: Iterable[Path], path: Path, count: int, dtype: np.dtype[np.void]) -> None:
    """Join the shards into the one array that every rank maps."""
    with path.open("wb") as file:
        header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": (count,)}
        np.lib.format.write_array_header_1_0(file, header)
        for shard in shards:
            file.write(load_file(shard)["records"].tobytes())


def _write_index(
    table: pd.DataFrame, damaged: pd.DataFrame, texts: "pd.Index[str]", encoder: Encoder, folder: Path
) -> None:
    prompt, prompt_ids = pd.factorize(table["prompt_id"], sort=True)
    system, systems = pd.factorize(table["system"], sort=True)
    draw = table.groupby(["prompt_id", "system"]).cumcount().to_numpy()
    slots = np.full((len(prompt_ids), len(systems), draw.max() + 1), -1)
    slots[prompt, system, draw] = table.index
    rewards = table[reward_columns(table)].astype(float)
    index = {
        "prompts": texts.get_indexer(table.groupby("prompt_id")["prompt"].first()[prompt_ids]),
        "slots": slots,
        "responses": texts.get_indexer(table["response"]),
        "rewards": ((rewards - rewards.mean()) / rewards.std(ddof=0).replace(0, 1)).to_numpy(),
        "damaged": texts.get_indexer(damaged["text"].reindex(table.index)),
        "kept": damaged["kept"].reindex(table.index, fill_value=1.0).to_numpy(),
    }
    arrays = {key: np.ascontiguousarray(array) for key, array in index.items()}
    (folder / "index.safetensors").write_bytes(save(arrays))  # `save_file` would let only this user read it
    names = {"prompt_ids": list(prompt_ids), "systems": list(systems), "rewards": list(rewards)}
    (folder / "names.json").write_text(json.dumps({"version": EMBEDDED_VERSION, "encoder": asdict(encoder), **names}))
