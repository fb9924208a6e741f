"""promptfoo's `--output` as JSON or JSONL. A system is a provider with one prompt template."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ...table.cases import REFERENCE, part_of, snake_case, state_digest, value_text
from ..conversations import is_reply
from ..records import JsonObject, Record, dict_or_empty, dig, list_or_empty
from ..text import to_id
from .common import GRADER_FAILED, higher_is_better, inside, variables_text

_ERROR = (2, "2")  # a failureReason: the provider or an assertion broke, so the score of 0 is not a score
# How the reason for a grader's failure starts, which is all that the CSV and older releases have to show it.
GRADER_FAILURES = (
    *("API call error", "API error", "Could not extract JSON", "Could not perform remote grading"),
    *("Error parsing output", "Custom function threw error", "Python code execution failed", "Error running Python"),
    *("Ruby code execution failed", "Error running Ruby", "Webhook error", "Invalid regex pattern"),
    *("Moderation API error", "METEOR assertion requires", "Embedding not found", "Unknown error fetching"),
)
# These assertions ask a model for a measurement, and give 0 with the model's own error if they get none.
_MEASURED_BY_A_MODEL = re.compile(r"(not-)?(similar(:\w+)?|answer-relevance|classifier|context-\w+)")
_A_MEASUREMENT = re.compile(r"\d\.\d\d.*(threshold|[<>]=? ?\d)")
_QUESTION = re.compile(r"(^|_)(question|query|input|prompt|instruction|message|request|task|problem|inquiry)$")
_READ_BY = {  # a result's fields, and how an assertion shows that it reads one
    "cost": re.compile(r"\bcost: None|\.cost\b"),
    "latencyMs": re.compile(r"\blatency: None|\.latencyMs\b"),
    "provider": re.compile(r"context\W+provider\b"),
    "metadata": re.compile(r"(context|providerResponse)\W+metadata\b"),
}
_RUN_TIME_VARIABLES = ("sessionId", "sessionIds", "_conversation")  # and all that start with two underscores


def recognises(fields: JsonObject) -> bool:
    first = next(iter(_nested(fields)), fields)
    return {"provider", "prompt"} <= dict_or_empty(first).keys() and bool(first.keys() & {"testIdx", "gradingResult"})


def convert(records: list[Record]) -> Iterator[Record]:
    results = [result for record in records for result in results_of(record)]
    columns = {_column(result.fields) for result in results}
    providers_differ = len(columns) == len({provider for provider, _ in columns})
    for record, prompt in zip(results, _prompts(results), strict=True):
        result = record.fields
        provider, template = _column(result)
        variables = variables_of(result)
        fields = {
            # testIdx is a position: it changes when tests are reordered or repeated, and the variables do not.
            "prompt_id": variables_id(variables) if variables else result.get("testIdx"),
            "prompt": prompt,
            "response": _response(result),
            "system": provider if providers_differ else f"{provider} #{template}",
            "vars": variables,
            "assertions": dig(result, "testCase", "assert"),
            "metadata": result.get("metadata") or dig(result, "testCase", "metadata"),
        }
        fields |= scores_of(result) | {key: result.get(key) for key in ("testIdx", "cost", "latencyMs")}
        is_of_an_assertion = dig(result, "response", "output") and "runAssertion" in str(result.get("error"))
        failure = "promptfoo recorded an error" if is_an_error(result) and not is_of_an_assertion else ""
        directions = named_directions(fields, result)
        yield Record(record.place, fields, ("score",), failure, lower_is_better=directions, state=_state(result))


def _state(result: JsonObject) -> str:
    """What its assertions read beside the output."""
    own = list_or_empty(dig(result, "testCase", "assert"))
    asserted = " ".join(f"{dig(one, 'type')}: {dig(one, 'value')}" for one in own)
    return state_digest({field: result.get(field) for field, mark in _READ_BY.items() if mark.search(asserted)})


def named_directions(fields: JsonObject, result: JsonObject) -> tuple[tuple[str, bool], ...]:
    """An assertion's score is higher when it passes, even that of one on the cost. A script may add any other score."""
    asserted = {str(dig(one, "metric")) for one in list_or_empty(dig(result, "testCase", "assert"))} - {"None"}
    others = higher_is_better(f"namedScores.{name}" for name in fields["namedScores"].keys() - asserted)
    return *((f"namedScores.{name}", False) for name in asserted), *others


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


def _prompts(results: list[Record]) -> list[Any]:
    """A provider may read variables that its template leaves out, and the prompt then holds those too."""
    by_column, prompts = defaultdict(list), [dig(result.fields, "prompt", "raw") for result in results]
    for index, result in enumerate(results):
        by_column[_column(result.fields)].append(index)
    for own in by_column.values():
        tests = [(str(prompts[index]), variables_of(results[index].fields)) for index in own]
        for index, prompt in zip(own, whole_prompts(tests), strict=True):
            prompts[index] = prompt or prompts[index]
    return prompts


def whole_prompts(tests: list[tuple[str, JsonObject]]) -> list[str]:
    """From each test's filled template and variables. Empty where the template holds all that was asked."""
    if len({text for text, _ in tests}) == 1 and len({variables_id(own) for _, own in tests}) > 1:
        return [variables_text(own) for _, own in tests]
    names = {name for _, own in tests for name in own if part_of(name) != REFERENCE}
    unread = [name for name in names if _is_asked_apart(name, tests)]
    added = (variables_text({name: own[name] for name in unread if name in own}) for _, own in tests)
    return [more and f"{text}\n\n{more}" for (text, _), more in zip(tests, added, strict=True)]


def _is_asked_apart(name: str, tests: list[tuple[str, JsonObject]]) -> bool:
    """Whether no template shows the variable, though it is named as a question, or is all that tells tests apart."""
    values = [(text, value_text(own[name])) for text, own in tests if name in own]
    is_shown = any(
        value in text or json.dumps(value, ensure_ascii=False)[1:-1] in text for text, value in values if value
    )
    if is_shown or len({value for _, value in values}) == 1:
        return False
    return bool(_QUESTION.search(snake_case(name))) or len(set(values)) > len({text for text, _ in values})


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
    if is_an_error(result):
        return {"score": GRADER_FAILED, "success": GRADER_FAILED, "namedScores": {}}
    if broken := list(_broken_graders(result.get("gradingResult"))):
        metrics = {str(metric): GRADER_FAILED for part in broken if (metric := dig(part, "assertion", "metric"))}
        return {"score": GRADER_FAILED, "success": GRADER_FAILED, "namedScores": named | metrics}
    graded = dig(result, "gradingResult", "reason") != "No assertions"  # which promptfoo scores as 1
    return {"score": result.get("score") if graded else None, "success": result.get("success"), "namedScores": named}


def _broken_graders(grading: Any) -> Iterator[Any]:
    reason, kind = str(dig(grading, "reason")), str(dig(grading, "assertion", "type"))
    is_unmeasured = _MEASURED_BY_A_MODEL.fullmatch(kind) and not (grading.get("score") or _A_MEASUREMENT.search(reason))
    if dig(grading, "metadata", "graderError") or reason.startswith(GRADER_FAILURES) or is_unmeasured:
        yield grading
    for part in list_or_empty(dig(grading, "componentResults")):
        yield from _broken_graders(part)
