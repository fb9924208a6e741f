"""The result of `decide`."""

import html
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from ..amounts import bill_in_words, counted
from ..table.identity import Cell
from .agreement import Agreement
from .estimate import Estimate


@dataclass(frozen=True)
class Label:
    """A score that was paid for."""

    system: str  # that it was drawn for, or whose known reward it rechecks
    cell: Cell
    rewards: dict[str, float] = field(hash=False)  # the required ones come first
    round: int  # 0 for a recheck
    chance: float  # of its row being taken in one draw
    is_recheck: bool

    @property
    def reward(self) -> float:
        return next(iter(self.rewards.values()))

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


@dataclass(frozen=True)
class Check:
    """One requirement on one candidate, over all prompts or one segment. Figures are in the reward's own sign."""

    candidate: str
    reward: str
    segment: str | None
    margin: float | None  # the loss that is tolerated; None asks for a gain
    lower_is_better: bool
    verdict: str
    passed: bool | None  # None if it was still open when the loop stopped
    prompts: int
    rows_drawn: int
    rows_left: int  # with none, every response has its reward
    predicted: bool  # too few rows were drawn, so the figures are the network's
    # These are None while no reward is known. A segment has no means.
    difference: float | None
    interval: tuple[float, float] | None  # of the difference
    baseline_mean: float | None = None
    baseline_interval: tuple[float, float] | None = None
    candidate_mean: float | None = None
    candidate_interval: tuple[float, float] | None = None
    against: str | None = None  # in a project, the earlier baseline from which a tolerated loss is counted

    @property
    def asks(self) -> str:
        """The requirement in words."""
        improve, worsen, lose = ("fall", "rise", "rise by") if self.lower_is_better else ("rise", "fall", "lose")
        if self.segment is not None:
            return f"{self.reward} must not be shown to {worsen} in {self.segment}"
        if self.margin is None:
            return f"{self.reward} must {improve}"
        asked = f"may {lose} at most {self.margin:g}" if self.margin else f"must not {worsen}"
        return f"{self.reward} {asked}" if self.against is None else f"{self.reward} {asked} against {self.against}"

    @property
    def outcome(self) -> str:
        if self.passed is None:
            return "open"
        if self.passed:
            return "met"
        return "not met" if self.verdict == "worse" or not self.rows_left else "most likely not met"


class Change(NamedTuple):
    """A row on which both responses have a reward, and these differ."""

    reward: str
    is_gain: bool
    prompt: str
    baseline_response: str
    candidate_response: str
    baseline_reward: float
    candidate_reward: float


class ChangeCounts(NamedTuple):
    """Of the rows on which the two responses differ, and both have the reward."""

    compared: int
    gains: int
    losses: int


@dataclass(frozen=True)
class Repeats:
    """How far one system's runs of the same prompt differ, on the first reward."""

    prompts: int  # that have several scored runs
    share_between_runs: float | None  # of its rewards' variance, whose rest is between prompts; None with too few
    flaky: list[str]  # the ids of the prompts whose runs differ, or else their texts; the most varied come first


@dataclass(frozen=True)
class Preferences:
    """One candidate's comparisons with the baseline."""

    win_rate: float  # over all prompts, with a tie as half a win
    interval: tuple[float, float]
    # Of the rows that were drawn:
    wins: int
    ties: int
    losses: int
    identical: int  # further rows, on which both systems gave the same response, and which tie unasked
    first_chosen: float | None  # the share of the wins and losses that went to the response that was shown first

    def __str__(self) -> str:
        identical = f" On {counted(self.identical, 'more row')} the responses are identical, and tie."
        order = (
            "" if self.first_chosen is None else f" The response shown first won {self.first_chosen:.0%} of the time."
        )
        return (
            f"wins {self.win_rate:.0%} ({self.interval[0]:.0%} to {self.interval[1]:.0%}), "
            f"by {counted(self.wins, 'win')}, {counted(self.ties, 'tie')} and {counted(self.losses, 'loss')}."
            f"{identical if self.identical else ''}{order}"
        )


