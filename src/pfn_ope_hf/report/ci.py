"""A decision for CI: Markdown for a pull request or a job's summary, and JUnit XML."""

import html
import re
from bisect import bisect_right
from itertools import accumulate
from xml.etree import ElementTree

from ..results.decision import Check
from . import deciding
from .comparison import Comparison
from .wording import one_line

_MARKS = {"passed": "✅", "failed": "❌", "undecided": "❔"}
# GitHub drops a summary of over 1 MiB. Its table and its warnings each keep within the first of these.
_MOST_BYTES, _LONGEST_TEXT = 200_000, 2_000
_MARKUP = re.compile(r"[\\`*_\[\]|~$!]")
_WOULD_BE_LINKED = re.compile(r"[@#]|://|www\.|:\w+:|GH-\d", re.IGNORECASE)  # GitHub leaves these alone only in code


def render_markdown(comparison: Comparison) -> str:
    decision = comparison.decision
    assert decision
    lines = [
        f"### {_MARKS[comparison.outcome]} {_text(decision.advice)}",
        "",
        f"| Candidate | Requirement | Outcome | Baseline | Mean | Difference ({decision.level * 100:g}% interval) |",
        "|---|---|---|--:|--:|--:|",
    ]
    for check in (check for checks in deciding.by_candidate(decision).values() for check in checks):
        figures, outcome = deciding.check_figures(check), f"{_MARKS[deciding.STATES[check.passed]]} {check.outcome}"
        cells = check.candidate, check.asks, outcome, figures["baseline"], figures["candidate"], _difference(check)
        lines.append(f"| {' | '.join(map(_text, cells))} |")
    facts = (
        f"Against {comparison.baseline.name}, by {decision.scorer}.",
        deciding.test_line(comparison),
        deciding.spending_line(decision),
        *deciding.preference_lines(decision),
        *deciding.repeats_lines(decision, names_prompts=False),
    )
    warnings = [
        f"- ⚠️ {_text(f'{names}: {warning}' if names else warning)}"
        for names, warning in deciding.all_warnings(comparison)
    ]
    return "\n".join(["", *_within_the_limit(lines), "", _text(" ".join(facts)), "", *_within_the_limit(warnings), ""])


def _within_the_limit(lines: list[str]) -> list[str]:
    kept = bisect_right(list(accumulate(len(line.encode()) for line in lines)), _MOST_BYTES)
    return lines if kept == len(lines) else [*lines[:kept], "", f"{len(lines) - kept:,} more lines are in `--report`."]


def _text(text: str) -> str:
    """It stays text: no markup, no link, and no mention of a person or an issue."""

    def word(own: str) -> str:
        escaped = _MARKUP.sub(lambda found: f"&#{ord(found[0])};", html.escape(own, quote=False))
        return (
            f"<code>{escaped.replace(':', '&#58;').replace('.', '&#46;')}</code>"
            if _WOULD_BE_LINKED.search(own)
            else escaped
        )

    return " ".join(map(word, one_line(text[:_LONGEST_TEXT]).split(" ")))


def _difference(check: Check) -> str:
    figures = deciding.check_figures(check)
    return f"{figures['difference']} ({figures['interval']})" if figures["interval"] else ""


def render_junit(comparison: Comparison) -> bytes:
    """It has a failure just when nothing ships. What another candidate did not meet is then only skipped."""
    decision = comparison.decision
    assert decision
    suites = ElementTree.Element("testsuites", name="pfn-ope")
    suite = ElementTree.SubElement(suites, "testsuite", name=one_line(f"against {comparison.baseline.name}"))

    def add(group: str, name: str, fault: str | None, message: str) -> None:
        case = ElementTree.SubElement(suite, "testcase", classname=one_line(group), name=one_line(name))
        if fault:
            ElementTree.SubElement(case, fault, message=one_line(message))
        ElementTree.SubElement(case, "system-out").text = one_line(message)

    add("decision", "a candidate ships", None if comparison.passed else "failure", decision.advice)
    for check in decision.checks:
        fault = None if check.passed else "skipped" if comparison.passed or check.passed is None else "failure"
        add(check.candidate, check.asks, fault, f"{check.outcome} {_difference(check)}".strip())
    counts = {
        "tests": "testcase",
        "failures": "testcase/failure",
        "skipped": "testcase/skipped",
        "errors": "testcase/error",
    }
    suite.attrib |= {name: str(len(suite.findall(path))) for name, path in counts.items()}
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, "utf-8", xml_declaration=True) + b"\n"
