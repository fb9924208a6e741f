"""Scores that a candidate lacks, such as a retired scorer's, are a signal once they have been predicted for it."""

from dataclasses import replace

import numpy as np

from ..table.table import BASELINE, Reward, Table
from .prediction import Predictor

FEWEST_TELLING = 30  # cells that have the signal and no reward
MOST_PREDICTED = 3  # signals, since each takes a forward pass


def with_predicted_signals(table: Table, reward: str, predictor: Predictor) -> Table:
    """Fills the gaps of each signal that some candidate mostly lacks, as if that signal were the reward."""
    is_open = np.isnan(table.rewards[reward].scores)
    telling = {
        name: count
        for name, scores in table.signals.items()
        if (count := (is_open & ~np.isnan(scores)).sum()) >= FEWEST_TELLING
        and any(np.isnan(scores[table.answered(column), column]).mean() > 0.5 for column in table.candidates)
    }
    signals = dict(table.signals)
    for name in sorted(telling, key=lambda name: -telling[name])[:MOST_PREDICTED]:
        alone = replace(table, rewards={name: Reward(table.signals[name])}, signals={})
        signals[name] = scores = alone.shared_scores(name)
        for column, prediction in zip(table.candidates, predictor(alone, name), strict=True):
            sides = [BASELINE, column]
            scores[:, sides] = np.where(np.isnan(scores[:, sides]), prediction.rewards, scores[:, sides])
    return replace(table, signals=signals) if telling else table
