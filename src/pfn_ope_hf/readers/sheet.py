"""A file of responses for people to score. `plan` and `decide` write one, and read it back however it was saved."""

import codecs
import csv
import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from ..modeling.errors import InputError
from ..storage.atomic import atomic_path
from ..storage.labels import is_labels_file, read_labels
from ..table.cases import part_of, snake_case, value_text
from ..table.identity import BY_PEOPLE, ID_START, OLDER_DECIDE_START, OLDER_PLAN_START, Cell
from ..table.parts import json_text
from .checks import left_out_warning
from .columns import Column, FileColumns, known_names, plain
from .containers import read_records
from .exported_sheet import annotated_rows
from .formats import label_studio
from .records import ONE_RATING, Record, dig, show, show_all
from .scores import NO_WORDS, WordScores, is_score, read_scores, scores_at
from .text import names_totals, tidied, to_id

_CELL_CHARS = 30_000  # a spreadsheet's cell holds 32,767
HOW_TO_RATE = "how_to_rate"  # the column with the instructions and the scale
_SKIP_WORDS = ("skip", "skipped")
_RESPONSES = ("response", "response_a", "response_b")
_NAMING_COLUMNS = ("label_id", "draws", "prompt_id", "prompt", *_RESPONSES)  # a rater's "Total" stands in one of them
# The columns in which a rater says who they are and why, and what else people call each.
RATERS_COLUMNS = {
    "rater": ("rater", "rater_name", "rated_by", "annotator", "reviewer", "labeller", "labeler", "name", "initials"),
    "note": ("note", "notes", "comment", "comments", "remark", "remarks", "reason", "rationale", "explanation"),
}


class SheetRow(NamedTuple):
    label_id: str
    notes: dict[str, str]  # how it was drawn, or where it stands
    cell: Cell


class SheetEntry(NamedTuple):
    """A row of a sheet, or a line of the labels file of `decide`."""

    id: str
    place: str
    labels: dict[str, float]
    skipped: tuple[str, ...]  # the rewards that a rater would not give
    source: str
    prompt: str
    response: str
    draws: str
    notes: Mapping[str, Any] = {}  # `rater` and `note`; and `ratings`, where several annotators' are averaged
    is_exported: bool = False  # from Label Studio
    # Only a labels file has the rest.
    prompt_id: str = ""
    system: str = ""
    chance: float = math.nan
    round: int = 1
    is_recheck: bool = False
    failed_before: int = 0
    is_of_the_other_side: bool = False  # it labels the log's response on a row that was drawn for a candidate
    program_saw: str | None = None  # the response that was scored, unless by a person


class Sheet(NamedTuple):
    entries: list[SheetEntry]
    warnings: list[str]


def write_sheet(path: Path, rows: Sequence[SheetRow], blanks: Sequence[str], encoding: str, mode: int) -> None:
    """CSV for a spreadsheet, or JSONL where the name ends in .jsonl, in the encoding that it will be read back in.

    `blanks` are the columns to fill in.
    """
    records = [{"label_id": row.label_id, **row.notes, **_texts(row.cell, blanks)} for row in rows]
    header = sorted(dict.fromkeys(name for record in records for name in record), key=_RESPONSES.__contains__)
    as_json = path.suffix.lower() == ".jsonl"
    if codecs.lookup(encoding).name.startswith("utf-8"):
        encoding = "utf-8" if as_json else "utf-8-sig"  # Excel knows UTF-8 only by its byte-order mark
    with (
        atomic_path(path, mode) as draft,
        draft.open("w", encoding=encoding, errors="backslashreplace", newline="") as file,
    ):
        if as_json:
            file.writelines(json.dumps(record | dict.fromkeys(blanks), default=str) + "\n" for record in records)
        else:
            cells = [
                [*header, *blanks],
                *([*(record.get(name, "") for name in header), *[""] * len(blanks)] for record in records),
            ]
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows(map(_spreadsheet_text, row) for row in cells)


def _texts(cell: Cell, blanks: Sequence[str]) -> dict[str, Any]:
    """All of the case that a rater needs."""
    case = cell.case
    parts = {name: value for name, value in case.parts.items() if plain(name) not in map(plain, blanks)}
    named = {"prompt_id": case.id} if case.id else {}
    responses = {"response_a": cell.response, "response_b": cell.opponent}
    responses = {"response": cell.response} if cell.opponent is None else responses
    return named | {"prompt": case.prompt or case.id} | parts | responses


