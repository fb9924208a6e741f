"""Records that are rows already."""

from collections.abc import Iterator
from typing import Any

from ...amounts import counted
from ...modeling.errors import InputError
from ...table.turns import role_of
from ..columns import plain
from ..containers.json_text import as_record
from ..records import JsonObject, Record, list_or_empty, show, show_all
from .common import inside

_DEEPEST_TABLE = 4  # levels of objects above a list of rows
# A whole run may have these too, so they mark no row.
_ALSO_OF_A_WHOLE_RUN = {"id", "model", "system", "attributes", "metadata.prompt_id", "metadata.judge_score"}


def recognises(fields: JsonObject) -> bool:
    return True


def convert(records: list[Record]) -> list[Record]:
    return records


def unwrap(document: Record, known: frozenset[str]) -> list[Record]:
    """The rows of a file that is one JSON object: `{"data": [rows]}`, or columns as pandas and `datasets` give them."""
    fields = document.fields
    if (split := _split_rows(fields)) is not None:
        return _items(document, split)
    tables = [value for value in fields.values() if _is_table(value)]
    if len(tables) == 1:
        return _items(document, tables[0])
    columns = {name: dict(enumerate(value, 1)) if isinstance(value, list) else value for name, value in fields.items()}
    first = next(iter(columns.values()), None)
    is_by_column = isinstance(first, dict) and all(
        isinstance(column, dict) and column.keys() == first.keys() for column in columns.values()
    )
    if _are_rows_by_id(fields, known):
        return _items(document, fields)
    if first and is_by_column and (len(columns) > 1 or not _nested_tables(fields, known)):
        return [Record(inside(document, f"item {key}"), {n: c[key] for n, c in columns.items()}) for key in first]
    if _is_a_row(fields, known):
        return [document]
    nested = _nested_tables(fields, known)
    if len(nested) > 1:
        raise InputError(f"the rows could be at any of the paths {show_all(list(nested))}. Save one as its own file.")
    return _items(document, *nested.values()) if nested else [document]


def _items(document: Record, items: list[Any] | JsonObject) -> list[Record]:
    if isinstance(items, dict):
        return [as_record(inside(document, f"item {show(id)}"), {"id": id} | row) for id, row in items.items()]
    return [as_record(inside(document, f"item {number}"), item) for number, item in enumerate(items, 1)]


def _are_rows_by_id(fields: JsonObject, known: frozenset[str]) -> bool:
    """As in {"0": row, "1": row}. pandas writes the reverse: the columns' names outside, and the index inside."""
    rows = list(fields.values())
    if len(rows) < 2 or not all(isinstance(row, dict) and row for row in rows) or _is_a_row(fields, known):
        return False
    return all(_is_a_row(row, known) for row in rows) or all(map(str.isdecimal, fields))


def _is_a_row(fields: JsonObject, known: frozenset[str]) -> bool:
    return _names_a_column(fields, known - _ALSO_OF_A_WHOLE_RUN)


def _is_table(value: Any) -> bool:
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        return False
    return "role" not in value[0] and not role_of(value[0])


def _split_rows(fields: JsonObject) -> list[JsonObject] | None:
    """pandas' `orient="split"`, in which MLflow stores its tables."""
    names, rows = list_or_empty(fields.get("columns")), list_or_empty(fields.get("data"))
    if not (names and rows and all(isinstance(row, list) for row in rows)):
        return None
    for number, row in enumerate(rows, 1):
        if len(row) != len(names):
            values = counted(len(row), "value")
            raise InputError(f"item {number} has {values} for {len(names)} columns. Export it again.")
    return [dict(zip(map(str, names), row, strict=True)) for row in rows]


def _names_a_column(fields: JsonObject, known: frozenset[str]) -> bool:
    return not {name.partition(".")[0] for name in known}.isdisjoint(map(plain, fields))


def _nested_tables(fields: JsonObject, known: frozenset[str]) -> dict[str, Any]:
    """By their paths: those that have columns with known names, or else the longest."""
    tables = dict(_tables(fields, (), known))
    first_rows = {path: next(iter(rows.values() if isinstance(rows, dict) else rows)) for path, rows in tables.items()}
    longest = max(map(len, tables.values()), default=0)
    named = {path: rows for path, rows in tables.items() if _is_a_row(first_rows[path], known)}
    return named or {path: rows for path, rows in tables.items() if len(rows) == longest}


def _tables(fields: JsonObject, parent: tuple[str, ...], known: frozenset[str]) -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if _is_table(value) or (isinstance(value, dict) and _are_rows_by_id(value, known)):
            yield ".".join((*parent, name)), value
        elif isinstance(value, dict) and len(parent) < _DEEPEST_TABLE:
            yield from _tables(value, (*parent, name), known)
