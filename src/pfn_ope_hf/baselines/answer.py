"""What every estimator returns, and how one says that it cannot run."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..modeling.table import CANDIDATE, LOG, Floats, Table


@dataclass(frozen=True)
class Answer:
    value: float
    difference: float
    interval: tuple[float, float] | None = None
    difference_interval: tuple[float, float] | None = None
    prob_better: float | None = None
    warned: bool | None = None  # that the candidate is unlike every scored system
    rewards: Floats | None = field(default=None, repr=False, compare=False)  # the candidate's, predicted for each row


Baseline = Callable[[Table, float], Answer]  # from a table and the level of the interval


class NotRun(Exception):
    """The estimator lacks a package, weights or an input. The message says which."""


def point(table: Table, value: float, interval: tuple[float, float] | None = None) -> Answer:
    return Answer(float(value), float(value - table.scored_mean(LOG)), interval)


def scored_mean(table: Table, level: float = 0.9) -> Answer:
    """The mean of all rewards of the log and the history. A gain is measured against it."""
    return point(table, table.without_rewards(CANDIDATE).offset_and_scale()[0])