def read_sheet(path: Path, rewards: list[str], encoding: str, word_scores: WordScores = NO_WORDS) -> Sheet:
    records = [Record(f"line {n}", line) for n, line in read_labels(path).items()] if is_labels_file(path) else []
    records = records or read_records(path, known_names(["label_id", *rewards]), encoding)
    if is_exported := label_studio.recognises(records[0].fields):
        records = annotated_rows(records, rewards)
    columns = FileColumns(records)
    naming = columns.present(_NAMING_COLUMNS)
    left_out = dict.fromkeys(record.place for record in records if names_totals(_filled_in(record, naming)))
    records = [record for record in records if record.place not in left_out]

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

    if not is_exported and not columns.find("labels_version"):
        _refuse_ratings_elsewhere(records, columns, rewards, scores)
    entries: list[SheetEntry] = []
    free = {
        kind: columns.present(name for name in names if name not in map(plain, rewards))
        for kind, names in RATERS_COLUMNS.items()
        if kind not in map(plain, rewards)
    }
    first: dict[str, str] = {}
    texts = zip(
        *(map(tidied, values(name)) for name in ("label_id", "source", "prompt", "response", "draws")), strict=True
    )
    for index, (record, (id, source, prompt, response, draws)) in enumerate(zip(records, texts, strict=True)):
        labels, skipped = scores_at(scores, index), tuple(name for name in rewards if skips[name][index])
        if not (id or labels or skipped):  # a rater's heading or remark
            left_out[record.place] = None
            continue
        if not id:
            raise InputError(
                f"{record.place} has a rating and no label_id. Check that the ratings are beside their responses, "
                'and remove the row, or write "Total" as its label_id.'
            )
        if not id.startswith((ID_START, OLDER_PLAN_START, OLDER_DECIDE_START)):
            raise InputError(
                f"{record.place} has the label_id {show(id)}, which this release did not write. Remove it."
            )
        notes = {kind: text for kind, own in free.items() if (text := _filled_in(record, own))}
        entry = SheetEntry(id, record.place, labels, skipped, source, prompt, response, draws, notes, is_exported)
        if "labels_version" in record.fields:
            entry = _with_its_draw(entry, record)
        elif not is_exported and first.setdefault(id, record.place) != record.place:
            raise InputError(f"{record.place} repeats the label_id of {first[id]}. Keep one of the two.")
        entries.append(entry)
    warnings = [left_out_warning(path, "a rater's totals or remarks", list(left_out))] if left_out else []
    return Sheet(_one_for_each_id(entries) if is_exported else entries, warnings)


def _refuse_ratings_elsewhere(
    records: list[Record], columns: FileColumns, rewards: list[str], scores: Mapping[str, list[float]]
) -> None:
    """In a column that a rater added: one named after a reward, or any with scores while the rewards have none."""
    own = {
        *_NAMING_COLUMNS,
        "source",
        HOW_TO_RATE,
        *map(plain, rewards),
        *(n for names in RATERS_COLUMNS.values() for n in names),
    }
    is_blank = all(math.isnan(score) for column in scores.values() for score in column)
    for column in (one for one in columns.all() if plain(one.name) not in own and not part_of(str(one.path[0]))):
        filled = [text for record in records if (text := _filled_in(record, [column]))]
        is_named_alike = any(f"_{snake_case(name)}_" in f"_{snake_case(column.name)}_" for name in rewards)
        numbers_the_rows = len(set(filled)) == len(records) and all(map(str.isdecimal, filled))
        if filled and all(map(is_score, filled)) and (is_named_alike or (is_blank and not numbers_the_rows)):
            raise InputError(
                f"the column {show(column.name)} holds ratings, but only {show_all(rewards)} is read. {ONE_RATING} "
                "Then remove the other columns of ratings."
            )


def _filled_in(record: Record, columns: list[Column]) -> str:
    texts = (value_text(dig(record.fields, *column.path)) for column in columns)
    return "\n".join(dict.fromkeys(filter(None, texts)))


def _one_for_each_id(entries: list[SheetEntry]) -> list[SheetEntry]:
    """A response may have several annotators, or have been imported twice."""
    by_id = defaultdict(list)
    for entry in entries:
        by_id[entry.id].append(entry)
    return list(map(averaged, by_id.values()))


def averaged(entries: list[SheetEntry]) -> SheetEntry:
    """Of one response, by several raters. A reward is skipped only where nobody gave it."""
    entries = [one for one in entries if one.labels or one.skipped] or entries[:1]
    if len(entries) == 1:
        return entries[0]
    entries = sorted(entries, key=lambda one: one.notes.get("rater", ""))
    names = dict.fromkeys(name for one in entries for name in one.labels)
    labels = {name: fmean(one.labels[name] for one in entries if name in one.labels) for name in names}
    skipped = tuple(dict.fromkeys(name for one in entries for name in one.skipped if name not in labels))
    texts = {kind: [one.notes[kind] for one in entries if kind in one.notes] for kind in RATERS_COLUMNS}
    notes = {kind: "; ".join(dict.fromkeys(own)) for kind, own in texts.items() if own}
    each = ([{**one.notes, **dict.fromkeys(one.skipped), **one.labels}] for one in entries)
    ratings = [rating for one, own in zip(entries, each, strict=True) for rating in one.notes.get("ratings", own)]
    return entries[0]._replace(labels=labels, skipped=skipped, notes=notes | {"ratings": ratings})


def _with_its_draw(entry: SheetEntry, line: Record) -> SheetEntry:
    fields = line.fields
    try:
        return entry._replace(
            prompt_id=to_id(fields.get("prompt_id")),
            system=tidied(fields.get("system")),
            chance=float(fields.get("chance") or math.nan),
            round=int(fields.get("round") or 1),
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
