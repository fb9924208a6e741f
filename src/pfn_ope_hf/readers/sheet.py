"""A file of responses for people to score. `plan` and `decide` write one, and read it back however it was saved."""

import codecs
import csv
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..modeling.errors import InputError
from ..storage.atomic import atomic_path
from .columns import Columns, known_names
from .containers import read_records
from .records import dig, show
from .scores import read_scores, scores_at
from .text import to_text

_CELL_CHARS = 30_000  # a spreadsheet's cell holds 32,767


class Entry(NamedTuple):
    place: str
    labels: dict[str, float]
    source: str
    prompt: str
    response: str
    draws: str


def write_sheet(path: Path, columns: Sequence[str], rows: Sequence[Sequence[str]], reward: str, encoding: str) -> None:
    """CSV for a spreadsheet, or JSONL where the name ends in .jsonl, in the encoding that it will be read back in."""
    header, as_json = [*columns, reward], path.suffix.lower() == ".jsonl"
    if codecs.lookup(encoding).name.startswith("utf-8"):
        encoding = "utf-8" if as_json else "utf-8-sig"  # Excel knows UTF-8 only by its byte-order mark
    with atomic_path(path) as draft, draft.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
        if as_json:
            file.writelines(json.dumps(dict(zip(header, [*row, None], strict=True))) + "\n" for row in rows)
        else:
            cells = [header, *([*row, ""] for row in rows)]
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows([_cell(text) for text in row] for row in cells)


def read_sheet(path: Path, rewards: list[str], encoding: str, id_start: str, command: str) -> dict[str, Entry]:
    """The rows by their label_id, which `command` wrote and began with `id_start`."""
    records = read_records(path, known_names(["label_id", *rewards]), encoding)
    columns = Columns(records)
    if not (id_column := columns.find("label_id")):
        raise InputError(f"there is no label_id column. Give a sheet that `pfn-ope {command}` wrote.")
    scores = {
        name: read_scores([(record.place, dig(record.fields, *column.path)) for record in records], column.name)
        for name in rewards
        if (column := columns.find(name) or columns.find(_cell(name)))
    }
    draws_column = columns.find("draws")
    sheet: dict[str, Entry] = {}
    for index, record in enumerate(records):
        id = to_text(dig(record.fields, *id_column.path))
        if not id.startswith(id_start):
            raise InputError(
                f"{record.place} has the label_id {show(id)}, which this release did not write for `{command}`. "
                "Remove it."
            )
        if id in sheet:
            raise InputError(f"{record.place} repeats the label_id of {sheet[id].place}. Keep one of the two.")
        source, prompt, response = (str(record.fields.get(name)) for name in ("source", "prompt", "response"))
        draws = to_text(dig(record.fields, *draws_column.path)) if draws_column else ""
        sheet[id] = Entry(record.place, scores_at(scores, index), source, to_text(prompt), to_text(response), draws)
    return sheet


def _cell(text: str) -> str:
    if len(text) > _CELL_CHARS:
        text = text[:_CELL_CHARS] + " [cut here: a sheet named .jsonl holds all of it]"
    return "'" + text if text.startswith(("=", "+", "-", "@")) else text
