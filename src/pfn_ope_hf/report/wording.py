"""The numbers and sentences that the terminal and the page share."""

import math
import re
from typing import TYPE_CHECKING

from ..amounts import counted

if TYPE_CHECKING:
    from ..results.gate import GateCheck
    from .comparison import Comparison, Finding, Section

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: object) -> str:
    """Text with its control characters spelled out, so that it cannot steer a terminal or reorder a line."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def one_line(text: object) -> str:
    return visible(text).replace("\n", "\\n").replace("\t", " ")


def number(value: float, width: float, sign: str = "") -> str:
    """A number with the digits that an interval of this width supports."""
    if width <= 0:
        return f"{value:{sign}.4g}"
    places = 1 - math.floor(math.log10(width))
    if -6 < places < 7:
        return f"{value:{sign}z.{max(places, 0)}f}"
    digits = places + math.floor(math.log10(abs(value) or width))
    return f"{value:{sign}z.{min(max(digits, 1), 15)}e}"


def verdict_words(finding: "Finding") -> str:
    """Without labels, it is worded as a prediction."""
    is_prediction = finding.estimate.predicted and finding.verdict in ("better", "worse")
    return f"predicted {finding.verdict}" if is_prediction else finding.verdict


def heading(comparison: "Comparison", section: "Section") -> str:
    segment = comparison.logs[0].columns.get("segment")
    where = "" if section.segment is None else f" where {segment} is {section.segment}"
    direction = "lower" if section.sign < 0 else "higher"
    scope = ", on these prompts only" if comparison.question.scope == "prompts" else ""
    return one_line(f"{section.reward}{where}, against {comparison.baseline.name} ({direction} is better){scope}")


def headline(comparison: "Comparison") -> tuple[str, str]:
    """The one thing to know, and whether that is good news: "passed", "failed" or "undecided"."""
    if comparison.gate:
        return gate_line(comparison), comparison.outcome
    whole = [section for section in comparison.sections if section.segment is None]
    sentences, states = zip(*map(_outcome, whole), strict=True)
    if len(whole) > 1:
        sentences = tuple(f"{section.reward}: {sentence}" for section, sentence in zip(whole, sentences, strict=True))
    return " ".join(sentences), states[0] if len(set(states)) == 1 else "undecided"


def _outcome(section: "Section") -> tuple[str, str]:
    whom = section.findings[0].name if len(section.findings) == 1 else None
    if better := [finding for finding in section.best_first if finding.verdict == "better"]:
        if better[0].estimate.predicted:
            return f"{better[0].name} is predicted to be better than the log. Confirm it with labels.", "undecided"
        return f"{better[0].name} is better than the log.", "passed"
    if all(finding.verdict == "worse" for finding in section.findings):
        predicted = "predicted to be " if any(finding.estimate.predicted for finding in section.findings) else ""
        return f"{whom or 'Every candidate'} is {predicted}worse than the log.", "failed"
    return f"Cannot tell whether {whom or 'any candidate'} is better than the log.", "undecided"


def history_line(comparison: "Comparison") -> str:
    """What was read of the history. Empty without one."""
    if not (history := comparison.history):
        return ""
    fewest, most = (extreme(past.prompts for past in history) for extreme in (min, max))
    prompts = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    line = f"History: {counted(len(history), 'past system')}, on {prompts} of the log's prompts."
    if comparison.decision and (elsewhere := sum(past.scored_elsewhere for past in history)):
        line += f" {elsewhere:,} of their scores are on other prompts, and only teach the model."
    elif unused := sum(past.unused_rows for past in history):
        line += f" {unused:,} of their rows are not used: the log lacks their prompt, or they repeat a scored one."
    return line


def finding_figures(section: "Section", finding: "Finding") -> dict[str, str]:
    """A finding's numbers, to the place that the narrowest interval beside them supports."""
    spans = [
        span for other in section.findings for span in (other.estimate.interval, other.estimate.difference_interval)
    ]
    widths = [high - low for low, high in spans]
    width = max(min(filter(None, widths), default=0), max(widths) / 100)
    estimate = finding.estimate
    # A verdict may be withheld for want of labels, or to keep the level over several candidates.
    is_withheld = finding.verdict == "cannot tell" and abs(2 * estimate.prob_better - 1) > estimate.level
    return {
        "verdict": verdict_words(finding),
        "value": number(estimate.value, width),
        "interval": " to ".join(number(bound, width) for bound in estimate.interval),
        "difference": number(estimate.difference, width, "+"),
        "difference_interval": " to ".join(number(bound, width, "+") for bound in estimate.difference_interval),
        "logged_mean": number(estimate.logged_mean, width),
        "chance": "-" if is_withheld else percent(estimate.prob_better),
        "prompts": f"{estimate.n:,}",
        "labelled": f"{estimate.n_labelled:,}",
    }


def section_warnings(section: "Section") -> list[tuple[str, str]]:
    """(whom it concerns, warning), with one that every candidate has given once."""
    concerned: dict[str, list[str]] = {}
    for finding in section.best_first:
        for warning in finding.estimate.warnings:
            concerned.setdefault(warning, []).append(finding.name)
    everyone = len(section.findings)
    return [("" if len(names) == everyone else ", ".join(names), warning) for warning, names in concerned.items()]


def leaders_blind_spot(section: "Section") -> str:
    """What the labels of the leading candidate could have missed. Empty where they are none, or all."""
    leader = section.best_first[0]
    return leader.estimate.blind_spot and one_line(f"{leader.name}: {leader.estimate.blind_spot}")


def percent(chance: float) -> str:
    shown = min(max(chance, 0.01), 0.99)
    return f"{'<' if chance < shown else '>' if chance > shown else ''}{shown:.0%}"


def gate_line(comparison: "Comparison") -> str:
    gate = comparison.gate
    if gate is None:
        return ""
    failed, unsure = (
        [one for one in comparison.gate_checks if one.outcome == kind] for kind in ("failed", "undecided")
    )

    def names(checks: "list[GateCheck]") -> str:
        if len(comparison.sections) == 1:
            return ", ".join(check.candidate for check in checks)
        return ", ".join(f"{one.candidate} ({', '.join(filter(None, [one.reward, one.segment]))})" for one in checks)

    worse = f"worse by more than {gate.margin:g}" if gate.margin else "worse"
    worse = "worse by more than the reward's margin" if gate.margins else worse
    line = f"Gate {comparison.outcome}."
    if failed:
        line += f" {'Predicted' if any(check.predicted for check in failed) else 'Found'} {worse}: {names(failed)}."
    if unsure:
        line += f" Cannot tell whether {worse}: {names(unsure)}"
        line += f" (the exit code is {int(not comparison.passed)}; see --if-unsure)."
        if any(check.lacks_labels for check in unsure):
            line += " Only enough random labels by the log's own scorer pass a gate: see `pfn-ope decide`."
    if not (failed or unsure):
        line += f" No candidate is shown to be {worse}." if comparison.table.segments else f" No candidate is {worse}."
    return one_line(line)
