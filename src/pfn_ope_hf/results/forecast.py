"""The result of `decide --dry-run`."""

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from ..amounts import counted, money

POWER = 0.8  # with which a gain is said to be detected


class Week(NamedTuple):
    """One decision of a backtest."""

    candidate: str
    baseline: str
    labels: int  # with the rechecks
    ships: bool
    ships_in_full: bool  # by scoring every response
    difference: float  # on all of the prompts
    runs: int = 0  # where the systems are run on demand


class Scenario(NamedTuple):
    """The mean cost of a decision in which the candidates gain so much."""

    name: str
    gain: float | None  # in the first reward; None for the most that it can take, or where nothing gives a scale
    labels: int
    runs: int
    cost: float | None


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
    scenarios: list[Scenario]  # "no gain", "a small gain", "a large gain" and "at most"
    runs_in_full: int  # of the systems that are run on demand
    is_cheaper_to_run_first: bool  # every response, so that the model can read them all
    backtest: list[Week] = field(default_factory=list)  # of the systems that are scored in full; the log comes last
    backtest_prompts: int = 0

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {name: [one._asdict() for one in vars(self)[name]] for name in ("backtest", "scenarios")}

    def __str__(self) -> str:
        gain = f"{self.detectable_deviations:.2g} standard deviations"
        gain = gain if self.detectable_gain is None else f"{self.detectable_gain:.2g} ({gain})"
        in_full = _counts(self.labels_in_full, self.runs_in_full)
        lines = [f"A full evaluation would take {in_full}. This decision should take:"]
        for one in self.scenarios:
            size = f" ({one.gain:.2g})" if one.gain else ""
            cost = "" if one.cost is None else f", for {money(one.cost)}"
            lines.append(f"  {one.name}{size}: {_counts(one.labels, one.runs)}{cost}")
        if not self.runs_in_full:
            lines.append(
                f"Expect about {self.labels:,} labels for these responses (four times in five, "
                f"{self.labels_range[0]:,} to {self.labels_range[1]:,}). The chance of a ship is about "
                f"{min(max(self.chance_to_ship, 0.01), 0.99):.0%}."
            )
        if self.is_cheaper_to_run_first:
            lines.append(
                "Runs cost so little beside labels that it is cheaper to run everything first, and pass the file."
            )
        if self.detectable_deviations:
            lines.append(
                f"With every response scored, {self.prompts:,} prompts show a gain of {gain} {POWER:.0%} of the time."
            )
        return "\n".join([*lines, *self._backtest_lines()])

    def _backtest_lines(self) -> list[str]:
        if not self.backtest:
            return []
        noun = "runs" if any(week.runs for week in self.backtest) else "labels"
        used = sum(week.runs or week.labels for week in self.backtest)
        in_full = len(self.backtest) * self.backtest_prompts
        changed = [week for week in self.backtest if week.ships != week.ships_in_full]
        lines = [
            f"Backtest: your {counted(len(self.backtest), 'past release')} would have taken {used:,} of "
            f"{in_full:,} {noun} ({used / in_full:.0%}), and {counted(len(changed), 'verdict')} would have changed."
        ]
        for week in self.backtest:
            verdict, in_full_would = ("ship", "not ship it") if week.ships else ("keep", "ship it")
            note = f"; scoring everything would {in_full_would}" if week in changed else ""
            lines.append(
                f"  {week.candidate} against {week.baseline}: {verdict}, {week.runs or week.labels:,} {noun}{note}"
            )
        return lines


def _counts(labels: int, runs: int) -> str:
    if runs and labels:
        return f"{counted(runs, 'run')} and {counted(labels, 'label')}"
    return counted(runs, "run") if runs else counted(labels, "label")
