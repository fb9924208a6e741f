"""The result of `decide --dry-run`."""

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

POWER = 0.8  # with which a gain is said to be detected


class Week(NamedTuple):
    """One decision of a backtest."""

    candidate: str
    baseline: str
    labels: int  # with the rechecks
    ships: bool
    ships_in_full: bool  # by scoring every response
    difference: float  # on all of the prompts


@dataclass(frozen=True)
class Forecast:
    labels: int  # typical, with the rechecks
    labels_range: tuple[int, int]  # holds four runs in five
    labels_in_full: int  # that scoring every open response would take
    chance_to_ship: float
    prompts: int
    # The gain in the first reward that scoring everything shows four times in five; None if nothing gives a scale.
    detectable_gain: float | None
    detectable_deviations: float  # the same in the reward's standard deviations
    backtest: list[Week] = field(default_factory=list)  # of the systems that are scored in full; the log comes last
    backtest_prompts: int = 0

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"backtest": [week._asdict() for week in self.backtest]}

    def __str__(self) -> str:
        gain = f"{self.detectable_deviations:.2g} standard deviations"
        gain = gain if self.detectable_gain is None else f"{self.detectable_gain:.2g} ({gain})"
        lines = [
            f"Expect about {self.labels:,} labels (four times in five, {self.labels_range[0]:,} to "
            f"{self.labels_range[1]:,}), where scoring everything would take {self.labels_in_full:,}.",
            f"The chance of a ship is about {min(max(self.chance_to_ship, 0.01), 0.99):.0%}.",
        ]
        if self.detectable_deviations:
            lines.append(
                f"With every response scored, {self.prompts:,} prompts show a gain of {gain} {POWER:.0%} of the time."
            )
        return "\n".join([*lines, *self._backtest_lines()])

    def _backtest_lines(self) -> list[str]:
        if not self.backtest:
            return []
        used, in_full = sum(week.labels for week in self.backtest), len(self.backtest) * self.backtest_prompts
        changed = [week for week in self.backtest if week.ships != week.ships_in_full]
        lines = [
            f"Backtest: your {len(self.backtest)} past release(s) would have taken {used:,} of {in_full:,} labels "
            f"({used / in_full:.0%}), and {len(changed) or 'no'} verdict(s) would have changed."
        ]
        for week in self.backtest:
            note = f"; scoring everything would {'not ' * week.ships}ship it" * (week in changed)
            verdict = "ship" if week.ships else "keep"
            lines.append(f"  {week.candidate} against {week.baseline}: {verdict}, {week.labels:,} labels{note}")
        return lines
