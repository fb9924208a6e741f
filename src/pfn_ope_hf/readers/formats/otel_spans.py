"""OpenTelemetry's spans in one shape, from OTLP's JSON, from the SDK's `to_json` or from a table of attributes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..records import JsonObject, Record, dict_or_empty, dig, list_or_empty
from ..text import decoded
from .common import pick

_SIGNALS = (("resourceSpans", "scopeSpans", "spans"), ("resourceLogs", "scopeLogs", "logRecords"))
_ERROR_CODES = ("ERROR", "STATUS_CODE_ERROR", "2")


@dataclass(frozen=True)
class Span:
    record: Record
    trace: str
    id: str
    parent: str
    start: str
    attributes: JsonObject
    events: list[JsonObject]  # the attributes of each
    failed: bool


def is_otlp(fields: JsonObject) -> bool:
    return any(isinstance(pick(fields, resources), list) for resources, _, _ in _SIGNALS)


def read_spans(record: Record) -> Iterator[Span]:
    """A log record, which is how an event is exported, is read as a span with the id of the one that it belongs to."""
    if not is_otlp(record.fields):
        yield _span(record)
        return
    found = [
        dict_or_empty(span)
        for resources, scopes, spans in _SIGNALS
        for resource in list_or_empty(pick(record.fields, resources))
        for scope in list_or_empty(pick(resource, scopes))
        for span in list_or_empty(pick(scope, spans))
    ]
    for number, span in enumerate(found, 1):
        yield _span(Record(f"{record.place}, span {number}", span))


def attributes_of(fields: JsonObject) -> JsonObject:
    """In a table, each attribute may be a column of its own."""
    attributes = decoded(pick(fields, "attributes"))
    nested = _key_values(attributes) if isinstance(attributes, list) else dict_or_empty(attributes)
    names = {name.strip().casefold(): name for name in fields}
    columns = {
        name.removeprefix("attributes."): fields[column]
        for name, column in names.items()
        if name.startswith(("attributes.", "gen_ai."))
    }
    return {name: value for name, value in (nested | columns).items() if value is not None and value != ""}


def _span(record: Record) -> Span:
    fields = record.fields
    context = decoded(pick(fields, "context"))
    status = decoded(pick(fields, "status"))
    attributes = attributes_of(fields)
    code = pick(status, "status_code", "code") or pick(fields, "status.status_code", "status.code", "status_code")
    return Span(
        record=record,
        trace=str(pick(context, "trace_id") or pick(fields, "trace_id", "context.trace_id") or record.place),
        id=str(pick(context, "span_id") or pick(fields, "span_id", "context.span_id") or record.place),
        parent=str(pick(fields, "parent_id", "parent_span_id") or ""),
        start=str(pick(fields, "start_time", "start_time_unix_nano") or ""),
        attributes=attributes,
        events=[attributes_of(dict_or_empty(event)) for event in list_or_empty(decoded(pick(fields, "events")))],
        failed=str(code).upper() in _ERROR_CODES or "error.type" in attributes,
    )


def _key_values(pairs: Any) -> JsonObject:
    return {str(dig(pair, "key")): _any_value(dig(pair, "value")) for pair in list_or_empty(pairs)}


def _any_value(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type, and writes a whole number as a string."""
    if (items := pick(value, "arrayValue")) is not None:
        return [_any_value(item) for item in list_or_empty(dig(items, "values"))]
    if (pairs := pick(value, "kvlistValue")) is not None:
        return _key_values(dig(pairs, "values"))
    if (number := pick(value, "intValue")) is not None:
        return dig(decoded(f"[{number}]"), 0)
    return pick(value, "stringValue", "doubleValue", "boolValue", "bytesValue")
