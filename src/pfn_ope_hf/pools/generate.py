"""Adds one LLM's responses to a pool."""

import shutil
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from ..modeling.errors import InputError
from ..readers.records import show
from ..readers.text import to_text
from .llm import LLM, GenerationRequest, Reply
from .prompts import prompt_ids
from .shards import map_rows, processes, shard_folder
from .table import TEXT_COLUMNS, hashed, table_so_far, update_table

Generator = Callable[[list[GenerationRequest]], list[Reply]]


def open_generator(llm: LLM, server: str | None, trust_remote_code: bool, share_prefixes: bool = False) -> Generator:
    """Only the one that is used is imported: the server's needs an optional package, and the local one is slow."""
    if server:
        from .server import ServerGenerator

        return ServerGenerator(llm, server)
    from .local import LocalGenerator

    return LocalGenerator(llm, trust_remote_code, share_prefixes)


def generate(
    path: Path, system: str, llm: LLM, prompts: list[str], responses: int, generator: Generator, batch_size: int
) -> str:
    """Bring `system` up to `responses` responses for each prompt, and say what that took."""
    settings = asdict(llm)
    wanted = _wanted(table_so_far(path), path, system, settings, prompts, responses)
    processes().wait_for_everyone()
    if wanted.empty:
        return f"{path} already holds these responses of {show(system)}."

    def work(rows: pd.DataFrame) -> pd.DataFrame:
        seeds = hashed(f"{llm.seed}:{system}", rows["prompt_id"] + ":" + rows["draw"].astype(str)) * 2**31
        replies = generator(
            [GenerationRequest(prompt, int(seed)) for prompt, seed in zip(rows["prompt"], seeds, strict=True)]
        )
        return pd.DataFrame({"response": [to_text(r.response) for r in replies], "cut": [r.cut for r in replies]})

    folder = shard_folder(path, system, settings)
    made = wanted.join(map_rows(wanted, work, batch_size, folder, "Generating")).assign(system=system)

    def append(table: pd.DataFrame) -> pd.DataFrame:
        still = _wanted(table, path, system, settings, prompts, responses).index  # another command may have run
        table.attrs["systems"][system] = settings
        return pd.concat([table, made.loc[still, TEXT_COLUMNS]], ignore_index=True)

    if not processes().is_main_process:
        return ""
    update_table(path, append)
    shutil.rmtree(folder)
    return (
        f"Added {len(made):,} responses of {show(system)} to {path}: "
        f"{made['cut'].sum():,} were cut at {llm.max_tokens:,} tokens, and {made['response'].eq('').sum():,} are empty."
    )


def _wanted(
    table: pd.DataFrame, path: Path, system: str, settings: dict[str, object], prompts: list[str], responses: int
) -> pd.DataFrame:
    """The prompts and draws that the pool lacks."""
    own = table[table["system"] == system]
    if len(own) and table.attrs["systems"].get(system) != settings:
        raise InputError(f"{path} holds a system {show(system)} that was made otherwise. Give this one another --name.")
    ids, as_stored = prompt_ids(prompts, table), dict(zip(table["prompt_id"], table["prompt"], strict=True))
    rows = pd.DataFrame({"prompt_id": ids, "prompt": list(map(as_stored.get, ids, prompts))})
    rows = rows.merge(pd.DataFrame({"draw": range(responses)}), how="cross")
    return rows[rows["draw"] >= own["prompt_id"].value_counts().reindex(rows["prompt_id"], fill_value=0).to_numpy()]
