"""The file of rows to label: written by `pfn-ope plan`, filled in by people, and read back by `--labels`."""

import codecs
import csv
import hashlib
import json
import random
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..atomic import atomic_path
from ..modeling.errors import InputError
from .columns import Columns, known_names
from .containers import read_records
from .join import Pair
from .log import Log, Row, reading
from .records import dig, show, show_all
from .scores import read_scores, scores_at
from .text import prompt_key, to_text

_VERSION = "v1-"  # starts every label_id, which also keeps a spreadsheet from taking one for a number
_CELL_CHARS = 30_000  # a spreadsheet's cell holds 32,767
_WORD = re.compile(r"\w+")


class _Entry(NamedTuple):
    place: str
    labels: dict[str, float]
    source: str
    prompt: str
    response: str


def label_id(row: Row) -> str:
    """Names a candidate's row by its content, so the texts beside it may be mangled and the rows reordered."""
    content = json.dumps([row.id, prompt_key(row.prompt), row.response])
    return _VERSION + hashlib.sha256(content.encode()).hexdigest()[:16]


def sample_unlabelled(pairs: Sequence[Pair], reward: str, count: int, seed: int) -> list[Pair]:
    """One response each for `count` random prompts that have no label. `pairs` comes in an order fixed by content."""
    labelled = {pair.key for pair in pairs if reward in pair.target.rewards}
    choices = defaultdict(list)
    for pair in pairs:
        if pair.key not in labelled:
            choices[pair.key].append(pair)
    generator = random.Random(seed)
    return [generator.choice(choices[key]) for key in generator.sample(list(choices), min(count, len(choices)))]


def write_sheet(path: Path, pairs: Sequence[Pair], reward: str, encoding: str) -> None:
    """CSV for a spreadsheet, or JSONL where the name ends in .jsonl, in the encoding that it will be read back in."""
    header = ["label_id", "source", "prompt", "response", reward]
    rows = [[label_id(pair.target), pair.target.place, pair.prompt, pair.target.response] for pair in pairs]
    as_json = path.suffix.lower() == ".jsonl"
    if codecs.lookup(encoding).name.startswith("utf-8"):
        encoding = "utf-8" if as_json else "utf-8-sig"  # Excel knows UTF-8 only by its byte-order mark
    with atomic_path(path) as draft, draft.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
        if as_json:
            file.writelines(json.dumps(dict(zip(header, [*row, None], strict=True))) + "\n" for row in rows)
        else:
            cells = [header, *([*row, ""] for row in rows)]
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows([_cell(text) for text in row] for row in cells)


def _cell(text: str) -> str:
    if len(text) > _CELL_CHARS:
        text = text[:_CELL_CHARS] + " [cut here: see `source` for the rest]"
    return "'" + text if text.startswith(("=", "+", "-", "@")) else text


def add_labels(candidates: list[Log], path: Path, rewards: list[str], encoding: str) -> list[Log]:
    """Gives a sheet's labels to the candidate that has all of its rows. For another they are no random sample."""
    with reading(path):
        sheet = _read_sheet(path, rewards, encoding)
        ids = [_ids_in(sheet, log.rows) for log in candidates]
        strangers = [sheet.keys() - set(own) for own in ids]
        if all(strangers):
            closest = min(strangers, key=len)
            place = next(entry.place for id, entry in sheet.items() if id in closest)
            raise InputError(
                f"{place} labels a response that the candidate lacks. Pass the file that `plan` was given."
            )
    labelled = []
    for log, own, foreign in zip(candidates, ids, strangers, strict=True):
        rows = [
            replace(row, rewards=row.rewards | sheet[id].labels) if id in sheet else row
            for row, id in zip(log.rows, own, strict=True)
        ]
        labelled.append(log if foreign else replace(log, rows=rows))
    return labelled


def _ids_in(sheet: dict[str, _Entry], rows: list[Row]) -> list[str]:
    """Each row's label_id, or the one that an earlier release gave it.

    Release 0.1 spelled calls, roles and promptfoo's ids in other ways. Its entries are known by their line and texts.
    """
    ids = [label_id(row) for row in rows]
    earlier = {sheet[id].source: id for id in sheet.keys() - set(ids)}
    for index, row in enumerate(rows):
        if (id := earlier.get(row.place)) and _shows(sheet[id], row):
            ids[index] = id
    return ids


def _shows(entry: _Entry, row: Row) -> bool:
    last_turn = row.prompt.rpartition(": ")[2]
    if not (row.prompt or row.tools) or not entry.prompt.endswith(last_turn):
        return False
    if row.tools:  # the arguments may differ in their quotes, spacing, order and spelling of `true`
        return sorted(_WORD.findall(entry.response.casefold())) == sorted(_WORD.findall(row.response.casefold()))
    return entry.response == row.response


def _read_sheet(path: Path, rewards: list[str], encoding: str) -> dict[str, _Entry]:
    """The rows by their label_id."""
    records = read_records(path, known_names(["label_id", *rewards]), encoding)
    columns = Columns(records)
    if not (id_column := columns.find("label_id")):
        raise InputError("there is no label_id column. --labels takes a file that `pfn-ope plan` wrote.")
    scores = {
        name: read_scores([(record.place, dig(record.fields, *column.path)) for record in records], column.name)
        for name in rewards
        if (column := columns.find(name) or columns.find(_cell(name)))
    }
    sheet: dict[str, _Entry] = {}
    for index, record in enumerate(records):
        id = to_text(dig(record.fields, *id_column.path))
        if not id.startswith(_VERSION):
            raise InputError(
                f"{record.place} has the label_id {show(id)}, which this release did not write. Remove it."
            )
        if id in sheet:
            raise InputError(f"{record.place} repeats the label_id of {sheet[id].place}. Keep one of the two.")
        source, prompt, response = (str(record.fields.get(name)) for name in ("source", "prompt", "response"))
        sheet[id] = _Entry(record.place, scores_at(scores, index), source, to_text(prompt), to_text(response))
    if not any(entry.labels for entry in sheet.values()):
        raise InputError(f"no row has a label. Fill in the column {show_all(rewards)}.")
    return sheet
