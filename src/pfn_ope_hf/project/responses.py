"""A system's responses in a project. A row's case is fixed when it is added, so that its labels stay its own."""

import hashlib
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from ..modeling.errors import InputError
from ..readers.aligning import KEYS, NothingInCommon, align, choose_key, unit_of
from ..readers.cases import differ_in_reference, with_cases
from ..readers.columns import plain
from ..readers.log import Log, reading
from ..readers.lookalikes import checked
from ..readers.rows import LeftOut, LogRow
from ..table.cases import Case, Fields
from ..table.identity import has_text, is_not_run
from .parts import read_whole, write_in_parts

RESPONSES_VERSION, WITH_PLACEHOLDERS = 1, 2  # a line has the second where its response is a placeholder
_KEY = attrgetter("id")  # of a failed call


class Stored(NamedTuple):
    key: str  # names the prompt throughout the project
    row: LogRow
    own: Fields  # of its case's fields, those that its own file had
    file: str = ""
    source_place: str = ""  # in the file that it was added from
    score_files: Mapping[str, str] = {}  # by a column's plain name, where an earlier file than `file` gave it
    corrects: Case | None = None  # its case before the system was added again with another reference


class NameClash(InputError):
    """Two git branches gave one name to two systems."""


class Responses(NamedTuple):
    rows: list[Stored]
    failed: list[LeftOut]  # calls that the file marks as failed; their `id` is the key, where that is known


def as_log(name: str, path: Path, rows: Sequence[LogRow], rewards: Iterable[str], like: Log | None = None) -> Log:
    columns = like.columns if like else {"id": "prompt_id", "response": "response"}
    return Log(path, name, "project", dict(columns), {name: name for name in rewards}, (), list(rows), [], [])


def with_keys(
    new: Log, known: Sequence[Stored], anchor: Log | None, on: str | None, trusted: bool
) -> tuple[Responses, list[str]]:
    """Rows that answer a `known` prompt take its key and its case. `anchor` is the log of the `known` rows."""
    own = {(row.place, row.response): row.case.fields for row in new.rows}
    try:
        new = checked(anchor, align(anchor, new, on), trusted) if anchor else with_cases(new)
    except NothingInCommon:
        new = with_cases(new)
    keys = {place: one.key for one, places in zip(known, new.beside, strict=False) for place in places}
    own_on = on or choose_key(new, new)[0]
    rows = [
        Stored(keys.get(place) or _new_key(row, own_on), row, own[row.place, row.response])
        for place, row in enumerate(new.rows)
    ]
    name_of = KEYS[new.joined_on or own_on]
    by_name = {name_of(one.row): one.key for one in (*known, *rows)}
    failed = [replace(row, id=by_name.get(name_of(row), "")) for row in new.left_out if row.is_failed_call]
    return Responses(rows, failed), new.warnings


def _new_key(row: LogRow, on: str) -> str:
    return hashlib.sha256(ascii([unit_of(row, on), KEYS["prompt"](row)]).encode()).hexdigest()[:16]


def write_responses(folder: Path, system: str, responses: Responses, mode: int) -> str:
    """Returns the file's name, which its content decides: two branches that add the same file do not clash."""
    lines = [
        *map(_line, responses.rows),
        *({"key": row.id, "response": None, "error": row.reason} for row in responses.failed),
    ]
    text = "".join(json.dumps({"responses_version": RESPONSES_VERSION} | line, default=_plain) + "\n" for line in lines)
    stem = re.sub(r"[^A-Za-z0-9]+", "-", system)[:40].strip("-") or "system"
    name = f"{stem}-{hashlib.sha256((ascii(system) + text).encode()).hexdigest()[:12]}.jsonl"
    write_in_parts(folder / name, text.encode(), mode)
    return name


def _line(stored: Stored) -> dict[str, Any]:
    row, case = stored.row, stored.row.case
    inherited = {name: value for name, value in case.fields.items() if stored.own.get(name) is not value}
    optional = {
        "rewards": row.rewards,
        "judge_score": None if math.isnan(row.judge) else row.judge,
        "tools": row.tools,
        "fields": _without_nan(stored.own),
        "inherited_fields": _without_nan(inherited),
        "given": {"id": row.id, "prompt": row.prompt} if (row.id, row.prompt) != (case.id, case.prompt) else None,
        "given_id": case.given_id,
        "source_place": row.place,
        "state": case.state,
    }
    line: dict[str, Any] = {"responses_version": RESPONSES_VERSION if has_text(row.response) else WITH_PLACEHOLDERS}
    line |= {"key": stored.key, "prompt_id": case.id, "prompt": case.prompt, "case_context": case.context}
    return line | {"response": row.response} | {name: item for name, item in optional.items() if item or item == 0}


