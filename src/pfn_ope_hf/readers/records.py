"""A record as a file holds it, and safe ways into its nested fields."""

import reprlib
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..warning_codes import Code

JsonObject = dict[str, Any]

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 70
_brief.maxlevel = 2


class Caveat(NamedTuple):
    """A warning about rows that are kept."""

    code: Code
    words: str  # they follow "in 3 rows of log.csv,"


# Failures that are the tool's, and not the model's.
WITHDRAWN, NO_CONTENT = "the sample was invalidated", "no span of the trace has"
SUPERSEDED = "a later attempt replaces it"
RECHECK = "a recheck of a score that was known"
ONE_RATING = "A sheet has one rating on a row. Give each rater a copy of it, and pass each copy with --sheet."
# Fields that formats add: a conversation's last turn where it has no answer, and `Case.context` in a labels file.
UNANSWERED_TURN, CASE_CONTEXT = "unanswered_turn", "case_context"


@dataclass(frozen=True, slots=True)
class Void:
    """Stands in a field for a score that the tool marks as not being one."""

    reason: str


@dataclass(frozen=True, slots=True)
class Record:
    place: str  # where a person finds it in the file: "line 7"
    fields: JsonObject
    scores: tuple[str, ...] = ()  # the fields that the tool which wrote it calls rewards
    failure: str = ""  # why it cannot be used, if it cannot
    caveat: Caveat | None = None
    lower_is_better: tuple[tuple[str, bool], ...] = ()  # for each score whose direction the record shows
    state: str = ""  # see `Case.state`


def dig(value: Any, *path: str | int) -> Any:
    """What lies at `path` in nested dicts and lists, or None."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def dict_or_empty(value: Any) -> JsonObject:
    return value if isinstance(value, dict) else {}


def list_or_empty(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def show(value: Any) -> str:
    """A user's value, quoted and cut short for a message."""
    return _brief.repr(value)


def show_all(values: list[str], most: int = 25) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(show, values[:most])) + more


def show_places(places: list[str], most: int = 3) -> str:
    return "; ".join([*places[:most], "..."] if len(places) > most else places)
