"""Langfuse's traces and observations: its exports, where each score is a column of lists, and its API's records."""

import json
from collections.abc import Iterator
from typing import Any

from ..records import JsonObject, Record, dig, list_or_empty
from ..scores import is_score
from ..text import decoded
from .common import (
    application_input,
    application_output,
    default_scores,
    gather_scores,
    has,
    pick,
    spelling,
    with_fields,
    with_numbers,
)

_OWN_COLUMNS = ("bookmarked", "htmlPath", "projectId", "parentObservationId")
_OTHER_LISTS = {"input", "output", "tags", "tracetags", "comments", "metadata", "toolcalls", "toolcallnames"}


def recognises(fields: JsonObject) -> bool:
    if not could_read(fields):
        return False
    is_trace = has(fields, "timestamp", "startTime") and has(fields, "sessionId", "traceId")
    is_scored = bool(_listed_scores(fields) or _api_scores(fields))
    return has(fields, *_OWN_COLUMNS) or (has(fields, "name") and (is_trace or is_scored))


def could_read(fields: JsonObject) -> bool:
    return all(has(fields, name) for name in ("id", "input", "output")) and not has(fields, "prompt", "response")


def convert(records: list[Record]) -> Iterator[Record]:
    for record in records:
        given, returned = pick(record.fields, "input"), pick(record.fields, "output")
        if _is_json_string(given) and _is_json_string(returned):  # an export that encoded every value once more
            given, returned = json.loads(given), json.loads(returned)
        scores = _listed_scores(record.fields) | _api_scores(record.fields)
        added = {
            "input": decoded(given),
            "output": decoded(returned),
            "prompt": application_input(given),
            "response": application_output(returned),
        }
        if calls := _calls(record.fields):
            added["tool_calls"] = calls
        fields = with_fields(record.fields, scores | added)
        failure = "Langfuse recorded an error" if pick(record.fields, "level") == "ERROR" else ""
        yield Record(record.place, fields, default_scores(record.fields, with_numbers(scores)), failure)


def _listed_scores(fields: JsonObject) -> JsonObject:
    lists = {
        name: list_or_empty(decoded(value)) for name, value in fields.items() if spelling(name) not in _OTHER_LISTS
    }
    return {name: values for name, values in lists.items() if values and all(map(is_score, values))}


def _api_scores(fields: JsonObject) -> JsonObject:
    """A category has a number only where its configuration gives it one. Without, its `value` is a stand-in."""
    named = []
    for score in list_or_empty(decoded(pick(fields, "scores"))):
        is_label = pick(score, "dataType") == "CATEGORICAL" and not pick(score, "configId")
        value = pick(score, "stringValue", "value") if is_label else pick(score, "value")
        if dig(score, "name") and isinstance(value, int | float | str):
            named.append((score["name"], value))
    return gather_scores(named)


def _calls(fields: JsonObject) -> list[JsonObject]:
    tools = [step for step in list_or_empty(decoded(pick(fields, "observations"))) if dig(step, "type") == "TOOL"]
    tools.sort(key=lambda step: str(pick(step, "startTime")))
    return [{"name": step.get("name"), "arguments": step.get("input")} for step in tools]


def _is_json_string(value: Any) -> bool:
    return isinstance(value, str) and value.startswith('"') and len(list_or_empty(decoded(f"[{value}]"))) == 1
