"""A comparison in the terminal."""

from functools import partial

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..results.verdicts import BETTER, NO_WORSE, WORSE
from . import deciding, wording
from .comparison import Comparison, Section
from .console import plain_table, print_line, printing
from .wording import one_line

_STYLES = {BETTER: "bold green", NO_WORSE: "bold green", WORSE: "bold red"}
_GATE_STYLES = {"passed": "bold green", "undecided": "bold yellow", "failed": "bold red"}


def print_comparison(comparison: Comparison) -> None:
    with printing() as console:
        (_draw_decision if comparison.decision else _draw)(console, comparison)


def _draw_decision(console: Console, comparison: Comparison) -> None:
    say, decision = partial(print_line, console), comparison.decision
    assert decision
    say(f"Against {comparison.baseline.name}. {deciding.test_line(comparison)}", "bold")
    table = plain_table()
    for title in ("candidate", "requirement", "outcome"):
        table.add_column(title, overflow="fold")
    for title in ("baseline", "mean", f"difference\n({decision.level * 100:g}% interval)", "prompts\ndrawn"):
        table.add_column(title, justify="right", overflow="fold", no_wrap="interval" in title)
    for name, checks in deciding.by_candidate(decision).items():
        verdict = decision.verdicts[name]
        for check in checks:
            figures = deciding.check_figures(check)
            table.add_row(
                Text.assemble(one_line(name), (f"\n{verdict}", _STYLES.get(verdict, "bold")))
                if check is checks[0]
                else "",
                Text(one_line(check.asks)),
                Text(check.outcome, _GATE_STYLES[deciding.STATES[check.passed]]),
                Text(figures["baseline"]),
                Text(figures["candidate"]),
                _with_interval(figures["difference"], figures["interval"]),
                Text(f"{figures['drawn']} of {figures['prompts']}"),
            )
    console.print(table)
    _draw_warnings(console, deciding.all_warnings(comparison))
    records = [f"Track record: {one.track_record.sentence()}" for one in comparison.sections if one.track_record]
    lines = deciding.shipped_blind_spot(decision, decision.ship), wording.history_line(comparison), *records
    for line in filter(
        None,
        (
            *lines,
            *deciding.preference_lines(decision),
            *deciding.repeats_lines(decision),
            deciding.spending_line(decision),
        ),
    ):
        say(line)
    say(decision.advice, _GATE_STYLES[comparison.outcome])


def _draw(console: Console, comparison: Comparison) -> None:
    say = partial(print_line, console)
    for section in comparison.sections:
        say(wording.heading(comparison, section), "bold")
        console.print(_table(section, comparison.question.level))
        if section.track_record:
            say(f"Track record: {section.track_record.sentence()}")
        for finding in section.best_first:
            if finding.advice:
                say(f"{finding.name}: {wording.verdict_words(finding)}. {finding.advice}")
        if line := wording.leaders_blind_spot(section):
            say(line)
        _draw_warnings(console, wording.section_warnings(section))
        console.print()
    if line := wording.history_line(comparison):
        say(line)
    for warning in comparison.warnings:
        say(f"note: {warning}")
    if line := wording.gate_line(comparison):
        say(line, _GATE_STYLES[comparison.outcome])


def _draw_warnings(console: Console, warnings: list[tuple[str, str]]) -> None:
    for names, warning in warnings:
        print_line(console, f"warning{f' ({names})' if names else ''}: {warning}", "yellow")


def _table(section: Section, level: float) -> Table:
    table = plain_table()
    interval = f"({level * 100:g}% interval)"
    for title in ("candidate", "verdict"):
        table.add_column(title, overflow="fold")
    for title in ("chance\nbetter", f"estimate\n{interval}", f"difference\n{interval}", "logged\nmean", "prompts"):
        table.add_column(title, justify="right", overflow="fold", no_wrap=interval in title)
    for finding in section.best_first:
        figures = wording.finding_figures(section, finding)
        table.add_row(
            Text(one_line(finding.name)),
            Text(figures["verdict"], _STYLES.get(finding.verdict, "bold")),
            Text(figures["chance"]),
            _with_interval(figures["value"], figures["interval"]),
            _with_interval(figures["difference"], figures["difference_interval"]),
            Text(figures["logged_mean"]),
            Text(figures["prompts"] + (f"\n{figures['labelled']} labelled" if finding.estimate.n_labelled else "")),
        )
    return table


def _with_interval(figure: str, interval: str) -> Text:
    return Text.assemble((figure, "bold"), f"\n({interval})" if interval else "")
