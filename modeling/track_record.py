"""Each scored system, predicted from the others. The misses say how far to trust the prediction for the candidate."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .features import Features
from .forecast import Forecast
from .observation import Floats

FEWEST_SYSTEMS = 3  # scored ones, the log among them
MAX_FOLDS = 10  # past this many systems, several are hidden at once, so that time stays linear in systems

# From a task and the columns to forecast, to their forecasts.
Forecaster = Callable[[Features, list[int]], list[Forecast]]


class TrackRecord(NamedTuple):
    """For each column of the grid, in the reward's units. NaN where there is no entry."""

    true: Floats  # the system's mean reward on the rows that it was scored on
    predicted: Floats  # that mean, predicted without any of the system's rewards
    others: Floats  # the other systems' mean on the same rows: the guess to beat
    gap: Floats  # the next three are about its novel responses only: the predicted gap to the other systems,
    true_gap: Floats
    deviation: Floats  # and the standard deviation that the network gave that prediction

    @property
    def means(self) -> Floats:
        """[S, 3]: what users are shown."""
        return np.column_stack([self.true, self.predicted, self.others])


def track_record(task: Features, forecast: Forecaster) -> TrackRecord:
    rewards = task["raw_rewards"]
    entries = np.full((rewards.shape[1], len(TrackRecord._fields)), np.nan)
    systems = np.flatnonzero(~np.isnan(rewards).all(0)).tolist()
    folds = min(len(systems), MAX_FOLDS) if len(systems) >= FEWEST_SYSTEMS else 0
    for fold in range(folds):
        hidden = systems[fold::folds]
        without, cell_weights = rewards.copy(), task["cell_weights"].copy()
        without[:, hidden] = np.nan
        cell_weights[:, hidden] *= ~np.isnan(rewards[:, hidden])
        blind = task | {"raw_rewards": without, "cell_weights": cell_weights}
        for system, found in zip(hidden, forecast(blind, hidden), strict=True):
            entries[system] = _entry(found, (rewards[:, system] - found.offset) / found.scale, cell_weights[:, system])
    return TrackRecord(*entries.T)


def _entry(found: Forecast, true: Floats, weights: Floats) -> list[float]:
    """Over the rows on which another system is scored too. All arguments are in the forecast's standardised rewards."""
    novel = np.isnan(found.shared)
    weights, true = weights * (found.paired | ~novel), np.nan_to_num(true)
    if not weights.any():
        return [np.nan] * len(TrackRecord._fields)
    predicted = np.where(novel, found.baseline + found.gap, found.shared)
    means = [
        found.offset + found.scale * np.average(rows, weights=weights) for rows in (true, predicted, found.baseline)
    ]
    if found.is_flat or not (weights * novel).any():
        return [*means, np.nan, np.nan, np.nan]
    true_gap = np.average(true - found.baseline, weights=weights * novel)
    return [*means, *(found.scale * number for number in (found.gap, true_gap, found.deviation))]
