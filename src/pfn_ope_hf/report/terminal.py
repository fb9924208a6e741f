"""A comparison in the terminal. Users' text is always a `Text`, never markup."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..result.verdicts import BETTER, NO_WORSE, WORSE
from ..study.comparison import Comparison, Ranking
from . import wording
from .wording import one_line

_STYLES = {BETTER: "bold green", NO_WORSE: "bold green", WORSE: "bold red"}
_GATE_STYLES = {"passed": "bold green", "undecided": "bold yellow", "failed": "bold red"}


def print_comparison(comparison: Comparison) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = 250  # a file or a CI log has no width to fold names and numbers for
    with console.capture() as captured:  # on a closed pipe Rich itself would exit with 1, which means a failed gate
        _draw(console, comparison)
    print(captured.get(), end="")


def _draw(console: Console, comparison: Comparison) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(Text(one_line(text), style), soft_wrap=True)

    for ranking in comparison.rankings:
        say(wording.heading(comparison, ranking), "bold")
        console.print(_table(ranking, comparison.settings.level))
        if ranking.track_record:
            say(f"Track record: {ranking.track_record.sentence()}")
        for finding in ranking.best_first:
            if finding.advice:
                say(f"{finding.name}: {wording.verdict(finding)}. {finding.advice}")
        if line := wording.blind_spot(ranking):
            say(line)
        for names, warning in wording.warnings(ranking):
            say(f"warning{f' ({names})' if names else ''}: {warning}", "yellow")
        console.print()
    if line := wording.history_line(comparison):
        say(line)
    for warning in comparison.warnings:
        say(f"note: {warning}")
    if comparison.decision:
        say(wording.spending_line(comparison.decision))
        say(comparison.decision.advice, _GATE_STYLES[wording.gate_state(comparison)])
    if line := wording.gate_line(comparison):
        say(line, _GATE_STYLES[wording.gate_state(comparison)])


def _table(ranking: Ranking, level: float) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    interval = f"{level * 100:g}% interval"
    table.add_column("candidate", overflow="fold")
    for title in ("verdict\nP(better)", f"estimate\n{interval}", f"difference\n{interval}", "logged\nmean", "prompts"):
        table.add_column(title, justify="right", overflow="fold")
    for finding in ranking.best_first:
        figures = wording.figures(ranking, finding)
        table.add_row(
            Text(one_line(finding.name)),
            Text.assemble((figures["verdict"], _STYLES.get(finding.verdict, "bold")), f"\n{figures['chance']}"),
            Text.assemble((figures["value"], "bold"), f"\n{figures['interval']}"),
            Text.assemble((figures["difference"], "bold"), f"\n{figures['difference_interval']}"),
            Text(figures["logged_mean"]),
            Text(figures["prompts"] + (f"\n{figures['labelled']} labelled" if finding.estimate.n_labelled else "")),
        )
    return table
