"""The numbers and sentences of a decision, which all of its outputs share."""

from collections import defaultdict

from ..amounts import counted
from ..readers.records import show
from ..results.decision import Check, Decision
from . import wording
from .comparison import Comparison
from .wording import number, one_line, percent

STATES = {True: "passed", False: "failed", None: "undecided"}  # by `Check.passed`
_MOST_CHANCES = _MOST_FLAKY = 3
_FINEST = 1e-4  # of a figure's size: an end of an interval that is nearer than this to the margin is shown on it


def by_candidate(decision: Decision) -> dict[str, list[Check]]:
    """The one that ships comes first, and then the rest from the best down."""
    checks = defaultdict(list)
    for check in sorted(decision.checks, key=lambda check: check.candidate != decision.ship):
        checks[check.candidate].append(check)
    return checks


def check_figures(check: Check) -> dict[str, str]:
    """An interval is shown only where it rests on labels, and with the digits that tell its ends from the margin."""
    counts = {"prompts": f"{check.prompts:,}", "drawn": f"{check.rows_drawn:,}" if check.rows_left else "all"}
    if check.interval is None or check.difference is None:
        return {"baseline": "", "candidate": "", "difference": "", "interval": ""} | counts
    (low, high), least = check.interval, (check.margin or 0) * (1 if check.lower_is_better else -1)
    width, nearest = high - low, min(abs(low - least), abs(high - least))
    fine = min(width, 10 * nearest) if nearest > _FINEST * width else width
    means = [("" if mean is None else number(mean, width)) for mean in (check.baseline_mean, check.candidate_mean)]
    interval = " to ".join(number(end, fine, "+") for end in check.interval) if width else "exact"
    return {
        "baseline": means[0],
        "candidate": means[1],
        "difference": number(check.difference, width, "+"),
        "interval": "predicted" if check.predicted else interval,
    } | counts


def test_line(comparison: Comparison) -> str:
    assert comparison.decision
    candidates, tail = len(comparison.decision.verdicts), 100 * (1 - comparison.decision.level) / 2
    over = f", shared by the {candidates} candidates" if candidates > 1 else ""
    test = f"a paired t-test with every response scored, one-sided at {tail:.3g}%{over}"
    if comparison.question.scope == "prompts":
        test = "the mean reward on these prompts, with every response scored"
    return f"The verdict is that of {test}. {comparison.decision.directions}"


def spending_line(decision: Decision) -> str:
    of = "" if decision.budget is None else f" of {decision.budget:,}"
    line = f"{decision.labels_used:,}{of} labels were used, in {counted(decision.rounds, 'round')}"
    if rechecks := sum(label.is_recheck for label in decision.labels):
        line += f" and {counted(min(rechecks, decision.labels_used), 'recheck')}"
    line += f", where scoring everything would take {decision.labels_in_full:,}."
    if decision.bill:
        line = f"{line} {decision.bill}" if decision.labels_in_full or decision.labels_used else decision.bill
    if len(decision.verdicts) > 1:
        chances = sorted(decision.chance_best.items(), key=lambda item: -item[1])[:_MOST_CHANCES]
        line += (
            f" The chance of the highest mean: {', '.join(f'{name} {percent(chance)}' for name, chance in chances)}."
        )
    return one_line(line)


def repeats_lines(decision: Decision, names_prompts: bool = True) -> list[str]:
    lines = []
    for name, own in decision.repeats.items():
        examples = ", ".join(show(prompt) for prompt in own.flaky[:_MOST_FLAKY] if names_prompts)
        such_as = f", such as {examples}" if examples else ""
        noise = "too few prompts have been run twice to say how much"
        noise = noise if own.share_between_runs is None else f"{own.share_between_runs:.0%}"
        lines.append(
            f"{name}: {noise} of the variance is between runs of one prompt. {len(own.flaky):,} of the {own.prompts:,} "
            f"prompts with several scored runs are flaky{such_as}."
        )
    return lines


def preference_lines(decision: Decision) -> list[str]:
    """With the raters' agreement."""
    return [
        *(f"{name} {own}" for name, own in decision.preferences.items()),
        *map(str, filter(None, [decision.agreement])),
    ]


def changes_line(decision: Decision, name: str) -> str:
    counts = decision.change_counts[name]
    return " ".join(
        f"{f'On {reward}, of' if len(counts) > 1 else 'Of'} {counted(own.compared, 'changed response')} "
        f"with both scores, {own.gains:,} improved and {own.losses:,} got worse."
        for reward, own in counts.items()
    )


def labels_line(comparison: Comparison) -> str:
    decision = comparison.decision
    assert decision
    names = {decision.baseline: comparison.baseline.name} | {name: name for name in decision.verdicts}
    counts = [f"{shown} {decision.labels_by_system.get(name, 0):,}" for name, shown in names.items()]
    return ", ".join([*counts, f"rechecks {sum(label.is_recheck for label in decision.labels):,}"])


def shipped_blind_spot(decision: Decision, name: str | None) -> str:
    """What the labels could have missed of the candidate that ships."""
    return decision.estimates[name].blind_spot if name == decision.ship and name in decision.estimates else ""


def all_warnings(comparison: Comparison) -> list[tuple[str, str]]:
    """(whom it concerns, warning)."""
    own = [warning for section in comparison.sections for warning in wording.section_warnings(section)]
    return [*(("", warning) for warning in comparison.warnings), *own]
