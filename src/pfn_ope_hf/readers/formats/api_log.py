"""A request to a provider with its reply, as a proxy or a batch job logs them."""

from collections.abc import Iterator
from typing import Any

from ...table.turns import is_envelope
from ..columns import USUAL_NAMES
from ..conversations import is_conversation
from ..records import JsonObject, Record, dig
from ..text import decoded
from .common import has, pick, with_fields


def recognises(fields: JsonObject) -> bool:
    if _own_reply(fields):
        return not has(fields, *USUAL_NAMES["response"])
    return bool(_request(fields)) and has(fields, "response") and not has(fields, *USUAL_NAMES["prompt"])


def convert(records: list[Record]) -> Iterator[Record]:
    for record in records:
        added = {"prompt": _request(record.fields), "response": _own_reply(record.fields)}
        yield Record(record.place, with_fields(record.fields, {name: value for name, value in added.items() if value}))


def _request(fields: JsonObject) -> Any:
    request = decoded(pick(fields, "request", "contents"))
    if is_conversation(request):
        return request
    text = dig(request, "input") or dig(request, "contents")
    return text if isinstance(text, str) else None


def _own_reply(fields: JsonObject) -> JsonObject | None:
    """Where the record is itself the reply, with the prompt or an id added to it."""
    reply: JsonObject = {name: decoded(fields[name]) for name in ("choices", "candidates") if name in fields}
    return reply if is_envelope(reply) else None
