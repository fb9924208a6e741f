"""DeepEval's test runs and results. Each metric is a reward."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..columns import USUAL_NAMES
from ..records import JsonObject, Record, dict_or_empty, dig, list_or_empty
from ..text import decoded
from .common import GRADER_FAILED, default_scores, gather_scores, has, inside, pick, with_fields
from .openai_chat import split_conversation

_LISTS_OF_CASES = ("testCases", "conversationalTestCases", "test_results")


def recognises(fields: JsonObject) -> bool:
    return any(_is_case(case) for case in _cases(fields)[:1] or [fields])


def convert(records: list[Record]) -> Iterator[Record]:
    for record in records:
        cases = _cases(record.fields)
        numbered = [Record(inside(record, f"test case {n}"), case) for n, case in enumerate(cases, 1)]
        yield from map(_row, numbered or [record])


def _cases(fields: JsonObject) -> list[JsonObject]:
    run = pick(fields, "testRunData") or fields
    return [dict_or_empty(case) for name in _LISTS_OF_CASES for case in list_or_empty(pick(run, name))]


def _is_case(fields: JsonObject) -> bool:
    if has(fields, *USUAL_NAMES["response"]):
        return False
    return has(fields, "metricsData") or (has(fields, "input") and has(fields, "actualOutput"))


def _row(case: Record) -> Record:
    metrics = [metric for metric in list_or_empty(decoded(pick(case.fields, "metricsData"))) if dig(metric, "name")]
    scores = gather_scores((m["name"], GRADER_FAILED if m.get("error") else m.get("score")) for m in metrics)
    record = Record(case.place, with_fields(case.fields, scores), default_scores(case.fields, scores))
    record = replace(record, lower_is_better=tuple(_directions(metrics)))
    if turns := list_or_empty(decoded(pick(case.fields, "turns"))):
        return split_conversation(record, list(map(_message, turns)), "turns")
    texts = {"prompt": pick(case.fields, "input"), "response": pick(case.fields, "actualOutput")}
    return replace(record, fields=with_fields(record.fields, texts))


def _directions(metrics: list[JsonObject]) -> Iterator[tuple[str, bool]]:
    """Lower is better where a score passes under its threshold or fails over it. Versions differ on some metrics."""
    for metric in metrics:
        score, threshold, success = (metric.get(name) for name in ("score", "threshold", "success"))
        has_numbers = isinstance(score, int | float) and isinstance(threshold, int | float)
        if has_numbers and isinstance(success, bool) and score != threshold and not metric.get("error"):
            yield str(metric["name"]), success == (metric["score"] < threshold)


def _message(turn: Any) -> JsonObject:
    """A turn lists the tools that it called before it spoke."""
    calls = [dict_or_empty(call) | {"type": "tool_call"} for call in list_or_empty(pick(turn, "toolsCalled"))]
    return {"role": dig(turn, "role"), "content": [*calls, dig(turn, "content")]}
