"""Cells that hold a conversation, also where it was saved as a string, and replies that mark a failed call."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..modeling.errors import InputError
from ..table.cases import NO_FIELDS, Fields
from ..table.chat import prompt_fields, prompt_text, response_parts, response_text, split_turns
from ..table.parts import read_call, read_parts
from ..table.turns import ASSISTANT, ROLES, SYSTEM, TOOL, USER, Turn, is_envelope, read_turns, role_of
from .records import dict_or_empty, dig, list_or_empty, show
from .text import decoded, tidied, to_text

FAILED_FINISHES = ("error", "abort")
_MAY_BE_CHAT = re.compile(r"""\s*[\[{].*?['"](role|type|from|choices|candidates|promptFeedback)['"]""", re.DOTALL)
_SPREADSHEET_CELL_CHARS = 32_767


class Exchange(NamedTuple):
    prompt: str
    response: str
    tools: tuple[str, ...]  # the tools that the response calls, in order
    fields: Fields = NO_FIELDS  # the prompt's system prompt and attachments


def is_conversation(value: Any) -> bool:
    """Whether a list or an object is a chat, and not data that happens to have a `role` or a `content`."""
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, dict) for item in items):
        return False
    if is_envelope(value) or any(role_of(item) in ROLES.values() and _has_content(item) for item in items):
        return True
    return isinstance(value, list) and all(map(role_of, items)) and any("content" in item for item in items)


def is_reply(value: Any) -> bool:
    """Whether a list or an object is a chat, or the parts of a message."""
    if is_conversation(value):
        return True
    if not list_or_empty(value) or not all(dig(item, "type") for item in value):
        return False
    try:
        parts = read_parts(value, "")
    except InputError:
        return False
    # A list of the model's own objects may have a type such as "file" or "data" by chance.
    is_reasoning = all(item["type"] in ("reasoning", "thinking", "redacted_thinking") for item in value)
    return is_reasoning or any(part.kind in ("text", "call") for part in parts)


def prompt_cell(value: Any) -> Any:
    """A prompt, as the conversation that it was where that was saved as a string."""
    parsed = _parsed(value)
    return parsed if parsed is not value and is_conversation(parsed) else value


def response_cell(value: Any) -> Any:
    """The same for a response. One with a user's turn in it is a dialogue that the model wrote, and stays as it is."""
    parsed = _parsed(value)
    if parsed is value or not is_reply(parsed):
        return value
    messages = list_or_empty(dig(parsed, "messages")) or list_or_empty(parsed) or [parsed]
    return value if any(role_of(message) in (USER, SYSTEM) for message in messages) else parsed


def cell_turns(value: Any, path: str, speaker: str) -> list[Turn]:
    return read_turns(value if isinstance(value, list | dict) else to_text(value), path, speaker)


def listed_calls(value: Any, path: str) -> list[Turn]:
    """The calls that a column lists beside the response. A count of calls, or a list of their names, is none."""
    items = list_or_empty(decoded(value))
    if not items or not all(dig(item, "name") or dig(item, "function") for item in items):
        return []
    return [Turn(ASSISTANT, tuple(read_call(item, f"{path}.{index}") for index, item in enumerate(items)))]


def to_exchange(asked: Sequence[Turn], answered: Sequence[Turn], listed: Sequence[Turn] = ()) -> Exchange:
    prompt, steps = _steps_in_prompt(asked, answered)
    parts = [*response_parts(steps), *response_parts(answered)]
    called = {part.tool for part in parts}
    parts = [call for call in response_parts(listed) if call.tool not in called] + parts
    response = response_text([Turn(ASSISTANT, tuple(parts))])
    tools = tuple(tidied(part.tool) for part in parts if part.kind == "call")
    return Exchange(to_text(prompt_text(prompt)), to_text(response), tools, prompt_fields(asked))


def _steps_in_prompt(asked: Sequence[Turn], answered: Sequence[Turn]) -> tuple[Sequence[Turn], Sequence[Turn]]:
    """The prompt, and the turns at its end that belong to the response. A log of single calls has an agent's there."""
    prompt, steps = split_turns(asked)
    if not prompt or not steps:
        return asked, []
    if any(turn.role == USER for turn in answered[:-1]):  # the whole conversation, which has the steps too
        return prompt, []
    if steps[-1].role == TOOL:
        return prompt, steps
    if tidied(response_text(steps[-1:])) == tidied(response_text(answered)):  # the prompt's column ends with the answer
        return prompt, steps[:-1]
    return asked, []  # a start that the assistant was given


def to_prompt(value: Any, path: str) -> str:
    return to_exchange(cell_turns(prompt_cell(value), path, USER), []).prompt


def reply_failure(reply: Any) -> str:
    """Why a provider's reply is a failed call, if it is. A refusal, a block or spent tokens is the model's answer."""
    if not isinstance(reply, list | dict):
        return ""
    reply = dict_or_empty(reply[-1] if isinstance(reply, list) and reply else reply)
    if reply.get("status") in ("failed", "cancelled", "queued", "in_progress") and reply.get("object") == "response":
        return f"the request's status is {show(reply['status'])}"
    if reply.get("error") and reply.get("type") in (None, "error"):  # other types are parts, such as a call that failed
        return "the request failed"
    finish = dig(reply, "choices", 0, "finish_reason") or reply.get("finish_reason")
    return f"the request ended with {show(finish)}" if finish in FAILED_FINISHES else ""


def _has_content(message: dict[str, Any]) -> bool:
    keys = ("content", "parts", "value", "tool_calls", "function_call", "refusal", "kwargs", "data")
    return any(key in message for key in keys)


def _parsed(value: Any) -> Any:
    if not isinstance(value, str) or not _MAY_BE_CHAT.match(value):
        return value
    parsed = decoded(value)
    if parsed is value and value.startswith("[{'") and value.endswith("}]") and "}\n {'" in value:
        raise InputError("holds chat messages as NumPy prints them, with no commas between them. Save them as JSON.")
    if parsed is value and len(value) == _SPREADSHEET_CELL_CHARS:
        raise InputError("holds chat messages that a spreadsheet cut off. Pass the file as it was exported.")
    return parsed
