"""The figures of a comparison."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..results.track_record import TrackRecord
from ..results.verdicts import BETTER, NO_WORSE, WORSE
from .comparison import Section
from .svg import GREEN, GREY, RED, data_address, style
from .wording import one_line

_COLOURS = {BETTER: GREEN, NO_WORSE: GREEN, WORSE: RED}
_MOST_NAMED = 12  # points of a plot; more names would cover each other


def difference_plot(section: Section, level: float, margin: float | None) -> str:
    """A forest plot of the differences, and beside it their predictive distributions, on one axis."""
    findings = section.best_first
    with style():
        figure = Figure(figsize=(9, 0.95 + 0.42 * len(findings)), layout="constrained")
        forest, spread = figure.subplots(1, 2, sharex=True, sharey=True)
        forest.set_xlim(_visible_range(section, margin or 0))
        for row, finding in enumerate(findings):
            estimate, colour = finding.estimate, _COLOURS.get(finding.verdict, GREY)
            forest.hlines(row, *estimate.difference_interval, color=colour, linewidth=2.5)
            forest.plot(estimate.difference, row, "o", color=colour)
            _distribution(spread, row, estimate.difference_quantiles, colour)
        names = [textwrap.fill(one_line(f.name), 30, max_lines=2, placeholder="...") for f in findings]
        forest.set_yticks(range(len(findings)), names)
        forest.set_ylim(len(findings) - 0.5, -0.6)
        forest.set_title(f"Difference, with its {level * 100:g}% interval", loc="left")
        spread.set_title("Predictive distribution of the difference", loc="left")
        for axes in (forest, spread):
            axes.axvline(0, color="black", linewidth=0.8)
            axes.set_xlabel("candidate minus log" + (" (dashed: the gate's margin)" if margin else ""))
            axes.locator_params("x", nbins=6)
            if margin:
                axes.axvline(margin, color=_COLOURS[WORSE], linewidth=0.8, linestyle="--")
        return data_address(figure)


def track_record_plot(record: TrackRecord) -> str:
    """Predicted against true means. A perfect record lies on the diagonal."""
    true, predicted, others = np.array([(s.true, s.predicted, s.others) for s in record.systems]).T
    with style():
        figure = Figure(figsize=(4.6, 4.4), layout="constrained")
        axes = figure.subplots()
        axes.axline((true[0], true[0]), slope=1, color="black", linewidth=0.8)
        axes.plot(true, others, "x", color=GREY, alpha=0.6, label="the other systems' mean")
        axes.plot(true, predicted, "o", color=_COLOURS[BETTER], label="predicted from the others")
        for system in record.systems if len(record.systems) <= _MOST_NAMED else ():
            name = textwrap.shorten(one_line(system.name), 24, placeholder="...")
            axes.annotate(name, (system.true, system.predicted), (5, -3), textcoords="offset points", fontsize=8)
        low, high = np.quantile([true, predicted, others], [0, 1])
        room = 0.1 * (high - low) or 1
        axes.set(xlim=(low - room, high + 2 * room), ylim=(low - room, high + 2 * room))
        axes.set(xlabel="true mean reward", ylabel="predicted mean reward")
        axes.spines.left.set_visible(True)
        axes.legend(loc="upper left", frameon=False)
        return data_address(figure)


def _visible_range(section: Section, margin: float) -> tuple[float, float]:
    """The intervals and some room around them. A distribution's far tail would squash all else."""
    estimates = [finding.estimate for finding in section.findings]
    marks = [0, margin, *(mark for e in estimates for mark in (e.difference, *e.difference_interval))]
    room = 0.6 * max(e.difference_interval[1] - e.difference_interval[0] for e in estimates)
    room = max(room, 0.05 * (max(marks) - min(marks))) or 1
    return min(marks) - room, max(marks) + room


def _distribution(axes: Axes, row: int, quantiles: np.ndarray, colour: str) -> None:
    """Evenly spaced quantiles are as good as a sample, so a narrow kernel over them draws the density."""
    width = 0.25 * np.ptp(np.percentile(quantiles, [25, 75]))
    if not width > 0:
        axes.vlines(np.median(quantiles), row + 0.4, row - 0.4, color=colour, linewidth=2.5)
        return
    left, right = axes.get_xlim()
    points = np.linspace(max(quantiles[0] - 3 * width, left), min(quantiles[-1] + 3 * width, right), 150)
    density = np.exp(-0.5 * ((points[:, None] - quantiles) / width) ** 2).sum(axis=1)
    axes.fill_between(points, row + 0.4, row + 0.4 - 0.8 * density / density.max(), color=colour, alpha=0.55, lw=0)
