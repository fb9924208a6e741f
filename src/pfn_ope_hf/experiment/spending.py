"""What a decision has spent, beside what a full evaluation would have."""

from typing import NamedTuple

from .bill import SCORER
from .goal import Goal
from .runs import Runs


class Spending(NamedTuple):
    """The fields of a result with these names."""

    labels_used: int
    labels_in_full: int
    runs_used: int
    runs_in_full: int
    cost: float | None
    cost_in_full: float | None


def spending_of(goal: Goal, runs: Runs, labels: int, runs_score_themselves: bool) -> Spending:
    runs_in_full = goal.runs_in_full()
    labels_in_full = max(goal.labels_in_full() - runs_score_themselves * sum(runs_in_full.values()), 0)
    cost = runs.bill.spent if runs.bill.is_known else None
    in_full = cost_of(runs, runs_in_full, labels_in_full) if runs.bill.is_known else None
    return Spending(labels, labels_in_full, runs.made + runs.made_before, sum(runs_in_full.values()), cost, in_full)


def cost_of(runs: Runs, by_system: dict[str, int], labels: int) -> float:
    """At the mean cost so far of each kind of call."""
    counts: dict[str | None, int] = {SCORER: labels}
    return sum(count * (runs.bill.usual(callee) or 0) for callee, count in (counts | by_system).items())
