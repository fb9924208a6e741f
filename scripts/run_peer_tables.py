"""The table and the figure of the peers for runs, from the results of benchmarks/run_peers.py."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from tables import ROOT, markdown, read, with_interval

FIGURE = ROOT / "hub_card" / "figures" / "run-peers.png"
PEERS = {
    "n_score": ("N-SCORE", "#b45309"),
    "middling": ("Middling tasks", "#7c3aed"),
    "group_sequential": ("Group-sequential", "#2563eb"),
}
SCORES = {"runs": ".0%", "same_verdict": ".1%", "winners_shipped": ".0%"}


def curve(name: str) -> np.ndarray:
    """[settings, 2]: the runs and the agreement, from the cheapest up."""
    found = read("run-peers")["overall"]
    settings = (key.removesuffix("/runs") for key in found if key.startswith(name) and key.endswith("/runs"))
    return np.array(sorted((found[f"{one}/runs"][0], found[f"{one}/same_verdict"][0]) for one in settings))


def rising(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The agreement and the runs of the settings that agree more than every cheaper one."""
    is_better = points[:, 1] >= np.maximum.accumulate(points[:, 1])
    return points[is_better, 1], points[is_better, 0]


def table() -> str:
    ours, peers = read("more/runs")["overall"], read("run-peers")

    def row(title: str, found: dict[str, list[float]], prefix: str) -> list[str]:
        return [title, *(with_interval(found[f"{prefix}/{score}"], form) for score, form in SCORES.items())]

    rows = [row("decide", ours, "rasch")]
    rows += [row(title, peers["overall"], f"{name}/{peers['tuned'][name]}") for name, (title, _) in PEERS.items()]
    runs, agreement = ours["rasch/runs"][0], ours["rasch/same_verdict"][0]
    # Between two of a peer's settings, its runs are read off the straight line.
    reaching = {title: points for name, (title, _) in PEERS.items() if (points := curve(name))[:, 1].max() >= agreement}
    cost, title = min((np.interp(agreement, *rising(points)), title) for title, points in reaching.items())
    return (
        f"{markdown(['', 'Runs', 'Same verdict', 'Winners shipped'], rows)}\n\nAt our agreement, the best peer "
        f"({title}) takes {cost:.0%} of the runs, read between its settings. `decide` takes about "
        f"{runs / cost:.0%} of that."
    )


def draw(path: Path = FIGURE) -> None:
    axes = (figure := Figure(figsize=(7, 4), dpi=110, layout="constrained")).subplots()
    for name, (title, colour) in PEERS.items():
        axes.plot(*100 * curve(name).T, "o-", color=colour, label=title)
    x, y = (100 * np.array(read("more/runs")["overall"][f"rasch/{score}"]) for score in ("runs", "same_verdict"))
    bars = {"xerr": np.abs(x[1:, None] - x[0]), "yerr": np.abs(y[1:, None] - y[0])}
    axes.errorbar(x[0], y[0], **bars, color="#0b7a5b", marker="s", capsize=3, label="decide")
    axes.set(xlim=(0, 100), xlabel="Runs, % of a full evaluation's", ylabel="Same verdict, %")
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, metadata={"Description": table()})


TABLES = {"run-peers": table}
