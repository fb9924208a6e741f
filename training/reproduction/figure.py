"""Draws the results. Bars are 95% intervals."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pfn_ope_hf.evaluate.score_table import BEST

from .experiments import Part

SUITES = {
    "seen": "seen reward",
    "held_out": "held-out\ncriterion",
    "penalised": "that, less half\nof length",
    "other_scorer": "another\nscorer",
    "related_scorer": "a related\nscorer",
    "shift": "another, with\nunseen targets",
}


def draw(results: Part) -> bytes:
    """A PNG of every estimator's MSE: by reward, by the size of the correction, and by the number of rows."""
    panels = {
        "Reward": {SUITES[suite]: found for suite, found in results["rewards"].items()},
        "Least correction, in deviations of the logged rewards": results["corrections"]["bins"],
        "Rows: seen reward, largest corrections": results["rows"]["seen"]["by_rows"],
        "Rows: unseen targets, another scorer, largest corrections": results["rows"]["shift"]["by_rows"],
    }
    names = [name for name in results["rewards"]["seen"]["mse"] if name != BEST]
    figure = Figure((12, 7.5), layout="constrained")
    for axes, (title, settings) in zip(figure.subplots(2, 2).flat, panels.items(), strict=True):
        _panel(axes, settings, names, list(results["chosen"]))
        axes.set(xlabel=title, ylabel="MSE", yscale="log")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(image := io.BytesIO(), format="png", dpi=110, metadata={"Software": None})
    return image.getvalue()


def _panel(axes: Axes, settings: Part, names: list[str], networks: list[str]) -> None:
    for number, (name, offset) in enumerate(zip(names, np.linspace(-0.3, 0.3, len(names)), strict=True)):
        estimates, lows, highs = np.reshape([found["mse"][name] for found in settings.values()], (-1, 3)).T
        places = np.arange(len(settings)) + offset
        axes.vlines(places, lows, highs, f"C{number}")
        axes.scatter(places, estimates, 50 if name in networks else 15, f"C{number}", label=name)
    axes.set_xticks(range(len(settings)), list(settings))
