"""A request as the page shows it, and a rating as the page sends it. An item names no system."""

import math
import re
from collections.abc import Sequence
from typing import Any

from ...experiment.requests import COMPARE, Request
from ...modeling.errors import InputError
from ...table.cases import REFERENCE, SYSTEM_PROMPT, part_of, value_text
from .task import RatingTask

HIGHEST_KEY = 9  # a scale of whole numbers up to this has a key for each
PREFERENCE_KEYS = (("a", "A is better", 1.0), ("t", "Tie", 0.5), ("b", "B is better", 0.0))
_TURN = re.compile(r"(?:\A|\n\n)(user|assistant|tool): ")  # as `table/chat.py` writes a conversation
_CODE = re.compile(r"(^[ \t]*```.*?(?:^[ \t]*```[ \t]*$|\Z))", re.DOTALL | re.MULTILINE)


def to_item(request: Request, rewards: Sequence[str], task: RatingTask) -> dict[str, Any]:
    case = request.cell.case
    is_a_systems_own = not case.context  # a system prompt that is the same on every row would give the system away
    parts = {
        name: value for name, value in case.parts.items() if not (is_a_systems_own and part_of(name) == SYSTEM_PROMPT)
    }
    titles = {
        name: "Reference" if part_of(name) == REFERENCE else name.replace("_", " ").capitalize() for name in parts
    }
    responses = {"Response A": request.first, "Response B": request.second}
    return {
        "id": request.shown_id,
        "context": [
            *_turns(case.prompt or case.id),
            *(_section(titles[name], value_text(parts[name])) for name in parts),
        ],
        "responses": [
            _section(*one) for one in (responses if request.kind == COMPARE else {"Response": request.response}).items()
        ],
        "scales": [_scale(reward, task) for reward in rewards],
    }


def _turns(prompt: str) -> list[dict[str, Any]]:
    start, *turns = _TURN.split(prompt)
    if start or len(turns) < 4:
        return [_section("Prompt", prompt)]
    return [_section(role.capitalize(), text) for role, text in zip(turns[::2], turns[1::2], strict=True)]


def _section(title: str, text: str) -> dict[str, Any]:
    """No character is dropped, since a rater must see all that a scorer would."""
    blocks = [{"text": block, "is_code": bool(place % 2)} for place, block in enumerate(_CODE.split(text)) if block]
    return {"title": title, "blocks": blocks}


def _scale(reward: str, task: RatingTask) -> dict[str, Any]:
    low, high = _ends(reward, task)
    keys: Sequence[tuple[str, str, float]] = PREFERENCE_KEYS
    if not task.is_preference(reward):
        has_keys = low >= 0 and high <= HIGHEST_KEY and low == int(low) and high == int(high)
        keys = [(str(value), "", value) for value in range(int(low), int(high) + 1)] if has_keys else []
    title = "Which is better?" if task.is_preference(reward) else f"{reward}, from {low:g} to {high:g}"
    choices = [{"key": key, "words": words, "value": value} for key, words, value in keys]
    return {"reward": reward, "title": title, "low": low, "high": high, "choices": choices}


def _ends(reward: str, task: RatingTask) -> tuple[float, float]:
    if not (ends := (0.0, 1.0) if task.is_preference(reward) else task.ranges[reward]):
        raise InputError(f"raters need a scale for {reward!r}. State it with --reward-range, as in --reward-range 1 5.")
    return ends


def check_scales(rewards: Sequence[str], task: RatingTask) -> None:
    for reward in rewards:
        _ends(reward, task)


def read_ratings(given: Any, rewards: Sequence[str], task: RatingTask) -> dict[str, float] | None:
    """None unless each reward has a number on its scale."""
    ratings = {reward: given.get(reward) if isinstance(given, dict) else None for reward in rewards}
    numbers = {reward: one if isinstance(one, int | float) else math.nan for reward, one in ratings.items()}
    is_right = all(_ends(reward, task)[0] <= number <= _ends(reward, task)[1] for reward, number in numbers.items())
    return {reward: float(number) for reward, number in numbers.items()} if is_right else None
