"""Draws the miniature's figures from its JSON alone. Bars and bands are 95% intervals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure as Canvas

from .experiments import Part
from .figures import BLUE, DRAWINGS, GREY, LINES, ORANGE, SUITES, plain_ticks, render
from .miniature_plan import LARGER


def draw_miniature(results: Part) -> dict[str, bytes]:
    parts = results["papers"] | {"training": results["networks"]}
    parts |= {name: {"Held-out prompts": parts[name]["home"]} for name in ("corrections", "priors")}
    return {file: render(MINIATURE_DRAWINGS[name], parts[name]) for name, file in FIGURE_FILES.items()}


def _reward_shift(canvas: Canvas, part: Part) -> None:
    _by_estimator(canvas, {SUITES[suite]: found["mse"] for suite, found in part.items()})
    canvas.suptitle("Reward shift: every ordered pair of seen LLMs, 512 rows")


def _pairs(canvas: Canvas, part: list[Part]) -> None:
    _by_estimator(canvas, {f"{pair['logged']}\n\u2192 {pair['target']}": pair["mse"] for pair in part})
    canvas.suptitle("Unseen targets under another scorer, 512 rows")


def _by_estimator(canvas: Canvas, settings: dict[str, Part]) -> None:
    canvas.set_size_inches(11.5, 4.2)
    axes = canvas.subplots()
    names = [name for name in LINES if all(name in mse for mse in settings.values())]
    for name, offset in zip(names, np.linspace(-0.3, 0.3, len(names)), strict=True):
        (title, colour), places = LINES[name], np.arange(len(settings)) + offset
        estimates, lows, highs = np.transpose([mse[name] for mse in settings.values()])
        axes.vlines(places, lows, highs, colour)
        axes.scatter(places, estimates, 45 if colour == BLUE else 22, colour, label=title)
    for edge in np.arange(1, len(settings)) - 0.5:
        axes.axvline(edge, color="#dddddd", linewidth=0.8)
    axes.set(yscale="log", ylabel="MSE", xticks=range(len(settings)), xticklabels=list(settings))
    plain_ticks(axes.yaxis)
    canvas.legend(loc="outside lower center", ncols=len(names))


def _training(canvas: Canvas, networks: Part) -> None:
    canvas.set_size_inches(7, 3.9)
    axes, tried = canvas.subplots(), {name: found for name, found in networks.items() if "loss" in found}
    small = sorted((found for name, found in tried.items() if not name.startswith(LARGER)), key=lambda n: n["steps"])
    large = [found for name, found in tried.items() if name.startswith(LARGER)]
    for group, kind, style, colour, label in (
        (small, "loss", "o-", BLUE, "held-out prompts"),
        (small, "training_loss", "o--", GREY, "training prompts"),
        (large, "loss", "s", ORANGE, "the larger network, held-out prompts"),
    ):
        steps, (estimates, lows, highs) = [n["steps"] for n in group], np.transpose([n[kind] for n in group])
        axes.plot(steps, estimates, style, color=colour, label=label, markersize=4)
        axes.vlines(steps, lows, highs, colour)
    axes.set(xscale="log", xlabel="steps of the whole run", ylabel="pinball loss on the full prior")
    axes.set_ylim(bottom=0)
    plain_ticks(axes.xaxis)
    axes.legend()


MINIATURE_DRAWINGS: dict[str, Callable[[Canvas, Any], None]] = {
    "reward_shift": _reward_shift,
    "pairs": _pairs,
    **{name: DRAWINGS[name] for name in ("corrections", "rows", "priors", "plane")},
    "training": _training,
}
FIGURE_FILES = {name: f"figures/miniature_{name}.png" for name in MINIATURE_DRAWINGS}
