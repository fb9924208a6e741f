"""What the loop knows beside its goal, for a result."""

from collections.abc import Mapping
from typing import NamedTuple

from ..amounts import counted
from ..results.agreement import Agreement
from ..results.decision import Label
from .spending import Spending

KEEPS_FAILING = "Undecided: the scorer keeps failing, so mend it and run this again."


class Progress(NamedTuple):
    is_barred: bool  # from any verdict
    fault: str
    scorer: str
    labels: list[Label]
    spending: Spending
    waiting: int
    is_down: bool
    is_capped: bool
    warnings: list[str]
    agreement: Agreement | None
    was_shown_second: Mapping[str, bool]  # by a comparison's id

    @property
    def hindrance(self) -> str:
        """What has cut the loop short, as advice. Empty if nothing has but perhaps the budget."""
        if self.fault:
            return f"Undecided: {self.fault}."
        if self.is_down:
            return KEEPS_FAILING
        if self.is_capped:
            return "Undecided: a further call could pass the cap on the cost, so raise it."
        if self.waiting:
            return f"Waiting: {counted(self.waiting, 'response has', 'responses have')} yet to be scored."
        if self.is_barred:
            return "Undecided: the budget ended before the known rewards were confirmed or replaced, so raise it."
        return ""