@dataclass(frozen=True)
class Decision:
    ship: str | None  # the best of the candidates that meet every requirement
    settled: bool  # False if the budget, the scorer, or raters who have yet to answer cut the loop short
    advice: str
    baseline: str
    verdicts: dict[str, str]  # "better", "worse" or "cannot tell"; with a margin, also "no worse"
    checks: list[Check]  # by candidate, from the best down
    estimates: dict[str, Estimate]  # of the first requirement's reward; none while the baseline has no rewards
    best: str  # the candidate with the highest estimate, whatever its verdict
    chance_best: dict[str, float]  # unlike the verdicts, these also rest on the network
    labels_used: int  # calls of the scorer, with rechecks, failures, and saved labels as they are used
    labels_in_full: int  # that scoring every open response would have taken
    labels_by_system: dict[str, int]  # without the rechecks
    labels_waiting: int  # asked for, and not yet told
    runs_used: int  # of the systems that are run on demand, with failures, and stored runs that were made for it
    runs_in_full: int  # that the full evaluation would have taken
    cost: float | None  # of those runs and labels; None where no call has a cost or a price
    cost_in_full: float | None  # at the mean cost of each kind of call
    budget: int | None
    level: float
    margin: float  # of the first requirement
    rounds: int
    scorer: str
    fault: str  # why the scorer and the log cannot be compared, if they cannot
    warnings: list[str]  # about the labels; each estimate has its own too
    repeats: dict[str, Repeats]  # by each system that has several runs of some prompts
    preferences: dict[str, Preferences]  # by candidate, where responses were compared
    agreement: Agreement | None  # between raters
    labels: list[Label] = field(repr=False)  # in the order bought, each with its round and its chance
    changes: dict[str, list[Change]] = field(repr=False)  # by candidate: the largest losses and gains
    change_counts: dict[str, dict[str, ChangeCounts]] = field(repr=False)  # by candidate and reward

    @property
    def directions(self) -> str:
        """Which way each reward was read, in words."""
        is_lower = {check.reward: check.lower_is_better for check in self.checks}
        return " ".join(f"For {name}, {'lower' if own else 'higher'} is better." for name, own in is_lower.items())

    def to_dict(self) -> dict[str, Any]:
        summary = {
            name: item for name, item in vars(self).items() if name not in ("labels", "changes", "change_counts")
        }
        estimates = {name: estimate.to_dict() for name, estimate in self.estimates.items()}
        return summary | {
            "checks": list(map(asdict, self.checks)),
            "estimates": estimates,
            "repeats": {name: asdict(own) for name, own in self.repeats.items()},
            "preferences": {name: asdict(own) for name, own in self.preferences.items()},
            "agreement": self.agreement and asdict(self.agreement),
        }

    @property
    def bill(self) -> str:
        """The runs and the money in words, where there are any."""
        return bill_in_words(self.runs_used, self.runs_in_full, self.cost, self.cost_in_full)

    def __str__(self) -> str:
        lines = [self.advice, self.directions]
        if self.labels_used or self.labels_in_full or not self.bill:
            lines.append(f"{self.labels_used:,} labels used; scoring everything would take {self.labels_in_full:,}")
        lines += map(str, filter(None, [self.bill, self.agreement]))
        for name, verdict in self.verdicts.items():
            chance = f", P(best) {self.chance_best[name]:.2f}" if len(self.verdicts) > 1 else ""
            lines.append(f"{name}: {verdict}{chance}")
            lines += [f"  {_in_words(check)}" for check in self.checks if check.candidate == name]
            lines += [f"  It {self.preferences[name]}"] if name in self.preferences else []
            if estimate := self.estimates.get(name):
                lines += [f"  {estimate.blind_spot}"] if estimate.blind_spot else []
                lines += [f"warning ({name}): {warning}" for warning in estimate.warnings]
        return "\n".join(lines + [f"warning: {warning}" for warning in self.warnings])

    def _repr_html_(self) -> str:
        return f"<pre style='white-space:pre-wrap'>{html.escape(str(self))}</pre>"


def _in_words(check: Check) -> str:
    if check.interval is None or check.difference is None:
        return f"{check.asks}: {check.outcome}"
    low, high = check.interval
    span = "predicted" if check.predicted else f"{low:+.3g} to {high:+.3g}"
    return f"{check.asks}: {check.outcome}, {check.difference:+.3g} ({span})"
