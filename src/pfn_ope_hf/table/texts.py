"""Turns a caller's column of strings or chat messages into texts and cases."""

from collections.abc import Mapping
from typing import Any

from ..modeling.columns import as_ids, as_list
from ..modeling.errors import InputError
from .cases import NO_FIELDS, Case, Fields, with_contexts
from .chat import is_unanswered, prompt_fields, prompt_text, response_text
from .parts import as_items
from .turns import ASSISTANT, USER, read_turns


def as_texts(name: str, column: Any, length: int | None = None) -> list[str]:
    """The column called `prompts` is read as prompts, and any other as responses."""
    texts = []
    for row, item in enumerate(as_list(name, column, length)):
        if (text := _text(item, name, row)) is None:
            raise InputError(
                f"{name}, row {row}: {repr(item)[:60]} is not text. "
                'Pass a string or chat messages, and "" for an empty response.'
            )
        texts.append(text if text.isascii() else text.encode(errors="replace").decode())
    return texts


def as_cases(prompts: Any, ids: Any, fields: Any) -> list[Case]:
    """`fields` is a DataFrame, a dict of columns or a dict for each row."""
    items = as_list("prompts", prompts)
    texts, n = as_texts("prompts", items), len(items)
    rows = [NO_FIELDS] * n if fields is None else _as_rows(fields, n)
    for row, item in enumerate(items):
        if not isinstance(item, str):
            rows[row] = prompt_fields(read_turns(_as_chat(item), "", USER)) | dict(rows[row])
    if ids is None:
        return with_contexts([Case("", text, fields=row) for text, row in zip(texts, rows, strict=True)])
    given = as_list("prompt_ids", ids, n)
    columns = zip(as_ids(given, n), texts, rows, given, strict=True)
    return with_contexts([Case(id, text, "", row, ("prompt_id", value)) for id, text, row, value in columns])


def _as_rows(fields: Any, length: int) -> list[Fields]:
    if hasattr(fields, "items"):
        columns = {str(name): as_list(f"fields[{name!r}]", column, length) for name, column in fields.items()}
        return [{name: column[row] for name, column in columns.items()} for row in range(length)]
    rows = as_list("fields", fields, length)
    if not all(isinstance(row, Mapping) for row in rows):
        raise InputError('fields is no table. Pass a DataFrame, or a dict such as {"reference": answers}.')
    return [{str(name): value for name, value in row.items()} for row in rows]


def _text(item: Any, name: str, row: int) -> str | None:
    """The text of a string, of chat messages or of a provider's reply; None for anything else."""
    if isinstance(item, str):
        return str(item)
    value, path = _as_chat(item), f"{name}.{row}"
    if value is None:
        return None
    try:
        if name == "prompts":
            return prompt_text(read_turns(value, path, USER))
        if is_unanswered(turns := read_turns(value, path, ASSISTANT)):
            raise InputError("ends with a user's turn, so it holds no response. Pass the assistant's turns.")
        return response_text(turns)
    except InputError as error:
        raise InputError(f"{name}, row {row} {error}") from None
    except RecursionError:
        raise InputError(f"{name}, row {row} is nested too deeply. Pass a string or chat messages.") from None


def _as_chat(item: Any) -> Any:
    """A dict or a list of dicts, or else None. The providers' own classes, and LangChain's, are pydantic models."""
    items = as_items(item)
    objects = [entry.model_dump() if hasattr(entry, "model_dump") else entry for entry in items or [item]]
    if not all(isinstance(entry, Mapping) for entry in objects):
        return None
    return objects if items else objects[0]
