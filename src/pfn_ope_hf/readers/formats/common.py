"""What the formats share: finding a field however it is spelled, and reading what an application took and gave."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from ...modeling.errors import InputError
from ...table.direction import may_be_a_loss
from ...table.parts import json_text
from ...table.turns import Turn, read_turns
from .. import limits
from ..columns import USUAL_NAMES, plain
from ..conversations import is_conversation, is_reply
from ..records import JsonObject, Record, Void, list_or_empty, show
from ..scores import is_score
from ..text import decoded, is_null

GRADER_FAILED = Void("the grader failed")

_ANSWER_KEYS = ("answer", "response", "output", "completion", "result", "reply", "content", "text")


@lru_cache(maxsize=2 * limits.MAX_COLUMNS)
def spelling(name: str) -> str:
    """The same for `actualOutput`, `actual_output` and `Actual Output`."""
    return plain(name).replace("_", "")


def pick(fields: Any, *names: str) -> Any:
    """The value of the first of the names that has one, however it is spelled."""
    if not isinstance(fields, dict):
        return None
    spelled = {spelling(str(name)): value for name, value in fields.items()}
    return next((value for name in names if (value := spelled.get(spelling(name))) is not None), None)


def has(fields: JsonObject, *names: str) -> bool:
    """Whether any of the names is a field, even a null one."""
    return not set(map(spelling, fields)).isdisjoint(map(spelling, names))


def with_fields(fields: JsonObject, added: JsonObject) -> JsonObject:
    """The record's own fields, which flags may name, under those that the format adds."""
    names = set(map(plain, added))
    return {name: value for name, value in fields.items() if plain(name) not in names} | added


def default_scores(fields: JsonObject, scores: Iterable[str]) -> tuple[str, ...]:
    """The tool's scores are the rewards, unless the user added a column with one of the usual names."""
    has_own = has(fields, *USUAL_NAMES["reward"]) or any(plain(name).startswith("reward_") for name in fields)
    return () if has_own else tuple(scores)


def higher_is_better(names: Iterable[str]) -> tuple[tuple[str, bool], ...]:
    """For a tool whose scores rise with quality. A user may still have given it one that counts something bad."""
    return tuple((name, False) for name in names if not may_be_a_loss(name))


def gather_scores(named: Iterable[tuple[Any, Any]]) -> JsonObject:
    """Scores by name. Several of one name, as from several raters, are a list; a void one counts only if all are."""
    gathered: dict[str, list[Any]] = {}
    for name, value in named:
        gathered.setdefault(str(name), []).append(value)
    return {
        name: [value for value in values if not isinstance(value, Void)] or values[0]
        for name, values in gathered.items()
    }


def with_numbers(scores: JsonObject) -> list[str]:
    """The names of gathered scores, less those in words. These are read where --reward names them."""
    return [name for name, values in scores.items() if isinstance(values, Void) or any(map(is_score, values))]


def inside(document: Record, place: str) -> str:
    """The place of a row in a file that is one document, led by the shard's name if the file is one."""
    shard, mark, _ = document.place.rpartition(": ")
    return shard + mark + place


def turns_at(record: Record, value: Any, path: str, speaker: str) -> list[Turn]:
    try:
        return read_turns(value, path, speaker)
    except InputError as error:
        raise InputError(f"{record.place}, column {show(path.partition('.')[0])} {error}") from None


def variables_text(variables: JsonObject) -> str:
    """A prompt made of named values: a lone one as it is, and several a line each."""
    given = {str(name): value for name, value in variables.items() if not is_null(value) and value != ""}
    texts = {name: value if isinstance(value, str) else json_text(value) for name, value in given.items()}
    if len(texts) == 1:
        return next(iter(texts.values()))
    return "\n".join(f"{name}: {texts[name]}" for name in sorted(texts))


def application_input(value: Any) -> Any:
    """The prompt in what a traced function was called with: a text, a conversation or named arguments."""
    parsed = decoded(value)
    if not isinstance(parsed, list | dict) or is_conversation(parsed):
        return parsed
    if isinstance(parsed, list):
        arguments = {str(position): item for position, item in enumerate(parsed)}
    elif parsed.keys() == {"args", "kwargs"} and isinstance(parsed["kwargs"], dict):  # Langfuse's @observe
        arguments = {str(position): item for position, item in enumerate(list_or_empty(parsed["args"]))} | parsed[
            "kwargs"
        ]
    else:
        arguments = parsed
    if len(arguments) == 1:
        return application_input(next(iter(arguments.values())))
    return variables_text(arguments)


def application_output(value: Any) -> Any:
    """The response in what a traced function returned. An object with no one field for the answer is all of it."""
    parsed = decoded(value)
    if not isinstance(parsed, list | dict):
        return value
    if isinstance(parsed, dict) and not is_conversation(parsed):
        answers = [parsed[key] for key in _ANSWER_KEYS if parsed.get(key) is not None]
        if len(answers) == 1 and not pick(parsed, "tool_calls"):
            return application_output(answers[0])
        if answers and "content" in parsed:  # a message without a role
            return parsed
    return parsed if is_reply(parsed) or _has_parts(parsed) else json_text(parsed)


def _has_parts(value: Any) -> bool:
    """A list with a known part beside an unknown one must be refused, not taken for the application's own data."""
    return any(is_reply([item]) for item in list_or_empty(value))
