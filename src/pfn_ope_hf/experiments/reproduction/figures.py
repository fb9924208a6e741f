"""Draws the figures from the reproduction's JSON alone. Bars and bands are 95% intervals."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from ...protocol.table import Figure
from .experiments import Part

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,
}
BLUE, ORANGE, GREY = "#0060b0", "#e08000", "#777777"
LINES = {  # a name, and a colour
    "pfn_ope": ("PFN-OPE", BLUE),
    "default_checkpoint": ("default checkpoint", "black"),
    "logged_mean": ("logged mean", GREY),
    "dm_ridge": ("DM-ridge", ORANGE),
    "dm_kernel": ("DM-kernel", "#009e73"),
    "dm_mlp": ("DM-MLP", "#cc79a7"),
    "dm_tabpfn": ("DM-TabPFN", "#56b4e9"),
    "dm_tabicl": ("DM-TabICLv2", "#b0a000"),
    "mips": ("MIPS", "#a03000"),
    "label_mean": ("mean of the labels", GREY),
    "ppi": ("PPI++", ORANGE),
    "one_direct": ("one reward, direct policies", GREY),
    "combined_direct": ("combined rewards, direct policies", ORANGE),
    "one_shifted": ("one reward, tilted and routed", "#009e73"),
    "combined_shifted": ("combined rewards, tilted and routed", BLUE),
}
SUITES = {
    "home": "Training pools, held-out prompts",
    "seen": "Seen reward and systems",
    "seen_checkpoint": "Seen reward and systems (checkpoint)",
    "held_out": "Held-out criterion",
    "penalised": "Held-out criterion less half of length",
    "other_scorer": "Another scorer",
    "shift": "Unseen targets, another scorer",
    "new": "New pools",
}
STEPS = {
    "paper": "the paper's tokens and prior",
    "row_loss": "+ a loss on each row",
    "surface": "+ surface features and faults",
    "similarity": "+ likeness to the logged response",
    "statistics": "+ ridge predictions and task statistics",
    "combined_shifted": "- the raw embeddings",
    "recipe": "+ the wider prior",
    "uncalibrated": "+ longer training, on every reward",
    "checkpoint": "+ calibration: the checkpoint",
}
RATIO = "best baseline's MSE over ours (right of 1, we win)"


def draw_figures(results: Part) -> dict[str, bytes]:
    """A PNG for each experiment that had tasks."""
    return {f"figures/{name}.png": render(draw, results[name]) for name, draw in DRAWINGS.items() if results[name]}


def render(draw: Callable[[Canvas, Any], None], part: Any) -> bytes:
    with matplotlib.rc_context(STYLE):
        canvas = Canvas(layout="constrained")
        draw(canvas, part)
        canvas.savefig(image := io.BytesIO(), format="png", dpi=110, metadata={"Software": None})
    return image.getvalue()


def _reward_shift(canvas: Canvas, part: Part) -> None:
    canvas.set_size_inches(9, 1 + 0.45 * len(part))
    axes, suites = canvas.subplots(), [suite for suite in SUITES if suite in part]
    for row, suite in enumerate(suites):
        ratios = [pool["ratio"][0] for pool in part[suite]["pools"].values()]
        axes.plot(ratios, np.full(len(ratios), row + 0.22), "|", color=GREY)
    _forest(axes, [SUITES[suite] for suite in suites], [part[suite]["ratio"] for suite in suites], RATIO)
    axes.set_title("Reward shift, 512 rows. Grey ticks are single pools.")


def _pairs(canvas: Canvas, part: list[Part]) -> None:
    canvas.set_size_inches(9, 1 + 0.25 * len(part))
    axes = canvas.subplots()
    names = [f"{pair['pool']}: {pair['logged']:.24} \u2192 {pair['target']:.24}" for pair in part]
    _forest(axes, names, [pair["ratio"] for pair in part], RATIO)
    axes.set_title("Unseen targets under another scorer, 512 rows")


def _corrections(canvas: Canvas, part: Part) -> None:
    for axes, found in _panels(canvas, part):
        bins = {f"{low}\n{at['tasks']} tasks": at["mse"] for low, at in found["bins"].items()}
        _curves(axes, bins, "lower edge of |correction| / deviation of the logs")


def _rows(canvas: Canvas, part: Part) -> None:
    for axes, found in _panels(canvas, part):
        _curves(axes, {n: at["mse"] for n, at in found["by_rows"].items()}, "rows")
    canvas.suptitle("The third of tasks with the largest correction")


def _priors(canvas: Canvas, part: Part) -> None:
    for axes, found in _panels(canvas, part):
        _curves(axes, found["by_rows"], "rows")
        for place, at in enumerate(found["by_rows"].values()):
            for name in filter(lambda name: "/" in name, at):
                axes.plot(place, at[name][0], "x", color=LINES[name.split("/")[0]][1], markersize=4)
    canvas.suptitle("The 2 x 2 of priors. Crosses are single seeds.")


def _labels(canvas: Canvas, part: Part) -> None:
    for axes, found in _panels(canvas, part):
        _curves(axes, {n: at["mse"] for n, at in found.items()}, "labelled target responses, of 96")


def _plane(canvas: Canvas, part: Part) -> None:
    canvas.set_size_inches(10, 4.2)
    panels = canvas.subplots(1, 2, sharex=True, sharey=True)
    for axes, (name, points) in zip(panels, part["prior_tasks"].items(), strict=True):
        axes.scatter(*np.transpose(points), s=16, color="#c8c8c8", linewidths=0)
        dots = axes.scatter(*np.transpose(part["tasks"]), s=5, c=part["log_errors"][name], vmin=-3, vmax=0.5)
        axes.set(title=f"Prior (grey): {LINES[name][0]}", xlabel="log10 L: distance of the target from the logs")
    panels[0].set_ylabel("log10 B\u00b2: a linear probe's error on the gap")
    canvas.colorbar(dots, ax=panels, label="log10 squared error of that prior's network", extend="both")


def _calibration(canvas: Canvas, part: Part) -> None:
    titled = {f"{SUITES[suite]}, {labels} labels": levels for suite in part for labels, levels in part[suite].items()}
    for axes, levels in _panels(canvas, titled):
        nominal, found = list(map(float, levels)), list(levels.values())
        axes.plot([0, 1], [0, 1], "--", color="black", linewidth=0.8)
        axes.plot(nominal, [list(at["pools"].values()) for at in found], color="#bbbbbb", linewidth=0.7)
        _band(axes, nominal, [at["overall"] for at in found], None, BLUE)
        axes.set(xlabel="level of the interval", ylabel="share that holds the true value")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
    canvas.suptitle("The checkpoint's intervals, 96 rows. Grey lines are single pools; under the diagonal is too sure.")


def _ladder(canvas: Canvas, part: Part) -> None:
    for axes, found in _panels(canvas, part, sharey=True):
        gains = found["gain"]
        for name in filter(lambda name: "/" in name, gains):
            axes.plot(gains[name][0], list(STEPS).index(name.split("/")[0]) + 0.25, "x", color=GREY, markersize=4)
        _forest(axes, list(STEPS.values()), [gains[name] for name in STEPS], "logged mean's MSE over the network's")
    canvas.suptitle("From the paper's tokens to the checkpoint, 96 rows. Crosses are single seeds.")


def _panels(canvas: Canvas, part: Part, sharey: bool = False) -> Iterator[tuple[Axes, Any]]:
    """One for each suite, and then one legend."""
    canvas.set_size_inches(min(11, 2 + 4.2 * max(len(part), 2)), 3.9)
    panels = canvas.subplots(1, len(part), squeeze=False, sharey=sharey)[0]
    for axes, (name, found) in zip(panels, part.items(), strict=True):
        axes.set_title(SUITES.get(name, name))
        yield axes, found
    lines, names = panels[0].get_legend_handles_labels()
    if names:
        canvas.legend(lines, names, loc="outside lower center", ncols=6 if len(names) > 4 else 4)


def _forest(axes: Axes, names: Sequence[str], ratios: Sequence[Figure], label: str) -> None:
    (estimates, lows, highs), rows = np.transpose(ratios), range(len(ratios))
    colours = np.where(estimates > 1, BLUE, ORANGE).tolist()
    axes.hlines(rows, lows, highs, colours)
    axes.scatter(estimates, rows, 22, colours)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel=label, yticks=rows, yticklabels=names, ylim=(len(ratios) - 0.4, -0.6))
    plain_ticks(axes.xaxis)


def _curves(axes: Axes, points: dict[str, dict[str, Figure]], label: str) -> None:
    """A line for each estimator, over evenly spaced `points`."""
    for name, (title, colour) in LINES.items():
        if found := {x: at[name] for x, at in enumerate(points.values()) if name in at}:
            _band(axes, list(found), found.values(), title, colour)
    axes.set(yscale="log", xlabel=label, ylabel="MSE", xticks=range(len(points)), xticklabels=list(points))
    plain_ticks(axes.yaxis)


def _band(axes: Axes, x: Sequence[float], figures: Iterable[Figure], title: str | None, colour: str) -> None:
    estimates, lows, highs = np.transpose(list(figures))
    is_ours = colour == BLUE
    axes.plot(x, estimates, "o-", color=colour, label=title, markersize=3, linewidth=1 + is_ours, zorder=2 + is_ours)
    axes.fill_between(x, lows, highs, color=colour, alpha=0.16 if is_ours else 0.05, linewidth=0)


def plain_ticks(axis: Any) -> None:
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(LogLocator(subs=(1,) if high > 500 * low else (1, 2, 5) if high > 6 * low else range(1, 10)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


DRAWINGS: dict[str, Callable[[Canvas, Any], None]] = {
    "reward_shift": _reward_shift,
    "pairs": _pairs,
    "corrections": _corrections,
    "rows": _rows,
    "priors": _priors,
    "plane": _plane,
    "calibration": _calibration,
    "labels": _labels,
    "ladder": _ladder,
}
