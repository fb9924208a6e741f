"""The result of `rank`."""

import html
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ..amounts import bill_in_words
from .agreement import Agreement
from .decision import Label

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class RankedSystem:
    """One system's line of the leaderboard, in the reward's own sign."""

    system: str
    mean: float
    interval: tuple[float, float]
    chance_best: float  # that scoring every response would put it first
    not_told_apart: list[str]  # the systems from which its difference has an interval that holds 0
    labels: int  # that were bought for it. Identical responses share one.
    rows_drawn: int
    rows_left: int  # with none, every response has its reward


@dataclass(frozen=True)
class Ranking:
    entries: list[RankedSystem]  # from the best down
    settled: bool  # False if the budget, the scorer, or raters who have yet to answer cut the loop short
    advice: str
    reward: str
    lower_is_better: bool
    top: int | None  # how many of the best were asked for; None for the whole order
    prompts: int  # that the systems share
    # These are as in a `Decision`.
    labels_used: int
    labels_in_full: int
    labels_waiting: int
    runs_used: int
    runs_in_full: int
    cost: float | None
    cost_in_full: float | None
    budget: int | None
    level: float
    scope: str
    scorer: str
    fault: str
    warnings: list[str]
    agreement: Agreement | None
    labels: list[Label] = field(repr=False)

    @property
    def best(self) -> str:
        return self.entries[0].system

    @property
    def order(self) -> list[str]:
        return [entry.system for entry in self.entries]

    @property
    def spending(self) -> str:
        labels = f"{self.labels_used:,} labels were used, where scoring everything would take {self.labels_in_full:,}."
        bill = bill_in_words(self.runs_used, self.runs_in_full, self.cost, self.cost_in_full)
        return f"{labels} {bill}".strip() if self.labels_used or not bill else bill

    def with_warnings(self, earlier: list[str]) -> "Ranking":
        return replace(self, warnings=list(dict.fromkeys([*earlier, *self.warnings])))

    def to_dict(self) -> dict[str, Any]:
        return {"best": self.best, "order": self.order} | {
            **{name: item for name, item in vars(self).items() if name != "labels"},
            "entries": list(map(asdict, self.entries)),
            "agreement": self.agreement and asdict(self.agreement),
        }

    def to_frame(self) -> "pd.DataFrame":
        """A row for each system, with the interval as `low` and `high`."""
        import pandas as pd

        frame = pd.DataFrame(map(asdict, self.entries))
        frame.insert(0, "rank", range(1, len(frame) + 1))
        for place, (end, values) in enumerate(
            zip(("low", "high"), zip(*frame.pop("interval"), strict=True), strict=True)
        ):
            frame.insert(3 + place, end, values)
        return frame

    def __str__(self) -> str:
        lines = [self.advice, f"For {self.reward}, {'lower' if self.lower_is_better else 'higher'} is better."]
        lines += [
            f"{rank}. {one.system}: {one.mean:.3g} ({one.interval[0]:.3g} to {one.interval[1]:.3g}), "
            f"P(best) {one.chance_best:.2f}"
            for rank, one in enumerate(self.entries, 1)
        ]
        lines += map(str, filter(None, [self.spending, self.agreement]))
        return "\n".join(lines + [f"warning: {warning}" for warning in self.warnings])

    def _repr_html_(self) -> str:
        return f"<pre style='white-space:pre-wrap'>{html.escape(str(self))}</pre>"
