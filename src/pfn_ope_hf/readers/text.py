"""Cells as text, and as keys to join on."""

import ast
import json
import math
import re
import unicodedata
import warnings
from typing import Any

from ..modeling.errors import InputError
from ..table.chat import prompt_text
from ..table.identity import tidy
from ..table.turns import USER, read_turns
from . import limits

_LIST_OR_OBJECT = re.compile(r"\s*[\[{]")
_WHOLE_NUMBER = re.compile(r"(-?)([0-9]+)(?:[.,]0+)?")
_SUMMARY_LABELS = {"total", "totals", "grand total", "sum", "average", "mean"}


def is_null(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def to_text(value: Any) -> str:
    """A cell's text, exactly as written. A missing value is empty."""
    if isinstance(value, list | dict):
        value = prompt_text(read_turns(value, "its value", USER))
    elif is_null(value):
        return ""
    elif isinstance(value, bytes):
        raise InputError("holds bytes, not text. Store the column as strings.")
    text = str(value)
    if len(text) > limits.MAX_FIELD_CHARS:
        raise InputError(limits.TOO_LONG)
    # A log that cuts an emoji in two leaves half of it, which no tokenizer takes.
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def tidied(value: Any) -> str:
    """A cell as a name or a key, the same however its file was saved. No scorer ever gets this."""
    return tidy(to_text(value))


def names_totals(text: str) -> bool:
    return text.casefold().rstrip(":") in _SUMMARY_LABELS


def to_id(value: Any) -> str:
    """An id that is the same for 7, "7", 7.0 and "007", which spreadsheets turn into one another."""
    text = tidied(value)
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] + (whole[2].lstrip("0") or "0") if whole else text


def prompt_key(prompt: str) -> str:
    key = " ".join(unicodedata.normalize("NFC", prompt).split())
    return prompt if key == prompt else key  # most are equal, and then need no copy in memory


def decoded(value: Any) -> Any:
    """The list or object that a cell holds as JSON, or as pandas writes one. Any other value comes back as it is."""
    if not isinstance(value, str) or len(value) > limits.MAX_FIELD_CHARS or not _LIST_OR_OBJECT.match(value):
        return value
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):  # of unknown escapes
                parsed = parse(value.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):  # the last is the parser's own limit
            continue
        return parsed if isinstance(parsed, list | dict) else value
    return value
