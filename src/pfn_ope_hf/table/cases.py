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

REFERENCE, SYSTEM_PROMPT, ATTACHMENTS = "reference", "system_prompt", "attachments"
# The parts of a case beside its id and prompt, and what files call each.
_PARTS = {
    REFERENCE: re.compile(
        r"(reference|expected|gold|golden|ideal|test)(_.+)?|correct_.+|(ground_truth|target|assertion|rubric)s?|gt"
        r"|gt_answer|answer_key|criteria|tests|unit_tests|reward_model|(answer|solution|label)s?"
    ),
    "options": re.compile(r"(answer_)?(choices|options)|endings|(choice|option)_\w"),
    ATTACHMENTS: re.compile(
        r"(image|img|audio|video|file|attachment|document)s?(_(url|path|name|id|\d+)s?)?"
        r"|(retrieved_|retrieval_)?(context|passage)s?"
    ),
    SYSTEM_PROMPT: re.compile(r"system|(system|developer)_(prompt|message|instructions?)"),
}
_OFTEN_A_SYSTEMS_OWN = re.compile(r"(answer|solution|label)s?")  # the reference only where no other field is
# Other fields, by a word in their names: what a system gave, as in `pred`, and notes on a call, as in `latency_ms`.
_OUTPUTS = re.compile(
    r"(^|_)(pred|prediction|output|response|completion|generation|result|answer|call|called|reply|reasoning)s?"
    r"(_(?!format|schema|type|choice|option)|$)"
)
_NOTES = re.compile(
    r"(^|_)(latency|duration|cost|token|usage|finish|stop|error|model|score|reward|rating|grade|metric|success|correct"
    r"|passed|reason|time|timestamp|date|created|updated|seed|epoch|run|trace|span|request|session|uuid|unnamed)s?(_|$)"
    r"|^(sample|draw|repeat|attempt)(_(idx|index|number))?$"
)


@dataclass(frozen=True, slots=True)
class Case:
    id: str  # empty where the prompts have none
    prompt: str
    context: str = ""  # a digest of its other parts; empty where it has none
    fields: Fields = field(default_factory=lambda: NO_FIELDS, compare=False)  # the row's other fields, for the scorer
    given_id: tuple[str, Any] | None = field(default=None, compare=False)  # its column, and its value as written
    state: str = ""  # a digest of what else a tool's grader can read of this response, such as an agent's tool results

    @property
    def parts(self) -> dict[str, Any]:
        """The fields that hold its reference, options, attachments and system prompt, under their own names."""
        parts = {name: value for name, value in self.fields.items() if part_of(name) and not is_blank(value)}
        sure = {name: value for name, value in parts.items() if not may_be_a_systems_own(name)}
        return sure if REFERENCE in map(part_of, sure) else parts

    def told_by(self, names: Iterable[str]) -> "Case":
        """Another case, of which these fields are a part too."""
        return replace(self, context=_digest(self.fields, names, self.context))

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
def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name.strip()).casefold()


@lru_cache(maxsize=2**16)
def part_of(name: str) -> str:
    """The part of a case that a field of this name holds, or an empty string."""
    return next((part for part, names in _PARTS.items() if names.fullmatch(snake_case(name))), "")


def may_be_a_systems_own(name: str) -> bool:
    return bool(_OFTEN_A_SYSTEMS_OWN.fullmatch(snake_case(name)))


@lru_cache(maxsize=2**16)
def is_output(name: str) -> bool:
    return not part_of(name) and bool(_OUTPUTS.search(snake_case(name)))


@lru_cache(maxsize=2**16)
def is_note(name: str) -> bool:
    """Whether the field says something of a call, on which no score depends."""
    return not part_of(name) and bool(_NOTES.search(snake_case(name)))


def is_blank(value: Any) -> bool:
    if isinstance(value, str | list | dict):
        return not value
    return value is None or str(value) in ("nan", "<NA>")


def value_text(value: Any) -> str:
    """One text for 55, 55.0 and "55", which files turn into one another."""
    return "" if is_blank(value) else value.strip() if isinstance(value, str) else json_text(value)


def with_contexts(cases: list[Case]) -> list[Case]:
    """For one system's rows. A system prompt that is the same on all of them belongs to the system."""
    fields = [case.fields for case in cases]
    names = dict.fromkeys(name for row in fields for name in row)
    counted = [name for name in names if part_of(name) and (part_of(name) != SYSTEM_PROMPT or varies(name, fields))]
    cases = [case.told_by(counted) for case in cases] if counted else list(cases)
    others = [name for name in names if not part_of(name) and not is_note(name)]
    return _told_apart(cases, others) if others else cases


def varies(name: str, rows: Iterable[Fields]) -> bool:
    texts = (value_text(row.get(name)) for row in rows)
    first = next(texts, "")
    return any(other != first for other in texts)


def _digest(row: Fields, names: Iterable[str], start: str = "") -> str:
    given = sorted((part_of(name) or name, text) for name in names if (text := value_text(row.get(name))))
    return hashlib.sha256(ascii([start, given]).encode()).hexdigest()[:16] if given else start


def state_digest(state: Fields) -> str:
    return _digest(state, state)


def _told_apart(cases: list[Case], names: list[str]) -> list[Case]:
    """Where rows look like one case but differ in another field, a scorer may read that field, so they are several."""
    places = defaultdict(list)
    for place, case in enumerate(cases):
        places[case].append(place)
    for alike in (alike for alike in places.values() if len(alike) > 1):
        differing = [name for name in names if varies(name, (cases[place].fields for place in alike))]
        for place in alike:
            cases[place] = cases[place].told_by(differing)
    return cases
