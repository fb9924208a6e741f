"""Inspect's logs, as .json or .eval. Each scorer is a reward, and each epoch another response to its sample."""

from collections.abc import Iterator
from typing import Any

from ...modeling.errors import InputError
from ...table.cases import state_digest
from ...table.turns import ASSISTANT, role_of
from ..records import SUPERSEDED, WITHDRAWN, JsonObject, Record, Void, dict_or_empty, dig, list_or_empty, show
from ..scores import is_score
from ..text import is_null
from .common import GRADER_FAILED, higher_is_better, inside

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_GRADER_FAILURES = ("grader_failed", "scoring_failed")  # a score's `reason`
_UNSCORED = Void("Inspect marks the sample as unscored")
_OF_THE_RESPONSE = ("input", "messages", "output", "store")
_MEANS = ("mean", "pass_at_1")


def recognises(fields: JsonObject) -> bool:
    return "task" in dict_or_empty(fields.get("eval")) or ("eval" in fields and "samples" in fields)


def convert(records: list[Record]) -> Iterator[Record]:
    latest = _latest_attempts(records)
    for log in records:
        _refuse_other_reducers(log)
        samples, rising = _samples(log), higher_is_better(_scorers_of_accuracy(log))
        if not samples and len(records) > 1:
            yield Record(log.place, {}, failure="it holds no samples")
        for sample in samples:
            scores, attachments = dict(sample_scores(sample)), dict_or_empty(sample.get("attachments"))
            run = _resolve({key: sample.get(key) for key in _OF_THE_RESPONSE}, attachments)
            fields = {
                "prompt_id": sample.get("id"),
                "prompt": run["input"],
                "response": _response(run),
                "system": dig(log.fields, "eval", "model"),
                **{name: _resolve(sample.get(name), attachments) for name in ("target", "choices", "metadata")},
            }
            place = inside(log, f"sample {show(sample.get('id'))}, epoch {show(sample.get('epoch', 1))}")
            failure = _failure(sample) if latest[_attempt_of(log, sample)] is log else SUPERSEDED
            graded = (name for name, score in dict_or_empty(sample.get("scores")).items() if _is_a_grade(score))
            directions = rising + higher_is_better(graded)
            rewards = tuple(name for name, value in scores.items() if not _is_a_remark(name, value))
            yield Record(place, scores | fields, rewards, failure, lower_is_better=directions, state=_state(run))


def _samples(log: Record) -> list[JsonObject]:
    return list(map(dict_or_empty, list_or_empty(log.fields.get("samples"))))


def _attempt_of(log: Record, sample: JsonObject) -> str:
    """The same in each log that `eval_retry` or `eval_set` writes of one run."""
    run = dig(log.fields, "eval", "task_id") or log.place
    return repr([run, dig(log.fields, "eval", "model"), sample.get("id"), sample.get("epoch")])


def _latest_attempts(logs: list[Record]) -> dict[str, Record]:
    """The log that holds each sample's last word. A retry runs the failed samples again, and copies the others."""
    attempts = [(log, sample) for log in logs for sample in _samples(log)]

    def order(attempt: tuple[Record, JsonObject]) -> tuple[bool, str, bool]:
        log, sample = attempt
        return not sample.get("error"), str(dig(log.fields, "eval", "created")), bool(sample.get("scores"))

    return {_attempt_of(log, sample): log for log, sample in sorted(attempts, key=order)}


def _refuse_other_reducers(log: Record) -> None:
    config = dict_or_empty(dig(log.fields, "eval", "config"))
    reducers = list_or_empty(config.get("epochs_reducer")) or ["mean"]
    if config.get("epochs") not in (None, 1) and reducers[0] not in _MEANS:
        raise InputError(
            f"{inside(log, 'the log')} reduces a sample's epochs by {show(reducers[0])}, and a verdict here is on "
            "their mean, which can differ. If the mean will do, run the task with `--epochs-reducer mean`. Otherwise "
            "give a table with a row for each sample, and the reduced score from the log's `reductions`."
        )


def _scorers_of_accuracy(log: Record) -> Iterator[str]:
    for scorer in list_or_empty(dig(log.fields, "eval", "scorers")):
        if any(dig(metric, "name") == "inspect_ai/accuracy" for metric in list_or_empty(dig(scorer, "metrics"))):
            yield str(scorer.get("score_name") or scorer.get("name")).rpartition("/")[2]


def _is_a_grade(score: Any) -> bool:
    return str(dig(score, "value")) in _GRADES


def _is_a_remark(name: str, value: Any) -> bool:
    """A dict of scores may hold a text beside them."""
    return "." in name and isinstance(value, str) and not is_score(value)


def _state(run: JsonObject) -> str:
    """What a scorer can read of a run beside its answer: the store, the tools' results, and any earlier drafts."""
    messages = list_or_empty(run["messages"])
    given = len(list_or_empty(run["input"]))
    first = next((at for at, one in enumerate(messages) if at >= given and role_of(one) == ASSISTANT), len(messages))
    steps = [[dig(message, key) for key in ("role", "content", "error")] for message in messages[first:]]
    return state_digest({"store": run["store"], "steps": steps if len(steps) > 1 else None})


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
