"""DeepEval's test runs and results. Each metric is a reward."""

from collections.abc import Iterator
from typing import Any

from ..columns import USUAL_NAMES
from ..records import Fields, Record, as_dict, as_list, dig
from ..text import decoded
from .common import GRADER_FAILED, default_scores, gather_scores, has, inside, pick, with_fields
from .openai_chat import split_conversation

_LISTS_OF_CASES = ("testCases", "conversationalTestCases", "test_results")


def recognises(fields: Fields) -> bool:
    return any(_is_case(case) for case in _cases(fields)[:1] or [fields])


def convert(records: list[Record]) -> Iterator[Record]:
    for record in records:
        cases = _cases(record.fields)
        numbered = [Record(inside(record, f"test case {n}"), case) for n, case in enumerate(cases, 1)]
        yield from map(_row, numbered or [record])


def _cases(fields: Fields) -> list[Fields]:
    run = pick(fields, "testRunData") or fields
    return [as_dict(case) for name in _LISTS_OF_CASES for case in as_list(pick(run, name))]


def _is_case(fields: Fields) -> bool:
    if has(fields, *USUAL_NAMES["response"]):
        return False
    return has(fields, "metricsData") or (has(fields, "input") and has(fields, "actualOutput"))


def _row(case: Record) -> Record:
    metrics = [metric for metric in as_list(decoded(pick(case.fields, "metricsData"))) if dig(metric, "name")]
    scores = gather_scores((m["name"], GRADER_FAILED if m.get("error") else m.get("score")) for m in metrics)
    record = Record(case.place, with_fields(case.fields, scores), default_scores(case.fields, scores))
    if turns := as_list(decoded(pick(case.fields, "turns"))):
        return split_conversation(record, list(map(_message, turns)), "turns")
    texts = {"prompt": pick(case.fields, "input"), "response": pick(case.fields, "actualOutput")}
    return Record(case.place, with_fields(record.fields, texts), record.scores)


def _message(turn: Any) -> Fields:
    """A turn lists the tools that it called before it spoke."""
    calls = [as_dict(call) | {"type": "tool_call"} for call in as_list(pick(turn, "toolsCalled"))]
    return {"role": dig(turn, "role"), "content": [*calls, dig(turn, "content")]}
