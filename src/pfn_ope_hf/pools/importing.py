"""Adds scored logs to a pool."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from ..modeling.errors import InputError
from ..readers.checks import left_out_warnings
from ..readers.columns import USUAL_NAMES, plain
from ..readers.containers.folder import shard_files
from ..readers.log import Layout, Log, read_log
from ..readers.records import show
from ..readers.systems import split_systems
from ..table.identity import tidy
from ..warning_codes import Code
from .prompts import prompt_ids
from .table import TEXT_COLUMNS, pool_fingerprint, update_table


def import_logs(path: Path, files: Sequence[Path], layout: Layout, join_on: str | None = None) -> list[str]:
    """Add each system of each file, or none, and say what was done.

    Rows are of one prompt if they share its id or, where ids do not name prompts, its text. `join_on` decides instead.
    """
    logs = [read_log(file, layout) for file in files]
    notes = [note for log in logs for note in (*log.warnings, *left_out_warnings(log))]

    def append(table: pd.DataFrame) -> pd.DataFrame:
        made, added = table.attrs["systems"], [table]
        by_id = join_on == "id" or (join_on is None and _ids_name_prompts(logs, table, notes))
        for system, log in _systems(logs):
            source = {"file": log.path.name, "fingerprint": _fingerprint(log.path), "columns": log.columns}
            source |= {"rewards": list(log.rewards)}
            if any(part["system"].eq(system).any() for part in added):
                if made.get(system) != source:
                    raise InputError(
                        f"{log.path}: the pool already has another system {show(system)}. Pass --one-system, which "
                        "names each system after its file, and give the files distinct names."
                    )
                notes.append(f"{path} already holds {show(system)} of {log.path}.")
                continue
            made[system] = source
            added.append(_rows(log, system, by_id, table))
            notes.append(f"Added {len(log.rows):,} rows of {log.path} to {path} as {show(system)}.")
        return _one_text_each(pd.concat(added, ignore_index=True), join_on == "id", notes)

    update_table(path, append)
    return notes


def _fingerprint(path: Path) -> str:
    if not path.is_dir():
        return pool_fingerprint(path)
    return hashlib.sha256("".join(map(pool_fingerprint, shard_files(path))).encode()).hexdigest()


def _ids_name_prompts(logs: list[Log], table: pd.DataFrame, notes: list[str]) -> bool:
    """They do not if the systems have prompts in common and no id, as where each id is a trace's."""
    if not all(row.id for log in logs for row in log.rows):
        return False
    parts = [log.rows for _, log in _systems(logs)]
    ids = [set(table["prompt_id"]), *({row.id for row in rows} for rows in parts)]
    prompts = [set(map(tidy, table["prompt"])), *({tidy(row.prompt) for row in rows} for rows in parts)]
    if _overlap(ids) or not _overlap(prompts) or not all(row.prompt for rows in parts for row in rows):
        return True
    notes.append(Code.CHECK_READING.warning("the systems share prompts but no id, so rows are joined on their text."))
    return False


def _overlap(sets: list[set[str]]) -> bool:
    return sum(map(len, sets)) > len(set().union(*sets))


def _systems(logs: list[Log]) -> Iterator[tuple[str, Log]]:
    for log in logs:
        for name, part in (split_systems(log) or {"": log}).items():
            yield name or log.name, part


def _rows(log: Log, system: str, by_id: bool, table: pd.DataFrame) -> pd.DataFrame:
    prompts = [row.prompt for row in log.rows]
    for row in log.rows:
        if not (row.id if by_id else row.prompt):
            raise InputError(f"{log.path}: {row.place} has no {'id' if by_id else 'prompt'} to join on. See --join-on.")
    ids = [row.id for row in log.rows] if by_id else prompt_ids(prompts, table)
    rows = pd.DataFrame(dict(zip(TEXT_COLUMNS, [ids, prompts, system, [r.response for r in log.rows]], strict=True)))
    for name in log.rewards:
        only = len(log.rewards) == 1 and plain(name) in USUAL_NAMES["reward"]
        column = "reward_main" if only else f"reward_{plain(name).removeprefix('reward_')}"
        rows[column] = pd.Series([row.rewards.get(name) for row in log.rows], dtype=float)
    if "judge" in log.columns:
        rows["reward_judge_score"] = [row.judge for row in log.rows]
    return rows.dropna(axis=1, how="all").assign(place=[f"{log.path}: {row.place}" for row in log.rows])


def _one_text_each(table: pd.DataFrame, ids_are_right: bool, notes: list[str]) -> pd.DataFrame:
    """Give the rows of each id its first prompt that is not blank."""
    first = table["prompt"].where(table["prompt"] != "").groupby(table["prompt_id"]).transform("first").fillna("")
    differs = table["prompt"].ne("") & table["prompt"].map(tidy).ne(first.map(tidy))
    if differs.any():
        if not ids_are_right:
            raise InputError(
                f"{table['place'][differs].iloc[0]}: an earlier row with this id has another prompt. Pass --join-on "
                "prompt if the ids are only line numbers, or --join-on id if the prompt's template changed."
            )
        notes.append(f"{differs.sum():,} rows have another prompt than the first with their id, which is kept.")
    return table.assign(prompt=first).drop(columns="place", errors="ignore")
