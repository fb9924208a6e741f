"""The results of Anthropic's Message Batches. They hold no prompts: `custom_id` joins them to the log."""

from collections.abc import Iterator

from ...table.turns import ASSISTANT
from ..records import JsonObject, Record, dig, show
from ..text import decoded
from .common import has, pick, turns_at, with_fields

_OUTCOMES = ("succeeded", "errored", "canceled", "expired")


def recognises(fields: JsonObject) -> bool:
    return has(fields, "custom_id") and dig(decoded(pick(fields, "result")), "type") in _OUTCOMES


def convert(records: list[Record]) -> Iterator[Record]:
    for record in records:
        result = decoded(pick(record.fields, "result"))
        if (outcome := dig(result, "type")) != "succeeded":
            yield Record(record.place, record.fields, failure=f"the request's result is {show(outcome)}")
        elif (message := dig(result, "message")) is None:
            yield Record(record.place, record.fields, failure="the request gave no message")
        else:
            turns = turns_at(record, message, "result.message", ASSISTANT)
            yield Record(record.place, with_fields(record.fields, {"response": turns}))
