"""What a scorer is asked, and what it gives back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from .identity import Cell, write_draw
from .redaction import redacted

Rewards = dict[str, float]  # of one response, by name; NaN where a rater skipped it


@dataclass(frozen=True)
class Request:
    """A response that is to be scored."""

    system: str  # that it was drawn for, or whose known reward is rechecked
    cell: Cell
    round: int  # 0 before the candidates' first
    chance: float  # of its row being taken in one draw
    drawn_for: str = ""  # that system's fingerprint; empty for a recheck
    repeat: int = 0  # how many scores of this cell came before
    needs: tuple[str, ...] = ()  # the rewards that it lacks

    @cached_property
    def id(self) -> str:
        return repeat_id(self.cell.id, self.repeat)

    @property
    def is_recheck(self) -> bool:
        return not self.drawn_for

    @property
    def draw(self) -> str:
        return write_draw(self.id, self.drawn_for, self.chance)

    @property
    def prompt_id(self) -> str:
        """The prompt's text, where it has no id."""
        return self.cell.case.id or self.prompt

    @property
    def prompt(self) -> str:
        return self.cell.case.prompt

    @property
    def response(self) -> str:
        return self.cell.response


def repeat_id(label_id: str, repeat: int) -> str:
    return f"{label_id}-{repeat + 1}" if repeat else label_id


@dataclass(frozen=True, kw_only=True)
class Label(Request):
    rewards: Rewards = field(hash=False)  # the required ones come first

    @property
    def reward(self) -> float:
        return next(iter(self.rewards.values()))


class Score(NamedTuple):
    reward: float | Rewards
    notes: Mapping[str, Any] = {}  # kept with the label, such as a judge's reply


class Failure(NamedTuple):
    cause: str  # it holds no text of a response

    @classmethod
    def quoting(cls, words: str, error: object, requests: Iterable[Request]) -> "Failure":
        """Our `words`, and then what a scorer said on these requests."""
        cells = [request.cell for request in requests]
        if isinstance(error, BaseException):
            kind = type(error).__name__
            return cls(f"{words} {kind}{redacted(repr(error).removeprefix(kind), cells)}")
        return cls(f"{words}: {redacted(str(error), cells)}".removesuffix(": "))
