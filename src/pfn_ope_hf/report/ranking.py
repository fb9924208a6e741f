"""A ranking in the terminal, and as a page."""

import textwrap
from datetime import date

from rich.text import Text

from ..results.ranking import RankedSystem, Ranking
from .console import plain_table, print_line, printing
from .wording import number, one_line, percent

TITLES = ("mean", "interval", "chance of\nbeing best", "not told apart\nfrom ranks", "labels")


def print_ranking(ranking: Ranking) -> None:
    table = plain_table()
    table.add_column("rank", justify="right")
    table.add_column("system", overflow="fold")
    for title in titles(ranking):
        table.add_column(title, justify="right", overflow="fold")
    for rank, entry in enumerate(ranking.entries, 1):
        table.add_row(str(rank), *map(Text, [one_line(entry.system), *figures(ranking, entry)]))
    with printing() as console:
        print_line(console, heading(ranking), "bold")
        console.print(table)
        for warning in ranking.warnings:
            print_line(console, f"warning: {warning}", "yellow")
        for line in filter(None, (ranking.agreement, ranking.spending)):
            print_line(console, str(line))
        print_line(console, ranking.advice, "bold green" if ranking.settled else "bold yellow")


def render_ranking(ranking: Ranking) -> str:
    from .html import fill_template

    rows = [(entry.system, figures(ranking, entry)) for entry in ranking.entries]
    about = {"heading": heading(ranking), "titles": titles(ranking), "date": date.today()}
    return fill_template("ranking.html", ranking=ranking, rows=rows, chart=_chart(ranking), **about)


def heading(ranking: Ranking) -> str:
    scope = "the mean over all prompts like these" if ranking.scope == "population" else "the mean on these prompts"
    return (
        f"{len(ranking.entries)} systems on {ranking.prompts:,} shared prompts. For {ranking.reward}, "
        f"{'lower' if ranking.lower_is_better else 'higher'} is better. An interval is of {scope}."
    )


def titles(ranking: Ranking) -> list[str]:
    return [f"{ranking.level * 100:g}% interval" if title == "interval" else title for title in TITLES]


def figures(ranking: Ranking, entry: RankedSystem) -> list[str]:
    width = max(high - low for low, high in (one.interval for one in ranking.entries)) / 2
    ranks = [ranking.order.index(name) + 1 for name in entry.not_told_apart]
    return [
        number(entry.mean, width),
        " to ".join(number(end, width) for end in entry.interval),
        percent(entry.chance_best),
        _spans(ranks) or "none",
        f"{entry.labels:,}",
    ]


def _spans(ranks: list[int]) -> str:
    """As in "1-3, 5"."""
    starts, ends = ([rank for rank in ranks if rank + step not in ranks] for step in (-1, 1))
    return ", ".join(f"{start}-{end}" if end > start else str(start) for start, end in zip(starts, ends, strict=True))


def _chart(ranking: Ranking) -> str:
    from matplotlib.figure import Figure

    from .svg import GREEN, GREY, data_address, style

    entries, close = ranking.entries, {ranking.best, *ranking.entries[0].not_told_apart}
    with style():
        figure = Figure(figsize=(5.5, 0.7 + 0.27 * len(entries)), layout="constrained")
        axes = figure.subplots()
        for row, entry in enumerate(entries):
            colour = GREEN if entry.system in close else GREY
            axes.hlines(row, *entry.interval, color=colour, linewidth=2.5)
            axes.plot(entry.mean, row, "o", color=colour)
        names = [textwrap.fill(one_line(entry.system), 28, max_lines=2, placeholder="...") for entry in entries]
        axes.set_yticks(range(len(entries)), names)
        axes.set(ylim=(len(entries) - 0.5, -0.6), xlabel=one_line(ranking.reward))
        axes.grid(axis="x", alpha=0.3)
        axes.locator_params("x", nbins=6)
        return data_address(figure)
