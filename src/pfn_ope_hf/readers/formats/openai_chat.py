"""A whole conversation in one field, from any provider. The response is all that follows the last user turn."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...table.chat import prompt_text, split_turns
from ...table.turns import ASSISTANT, USER, role_of
from ...warning_codes import Code
from ..columns import USUAL_NAMES, plain
from ..conversations import is_conversation
from ..records import UNANSWERED_TURN, Caveat, JsonObject, Record, list_or_empty
from ..text import decoded
from .common import has, turns_at, with_fields

_OTHER_NAMES = ("contents", "conversation", "conversations")  # Gemini's and ShareGPT's
_UNANSWERED = Caveat(Code.ROWS_LEFT_OUT, "the last user turn has no answer, so the exchange before it is read")


def recognises(fields: JsonObject) -> bool:
    name, messages = _messages(fields)
    if not any(role_of(message) == ASSISTANT or _is_call(message) for message in messages):
        return False
    if plain(name) != "messages":
        return not has(fields, *USUAL_NAMES["response"], "candidates")
    return not has(fields, "response", "output", "completion", "choices", "chosen")


def convert(records: list[Record]) -> Iterator[Record]:
    for record in records:
        name, messages = _messages(record.fields)
        others = {key: value for key, value in record.fields.items() if key != name}
        yield split_conversation(Record(record.place, others), messages, name)


def split_conversation(record: Record, messages: list[Any], path: str) -> Record:
    """The record with the conversation as its prompt and response."""
    turns = turns_at(record, messages, path, USER)
    answers = [index for index, turn in enumerate(turns) if turn.role == ASSISTANT]
    if not answers:
        return Record(record.place, record.fields, failure=f"no assistant turn in `{path}`")
    prompt, response = split_turns(turns[: answers[-1] + 1])
    fields = with_fields(record.fields, {"prompt": prompt, "response": response})
    if unanswered := [turn for turn in turns[answers[-1] :] if turn.role == USER]:
        return replace(record, fields=fields | {UNANSWERED_TURN: prompt_text(unanswered[-1:])}, caveat=_UNANSWERED)
    return replace(record, fields=fields)


def _messages(fields: JsonObject) -> tuple[str, list[Any]]:
    names = {plain(name): name for name in fields}
    for name in (names[usual] for usual in ("messages", *_OTHER_NAMES) if usual in names):
        if (messages := list_or_empty(decoded(fields[name]))) and any(is_conversation([item]) for item in messages):
            return name, messages
    return "messages", []


def _is_call(item: Any) -> bool:
    """In OpenAI's Responses, a call is an item of its own, with no role."""
    return isinstance(item, dict) and str(item.get("type")).endswith("_call")
