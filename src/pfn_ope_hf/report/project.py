"""A project's summary, in the terminal and as a page."""

import textwrap

from rich.text import Text

from ..amounts import counted, money
from ..project.summary import DecisionSummary, Summary, SystemScore
from .console import plain_table, print_line, printing
from .wording import number, one_line

_WORDS = ("Role", "Candidates", "Against", "Advice")  # columns that hold no figures
_MOST_NAMED = 30  # systems on an axis


def _tables(summary: Summary) -> list[tuple[str, list[str], list[list[str]]]]:
    """Each one's title, header and rows."""
    systems = [
        [
            one.name,
            one.added,
            one.role,
            *(_mean(one.means.get(name)) for name in summary.rewards),
            f"{one.prompts:,}",
            f"{one.labels:,}",
        ]
        for one in summary.systems
    ]
    is_shown = {"Runs": bool(summary.runs_in_full), "Labels": True, "Cost": summary.cost is not None}
    spent = [name for name in is_shown if is_shown[name]]

    def bill(one: DecisionSummary) -> list[str]:
        cost = "" if one.cost is None else money(one.cost)
        return [{"Runs": f"{one.runs:,}", "Labels": f"{one.labels:,}", "Cost": cost}[name] for name in spent]

    decisions = [
        [one.date, ", ".join(one.candidates), one.baseline, *bill(one), one.advice] for one in summary.decisions
    ]
    tables = [
        ("Systems", ["System", "Added", "Role", *summary.rewards, "Prompts", "Labels"], systems),
        ("Decisions", ["Date", "Candidates", "Against", *spent, "Advice"], decisions),
    ]
    return [table for table in tables if table[2]]


def _mean(mean: SystemScore | None) -> str:
    if mean is None:
        return ""
    low, high = mean.interval or (0, 0)
    return (
        f"{number(mean.value, high - low)} ({number(low, high - low)} to {number(high, high - low)})"
        if high > low
        else f"{mean.value:.3g}"
    )


def print_summary(summary: Summary) -> None:
    with printing() as console:
        for _, header, rows in _tables(summary):
            table = plain_table()
            for place, title in enumerate(header):
                table.add_column(
                    Text(one_line(title)), justify="left" if not place or title in _WORDS else "right", overflow="fold"
                )
            for row in rows:
                table.add_row(*(Text(one_line(cell)) for cell in row))
            console.print(table, "")
        if summary.retired_prompts:
            print_line(console, f"{counted(summary.retired_prompts, 'prompt is', 'prompts are')} retired.")
        for warning in summary.warnings:
            print_line(console, f"warning: {warning}", "yellow")
        print_line(console, summary.spending(), "bold")


def render_summary(summary: Summary) -> str:
    from .html import fill_template

    return fill_template(
        "project.html",
        summary=summary,
        tables=_tables(summary),
        WORDS=_WORDS,
        scores_plot=_scores_plot,
        labels_plot=_labels_plot,
    )


def _scores_plot(summary: Summary, reward: str) -> str:
    from matplotlib.figure import Figure

    from .svg import GREEN, GREY, data_address, style

    with style():
        axes = (figure := Figure(figsize=(9, 3), layout="constrained")).subplots()
        means = [
            (place, one.means[reward], "baseline" in one.role)
            for place, one in enumerate(summary.systems)
            if reward in one.means
        ]
        for place, mean, was_baseline in means:
            axes.vlines(
                place,
                *(mean.interval or (mean.value,) * 2),
                color=GREEN if was_baseline else GREY,
                alpha=0.5,
                linewidth=2,
            )
        for chosen, form, colour, label in ((True, "o-", GREEN, "baselines"), (False, "x", GREY, "other systems")):
            points = [(place, mean.value) for place, mean, was_baseline in means if was_baseline == chosen]
            axes.plot([x for x, _ in points], [y for _, y in points], form, color=colour, label=label)
        axes.set_xticks(*_ticks([one.name for one in summary.systems]), rotation=30, ha="right")
        axes.set_title(f"{one_line(reward)}, in the order of release; a bar is a decision's interval", loc="left")
        axes.grid(axis="y", alpha=0.3)
        figure.legend(loc="outside right upper", frameon=False)
        return data_address(figure)


def _labels_plot(summary: Summary) -> str:
    from matplotlib.figure import Figure

    from .svg import GREEN, data_address, style

    with style():
        axes = (figure := Figure(figsize=(9, 2.6), layout="constrained")).subplots()
        places = range(len(summary.decisions))
        in_full = [one.labels_in_full + one.runs_in_full for one in summary.decisions]
        axes.bar(places, in_full, color="#d5d9e0", label="a full evaluation")
        axes.bar(places, [one.labels + one.runs for one in summary.decisions], 0.5, color=GREEN, label="spent")
        axes.set_xticks(*_ticks([", ".join(one.candidates) for one in summary.decisions]), rotation=30, ha="right")
        axes.set_title(f"{'Runs and labels' if summary.runs_in_full else 'Labels'} of each decision", loc="left")
        figure.legend(loc="outside right upper", frameon=False)
        return data_address(figure)


def _ticks(names: list[str]) -> tuple[range, list[str]]:
    places = range(0, len(names), 1 + len(names) // _MOST_NAMED)
    return places, [textwrap.fill(one_line(names[place]), 24, max_lines=1, placeholder="...") for place in places]
