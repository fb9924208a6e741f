"""The parts of a chat message, whichever provider wrote it: texts, tool calls, their results and media."""

import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from ..modeling.errors import InputError

ChatObject = Mapping[str, Any]


class Part(NamedTuple):
    kind: Literal["text", "call", "result", "media"]
    text: str
    tool: str = ""  # the name of the tool that a call calls
    source: Any = None  # of media: the part as it was given, with its address or its bytes


# Values of `type`, as OpenAI, Anthropic, LangChain, OpenTelemetry and Inspect write them.
_TEXTS = {"text", "input_text", "output_text", "refusal"}
_REASONING = {"reasoning", "reasoning_text", "summary_text", "thinking", "redacted_thinking"}
_BOOKKEEPING = {
    *("additional_tools", "compaction", "compaction_trigger", "configuration_update", "current_time_reminder"),
    *("data", "fallback", "mcp_approval_response", "mcp_list_tools", "mcp_tool_listing", "reasoning_deadline"),
    *("tool_addition", "tool_removal"),
}
_MEDIA = {
    *("audio", "blob", "container_upload", "document", "file", "image", "image_url", "input_audio", "input_file"),
    *("input_image", "search_result", "text-plain", "uri", "video"),
}
_CALLS = {"function", "custom", "program", "mcp_approval_request"}
_CALL_ENDINGS = ("_call", "_call_chunk", "tool_use")
_RESULTS = {"program_output", "tool_search_output"}
_RESULT_ENDINGS = ("_call_output", "_call_response", "tool_result")

# Gemini's parts have no type. Each has one of these keys, in snake case from Python and in camel case from REST.
_GEMINI_CALLS = ("function_call", "functionCall", "tool_call", "toolCall")
_GEMINI_CODE = ("executable_code", "executableCode")
_GEMINI_RESULTS = (
    *("function_response", "functionResponse", "tool_response", "toolResponse"),
    *("code_execution_result", "codeExecutionResult"),
)
_GEMINI_MEDIA = ("inline_data", "inlineData", "file_data", "fileData")
_GEMINI_SIGNATURES = ("thought_signature", "thoughtSignature")

_NAME_KEYS = ("name", "function", "tool_type", "toolType")  # Inspect has the name in `function`
_ARGUMENT_KEYS = (
    *("arguments", "args", "input", "inputParameters", "input_parameters", "parameters"),
    *("action", "actions", "code", "operation", "queries", "revised_prompt", "server_tool_call"),  # of built-in tools
)
_NOT_ARGUMENTS = {
    *_NAME_KEYS,
    *("type", "id", "call_id", "index", "status", "caller", "extras", "description", "reasoning"),
    *("output", "outputs", "result", "results", "error"),
}
_RESULT_KEYS = ("content", "output", "response", "result", "server_tool_call_response")
_SHOWN_KEYS, _SHOWN_CHARS = 8, 40


def as_items(value: Any) -> list[Any] | None:
    """A list, a tuple or the array that pandas makes of a list; None for anything else."""
    return list(value) if isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1 else None


def first_key(item: ChatObject, keys: tuple[str, ...]) -> str | None:
    """The first of the keys that has a value. Parquet and pydantic write every absent field as a null."""
    return next((key for key in keys if item.get(key) is not None), None)


def not_understood(value: Any, path: str) -> InputError:
    """An error to follow the name of a column: "column 'response' holds ..."."""
    if not isinstance(value, Mapping):
        what = f"a value of the type {type(value).__name__}"
    elif isinstance(value.get("type"), str):
        what = f"a part of the type {value['type'][:_SHOWN_CHARS]!r}"
    else:
        what = f"an object with the keys {[str(key)[:_SHOWN_CHARS] for key in value][:_SHOWN_KEYS]}"
    return InputError(
        f"holds {what} at {path}, which is not understood as text, a chat message or a tool call. "
        "Remove it, or name the text by its dotted path."
    )


def read_parts(content: Any, path: str) -> list[Part]:
    """A message's content: a string, one part or a list of parts. Hidden reasoning gives no part."""
    if content is None or (isinstance(content, float) and content != content):
        return []
    if isinstance(content, str | int | float):
        return [Part("text", str(content))] if content != "" else []
    if (items := as_items(content)) is not None:
        return [part for index, item in enumerate(items) for part in read_parts(item, f"{path}.{index}")]
    if not isinstance(content, Mapping):
        raise not_understood(content, path)
    return _untyped_part(content, path) if content.get("type") is None else _typed_part(content, path)


