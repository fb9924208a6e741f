"""promptfoo's `--output` as JSON or JSONL. A system is a provider with one prompt template."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..conversations import is_reply
from ..records import JsonObject, Record, dict_or_empty, dig, list_or_empty
from ..text import to_id
from .common import GRADER_FAILED, inside, variables_text

_ERROR = (2, "2")  # a failureReason: the provider broke, so the score of 0 is not a score
# How the reason for a grader's failure starts, which is all that the CSV and older releases have to show it.
GRADER_FAILURES = (
    *("API call error", "API error", "Could not extract JSON", "Could not perform remote grading"),
    "Error parsing output",
)
_RUN_TIME_VARIABLES = ("sessionId", "sessionIds", "_conversation")  # and all that start with two underscores


def recognises(fields: JsonObject) -> bool:
    first = next(iter(_nested(fields)), fields)
    return {"provider", "prompt"} <= dict_or_empty(first).keys() and bool(first.keys() & {"testIdx", "gradingResult"})


def convert(records: list[Record]) -> Iterator[Record]:
    results = [result for record in records for result in results_of(record)]
    columns = {_column(result.fields) for result in results}
    providers_differ = len(columns) == len({provider for provider, _ in columns})
    placeholders = _columns_with_a_placeholder(results)
    for record in results:
        result = record.fields
        provider, template = column = _column(result)
        variables = variables_of(result)
        fields = {
            # testIdx is a position: it changes when tests are reordered or repeated, and the variables do not.
            "prompt_id": variables_id(variables) if variables else result.get("testIdx"),
            "prompt": variables_text(variables) if column in placeholders else dig(result, "prompt", "raw"),
            "response": _response(result),
            "system": provider if providers_differ else f"{provider} #{template}",
            "vars": variables,
            "assertions": dig(result, "testCase", "assert"),
            "metadata": result.get("metadata") or dig(result, "testCase", "metadata"),
        }
        fields |= scores_of(result) | {key: result.get(key) for key in ("testIdx", "cost", "latencyMs")}
        failure = "promptfoo recorded an error" if is_an_error(result) else ""
        yield Record(record.place, fields, ("score",), failure)


def results_of(record: Record) -> list[Record]:
    if "results" not in record.fields:
        return [record]
    return [Record(inside(record, f"result {n}"), dict_or_empty(r)) for n, r in enumerate(_nested(record.fields), 1)]


def is_an_error(result: JsonObject) -> bool:
    return result.get("failureReason") in _ERROR


def _nested(fields: JsonObject) -> list[Any]:
    return list_or_empty(dig(fields, "results", "results") or fields.get("results"))


def _column(result: JsonObject) -> tuple[str, str]:
    """The provider, and the number of the prompt's template."""
    return str(dig(result, "provider", "label") or dig(result, "provider", "id")), to_id(result.get("promptIdx"))


def variables_of(result: JsonObject) -> JsonObject:
    variables = dict_or_empty(dig(result, "testCase", "vars") or result.get("vars"))
    return {k: v for k, v in variables.items() if not k.startswith("__") and k not in _RUN_TIME_VARIABLES}


def variables_id(variables: JsonObject) -> str:
    return json.dumps(variables, sort_keys=True, default=str)


def _columns_with_a_placeholder(results: list[Record]) -> set[tuple[str, str]]:
    """Where every test has one prompt, the provider reads the variables itself."""
    prompts, tests = defaultdict(set), defaultdict(set)
    for result in (record.fields for record in results):
        prompts[_column(result)].add(str(dig(result, "prompt", "raw")))
        tests[_column(result)].add(variables_id(variables_of(result)))
    return {column for column in prompts if len(prompts[column]) == 1 and len(tests[column]) > 1}


def _response(result: JsonObject) -> Any:
    response = result.get("response")
    output = dig(response, "output")
    if output is None and isinstance(response, dict) and not response.get("error"):
        return ""  # the provider answered, and the model said nothing
    if isinstance(output, dict | list) and not is_reply(output):  # structured output
        return json.dumps(output, ensure_ascii=False, default=str)
    return output


def scores_of(result: JsonObject) -> JsonObject:
    named = dict_or_empty(result.get("namedScores"))
    if broken := list(_broken_graders(result.get("gradingResult"))):
        metrics = {str(metric): GRADER_FAILED for part in broken if (metric := dig(part, "assertion", "metric"))}
        return {"score": GRADER_FAILED, "success": GRADER_FAILED, "namedScores": named | metrics}
    graded = dig(result, "gradingResult", "reason") != "No assertions"  # which promptfoo scores as 1
    return {"score": result.get("score") if graded else None, "success": result.get("success"), "namedScores": named}


def _broken_graders(grading: Any) -> Iterator[Any]:
    if dig(grading, "metadata", "graderError") or str(dig(grading, "reason")).startswith(GRADER_FAILURES):
        yield grading
    for part in list_or_empty(dig(grading, "componentResults")):
        yield from _broken_graders(part)
