"""Pairs of a `chosen` and a `rejected` response, as two rows of one prompt with the rewards 1 and 0."""

import re
from collections.abc import Iterator
from typing import Any

from ...table.turns import USER, role_of
from ..columns import USUAL_NAMES, plain
from ..records import JsonObject, Record, list_or_empty
from ..text import decoded
from .common import has, pick, with_fields
from .openai_chat import split_conversation

_REWARDS = {"chosen": 1.0, "rejected": 0.0}
_SPEAKER = re.compile(r"(?:^|\n\n)(Human|Assistant):")  # a whole conversation as one text, as in HH-RLHF


def recognises(fields: JsonObject) -> bool:
    return has(fields, "chosen") and has(fields, "rejected") and not has(fields, *USUAL_NAMES["response"])


def convert(records: list[Record]) -> Iterator[Record]:
    for record in records:
        # In these files `system` is the system prompt, and `messages` is the prompt or a copy of the chosen side.
        shared = {name: value for name, value in record.fields.items() if plain(name) not in ("system", "messages")}
        is_whole = all(pick(record.fields, side) is not None for side in _REWARDS)
        for side, reward in _REWARDS.items():
            place, response = f"{record.place}, {side}", pick(record.fields, side)
            fields = with_fields(shared, _own_fields(record.fields, side) | {"reward": reward})
            if not is_whole:
                yield Record(place, fields, failure="one side of the pair is null or absent")
            elif messages := _conversation(response):
                yield split_conversation(Record(place, fields, ("reward",)), messages, side)
            else:
                if not has(shared, *USUAL_NAMES["prompt"]) and has(record.fields, "messages"):
                    fields["prompt"] = pick(record.fields, "messages")
                yield Record(place, fields | {"response": response}, ("reward",))


def _own_fields(fields: JsonObject, side: str) -> JsonObject:
    """`score_chosen` and `chosen_rating` are the chosen row's `score` and `rating`."""
    own = {plain(name).removeprefix(f"{side}_").removesuffix(f"_{side}"): name for name in fields}
    return {short: fields[name] for short, name in own.items() if short in ("score", "rating") and short != plain(name)}


def _conversation(response: Any) -> list[Any]:
    """The messages of a side that holds its prompt too."""
    if isinstance(response, str) and _SPEAKER.match(response.lstrip()):
        _, *pieces = _SPEAKER.split(response.replace("\r\n", "\n").lstrip())
        messages = [{"role": who, "content": text.strip()} for who, text in zip(pieces[::2], pieces[1::2], strict=True)]
    else:
        messages = list_or_empty(decoded(response))
    return messages if any(role_of(message) == USER for message in messages) else []
