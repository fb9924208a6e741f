"""A project over time: each system's score, the decisions, and the labels that were spent and saved."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from ..amounts import money
from ..readers.records import show_all
from ..storage.labels import PAID, PREFERENCE
from ..storage.runs import read_runs
from ..warning_codes import Code
from .contents import Contents
from .findings import Findings
from .journal import RUNS

SUMMARY_VERSION = 1


@dataclass(frozen=True)
class SystemScore:
    value: float
    interval: tuple[float, float] | None  # None where every response came with its reward


@dataclass(frozen=True)
class SystemSummary:
    name: str
    added: str  # the date
    role: str  # "baseline", "former baseline", "not shipped", "passed" or "not decided"
    prompts: int
    means: dict[str, SystemScore]  # by reward: that of its file, or else a decision's estimate
    labels: int  # that were bought for it, without rechecks


@dataclass(frozen=True)
class DecisionSummary:
    date: str
    baseline: str
    candidates: list[str]
    ship: str | None
    settled: bool
    advice: str
    scorer: str
    labels: int  # with the rechecks
    labels_in_full: int  # that scoring everything would have added that week
    runs: int  # with those that completed its winner
    runs_in_full: int
    cost: float | None
    cost_in_full: float | None


@dataclass(frozen=True)
class Summary:
    folder: str
    baseline: str
    systems: list[SystemSummary]
    decisions: list[DecisionSummary]  # one that was run again stands once
    retired_prompts: int
    labels_spent: int
    labels_in_full: int  # that scoring every response of the decided systems would have taken
    runs_spent: int
    runs_in_full: int
    cost: float | None  # of the runs and labels whose cost is known
    cost_in_full: float | None
    warnings: list[str]

    @property
    def rewards(self) -> list[str]:
        return list(dict.fromkeys(reward for system in self.systems for reward in system.means))

    def to_dict(self) -> dict[str, Any]:
        return {"summary_version": SUMMARY_VERSION} | asdict(self)

    def spending(self) -> str:
        parts = [(self.runs_spent, self.runs_in_full, "runs were made", "running")] if self.runs_in_full else []
        if self.labels_spent or self.labels_in_full or not parts:
            parts.append((self.labels_spent, self.labels_in_full, "labels were spent", "scoring"))
        lines = [
            f"{spent:,} {words}, where {doing} everything would have taken {in_full:,}: "
            f"{max(in_full - spent, 0):,} saved ({max(1 - spent / in_full, 0):.0%})."
            if in_full
            else f"{spent:,} {words}."
            for spent, in_full, words, doing in parts
        ]
        if self.cost is not None:
            saved = max((self.cost_in_full or 0) - self.cost, 0)
            lines.append(f"They cost {money(self.cost)}, and about {money(saved)} was saved.")
        return " ".join(lines)


def summarise(contents: Contents) -> Summary:
    bought = {(file, line["label_id"]): line for file, line in contents.labels()}
    by_decision = Counter(_decision_of(file) for file, _ in bought)
    by_decision.update({_decision_of(file): count for file, count in contents.lost_labels().items()})
    by_system = Counter(line.get("system") for line in bought.values() if not line.get("recheck"))
    paid = defaultdict(list)
    for file, line in ((file, line) for file, line in contents.labels() if PAID in line):
        paid[_decision_of(file)].append(line[PAID])
    latest, decisions, counted = contents.latest_runs, [], set[str]()
    for event in latest:
        one = event["decision"]
        in_full = sum(count for name, count in one["unscored"].items() if name not in counted)
        counted |= one["unscored"].keys()  # scoring everything would have paid for each system once
        about = one["baseline"], list(one["verdicts"]), one["ship"], one["settled"], one["advice"], one["scorer"]
        name, runs = _decision_of(event["labels"]), read_runs([contents.folder / RUNS / event["labels"]])
        costs = [*paid[name], *(stored.run.cost for stored in runs.values() if stored.run.cost is not None)]
        bill = len(runs), one.get("runs_in_full", 0), sum(costs) if costs else None, one.get("cost_in_full")
        decisions.append(DecisionSummary(event["time"][:10], *about, by_decision[name], in_full, *bill))
    estimates = _estimates([event["decision"] for event in latest])
    findings = {reward: Findings(contents.decisions, reward) for reward in contents.rewards}
    systems = [
        SystemSummary(
            name=name,
            added=additions[0]["time"][:10],
            role=_role(name, contents, decisions),
            prompts=sum(event["prompts"] for event in additions),
            means=_means(contents, name, estimates[name], findings),
            labels=by_system[name],
        )
        for name, additions in contents.additions.items()
    ]
    priced = [decision for decision in decisions if decision.cost is not None]
    return Summary(
        folder=str(contents.folder),
        baseline=contents.baseline,
        systems=systems,
        decisions=decisions,
        retired_prompts=len(contents.retired),
        labels_spent=by_decision.total(),
        labels_in_full=sum(decision.labels_in_full for decision in decisions),
        runs_spent=len(read_runs(contents.run_files())),
        runs_in_full=sum(decision.runs_in_full for decision in decisions),
        cost=sum(decision.cost or 0 for decision in priced) if priced else None,
        cost_in_full=sum(decision.cost_in_full or 0 for decision in priced) if priced else None,
        warnings=[*contents.warnings(), *_about_set_aside(contents, findings)],
    )


def _decision_of(labels_file: str) -> str:
    """A decision has a file for each of its stages."""
    return labels_file.removesuffix(".jsonl").partition("-")[0]


def _about_set_aside(contents: Contents, findings: dict[str, Findings]) -> Iterator[str]:
    for reward, own in findings.items():
        added = (event for events in contents.additions.values() for event in events if reward in event["rewards"])
        if names := {
            one["system"]: None for one in added if own.decision_that_set_aside(one["file"], one["system"]) is not None
        }:
            yield Code.SCORER_CHANGED.warning(
                f"rechecks contradicted the {reward!r} in the files of {show_all(list(names))}, so it is not shown. It "
                "is kept, and counts again if the scorer gives it again."
            )


def _estimates(decisions: list[dict[str, Any]]) -> dict[str, dict[str, SystemScore]]:
    """By system and reward: of those that rest on labels, the one with the narrowest interval."""
    found: dict[str, dict[str, SystemScore]] = defaultdict(dict)
    for decision in decisions:
        # A win rate is of a pair, and no system's own score.
        checks = (
            one for one in decision["checks"] if not (decision.get("preferences") and one["reward"] == PREFERENCE)
        )
        for check in (check for check in checks if check["baseline_interval"] and not check["predicted"]):
            for side, name in (
                ("baseline", check.get("against") or decision["baseline"]),
                ("candidate", check["candidate"]),
            ):
                low, high = check[f"{side}_interval"]
                mean = SystemScore(check[f"{side}_mean"], (low, high))
                found[name][check["reward"]] = min(mean, found[name].get(check["reward"], mean), key=_width)
    return found


def _width(mean: SystemScore) -> float:
    return mean.interval[1] - mean.interval[0] if mean.interval else 0.0


def _means(
    contents: Contents, name: str, estimates: dict[str, SystemScore], findings: dict[str, Findings]
) -> dict[str, SystemScore]:
    """Some of a system's rewards are no sample of the rest, so only a file that scores all of its responses counts."""
    prompts = sum(event["prompts"] for event in contents.additions[name])
    given = {
        reward: SystemScore(found["mean"], None)
        for event in contents.additions[name]
        for reward, found in event["rewards"].items()
        if found["count"] == event["responses"] >= prompts
        and findings[reward].decision_that_set_aside(event["file"], name) is None
    }
    return given | {reward: mean for reward, mean in estimates.items() if reward not in given}


def _role(name: str, contents: Contents, decisions: list[DecisionSummary]) -> str:
    if name == contents.baseline:
        return "baseline"
    if name in contents.former_baselines:
        return "former baseline"
    own = [decision for decision in decisions if name in decision.candidates and (decision.settled or decision.ship)]
    return "not decided" if not own else "passed" if own[-1].ship == name else "not shipped"
