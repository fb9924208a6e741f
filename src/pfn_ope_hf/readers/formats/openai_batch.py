"""OpenAI Batch output. It holds no prompts: `custom_id` joins it to the log."""

from collections.abc import Iterator
from typing import Any

from ...table.turns import ASSISTANT
from ..conversations import reply_failure
from ..records import JsonObject, Record, dict_or_empty, dig, list_or_empty
from ..text import decoded
from .common import has, pick, turns_at

_OK = (None, 200, "200")


def recognises(fields: JsonObject) -> bool:
    if not has(fields, "custom_id") or has(fields, "prompt"):
        return False
    return bool(dig(decoded(pick(fields, "response")), "body") or dig(decoded(pick(fields, "error")), "code"))


def convert(records: list[Record]) -> Iterator[Record]:
    for record in records:
        fields = {"custom_id": pick(record.fields, "custom_id")}
        response = decoded(pick(record.fields, "response"))
        body = dict_or_empty(dig(response, "body"))
        if pick(record.fields, "error") or dig(response, "status_code") not in _OK or body.get("error"):
            yield Record(record.place, fields, failure="the request failed")
        elif choices := list_or_empty(body.get("choices")):
            yield from (_choice(record, fields, choice, index) for index, choice in enumerate(choices))
        elif failure := reply_failure(body | {"object": "response"}):
            yield Record(record.place, fields, failure=failure)
        elif isinstance(body.get("output"), list):  # of the Responses endpoint
            turns = turns_at(record, body["output"], "response.body.output", ASSISTANT)
            yield Record(record.place, fields | {"response": turns})
        else:
            yield Record(record.place, fields, failure="the request gave no completion")


def _choice(record: Record, fields: JsonObject, choice: Any, index: int) -> Record:
    """Of the chat completions or completions endpoint. Each is another response to the prompt."""
    place = f"{record.place}, choice {index + 1}" if index else record.place
    if failure := reply_failure(choice):
        return Record(place, fields, failure=failure)
    key = "text" if dig(choice, "message") is None else "message"
    if dig(choice, key) is None and not dig(choice, "finish_reason"):
        return Record(place, fields, failure="the request gave no completion")
    turns = turns_at(record, dig(choice, key), f"response.body.choices.{index}.{key}", ASSISTANT)
    return Record(place, fields | {"response": turns})
