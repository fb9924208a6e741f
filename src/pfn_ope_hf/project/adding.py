"""Takes a user's file or DataFrame into a project."""

import hashlib
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any

from ..modeling.errors import InputError
from ..readers.checks import left_out_warnings
from ..readers.columns import reward_synonyms
from ..readers.log import Layout, Log, read_log
from ..readers.records import show, show_all
from ..readers.systems import as_one_system, compares_systems, split_systems
from ..storage.atomic import PRIVATE, mode_like
from ..table.identity import SCORE_ALONE, score_alone
from .contents import Contents
from .journal import SOURCES, SYSTEMS, Journal
from .parts import write_in_parts
from .responses import Stored, as_log, differ, grouped, with_keys, write_responses

LONGEST_NAME = 200
GRADED_FROM_THEIR_SOURCE = ("inspect", "promptfoo")  # whose graders need more of a run than its responses


def add_file(
    journal: Journal, path: Path, name: str | None, layout: Layout, join_on: str | None = None, mode: int | None = None
) -> dict[str, list[str]]:
    """By the name of each system in the file, the warnings. Without a `name`, each has its own or the file's."""
    with journal.locked():
        contents = Contents(journal)
        layout = replace(layout, needs_rewards=False, may_be_run=not contents.additions or name == contents.baseline)
        file = read_log(path, layout, None if layout.rewards else _like(contents))
        several = split_systems(file) if compares_systems(file) else {}
        if name is not None and several and name not in several:
            raise InputError(
                f"{path} holds the systems {show_all(list(several))}. Name one of them, or pass --one-system."
            )
        systems = {
            own: several[own]
            for own in dict.fromkeys(row.system for row in file.rows)
            if own in several and name in (None, own)
        }
        systems = systems or {file.name if name is None else name: as_one_system(file)}
        mode = mode or mode_like([path])
        return {own: _add(journal, own, log, join_on, layout.trust_labels, mode) for own, log in systems.items()}


def add_table(journal: Journal, table: Any, name: str, layout: Layout) -> list[str]:
    if isinstance(table, str | PathLike):
        return add_file(journal, Path(table), name, layout)[name]
    with _as_a_file(table) as path:
        try:
            warnings = add_file(journal, path, name, layout, mode=PRIVATE)[name]
        except InputError as error:
            raise InputError(str(error).replace(str(path), f"the table of {show(name)}")) from None
    return [warning.replace(str(path), f"the table of {show(name)}") for warning in warnings]


@contextmanager
def _as_a_file(table: Any) -> Iterator[Path]:
    """So that a table is read as its file would be."""
    import pandas as pd

    with tempfile.TemporaryDirectory() as folder:
        try:
            frame = table.to_pandas() if hasattr(table, "to_pandas") else pd.DataFrame(table)
            options = {"double_precision": 15, "date_format": "iso", "default_handler": str}
            frame.to_json(path := Path(folder) / "table.jsonl", orient="records", lines=True, **options)
        except (ValueError, TypeError, OverflowError) as error:
            raise InputError(f"The table cannot be read ({error}). Pass a path or a DataFrame.") from None
        yield path


def _like(contents: Contents) -> Log | None:
    """A log with the project's rewards, under whose names a new file's are looked for."""
    if not (rewards := contents.rewards):
        return None
    log = as_log(contents.baseline, contents.folder, [], rewards)
    return replace(log, synonyms=tuple(name for name in reward_synonyms(rewards) if name != "label"))


def check_name(contents: Contents, name: str) -> None:
    if not name.strip() or len(name) > LONGEST_NAME or not name.isprintable():
        raise InputError(f"{show(name)} cannot name a system. Give 1 to {LONGEST_NAME} printable characters.")
    if twin := next((other for other in contents.additions if other != name and Path(other) == Path(name)), None):
        raise InputError(f"a command line cannot tell the name {show(name)} from {show(twin)}. Choose another.")


def _add(journal: Journal, name: str, log: Log, join_on: str | None, trusted: bool, mode: int) -> list[str]:
    check_name(contents := Contents(journal), name)
    known = _known_rows(contents, name)
    anchor = None
    if known:
        first = name if name in contents.additions else contents.baseline
        anchor = as_log(first, contents.files(first)[0], [one.row for one in known], contents.rewards)
        anchor = replace(
            anchor, columns=anchor.columns | {"id": contents.additions[first][0].get("id_column", "prompt_id")}
        )
    responses, warnings = with_keys(replace(log, name=name), known, anchor, join_on, trusted)
    responses = responses._replace(rows=list(_named_by_system(name, responses.rows)))
    new, before = grouped(responses.rows), grouped(contents.responses(name).rows if name in contents.additions else [])
    if clashes := [rows[0].row.place for key, rows in new.items() if key in before and differ(before[key], rows)]:
        raise InputError(
            f"{log.path}, {clashes[0]}: {show(name)} is in the project with another response to that prompt, and its "
            "labels belong to that one. Add this system under a new name."
        )
    with journal.writing():
        file = write_responses(journal.folder / SYSTEMS, name, responses, mode)
    if name not in contents.additions or file != contents.additions[name][-1]["file"]:
        scores = {
            reward: [one.row.rewards[reward] for one in responses.rows if reward in one.row.rewards]
            for reward in log.rewards
        }
        rewards = {reward: {"count": len(own), "mean": fmean(own)} for reward, own in scores.items() if own}
        counts = {"prompts": len(new.keys() - before.keys()), "responses": len(responses.rows)}
        about: dict[str, Any] = {
            "id_column": log.columns.get("id", "prompt_id"),
            "lower_is_better": log.lower_is_better,
        }
        if log.format in GRADED_FROM_THEIR_SOURCE and log.path.is_file():
            with journal.writing():
                about["source"] = _keep_source(log.path, journal.folder / SOURCES, mode)
        journal.record("add", system=name, file=file, **counts, rewards=rewards, **about)
    return [*warnings, *left_out_warnings(log)]


def _named_by_system(name: str, rows: list[Stored]) -> Iterator[Stored]:
    """A score alone is the same cell whichever file gives it, so a later file can correct it."""
    turns = Counter[str]()
    for one in rows:
        if one.row.response.startswith(SCORE_ALONE):
            turns[one.key] += 1
            one = one._replace(row=replace(one.row, response=score_alone(name, f"row {turns[one.key]}")))
        yield one


def _keep_source(path: Path, folder: Path, mode: int) -> str:
    content = path.read_bytes()
    name = hashlib.sha256(content).hexdigest()[:16] + path.suffix
    write_in_parts(folder / name, content, mode)
    return name


def _known_rows(contents: Contents, name: str) -> list[Stored]:
    """The prompts that a new file may answer: its own system's, the baseline's, and any that the latest has added."""
    known: dict[str, list[Stored]] = {}
    systems = [name, contents.baseline, *list(contents.additions)[-1:]] if contents.additions else []
    for system in contents.readable(
        [one for one in dict.fromkeys([*systems, *contents.stand_ins]) if one in contents.additions]
    ):
        known = grouped(contents.responses(system).rows) | known
    return [one for rows in known.values() for one in rows]
