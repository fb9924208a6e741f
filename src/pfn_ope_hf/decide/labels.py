"""The rewards that the loop knows, by the number of their cell, and the scale that they give."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..modeling.table import UNBOUNDED, Floats, is_flat, possible_range
from ..result.failed_calls import Extremes
from ..stats.stopping import rare_outcome


class Scale(NamedTuple):
    """In the reward's own units."""

    mean: float
    deviation: float
    extremes: Extremes
    possible: tuple[float, float]
    # In deviations: how far from its prediction a reward may lie that no label has met.
    rare_gain: float  # as far as the best reward that is known
    rare_loss: float  # as far as the worst that is possible, or where that is not known, as the low rewards do


NO_SCALE = Scale(0.0, 1.0, Extremes(0.0, 0.0, 0.0, False), UNBOUNDED, 1.0, 1.0)  # for rows that all tie, unscored


class Labels:
    def __init__(self, cells: int, known: Sequence[Floats], ranges: Sequence[tuple[float, float] | None]) -> None:
        """`known` and `ranges` are by reward: all rewards that were given, the history's too, and any stated range."""
        self.rewards = np.full((len(known), cells), np.nan)  # those that were bought
        self.was_asked = np.zeros(cells, bool)  # such a cell has no reward only if the scorer failed
        self._known, self._ranges, self._scales = known, ranges, dict[int, Scale | None]()

    def blank(self) -> "Labels":
        """The same before any label."""
        return Labels(len(self.was_asked), self._known, self._ranges)

    def record(self, cells: Sequence[int], rewards: Floats) -> None:
        """`rewards` is [R, cells]."""
        self.rewards[:, cells], self.was_asked[cells], self._scales = rewards, True, {}

    def seen(self, reward: int) -> Floats:
        seen = np.concatenate([self._known[reward], self.rewards[reward]])
        return seen[~np.isnan(seen)]

    def scale(self, reward: int) -> Scale | None:
        """None until some reward is known."""
        if reward not in self._scales:
            self._scales[reward] = _scale(seen, self._ranges[reward]) if len(seen := self.seen(reward)) else None
        return self._scales[reward]


def _scale(seen: Floats, stated: tuple[float, float] | None) -> Scale:
    extremes, span = Extremes.of(seen, stated), float(np.ptp(seen))
    mean = float(np.clip(seen.mean(), seen.min(), seen.max()))
    deviation = (extremes.best - extremes.floor) / 2 if is_flat(seen) else span * float(((seen - mean) / span).std())
    standardised = (seen - mean) / deviation * (not is_flat(seen))
    floor, best = (extremes.floor - mean) / deviation, (extremes.best - mean) / deviation
    usual = max(rare_outcome(standardised, floor), 1.0)
    gain, loss = max(usual, best if is_flat(seen) else standardised.max()), max(usual, -floor * extremes.is_known)
    return Scale(mean, deviation, extremes, possible_range(seen, stated or UNBOUNDED), float(gain), loss)
