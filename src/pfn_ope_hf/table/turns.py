"""Messages, and the requests and replies that hold them, as turns of one kind."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..modeling.errors import InputError
from .parts import ChatObject, Part, as_items, first_key, not_understood, read_call, read_parts, read_result

USER, ASSISTANT, SYSTEM, TOOL = "user", "assistant", "system", "tool"
ROLES = {
    **dict.fromkeys(["user", "human"], USER),
    **dict.fromkeys(["assistant", "ai", "model", "gpt", "aimessagechunk"], ASSISTANT),
    **dict.fromkeys(["system", "developer"], SYSTEM),
    **dict.fromkeys(["tool", "function", "ipython"], TOOL),
}

_CONTENT_KEYS = ("content", "parts", "text", "value")
_CALL_KEYS = ("tool_calls", "toolCalls", "tools_called", "invalid_tool_calls", "function_call", "functionCall")
# All that a message which says nothing may hold.
_KEYS_OF_AN_EMPTY_MESSAGE = {
    *("role", "type", "id", "name", "status", "model", "finish_reason", "annotations"),
    *("reasoning", "reasoning_content", "reasoning_details", "thinking"),
}
_LISTS_OF_MESSAGES = ("messages", "contents", "output", "input")
_LISTS_OF_CHOICES = ("choices", "candidates")
_SYSTEM_KEYS = ("system", "instructions", "system_instruction", "systemInstruction")  # of a request
_BLOCKED_PROMPT = ("promptFeedback", "prompt_feedback")  # Gemini's reply then has no candidates


@dataclass(frozen=True, slots=True)
class Turn:
    role: str  # one of the four above, or a speaker's own name
    parts: tuple[Part, ...]


def role_of(value: Any) -> str:
    """The role of a message, or "" where the value names none."""
    if not isinstance(value, Mapping):
        return ""
    message = _unwrapped(value)
    name = message.get("role") or ("value" in message and message.get("from"))  # ShareGPT says `from`
    if name:
        return ROLES.get(str(name).strip().lower(), str(name))
    is_langchain = first_key(message, ("content", "tool_calls"))  # else `type` is a part's, as in OpenAI's "function"
    return ROLES.get(str(message.get("type")).lower(), "") if is_langchain else ""


def is_message(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return False
    has_content = "content" in value or first_key(value, ("parts", "tool_calls")) is not None
    return bool(role_of(value)) or (has_content and value.get("type") in (None, "message"))


def is_envelope(value: Any) -> bool:
    """Whether the value is a provider's whole request or reply."""
    if not isinstance(value, Mapping) or value.get("type") is not None or is_message(value):
        return False
    if value.get("object") == "response" or first_key(value, _BLOCKED_PROMPT) or is_message(value.get("message")):
        return True
    if any(_is_choice(item) for key in _LISTS_OF_CHOICES for item in as_items(value.get(key)) or []):
        return True
    return any(role_of(item) for key in _LISTS_OF_MESSAGES for item in as_items(value.get(key)) or [])


def read_turns(value: Any, path: str, speaker: str) -> list[Turn]:
    """The turns of a text, a message, a part, a list of these, a request or a reply.

    `speaker` says what has no role of its own, and `path` names the value in an error.
    """
    if is_envelope(value):
        return _envelope_turns(value, path, speaker)
    items = as_items(value)
    if items is None:
        return _item_turns(value, path, speaker)
    if len(items) > 1 and all(isinstance(item, str) for item in items):
        raise InputError(f"holds {len(items)} texts at {path}. Name one by its dotted path, such as {path}.0.")
    turns: list[Turn] = []
    follows_part = False
    for index, item in enumerate(items):
        is_part = not isinstance(item, Turn) and not is_message(item)
        for turn in _item_turns(item, f"{path}.{index}", speaker):
            if is_part and follows_part and turns[-1].role == turn.role:
                turn = Turn(turn.role, turns.pop().parts + turn.parts)
            turns.append(turn)
            follows_part = is_part
    return turns


def _item_turns(item: Any, path: str, speaker: str) -> list[Turn]:
    if isinstance(item, Turn):
        return [item]
    if is_message(item):
        return [_message_turn(_unwrapped(item), path, role_of(item) or speaker)]
    role_of_kind = {"call": ASSISTANT, "result": TOOL}
    return [Turn(role_of_kind.get(part.kind, speaker), (part,)) for part in read_parts(item, path)]


