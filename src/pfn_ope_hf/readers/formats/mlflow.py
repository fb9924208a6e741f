"""MLflow: traces with their assessments, as JSON or as the table of `search_traces`, and `eval_results_table`."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ..columns import USUAL_NAMES
from ..records import JsonObject, Record, Void, dict_or_empty, dig, list_or_empty
from ..scores import is_score
from ..text import decoded, is_null
from .common import (
    GRADER_FAILED,
    application_input,
    application_output,
    default_scores,
    gather_scores,
    has,
    pick,
    with_fields,
    with_numbers,
)

_SCORE_COLUMN = re.compile(r"(.+)/(score|value)\s*", re.IGNORECASE)
_UNFINISHED = ("ERROR", "IN_PROGRESS")


def recognises(fields: JsonObject) -> bool:
    return _is_trace(fields) or _is_table_of_traces(fields) or _is_evaluation_table(fields)


def convert(records: list[Record]) -> Iterator[Record]:
    for record in records:
        if _is_trace(record.fields):
            yield _trace_row(Record(record.place, _as_table_row(record.fields)))
        elif has(record.fields, "request"):
            yield _trace_row(record)
        else:
            yield _evaluation_row(record)


def _is_trace(fields: JsonObject) -> bool:
    return has(dict_or_empty(fields.get("info")), "trace_id", "request_id") and has(
        dict_or_empty(fields.get("data")), "spans"
    )


def _is_table_of_traces(fields: JsonObject) -> bool:
    return has(fields, "request") and has(fields, "response") and has(fields, "assessments", "spans", "trace")


def _is_evaluation_table(fields: JsonObject) -> bool:
    if _score_columns(fields):
        return not has(fields, *USUAL_NAMES["reward"]) and has(fields, "inputs", "outputs", "predictions")
    is_plain = all(isinstance(pick(fields, name), str) for name in ("inputs", "outputs"))
    return is_plain and not has(fields, *USUAL_NAMES["prompt"], *USUAL_NAMES["response"])


def _as_table_row(trace: JsonObject) -> JsonObject:
    """The previews in `info` are cut short, so the request and response come from the root span."""
    spans = list_or_empty(dig(trace, "data", "spans"))
    root = next((span for span in spans if not pick(span, "parent_span_id", "parent_id")), None)
    texts = {"request": _attribute(root, "spanInputs"), "response": _attribute(root, "spanOutputs")}
    return trace | dict_or_empty(trace.get("info")) | texts | {"spans": spans}


def _trace_row(record: Record) -> Record:
    fields = record.fields
    assessed = _assessments(fields)
    scores = {name: assessed[name] for name in with_numbers(assessed)} or _scores_in_columns(fields)
    request = decoded(pick(fields, "request"))
    added = {
        "request": request,
        "prompt": application_input(request),
        "response": application_output(pick(fields, "response")),
        "tool_calls": _calls(list_or_empty(decoded(pick(fields, "spans")))),
    }
    state = str(pick(fields, "state", "status")).rpartition(".")[2]  # pandas may write TraceState.ERROR
    failure = f"the trace's state is {state}" if state in _UNFINISHED else ""
    return Record(record.place, with_fields(fields, assessed | scores | added), default_scores(fields, scores), failure)


def _evaluation_row(record: Record) -> Record:
    fields, added = record.fields, {}
    if not has(fields, *USUAL_NAMES["prompt"]) and has(fields, "inputs"):
        added["prompt"] = application_input(pick(fields, "inputs"))
    if has(fields, "outputs", "predictions"):
        added["response"] = application_output(pick(fields, "outputs", "predictions"))
    scores = _scores_in_columns(fields)
    return Record(record.place, with_fields(fields, scores | added), default_scores(fields, scores))


def _assessments(fields: JsonObject) -> JsonObject:
    """Feedback, but not expectations, and not feedback that a later one overrides."""
    named = []
    for assessment in list_or_empty(decoded(pick(fields, "assessments"))):
        value = GRADER_FAILED if dig(assessment, "feedback", "error") else dig(assessment, "feedback", "value")
        if isinstance(value, Void | int | float | str) and assessment.get("valid") is not False:
            named.append((pick(assessment, "assessment_name", "name"), value))
    return gather_scores(named)


def _score_columns(fields: JsonObject) -> dict[str, str]:
    """Each column such as `relevance/v1/score`, with its metric."""
    return {name: found[1] for name in fields if (found := _SCORE_COLUMN.fullmatch(name))}


def _scores_in_columns(fields: JsonObject) -> JsonObject:
    scores = {}
    for column, metric in _score_columns(fields).items():
        error = pick(fields, f"{metric}/error_message")
        if error and not is_null(error):
            scores[column] = GRADER_FAILED
        elif is_score(fields[column]) and not metric.startswith("expected_"):
            scores[column] = fields[column]
    return scores


def _calls(spans: list[Any]) -> list[JsonObject]:
    tools = [span for span in spans if _attribute(span, "spanType") == "TOOL"]
    tools.sort(key=lambda span: str(pick(span, "start_time_unix_nano", "start_time")))
    return [{"name": span.get("name"), "arguments": _attribute(span, "spanInputs")} for span in tools]


def _attribute(span: Any, name: str) -> Any:
    """MLflow stores each attribute as JSON."""
    value = dig(span, "attributes", f"mlflow.{name}")
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value
