"""Whatever a user passes as `scorer=`, as `decide` calls it. No framework is imported unless its metric is passed."""

import copy
import inspect
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from ..modeling.errors import InputError
from ..table.cases import Case, is_blank, value_text
from .calls import BatchScorer, batch_scorer, function_scorer, taking_a_row
from .limits import TIMEOUT, checked_pace
from .pairwise import split_scorer
from .scorer import Scorer
from .timed import awaited

Function = Callable[[str, str, dict[str, Any]], Any]  # of a prompt, a response and the row

# Of autoevals: the metrics that take no text, those that score a missing reference, and its judges' templates.
_NOT_TEXT = {"ListContains": list, "NumericDiff": (int, float)}
_NEED_A_REFERENCE = {"ExactMatch", "JSONDiff"}
_MUSTACHE = re.compile(r"\{\{[{&]?\s*(\w+)")
_OPTIONAL_SECTION = re.compile(r"\{\{[#^](.+?)\}\}.*?\{\{/\1\}\}", re.DOTALL)
_NO_ANSWER = {"criteria", "rubric"}


def as_scorer(given: Any, workers: Any, timeout: Any) -> Scorer:
    workers, timeout = checked_pace(workers, TIMEOUT if timeout is None else timeout)
    if isinstance(given, BatchScorer):
        return batch_scorer(given, workers, timeout)
    given, pairwise = split_scorer(given)
    if pairwise and given is None:
        return function_scorer(None, workers, timeout, pairwise.function)
    score = _together(given, timeout) if isinstance(given, Mapping) else _as_function(given)
    return function_scorer(score, workers, timeout, pairwise.function if pairwise else None)


def _as_function(given: Any) -> Callable[..., Any]:
    if inspect.isclass(given):
        raise InputError(f"The scorer is the class {given.__name__}. Pass an instance: {given.__name__}().")
    packages = {kind.__module__.partition(".")[0] for kind in type(given).__mro__}
    if adapter := next((adapter for package, adapter in _ADAPTERS.items() if package in packages), None):
        return adapter(given)
    if not callable(given):
        raise InputError(f"scorer has the type {type(given).__name__}. Pass a function of a prompt and a response.")
    return given


def _together(by_reward: Mapping[str, Any], timeout: float) -> Function:
    functions = {reward: taking_a_row(_as_function(given)) for reward, given in by_reward.items()}

    def score(prompt: str, response: str, row: dict[str, Any]) -> dict[str, Any]:
        results = ((reward, function(prompt, response, row)) for reward, function in functions.items())
        return {
            reward: awaited(result, timeout) if inspect.isawaitable(result) else result for reward, result in results
        }

    return score


def _deepeval(metric: Any) -> Function:
    from deepeval.test_case import LLMTestCase

    def score(prompt: str, response: str, row: dict[str, Any]) -> Any:
        case = LLMTestCase(
            input=prompt,
            actual_output=response,
            expected_output=value_text(_expected(row)) or None,
            context=_texts(row.get("context")),
            retrieval_context=_texts(row.get("retrieval_context")),
        )
        own = copy.copy(metric)  # a metric keeps its last score, so calls at once must not share one
        own.measure(case)
        if own.threshold is not None and own.score < own.threshold and own.is_successful():
            raise ValueError("this metric passes a low score. Wrap it in a function that negates its score")
        return own.score

    return score


def _texts(value: Any) -> list[str] | None:
    return None if value is None else [value] if isinstance(value, str) else list(map(value_text, value))


def _autoevals(scorer: Any) -> Function:
    """It gets the row's fields as arguments, as a data set's own are passed, less those that the user has set."""
    kinds = {kind.__name__ for kind in type(scorer).__mro__}
    wanted = next((types for name, types in _NOT_TEXT.items() if name in kinds), None)
    preset = {*getattr(scorer, "_partial_args", dict)(), *getattr(scorer, "render_args", ())}
    template = " ".join(str(message.get("content")) for message in getattr(scorer, "messages", ()))
    needed = set(_MUSTACHE.findall(_OPTIONAL_SECTION.sub("", template)))
    if kinds & _NEED_A_REFERENCE:
        needed.add("expected")

    def score(prompt: str, response: str, row: dict[str, Any]) -> Any:
        given = {"instructions": prompt, "expected": _expected(row)} | row | {"input": prompt, "output": response}
        given = {name: value for name, value in given.items() if not is_blank(value) or name == "output"}
        if lacking := sorted(needed - given.keys() - preset):
            raise ValueError(f"{type(scorer).__name__} needs {lacking[0]!r}, which this row lacks")
        for name in given.keys() & {"output", "expected"} if wanted else ():
            given[name] = _parsed(given[name], wanted, name)
        result = scorer.eval(**{name: value for name, value in given.items() if name not in preset})
        if getattr(result, "error", None):
            raise RuntimeError(result.error)
        return result.score

    return score


def _expected(row: dict[str, Any]) -> Any:
    """A row's `reference` may stand for its criteria, which are no answer."""
    answers = {name: value for name, value in row.items() if name not in _NO_ANSWER}
    if any(row.get("reference") is row[name] for name in row.keys() & _NO_ANSWER):
        del answers["reference"]
    return Case("", "", fields=answers).row.get("reference")


def _parsed(value: Any, types: Any, name: str) -> Any:
    """A file holds a list or a number as text."""
    with suppress(ValueError):
        value = json.loads(value) if isinstance(value, str) else value
    if not isinstance(value, types):
        raise ValueError(f"this metric compares lists or numbers, and its {name} is not one, as JSON")
    return value


def _mlflow(scorer: Any) -> Function:
    def value(result: Any) -> Any:
        if getattr(result, "error", None):
            raise RuntimeError(result.error.error_message)
        found = getattr(result, "value", result)
        return {"yes": 1, "no": 0}.get(found.lower(), found) if isinstance(found, str) else found

    def score(prompt: str, response: str, row: dict[str, Any]) -> Any:
        expectations = row.get("expectations") or (
            {"expected_response": row["reference"]} if "reference" in row else {}
        )
        result = scorer.run(
            inputs=row.get("inputs") or {"question": prompt}, outputs=response, expectations=expectations
        )
        return {one.name: value(one) for one in result} if isinstance(result, list) else value(result)

    return score


_ADAPTERS: dict[str, Callable[[Any], Function]] = {"deepeval": _deepeval, "autoevals": _autoevals, "mlflow": _mlflow}
