"""Inspect's logs, as .json or .eval. Each scorer is a reward, and each epoch another response to its sample."""

from collections.abc import Iterator
from typing import Any

from ...table.turns import ASSISTANT, role_of
from ..records import WITHDRAWN, JsonObject, Record, Void, dict_or_empty, dig, list_or_empty, show
from ..text import is_null
from .common import GRADER_FAILED, inside

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_GRADER_FAILURES = ("grader_failed", "scoring_failed")  # a score's `reason`
_UNSCORED = Void("Inspect marks the sample as unscored")
_OF_THE_RESPONSE = ("input", "messages", "output")


def recognises(fields: JsonObject) -> bool:
    return "task" in dict_or_empty(fields.get("eval")) or ("eval" in fields and "samples" in fields)


def convert(records: list[Record]) -> Iterator[Record]:
    for log in records:
        samples = list_or_empty(log.fields.get("samples"))
        if not samples and len(records) > 1:
            yield Record(log.place, {}, failure="it holds no samples")
        for sample in map(dict_or_empty, samples):
            scores, attachments = dict(sample_scores(sample)), dict_or_empty(sample.get("attachments"))
            fields = {
                "prompt_id": sample.get("id"),
                "prompt": _resolve(sample.get("input"), attachments),
                "response": _response(_resolve({key: sample.get(key) for key in _OF_THE_RESPONSE}, attachments)),
                "system": dig(log.fields, "eval", "model"),
                **{name: _resolve(sample.get(name), attachments) for name in ("target", "choices", "metadata")},
            }
            place = inside(log, f"sample {show(sample.get('id'))}, epoch {show(sample.get('epoch', 1))}")
            yield Record(place, scores | fields, tuple(scores), _failure(sample))


def _failure(sample: JsonObject) -> str:
    if sample.get("invalidation"):
        return WITHDRAWN
    return "the sample failed" if sample.get("error") else ""


def _response(sample: JsonObject) -> Any:
    """The output or, where tools were called, all of the assistant's turns after the input's own.

    A user's turn among them is the solver's prod to go on, so it does not start a new prompt.
    """
    completion = dig(sample, "output", "completion")
    last = dig(sample, "output", "choices", 0, "message")
    given = sum(role_of(message) == ASSISTANT for message in list_or_empty(sample.get("input")))
    steps = [message for message in list_or_empty(sample.get("messages")) if role_of(message) == ASSISTANT][given:]
    steps = steps or [last]
    if not any(map(_calls_a_tool, steps)):
        return completion or last or ""
    texts = [dig(part, "text") for part in list_or_empty(dig(steps[-1], "content"))] or [dig(steps[-1], "content")]
    if completion and completion != "\n".join(text for text in texts if isinstance(text, str)):
        steps.append({"role": ASSISTANT, "content": completion})  # an agent submitted it through a tool
    return steps


def _calls_a_tool(message: Any) -> bool:
    parts = list_or_empty(dig(message, "content"))
    return bool(dig(message, "tool_calls")) or any(dig(part, "type") == "tool_use" for part in parts)


def sample_scores(sample: JsonObject) -> Iterator[tuple[str, Any]]:
    for scorer, score in dict_or_empty(sample.get("scores")).items():
        value = dig(score, "value")
        named = {f"{scorer}.{key}": part for key, part in value.items()} if isinstance(value, dict) else {scorer: value}
        for name, part in named.items():
            yield name, _void(score, part) or (_GRADES.get(part, part) if isinstance(part, str) else part)


def _void(score: Any, value: Any) -> Void | None:
    """Older releases score a verdict that they cannot find as incorrect, and say so only in the explanation."""
    if dig(score, "reason") in _GRADER_FAILURES or str(dig(score, "explanation")).startswith("Grade not found"):
        return GRADER_FAILED
    return _UNSCORED if is_null(value) or dig(score, "reason") == "excluded" else None


def _resolve(value: Any, attachments: JsonObject) -> Any:
    """Inspect may store a long text once, and refer to it."""
    if isinstance(value, str) and value.startswith("attachment://"):
        return attachments.get(value.removeprefix("attachment://"), value)
    if isinstance(value, list):
        return [_resolve(item, attachments) for item in value]
    if isinstance(value, dict):
        return {key: _resolve(item, attachments) for key, item in value.items()}
    return value
