"""Generation 2's inputs for one task, as the processor gives them and the model takes them back out of a batch."""

import numpy as np
from numpy.typing import NDArray

from .batching import Features
from .grid import CANDIDATE, LOG, Grid
from .grid_features import text_features
from .observation import Observation
from .support import find_doubts

_BY_CELL = ("likeness", "traits", "standard_traits", "meaning", "flags", "cell_weights", "raw_rewards", "twins")
_BY_ROW = ("neighbours", "weights", "unchanged")
_BY_UNREAD_ROW = ("unread_weights", "unread_rewards", "unread_unchanged")
_BY_ANY_ROW = ("labels", "label_chances", "clusters")


def grid_inputs(grid: Grid) -> Features:
    """All that a forecast needs. The rewards stay raw, because the track record standardises them anew."""
    return text_features(grid) | {
        "raw_rewards": grid.rewards,
        "raw_signals": grid.signals,
        "twins": grid.twins(),
        "weights": grid.weights,
        "reward_range": np.array(grid.reward_range or (-np.inf, np.inf), np.float64),
    }


def task_inputs(o: Observation) -> Features:
    """Those, and what the answer needs beside the forecast."""
    grid = Grid.of(o)
    inputs, labels = grid_inputs(grid), np.concatenate([o.labels, o.unread.labels])
    return inputs | {
        "doubts": find_doubts(grid, inputs),
        "labels": labels,
        "label_chances": np.full_like(labels, np.nan) if o.label_chances is None else o.label_chances,
        "clusters": np.arange(len(labels)) if o.clusters is None else o.clusters,
        "unchanged": inputs["twins"][:, CANDIDATE] == inputs["twins"][:, LOG],
        "logged_mean": np.array(o.logged_mean),
        "population": np.array(o.scope == "population"),
        "left_out_share": np.array(o.left_out_share),
        "sizes": np.array([*grid.signals.shape, len(o.unread.weights)]),
        **{key: getattr(o.unread, key.removeprefix("unread_")) for key in _BY_UNREAD_ROW},
    }


def of_rows(task: Features, rows: NDArray[np.bool_]) -> Features:
    """What a forecast needs, for some of the rows."""
    by_row = {name: task[name][rows] for name in (*_BY_CELL, "neighbours", "weights")}
    return task | by_row | {"raw_signals": task["raw_signals"][:, rows]}


def unpadded(task: Features) -> Features:
    """One task of a batch, cut to its own sizes."""
    signals, n, systems, unread = task["sizes"]
    return (
        task
        | {name: task[name][:n, :systems] for name in _BY_CELL}
        | {name: task[name][:n] for name in _BY_ROW}
        | {name: task[name][:unread] for name in _BY_UNREAD_ROW}
        | {name: task[name][: n + unread] for name in _BY_ANY_ROW}
        | {"raw_signals": task["raw_signals"][:signals, :n, :systems]}
    )
