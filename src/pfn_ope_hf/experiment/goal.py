"""What the loop needs of its goal, which is a verdict or a ranking: which cells to label next, and when to stop."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from ..modeling.table import Floats
from ..table.table import Table
from .labels import Labels
from .question import Question
from .recheck import Noise

FIRST_LOOK, GROWTH = 10, 1.12  # rows of a system at its first look, and how each look grows on the one before
FEWEST_TO_PREDICT_AGAIN = 30  # known rewards. From there on, the network reads again whenever they have doubled.


class Draw(NamedTuple):
    """A cell that is to be labelled."""

    row: int
    column: int
    cell: int
    rewards: list[int]  # that it lacks
    chance: float  # of its row, in one draw
    drawn_for: int  # the column of the candidate whose draw this label records, or else the baseline's
    is_shown_second: bool = False  # in a comparison


Cost = Callable[[list[Draw]], int]  # the calls that draws take, where some may have been paid for already


class Goal:
    """Each candidate draws rows in an order that is fixed before any label. A place is a candidate's number, from 0."""

    def __init__(self, table: Table, question: Question) -> None:
        self.table, self.question, self.labels, self.rounds = table, question, Labels(table, question), 0
        self.noise: Sequence[Noise] = [Noise()] * len(question.rewards)  # of the scorer, by reward

    def next_round(self, remaining: float, cost: Cost | None = None) -> dict[int, int]:
        """By place, how many more rows to draw within the `remaining` labels. Empty when it is time to stop."""
        raise NotImplementedError

    def record(
        self, rows_drawn: Mapping[int, int], cells: Sequence[int], rewards: Floats, failed_runs: Sequence[int] = ()
    ) -> None:
        """Ends a round, in which each candidate drew so many rows. `rewards` is [R, cells], and NaN for a failure."""
        raise NotImplementedError

    def labels_in_full(self) -> int:
        """What scoring every response would take that has no score of its own."""
        raise NotImplementedError

    def _draws(self, place: int, skipped: int, count: int) -> list[Draw]:
        """Of a candidate's next rows."""
        raise NotImplementedError

    def draws(self, rows_drawn: Mapping[int, int]) -> list[Draw]:
        return [draw for place, count in rows_drawn.items() for draw in self._draws(place, 0, count)]

    def later_draws(self, rows_drawn: Mapping[int, int], count: int) -> list[Draw]:
        """About so many of those that follow this round's, if the same candidates go on."""
        draws = [self._draws(place, skipped, count) for place, skipped in rows_drawn.items()]
        return [draw for turn in zip_longest(*draws) for draw in turn if draw][:count]

    def runs_in_full(self) -> dict[str, int]:
        """By system, the runs that the full evaluation would take."""
        table, is_compared = self.table, self.table.is_compared
        rows = {column: table.systems[column].is_not_run & is_compared for column in self.question.columns(table)}
        return {
            self.question.name_of(table, column): len(np.unique(table.cells[own, column]))
            for column, own in rows.items()
            if own.any()
        }


def name_of_the_draws(fingerprints: Iterable[str], seed: int) -> str:
    """Other candidates get other draws, so that what earlier decisions have labelled has no bearing on this one's."""
    return hashlib.sha256(" ".join([str(seed), *sorted(set(fingerprints))]).encode()).hexdigest()


def lots_of(units: Iterable[str], draws_name: str) -> Floats:
    """Random, from 0 to 1. Candidates get the same lot on a prompt, and so share the baseline's labels."""
    turns, lots = Counter[str](), []
    for unit in units:
        turns[unit] += 1
        digest = hashlib.sha256(f"{draws_name} {turns[unit]} {unit}".encode(errors="replace")).digest()
        lots.append(int.from_bytes(digest[:6]) / 2**48)
    return np.array(lots)