def _without_nan(fields: Fields) -> dict[str, Any]:
    return {name: None if isinstance(value, float) and math.isnan(value) else value for name, value in fields.items()}


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def read_responses(paths: Sequence[Path]) -> Responses:
    """A later file adds prompts to an earlier one's, and rewards to its responses."""
    by_key: dict[str, list[Stored]] = {}
    failed: dict[str, list[LeftOut]] = {}
    for path in paths:
        part = _read_file(path)
        for key, rows in grouped(part.rows).items():
            if key in by_key and differ(by_key[key], rows):
                raise NameClash(
                    f"{path}, {rows[0].row.place}: another file of this system has another response to that prompt, as "
                    "when two branches gave one name to two systems. Rename one in its file under events."
                )
            if key not in by_key or _are_not_run(by_key[key]):
                by_key[key] = rows
            elif not _are_not_run(rows):
                by_key[key] = list(map(_merged, by_key[key], rows))
            failed.pop(key, None)
        failed |= {key: list(rows) for key, rows in groupby(sorted(part.failed, key=_KEY), _KEY)}
    return Responses(
        [one for rows in by_key.values() for one in rows], [row for rows in failed.values() for row in rows]
    )


def grouped(rows: Iterable[Stored]) -> dict[str, list[Stored]]:
    """By key, each in the order of its responses."""
    by_key = defaultdict(list)
    for one in rows:
        by_key[one.key].append(one)
    return {key: sorted(own, key=lambda one: one.row.response) for key, own in by_key.items()}


def differ(first: Sequence[Stored], second: Sequence[Stored]) -> bool:
    are_run = not (_are_not_run(first) or _are_not_run(second))
    return are_run and [one.row.response for one in first] != [one.row.response for one in second]


def _are_not_run(rows: Sequence[Stored]) -> bool:
    return all(is_not_run(one.row.response) for one in rows)


def _merged(old: Stored, new: Stored) -> Stored:
    """The case stays the earlier one, to which its labels belong, unless its reference is corrected."""
    if differ_in_reference(old.row.case, new.row.case):  # a score that was left as it is was given on the wrong one
        rewards = {name: score for name, score in new.row.rewards.items() if old.row.rewards.get(name) != score}
        return new._replace(row=replace(new.row, rewards=rewards), corrects=old.row.case)
    files = {plain(name): old.file for name in (*old.row.rewards, *old.own)} | {**old.score_files}
    files |= {plain(name): new.file for name in (*new.row.rewards, *new.own)}
    row = replace(old.row, rewards=old.row.rewards | new.row.rewards)
    return Stored(old.key, row, {**old.own, **new.own}, new.file, new.source_place, files, old.corrects)


def _read_file(path: Path) -> Responses:
    found = Responses([], [])
    with reading(path):
        for number, text in enumerate(read_whole(path).splitlines(), 1):
            try:
                line = json.loads(text)
                if line["responses_version"] not in (RESPONSES_VERSION, WITH_PLACEHOLDERS):
                    raise InputError(
                        f"line {number} has responses_version {line['responses_version']}. Upgrade pfn-ope-hf."
                    )
                if line["response"] is None:
                    found.failed.append(LeftOut(f"line {number}", line["error"], id=line["key"]))
                else:
                    found.rows.append(
                        Stored(
                            line["key"],
                            _row(line, f"line {number}"),
                            line.get("fields", {}),
                            path.name,
                            line["source_place"],
                        )
                    )
            except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
                raise InputError(f"line {number} is damaged. Restore the file, as from git.") from None
    return found


def _row(line: dict[str, Any], place: str) -> LogRow:
    fields, given_id = line.get("fields", {}) | line.get("inherited_fields", {}), line.get("given_id")
    texts = line["prompt_id"], line["prompt"], line["case_context"]
    case = Case(*texts, fields, given_id and tuple(given_id), line.get("state", ""))
    given = line.get("given", {"id": case.id, "prompt": case.prompt})
    judge, rewards, tools = line.get("judge_score", math.nan), line.get("rewards", {}), tuple(line.get("tools", ()))
    return LogRow(place, given["id"], given["prompt"], case, line["response"], "", "", judge, rewards, tools)
