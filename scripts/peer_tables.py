"""The table and the figure of docs/peers.md, from the results of benchmarks/peers.py."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from tables import ROOT, markdown, read, with_interval

FIGURE = ROOT / "hub_card" / "figures" / "peers.png"
OURS, WITHOUT_TEXT = "decide", "decide_without_text"
LOST = "#fbe3df"


class Method(NamedTuple):
    title: str
    colour: str
    marker: str


METHODS = {
    OURS: Method("decide", "#0b7a5b", "o"),
    WITHOUT_TEXT: Method("decide, without text", "#86c5b1", "o"),
    "random_labels": Method("Random labels", "#566173", "x"),
    "ppi": Method("PPI++", "#2f6fd0", "+"),
    "aipw": Method("AIPW", "#e08a00", "^"),
    "proeval": Method("ProEval", "#a8429e", "v"),
    "diffuse": Method("DiffUse", "#8a5a2b", "s"),
    "ucb_e": Method("UCB-E", "#d03b2f", "d"),
    "ucb_e_lrf": Method("UCB-E-LRF", "#17a2b8", "*"),
}
PEERS = [name for name in METHODS if name not in (OURS, WITHOUT_TEXT)]
COLUMNS = {  # title and format
    "squared_error": ("Error", ".3f"),
    "better_of_two": ("Better of two", ".0%"),
    "labels": ("Labels", ".0%"),
    "same_verdict": ("Same verdict", ".1%"),
    "regret": ("Regret", ".3f"),
}
PANELS = {
    "squared_error": "Error with 20 labels",
    "labels": "Labels to a verdict, %",
    "regret": "Regret, best of six",
}


def as_shown(score: str, numbers: Any) -> Any:
    return np.sqrt(numbers) if score == "squared_error" else numbers


def table() -> str:
    summary = read("more/peers")["summary"]

    def row(name: str) -> list[str]:
        found = summary[name]["overall"]
        cells = (
            with_interval(as_shown(score, found[score]), form) if score in found else ""
            for score, (_, form) in COLUMNS.items()
        )
        return [METHODS[name].title, *cells]

    return markdown(["", *(title for title, _ in COLUMNS.values())], map(row, METHODS))


def pool_means(method: dict[str, Any], score: str) -> dict[str, float]:
    return {pool: float(np.mean(scores[score])) for pool, scores in method["scores"].items() if score in scores}


def lost_pools(results: dict[str, Any], score: str, end: int = 0) -> set[str]:
    """Where any peer does better: by the estimate, or with an `end` of 2, by all of the interval."""
    gaps = (results["summary"][name]["above_ours"].get(score, {"pools": {}})["pools"] for name in PEERS)
    return {pool for by_pool in gaps for pool, gap in by_pool.items() if gap[end] < 0}


def losses() -> str:
    results = read("more/peers")

    def line(score: str) -> str:
        pools, clear = pool_means(results["methods"][OURS], score), sorted(lost_pools(results, score, end=2))
        named = f", clearly on {', '.join(f'`{pool}`' for pool in clear)}" if clear else ", clearly on none"
        return f"- **{COLUMNS[score][0]}:** on {len(lost_pools(results, score))} of {len(pools)}{named}."

    return "\n".join(map(line, PANELS))


def draw_verdicts(axes: Axes, results: dict[str, Any]) -> None:
    for name, (_, colour, marker) in METHODS.items():
        found, curve = results["summary"][name]["overall"], results["methods"][name].get("by_margin", {}).values()
        if "labels" not in found:
            continue
        axes.plot(*([100 * one[score] for one in curve] for score in ("labels", "same_verdict")), color=colour, lw=1)
        x, y = 100 * np.array(found["labels"]), 100 * np.array(found["same_verdict"])
        bars = {} if name in PEERS else {"xerr": np.abs(x[1:, None] - x[0]), "yerr": np.abs(y[1:, None] - y[0])}
        axes.errorbar(x[0], y[0], **bars, color=colour, marker=marker, markersize=8, capsize=3)
    axes.set(xlim=(5, 45), ylim=(90, 100.3), xlabel="Labels, % of full scoring's", ylabel="Same verdict, %")
    axes.set_title("Labels to a verdict. Each line varies a peer's margin, and marks the tuned one.", size="medium")


def draw_pools(axes: Axes, results: dict[str, Any], score: str, pools: list[str]) -> None:
    for pool in lost_pools(results, score):
        axes.axhspan(pools.index(pool) - 0.5, pools.index(pool) + 0.5, color=LOST, lw=0)
    for name in (*PEERS, OURS):
        means, (_, colour, marker) = pool_means(results["methods"][name], score), METHODS[name]
        values = as_shown(score, np.array([*means.values()])) * (100 if score == "labels" else 1)
        size, opacity = (7, 1.0) if name == OURS else (5, 0.75)
        axes.plot(values, [*map(pools.index, means)], marker, color=colour, markersize=size, alpha=opacity)
    axes.set_title(PANELS[score], size="medium")
    axes.set_yticks(range(len(pools)), pools, size="small")
    axes.set_ylim(len(pools) - 0.5, -0.5)
    axes.grid(axis="y", lw=0.3)


def draw(path: Path = FIGURE) -> None:
    """The image keeps the table, so that a test can tell when it is out of date."""
    results = read("more/peers")
    figure = Figure(figsize=(10, 9), dpi=110, layout="constrained")
    grid = figure.add_gridspec(2, height_ratios=[2, 3])
    top, bottom = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    draw_verdicts(verdicts := top.subplots(), results)
    for title, colour, marker in METHODS.values():
        verdicts.plot([], [], marker, color=colour, label=title)
    top.legend(loc="outside right center", frameon=False)

    errors = pool_means(results["methods"][OURS], "squared_error")
    for axes, score in zip(bottom.subplots(1, len(PANELS), sharey=True), PANELS, strict=True):
        draw_pools(axes, results, score, sorted(errors, key=errors.__getitem__))
    bottom.supxlabel("Further left is better. On a shaded row, some peer does better than decide.", size="medium")
    figure.savefig(path, metadata={"Description": table()})


TABLES = {"peers": table, "peers-losses": losses}
