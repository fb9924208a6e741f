"""Generation 1's correction for the errors that its network makes in domains that it never saw.

A gap is the difference in mean reward between the target and the log.
"""

from dataclasses import dataclass

import numpy as np

from .observation import Floats, Observation
from .pair_likeness import alignment
from .quantiles import centre, deviation

# The network's two heads: the target's value less the mean of the logged rewards, and less the log's own true value.
CORRECTION, DIFFERENCE = 0, 1


@dataclass(frozen=True)
class Calibration:
    """Fitted on groups of pools that the networks had not trained on. The default neither shrinks nor widens."""

    shrink: float = 1.0  # multiplies every predicted gap
    doubt: float = 0.0  # a gap that is z standard deviations from 0 is also multiplied by z^2 / (z^2 + this)
    widen_correction: float = 1.0  # multiplies that head's standard deviation
    widen_difference: float = 1.0
    floor_error: float = 0.0  # the standard deviation of an added error, which no number of rows removes
    hidden_error: float = 0.0  # that of another, which is multiplied by the task's `exposure`

    def apply(self, quantiles: Floats, exposure: Floats | float) -> Floats:
        """Calibrate both heads' quantiles [..., 2, K]. Both are then centred on the shrunken gap."""
        centres, deviations = centre(quantiles)[..., None], deviation(quantiles)[..., None] + 1e-9
        gap = centres[..., [DIFFERENCE], :]
        gap_deviation = deviation(np.arcsinh(quantiles[..., [DIFFERENCE], :]))[..., None]  # on the network's own scale
        z_squared = (np.arcsinh(gap) / (gap_deviation + 1e-9)) ** 2 + 1e-12
        shrunken_gap = self.shrink * gap * z_squared / (z_squared + self.doubt)

        widening = np.array([[self.widen_correction], [self.widen_difference]])
        added_variance = self.floor_error**2 + (self.hidden_error * np.asarray(exposure)[..., None, None]) ** 2
        return shrunken_gap + (quantiles - centres) * np.sqrt(widening**2 + added_variance / deviations**2)


def exposure(o: Observation) -> float:
    """From 0 to 1. It scales the extra width for differences in reward that the features cannot detect.

    On the training pools, those were large where the reward is finely graded and the two sides say different things.
    A judge that agrees with the reward would detect them.
    """
    fineness = (1 - o.tied_share) ** 2
    unlikeness = np.clip(1 - np.average(alignment(o.logged, o.target, o.share), weights=o.weights), 0, 1)
    unexplained_by_judge = 1 - o.judge_agreement**2
    return float(fineness * np.sqrt(unlikeness) * unexplained_by_judge)
