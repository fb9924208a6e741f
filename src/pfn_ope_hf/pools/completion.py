"""Reads the body of a chat completion, and tells a model's answer from a server's failure."""

import json
import re
from typing import Any

from ..readers.records import dig
from .llm import Reply

# Values of `finish_reason`. Any other, such as error, abort or content_filter, says that the model did not finish.
FINISHED = {"", "stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete", "completed"}
CUT = {"length", "max_tokens", "model_length"}
REASONING_PARTS = {"thinking", "redacted_thinking", "reasoning"}
TOKENS_PAST_LIMIT = 2  # some servers also count the tokens that end a reply
# A prompt takes at least this many tokens for each of its words, where a long word counts as several.
LEAST_TOKENS_A_WORD, WORD = 0.6, re.compile(r"[^\W_]{1,12}")
SMALLEST_CONTEXT = 500  # tokens. A server that reports fewer has not counted what it had cached.


class NoAnswer(Exception):
    """A reply that must not be taken for an answer. The message is the cause."""


class ErrorInReply(NoAnswer):
    """The server sent an error under the status of a success."""


class PromptCut(Exception):
    """The server read only a part of the prompt, and would again."""


def read_completion(body: str, max_tokens: int, prompt: str) -> Reply:
    try:
        completion = json.loads(body)
    except ValueError:
        raise NoAnswer(f"the reply is not JSON: {body}") from None
    match completion:
        case {"error": error} if error:
            raise ErrorInReply(f"the reply holds an error: {_show(error)}")
        case {"choices": [{"error": error}, *_]} if error:
            raise ErrorInReply(f"the reply holds an error: {_show(error)}")
        case {"choices": [dict(choice), *_]}:
            return _read_choice(choice)._replace(usage=_read_usage(completion.get("usage"), max_tokens, prompt))
    raise NoAnswer(f"the reply has no choices: {_show(completion)}")


def _read_usage(usage: Any, max_tokens: int, prompt: str) -> tuple[tuple[str, int], ...]:
    """Some servers count reasoning among the completion's tokens, and do not hold it to the limit."""
    found = {name: dig(usage, name) for name in ("prompt_tokens", "completion_tokens")}
    found["reasoning_tokens"] = dig(usage, "completion_tokens_details", "reasoning_tokens")
    counts = {name: count for name, count in found.items() if isinstance(count, int)}
    if (
        written := counts.get("completion_tokens", 0) - counts.get("reasoning_tokens", 0)
    ) > max_tokens + TOKENS_PAST_LIMIT:
        raise NoAnswer(f"the server ignored the limit of {max_tokens:,} tokens, and wrote {written:,}")
    if SMALLEST_CONTEXT <= (read := counts.get("prompt_tokens", 0)) < LEAST_TOKENS_A_WORD * len(WORD.findall(prompt)):
        raise PromptCut(f"the server read only {read:,} tokens of {len(prompt):,} characters; give it a longer context")
    return tuple(counts.items())


def _read_choice(choice: dict[str, Any]) -> Reply:
    reason = str(choice.get("finish_reason") or "").lower()
    if reason not in FINISHED | CUT:
        raise NoAnswer(f"its finish_reason is {reason}: {_show(choice)}")
    cut = reason in CUT
    match choice.get("message"):
        case {"tool_calls": [_, *_] as calls}:
            raise NoAnswer(f"the model called a tool, though it was given none: {_show(calls)}")
        case {"refusal": str(refusal)} if refusal:
            return Reply(refusal, cut)
        case {"content": str(text)}:
            return Reply(text, cut)
        case {"content": list(parts)}:
            return Reply("".join(_read_part(part, index) for index, part in enumerate(parts)), cut)
        case dict(message) if cut and message.get("content") is None:  # every token was spent on reasoning
            return Reply("", cut)
    raise NoAnswer(f"the reply has no text: {_show(choice)}")


def _read_part(part: Any, index: int) -> str:
    match part:
        case str(text) | {"type": "text" | "output_text", "text": str(text)} | {"refusal": str(text)}:
            return text
        case {"type": str(kind)} if kind in REASONING_PARTS:
            return ""
    raise NoAnswer(f"choices[0].message.content[{index}] is not text: {_show(part)}")


def _show(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
