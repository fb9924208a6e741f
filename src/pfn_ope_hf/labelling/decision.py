"""The result of `decide`, and its sentence of advice."""

import html
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..result.estimate import Estimate
from ..result.verdicts import BETTER, GOOD_ENOUGH, WORSE
from .requests import Label


@dataclass(frozen=True)
class Decision:
    estimates: dict[str, Estimate]  # their intervals hold together, and at whichever round the loop stopped
    verdicts: dict[str, str]  # "better", "worse" or "cannot tell"; with a margin, also "no worse"
    best: str  # the candidate with the highest estimate, whatever its verdict
    chance_best: dict[str, float]  # unlike the verdicts, these also rest on the network
    ship: str | None  # the best of those that are shown to be good enough
    settled: bool  # False if the budget, the scorer, or raters who have yet to answer cut the loop short
    labels_used: int  # calls of the scorer, with rechecks, failures, and saved labels as they are used
    labels_waiting: int  # for raters
    budget: int
    margin: float
    rounds: int
    advice: str
    fault: str  # why the scorer and the log cannot be compared, if they cannot
    warnings: list[str]  # about the labels; each estimate has its own too
    labels: list[Label] = field(repr=False)  # in the order bought, each with its round and its chance

    def to_dict(self) -> dict[str, Any]:
        summary = {name: item for name, item in vars(self).items() if name not in ("estimates", "labels")}
        return summary | {"estimates": {name: estimate.to_dict() for name, estimate in self.estimates.items()}}

    def __str__(self) -> str:
        lines = [self.advice, f"{self.labels_used:,} of {self.budget:,} labels used"]
        for name, estimate in self.estimates.items():
            low, high = estimate.difference_interval
            figures = f"{estimate.difference:+.3g} ({low:+.3g} to {high:+.3g})"
            lines.append(f"{name}: {self.verdicts[name]}, {figures}, P(best) {self.chance_best[name]:.2f}")
            lines += [f"  {estimate.blind_spot}"] if estimate.blind_spot else []
            lines += [f"warning ({name}): {warning}" for warning in estimate.warnings]
        return "\n".join(lines + [f"warning: {warning}" for warning in self.warnings])

    def _repr_html_(self) -> str:
        return f"<pre style='white-space:pre-wrap'>{html.escape(str(self))}</pre>"


def advise(verdicts: Mapping[str, str], chance_best: Mapping[str, float], ship: str | None, can_go_on: bool) -> str:
    """`verdicts` run from the best candidate down. `can_go_on` says that an undecided one has responses to draw."""
    if ship is not None:
        shown = "better than the log" if verdicts[ship] == BETTER else "no worse than the log by more than the margin"
        chance = min(chance_best[ship], 0.99)
        race = f", and the best of the {len(verdicts)} with a chance of {chance:.0%}" if len(verdicts) > 1 else ""
        return f"Ship {ship}: it is {shown}{race}."
    undecided = [name for name, verdict in verdicts.items() if verdict not in (WORSE, *GOOD_ENOUGH)]
    if not undecided:
        return f"Keep the logged system: {'every' if len(verdicts) > 1 else 'the'} candidate is worse."
    if can_go_on:
        return f"Undecided: keep the logged system, or raise the budget to settle {undecided[0]}."
    return f"Undecided: more labels cannot settle {undecided[0]}, so add prompts, or state a margin that you can bear."
