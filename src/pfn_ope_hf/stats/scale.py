"""What the known rewards say of their scale, and of the worst that a failure may stand for. Higher is better."""

from typing import NamedTuple

import numpy as np

from ..modeling.table import UNBOUNDED, Floats, is_flat, possible_range
from .stopping import rare_outcome

PASS_AND_FAIL = ({0, 1}, {1}, {-1, 0}, {-1, 1})  # the third is a rate of errors, negated
COST_FACTOR = 10  # times the highest cost that is known. Unlike a score's 0, a cost has no natural worst.
# So many labels meet, 19 times in 20, a failure on 10% of the prompts, and one on 3%. An interval can allow for a
# failure that no label has met only if it knows the worst reward.
FEWEST_TO_SHIP, FEWEST_WITH_NO_KNOWN_WORST = 30, 100


class Scale(NamedTuple):
    """In the reward's own units."""

    mean: float
    deviation: float
    worst: float  # the stated one, or that of a fail, or else the lowest that is known
    floor: float  # the same where it is stated or a fail. Otherwise a verdict must hold down to here.
    best: float
    possible: tuple[float, float]
    # In deviations: how far from its prediction a reward may lie that no label has met.
    rare_gain: float  # as far as the best reward that is known
    rare_loss: float  # as far as the worst that is possible, or where that is not known, as the low rewards do

    @property
    def is_worst_known(self) -> bool:
        return self.worst == self.floor

    @property
    def fewest_to_ship(self) -> int:
        """Labels, unless fewer are left."""
        return FEWEST_TO_SHIP if self.is_worst_known else FEWEST_WITH_NO_KNOWN_WORST


NO_SCALE = Scale(0.0, 1.0, 0.0, 0.0, 0.0, UNBOUNDED, 1.0, 1.0)  # for rows that all tie, unscored
OF_A_PREFERENCE = Scale(0.5, 0.5, 0.0, 0.0, 1.0, (0.0, 1.0), 1.0, 1.0)


def scale_of(known: Floats, stated_range: tuple[float, float] | None) -> Scale:
    (worst, floor, best), span = _extremes(known, stated_range), float(np.ptp(known))
    mean = float(np.clip(known.mean(), known.min(), known.max()))
    deviation = (best - floor) / 2 if is_flat(known) else span * float(((known - mean) / span).std())
    standardised = (known - mean) / deviation * (not is_flat(known))
    below, above = (mean - floor) / deviation, (best - mean) / deviation
    usual = max(rare_outcome(standardised, -below), 1.0)
    gain, loss = max(usual, above if is_flat(known) else standardised.max()), max(usual, below * (worst == floor))
    possible = possible_range(known, stated_range or UNBOUNDED)
    return Scale(mean, deviation, worst, floor, best, possible, float(gain), loss)


def _extremes(known: Floats, stated_range: tuple[float, float] | None) -> tuple[float, float, float]:
    if stated_range and np.isfinite(stated_range).all():
        return stated_range[0], *stated_range
    lowest, highest = float(known.min()), float(known.max())
    low = min(lowest, 0)
    if np.isin(known, (lowest, highest)).all() and {lowest, highest} in PASS_AND_FAIL:
        return low, low, highest
    return lowest, low - (highest - low) if highest > 0 else COST_FACTOR * low or -1, highest