def _unwrapped(message: ChatObject) -> ChatObject:
    """LangChain's `dumpd` puts a message under `kwargs`, and its `message_to_dict` under `data`."""
    if isinstance(inner := message.get("kwargs"), Mapping) and (class_path := as_items(message.get("id"))):
        return {**inner, "type": str(class_path[-1]).removesuffix("Chunk").removesuffix("Message")}
    if isinstance(inner := message.get("data"), Mapping) and "content" in inner:
        return {**inner, "type": message.get("type")}
    return message


def _message_turn(message: ChatObject, path: str, role: str) -> Turn:
    if role == SYSTEM:
        return _system_turn(message.get(first_key(message, _CONTENT_KEYS) or ""))
    if role == TOOL and "content" in message:
        return Turn(TOOL, (read_result(message["content"]),))
    calls = _calls(message, path)
    called = {call.tool for call in calls}  # LangChain lists a call twice: as the provider gave it, and in its own way
    parts = [part for part in _content(message, path) if part.kind != "call" or part.tool not in called] + calls
    if not parts and (unread := _unread(message)):
        raise not_understood(unread, path)
    if role == USER and parts and all(part.kind == "result" for part in parts):
        role = TOOL  # Anthropic and Gemini send a tool's result in the user's name
    return Turn(role, tuple(parts))


def _system_turn(content: Any) -> Turn:
    """Any content is taken, since only a scorer reads it."""
    if isinstance(content, Mapping) and (key := first_key(content, _CONTENT_KEYS)):
        content = content[key]
    return Turn(SYSTEM, (Part("text", read_result(content).text),))


def _unread(message: ChatObject) -> ChatObject:
    """The fields in which a message that seems to say nothing may have its text or its calls."""
    filled = {
        str(key): value
        for key, value in message.items()
        if key not in _KEYS_OF_AN_EMPTY_MESSAGE and isinstance(value, str | list | Mapping) and value
    }
    if message.keys().isdisjoint(_CONTENT_KEYS):
        return filled
    return {key: value for key, value in filled.items() if key.startswith("tool") and not isinstance(value, str)}


def _content(message: ChatObject, path: str) -> list[Part]:
    parts = []
    if key := first_key(message, _CONTENT_KEYS):
        content = message[key]
        if isinstance(content, Mapping) and isinstance(content.get("answer"), str):  # Arena-Hard
            content = content["answer"]
        parts = read_parts(content, f"{path}.{key}")
    if isinstance(audio := message.get("audio"), Mapping):
        parts += read_parts(audio.get("transcript"), f"{path}.audio.transcript") or [Part("media", "[audio]")]
    return parts + read_parts(message.get("refusal") or _extras(message).get("refusal"), f"{path}.refusal")


def _calls(message: ChatObject, path: str) -> list[Part]:
    calls = []
    for key in _CALL_KEYS:
        if (items := as_items(message.get(key))) is not None:
            calls += [read_call(item, f"{path}.{key}.{index}") for index, item in enumerate(items)]
        elif message.get(key):
            calls.append(read_call(message[key], f"{path}.{key}"))
    if not calls and (extras := _extras(message)):
        return _calls(extras, f"{path}.additional_kwargs")
    return calls


def _extras(message: ChatObject) -> ChatObject:
    """Where LangChain keeps what it has no field for."""
    extras = message.get("additional_kwargs")
    return extras if isinstance(extras, Mapping) else {}


def _is_choice(item: Any) -> bool:
    if not isinstance(item, Mapping):
        return False
    has_message = is_message(item.get("message")) or is_message(item.get("content"))
    return has_message or "finish_reason" in item or "finishReason" in item


def _envelope_turns(envelope: ChatObject, path: str, speaker: str) -> list[Turn]:
    for name in _LISTS_OF_CHOICES:
        if choices := as_items(envelope.get(name)):
            if len(choices) > 1 or not isinstance(choices[0], Mapping):
                raise InputError(f"holds {len(choices)} choices at {path}.{name}. Name one by its dotted path.")
            inner = first_key(choices[0], ("message", "content", "text"))
            return read_turns(choices[0][inner], f"{path}.{name}.0.{inner}", speaker) if inner else []
    inner = first_key(envelope, (*_LISTS_OF_MESSAGES, "message"))
    system = [_system_turn(envelope[key])] if (key := first_key(envelope, _SYSTEM_KEYS)) else []
    return system + read_turns(envelope[inner], f"{path}.{inner}", speaker) if inner else []
