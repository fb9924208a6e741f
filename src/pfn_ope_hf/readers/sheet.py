"""A file of responses for people to score. `plan` and `decide` write one, and read it back however it was saved."""

import codecs
import csv
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..decide.identity import BY_PEOPLE, ID_START, OLDER_DECIDE_START, OLDER_PLAN_START, Cell
from ..modeling.errors import InputError
from ..storage.atomic import atomic_path
from ..table.parts import json_text
from .columns import Columns, known_names, plain
from .containers import read_records
from .records import Record, dig, show
from .scores import NO_WORDS, WordScores, read_scores, scores_at
from .text import tidied, to_id

_CELL_CHARS = 30_000  # a spreadsheet's cell holds 32,767
_SKIP_WORDS = ("skip", "skipped")


class SheetRow(NamedTuple):
    label_id: str
    notes: dict[str, str]  # how it was drawn, or where it stands
    cell: Cell


class Entry(NamedTuple):
    """A row of a sheet, or a line of the labels file of `decide`."""

    id: str
    place: str
    labels: dict[str, float]
    skipped: tuple[str, ...]  # the rewards that a rater would not give
    source: str
    prompt: str
    response: str
    draws: str
    # Only a labels file has the rest.
    prompt_id: str = ""
    system: str = ""
    chance: float = math.nan
    is_recheck: bool = False
    failed_before: int = 0
    program_saw: str | None = None  # the response that was scored, unless by a person


def write_sheet(path: Path, rows: Sequence[SheetRow], rewards: Sequence[str], encoding: str, mode: int) -> None:
    """CSV for a spreadsheet, or JSONL where the name ends in .jsonl, in the encoding that it will be read back in."""
    records = [{"label_id": row.label_id, **row.notes, **_texts(row.cell, rewards)} for row in rows]
    header = [*dict.fromkeys(name for record in records for name in record if name != "response"), "response"]
    as_json = path.suffix.lower() == ".jsonl"
    if codecs.lookup(encoding).name.startswith("utf-8"):
        encoding = "utf-8" if as_json else "utf-8-sig"  # Excel knows UTF-8 only by its byte-order mark
    with (
        atomic_path(path, mode) as draft,
        draft.open("w", encoding=encoding, errors="backslashreplace", newline="") as file,
    ):
        if as_json:
            file.writelines(json.dumps(record | dict.fromkeys(rewards), default=str) + "\n" for record in records)
        else:
            cells = [
                [*header, *rewards],
                *([*(record.get(name, "") for name in header), *[""] * len(rewards)] for record in records),
            ]
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows(map(_spreadsheet_text, row) for row in cells)


def _texts(cell: Cell, rewards: Sequence[str]) -> dict[str, Any]:
    """All of the case that a rater needs."""
    case = cell.case
    parts = {name: value for name, value in case.parts.items() if plain(name) not in map(plain, rewards)}
    named = {"prompt_id": case.id} if case.id else {}
    return named | {"prompt": case.prompt or case.id} | parts | {"response": cell.response}


def read_sheet(path: Path, rewards: list[str], encoding: str, word_scores: WordScores = NO_WORDS) -> list[Entry]:
    records = read_records(path, known_names(["label_id", *rewards]), encoding)
    columns = Columns(records)

    def values(name: str) -> list[Any]:
        column = columns.find(name) or columns.find(_spreadsheet_text(name))
        return [dig(record.fields, *column.path) if column else None for record in records]

    if not columns.find("label_id"):
        raise InputError("there is no label_id column. Give a file that `pfn-ope plan` or `pfn-ope decide` wrote.")
    scores, skips = {}, {}
    for name in rewards:
        cells = zip(values(name), values("skipped"), strict=True)
        skips[name] = [skipped is True or plain(str(value)) in _SKIP_WORDS for value, skipped in cells]
        given = zip(records, values(name), skips[name], strict=True)
        placed = [(record.place, None if skip else value) for record, value, skip in given]
        scores[name] = read_scores(placed, name, word_scores)

    entries: list[Entry] = []
    first: dict[str, str] = {}
    texts = zip(
        *(map(tidied, values(name)) for name in ("label_id", "source", "prompt", "response", "draws")), strict=True
    )
    for index, (record, (id, source, prompt, response, draws)) in enumerate(zip(records, texts, strict=True)):
        if not id.startswith((ID_START, OLDER_PLAN_START, OLDER_DECIDE_START)):
            raise InputError(
                f"{record.place} has the label_id {show(id)}, which this release did not write. Remove it."
            )
        skipped = tuple(name for name in rewards if skips[name][index])
        entry = Entry(id, record.place, scores_at(scores, index), skipped, source, prompt, response, draws)
        if "labels_version" in record.fields:
            entry = _with_its_draw(entry, record)
        elif first.setdefault(id, record.place) != record.place:
            raise InputError(f"{record.place} repeats the label_id of {first[id]}. Keep one of the two.")
        entries.append(entry)
    return entries


def _with_its_draw(entry: Entry, line: Record) -> Entry:
    fields = line.fields
    try:
        return entry._replace(
            prompt_id=to_id(fields.get("prompt_id")),
            system=tidied(fields.get("system")),
            chance=float(fields.get("chance") or math.nan),
            is_recheck=bool(fields.get("recheck")),
            failed_before=int(fields.get("failed_before") or 0),
            program_saw=None if fields.get("scored_by") == BY_PEOPLE else str(fields.get("response")),
        )
    except (TypeError, ValueError):
        raise InputError(f"{line.place} is not a label that `decide` saved. Correct the line.") from None


def _spreadsheet_text(value: Any) -> str:
    text = value if isinstance(value, str) else json_text(value)
    if len(text) > _CELL_CHARS:
        text = text[:_CELL_CHARS] + " [cut here: a sheet named .jsonl holds all of it]"
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