def read_call(call: Any, path: str) -> Part:
    """A call as `name(arguments)`, without its id, so that one call is one text from every provider."""
    if not isinstance(call, Mapping):
        raise not_understood(call, path)
    if isinstance(nested := call.get("function") or call.get("custom"), Mapping):  # OpenAI's chat
        call = nested
    name_key = first_key(call, _NAME_KEYS)
    name = call[name_key] if name_key else _name_from_type(call)
    if not isinstance(name, str) or not (name := name.strip()):
        raise not_understood(call, path)
    if arguments_key := first_key(call, _ARGUMENT_KEYS):
        arguments = call[arguments_key]
    else:
        arguments = {key: value for key, value in call.items() if key not in _NOT_ARGUMENTS}
    return Part("call", f"{name}({_arguments_text(arguments)})", name)


def read_result(output: Any) -> Part:
    """What a tool returned, which may be anything: its text, or else its JSON."""
    items = as_items(output)
    if items and all(isinstance(item, Mapping) and isinstance(item.get("text"), str) for item in items):
        output = "\n".join(item["text"] for item in items)
    return Part("result", "" if output is None else output if isinstance(output, str) else json_text(output))


def json_text(value: Any) -> str:
    """JSON that is the same whatever the order of the keys, and whichever kind of file held the value."""
    return json.dumps(_plain(value), ensure_ascii=False, sort_keys=True, default=str)


def _name_from_type(call: ChatObject) -> str | None:
    """OpenAI's own tools are named by the type alone, as in `web_search_call`."""
    kind = str(call.get("type"))
    if kind == "invalid_tool_call":  # LangChain's record of a call that the model got wrong
        return kind
    is_built_in = kind == "program" or (kind.endswith("_call") and not kind.endswith(("function_call", "tool_call")))
    return kind.removesuffix("_call") if is_built_in else None


def _typed_part(item: ChatObject, path: str) -> list[Part]:
    kind = str(item["type"])
    if kind in _TEXTS and (key := first_key(item, ("text", "content", "refusal"))):
        return read_parts(item[key], f"{path}.{key}")
    if kind in _REASONING or kind in _BOOKKEEPING:
        return []
    if kind in _MEDIA:
        return [_media(kind, item)]
    if kind in _RESULTS or kind.endswith(_RESULT_ENDINGS):
        return [_result(item)]
    if kind in _CALLS or kind.endswith(_CALL_ENDINGS):
        return [read_call(item, path)]
    raise not_understood(item, path)


def _untyped_part(item: ChatObject, path: str) -> list[Part]:
    if item.get("thought") is True:
        return []
    if key := first_key(item, _GEMINI_CALLS):
        return [read_call(item[key], f"{path}.{key}")]
    if key := first_key(item, _GEMINI_CODE):
        return [read_call({"name": "code_execution", "args": item[key]}, f"{path}.{key}")]
    if key := first_key(item, _GEMINI_RESULTS):
        return [_result(item[key])]
    if first_key(item, _GEMINI_MEDIA):
        return [Part("media", "[file]", source=item)]
    if isinstance(item.get("text"), str):
        return read_parts(item["text"], f"{path}.text")
    if first_key(item, _GEMINI_SIGNATURES):
        return []
    raise not_understood(item, path)


def _media(kind: str, item: ChatObject) -> Part:
    """An attached plain text is read. Anything else is only named."""
    source = item.get("source")
    text = source.get("data") if isinstance(source, Mapping) and source.get("type") == "text" else item.get("text")
    if isinstance(text, str):
        return Part("text", text)
    return Part("media", f"[{kind.removeprefix('input_').removesuffix('_url')}]", source=item)


def _result(item: Any) -> Part:
    key = first_key(item, _RESULT_KEYS) if isinstance(item, Mapping) else None
    return read_result(item[key] if key else None)


def _arguments_text(arguments: Any) -> str:
    if not isinstance(arguments, str):
        return json_text(arguments)
    try:
        return json_text(json.loads(arguments or "{}"))
    except ValueError:  # a custom tool takes free text, and a model may write broken JSON
        return arguments


def _plain(value: Any) -> Any:
    """Without the nulls that Parquet adds for other rows' keys, and with 1.0 as 1, as protobuf makes it of 1."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items() if item is not None}
    if (items := as_items(value)) is not None:
        return [_plain(item) for item in items]
    return int(value) if isinstance(value, float) and value.is_integer() else value
