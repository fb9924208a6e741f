"""What an experiment asks for, and what it is told."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from ..storage.labels import Rewards
from ..table.identity import Cell, is_not_run, repeat_id, write_draw
from .redaction import redacted

SCORE, RUN, COMPARE = "score", "run", "compare"  # the kinds of request


@dataclass(frozen=True)
class Request:
    """A response that is to be scored, two that are to be compared, or a prompt that a system is to be run on."""

    system: str  # that it was drawn for, or whose known reward is rechecked
    cell: Cell
    round: int  # 0 before the candidates' first
    chance: float  # of its row being taken in one draw
    drawn_for: str = ""  # that system's fingerprint; empty for a recheck
    repeat: int = 0  # how many scores of this cell came before
    needs: tuple[str, ...] = ()  # the rewards that it lacks
    is_shown_second: bool = False  # in a comparison, whether the system's response comes after the baseline's

    @property
    def kind(self) -> str:
        return COMPARE if self.cell.opponent is not None else RUN if is_not_run(self.cell.response) else SCORE

    @property
    def as_shown(self) -> Cell:
        """With the first response of a comparison as its `response`."""
        case, response, opponent = self.cell
        return Cell(case, opponent, response) if self.is_shown_second and opponent is not None else self.cell

    @property
    def shown_id(self) -> str:
        """What raters know it by. It fixes the order of a comparison, and does not tell it."""
        return repeat_id(self.as_shown.id, self.repeat) if self.is_shown_second else self.id

    @property
    def first(self) -> str:
        """Of a comparison's two responses, which are in a random order."""
        return self.as_shown.response

    @property
    def second(self) -> str:
        return self.as_shown.opponent or ""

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
    def prompt(self) -> str:
        """A run on a prompt that has no text gets its id."""
        return self.cell.case.prompt or (self.cell.case.id if self.kind == RUN else "")

    @property
    def response(self) -> str:
        """Empty for a run."""
        return "" if self.kind == RUN else self.cell.response

    @property
    def row(self) -> dict[str, Any]:
        """The case's other fields, such as its reference, as a scorer gets them."""
        return self.cell.case.row


class Score(NamedTuple):
    reward: float | Rewards
    notes: Mapping[str, Any] = {}  # kept with the label, such as a judge's reply
    cost: float | None = None


class Failure(NamedTuple):
    cause: str  # it holds no text of a response
    cost: float | None = None

    @classmethod
    def quoting(cls, words: str, error: object, requests: Iterable[Request]) -> "Failure":
        """Our `words`, and then what a scorer said on these requests."""
        cells = [request.cell for request in requests]
        if isinstance(error, BaseException):
            kind = type(error).__name__
            return cls(f"{words} {kind}{redacted(repr(error).removeprefix(kind), cells)}")
        return cls(f"{words}: {redacted(str(error), cells)}".removesuffix(": "))


ONLY_COMPARES = Failure("it only compares, and another reward is lacking. Give every file that column")


def as_outcome(result: Any, requests: Sequence[Request]) -> Score | Failure:
    """Of what a scorer returned or raised: a number, or a dict of them. Other items are passed over."""

    def number(item: Any) -> float:
        try:
            return float(item)
        except (TypeError, ValueError, OverflowError):
            return math.nan

    if isinstance(result, Score | Failure):
        return result
    if isinstance(result, BaseException):
        return Failure.quoting("it raised", result, requests)
    if isinstance(result, Mapping):
        return Score({str(name): number(item) for name, item in result.items() if not math.isnan(number(item))})
    if math.isnan(number(result)):
        return Failure.quoting("it returned no number", repr(result), requests)
    return Score(number(result))
