"""A case is all that a system was asked and is graded on. Two responses share a score only within one case."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from .parts import json_text

Fields = Mapping[str, Any]
NO_FIELDS: Fields = {}

SYSTEM_PROMPT, ATTACHMENTS = "system_prompt", "attachments"
# The parts of a case beside its id and prompt, and what files call each.
_PARTS = {
    "reference": re.compile(
        r"(reference|expected|gold|golden|ideal)(_.+)?|(ground_truth|target|answer|solution|test|assertion|rubric)s?"
        r"|gt|gt_answer|correct_answer|answer_key|label|criteria|test_(list|cases)|unit_tests"
    ),
    "options": re.compile(r"choices|options|(choice|option)_\w"),
    ATTACHMENTS: re.compile(
        r"(image|img|audio|video|file|attachment|document)s?(_(url|path|name|id|\d+)s?)?"
        r"|(retrieved_|retrieval_)?(context|passage)s?"
    ),
    SYSTEM_PROMPT: re.compile(r"system|(system|developer)_(prompt|message|instructions?)"),
}
# A field with one of these words in its name describes one system's response, as `pred` and `latency_ms` do.
_OF_A_RESPONSE = re.compile(
    r"(^|_)(pred|prediction|output|response|completion|generation|result|latency|duration|cost|token|usage|finish|stop"
    r"|error|model|score|reward|rating|grade|metric|success|correct|passed|reason|call|called|reply)s?(_|$)"
)


@dataclass(frozen=True, slots=True)
class Case:
    id: str  # empty where the prompts have none
    prompt: str
    context: str = ""  # a digest of its other parts; empty where it has none
    fields: Fields = field(default_factory=lambda: NO_FIELDS, compare=False)  # the row's other fields, for the scorer
    given_id: tuple[str, Any] | None = field(default=None, compare=False)  # its column, and its value as written

    @property
    def parts(self) -> dict[str, Any]:
        """The fields that hold its reference, options, attachments and system prompt, under their own names."""
        return {name: value for name, value in self.fields.items() if part_of(name) and not is_blank(value)}

    @property
    def unit(self) -> str:
        """The same for rows that count as one prompt, where they have no ids."""
        return f"{' '.join(self.prompt.split())} {_digest(self.fields, self.parts)}"

    @property
    def row(self) -> dict[str, Any]:
        """What a scorer gets: every field under its own name, and each part of the case under its usual one too."""
        usual = {part_of(name): value for name, value in reversed(self.parts.items())}
        name, id = self.given_id or ("id", self.id)
        return usual | dict(self.fields) | ({name: id, "id": id} if self.id else {})


@lru_cache(maxsize=2**16)
def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name.strip()).casefold()


@lru_cache(maxsize=2**16)
def part_of(name: str) -> str:
    """The part of a case that a field of this name holds, or an empty string."""
    return next((part for part, names in _PARTS.items() if names.fullmatch(_snake_case(name))), "")


def describes_a_response(name: str) -> bool:
    return not part_of(name) and bool(_OF_A_RESPONSE.search(_snake_case(name)))


def is_blank(value: Any) -> bool:
    if isinstance(value, str | list | dict):
        return not value
    return value is None or str(value) in ("nan", "<NA>")


def spelling(value: Any) -> str:
    """One text for 55, 55.0 and "55", which files turn into one another."""
    return "" if is_blank(value) else value.strip() if isinstance(value, str) else json_text(value)


def with_contexts(cases: list[Case]) -> list[Case]:
    """For one system's rows. A system prompt that is the same on all of them belongs to the system."""
    fields = [case.fields for case in cases]
    names = dict.fromkeys(name for row in fields for name in row)
    counted = [name for name in names if part_of(name) and (part_of(name) != SYSTEM_PROMPT or varies(name, fields))]
    cases = [replace(case, context=_digest(case.fields, counted)) for case in cases] if counted else list(cases)
    others = [name for name in names if not part_of(name) and not describes_a_response(name)]
    return _told_apart(cases, others) if others else cases


def varies(name: str, rows: Iterable[Fields]) -> bool:
    return len({spelling(row.get(name)) for row in rows}) > 1


def _digest(row: Fields, names: Iterable[str], start: str = "") -> str:
    given = sorted((part_of(name) or name, text) for name in names if (text := spelling(row.get(name))))
    return hashlib.sha256(ascii([start, given]).encode()).hexdigest()[:16] if given else start


def _told_apart(cases: list[Case], names: list[str]) -> list[Case]:
    """Where rows look like one case but differ in another field, a scorer may read that field, so they are several."""
    places = defaultdict(list)
    for place, case in enumerate(cases):
        places[case].append(place)
    for alike in (alike for alike in places.values() if len(alike) > 1):
        differing = [name for name in names if varies(name, (cases[place].fields for place in alike))]
        for place in alike:
            cases[place] = replace(cases[place], context=_digest(cases[place].fields, differing, cases[place].context))
    return cases
