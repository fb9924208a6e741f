"""JSON and JSONL, whatever the file is called."""

import json
import re
import sys
from collections.abc import Iterator
from typing import Any

from ...modeling.errors import InputError
from .. import limits
from ..records import Record, show

_NEXT_VALUE = re.compile(r"[^\s\ufeff]")  # files that were joined keep their byte-order marks
_DECODER = json.JSONDecoder()


def read_json(text: str) -> Iterator[Record]:
    """The objects in a run of JSON values. An array stands for its items."""
    line, start, end = 1, 0, 0
    while found := _NEXT_VALUE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(_explain(error, line)) from None
        except RecursionError:
            raise InputError(f"line {line} {limits.TOO_DEEP}") from None
        except ValueError:
            raise InputError(f"line {line} holds a number with thousands of digits. Put it in quotes.") from None
        if isinstance(value, list):
            yield from (as_record(f"item {number}", item) for number, item in enumerate(value, 1))
        else:
            yield as_record(f"line {line}", value)


def as_record(place: str, value: Any) -> Record:
    if not isinstance(value, dict):
        raise InputError(f'{place} is {show(value)}, not an object such as {{"prompt": ..., "response": ...}}.')
    return Record(place, {sys.intern(name): item for name, item in value.items()})  # else each line has its own names


def _explain(error: json.JSONDecodeError, line: int) -> str:
    if error.msg.startswith("Unterminated") or not _NEXT_VALUE.search(error.doc, error.pos):
        return f"the JSON that starts on line {line} is cut off before its end. Export it again, or remove that line."
    near = error.doc[max(error.pos - 20, 0) : error.pos + 20]
    origin = f", in the value that starts on line {line}" if error.lineno != line else ""
    return (
        f"line {error.lineno}, column {error.colno} is not valid JSON{origin}: {error.msg.removesuffix(' at')}, "
        f"near {show(near)}. Look for a line cut off, a comment or a stray comma."
    )
