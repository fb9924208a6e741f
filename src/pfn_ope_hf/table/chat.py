"""A conversation as two texts: the prompt, up to the last user turn, and the response, which is all after it."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from .cases import ATTACHMENTS, SYSTEM_PROMPT
from .parts import Part
from .turns import ASSISTANT, SYSTEM, TOOL, USER, Turn


def split_turns(turns: Sequence[Turn]) -> tuple[list[Turn], list[Turn]]:
    """The turns of the prompt, and those that the assistant and its tools took after it."""
    end = len(turns)
    while end and turns[end - 1].role in (ASSISTANT, TOOL, SYSTEM):
        end -= 1
    return list(turns[:end]), [turn for turn in turns[end:] if turn.role != SYSTEM]


def is_unanswered(turns: Sequence[Turn]) -> bool:
    """Whether turns that are given as a response end with the user's."""
    spoken = [turn for turn in turns if turn.role != SYSTEM]
    return len(spoken) > 1 and spoken[-1].role == USER


def prompt_text(turns: Sequence[Turn]) -> str:
    """One turn is its text alone, and several are each led by their role. System turns are left out."""
    spoken = [turn for turn in turns if turn.role != SYSTEM]
    blocks: list[tuple[str, str]] = []
    for role, run in groupby(spoken, key=lambda turn: turn.role):
        if role in (ASSISTANT, TOOL):  # providers differ in how many messages they make of one step
            blocks.append((role, _text([part for turn in run for part in turn.parts])))
        else:
            blocks += [(role, _text(turn.parts)) for turn in run]
    if len(blocks) == 1:
        return blocks[0][1]
    return "\n\n".join(f"{role}: {text}" for role, text in blocks)


def prompt_fields(turns: Sequence[Turn]) -> dict[str, Any]:
    """What `prompt_text` leaves out and a scorer may need: the system prompt, and images and other attachments."""
    found = {
        SYSTEM_PROMPT: "\n\n".join(_text(turn.parts) for turn in turns if turn.role == SYSTEM),
        ATTACHMENTS: [part.source for turn in turns for part in turn.parts if part.source is not None],
    }
    return {name: value for name, value in found.items() if value}


def response_parts(turns: Sequence[Turn]) -> list[Part]:
    """The calls and texts after the last user turn. What a tool returned is not the policy's, and is left out."""
    turns = [turn for turn in turns if turn.role != SYSTEM]
    start = max((index + 1 for index, turn in enumerate(turns) if turn.role == USER), default=0)
    if len(turns) == 1:  # a lone message is the response, whatever its role
        start = 0
    return [part for turn in turns[start:] for part in turn.parts if part.kind != "result"]


def response_text(turns: Sequence[Turn]) -> str:
    return _text(response_parts(turns))


def _text(parts: Sequence[Part]) -> str:
    """Images and other media are named only where there is nothing else."""
    readable = [part for part in parts if part.kind != "media"]
    return "\n".join(part.text for part in readable or parts if part.text)
