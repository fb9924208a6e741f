"""Which candidate each label of a plan should go to. Nothing here bears on whether an interval holds."""

from collections.abc import Sequence

import numpy as np

from ..modeling.table import Floats

VERDICT_WEIGHT = 0.02  # of the verdict on an unlikely winner, beside at most 0.25 for a close race
PRIOR_LABELS = 2  # what the network's prediction of a candidate counts as


def importance(chances_best: Floats) -> Floats:
    """A label matters where the race is close, and a sure winner's verdict matters as much as the closest race."""
    return chances_best * (1 - chances_best) + VERDICT_WEIGHT + chances_best**2 / 4


def next_candidate(weights: Floats, drawn: Sequence[int], left: Sequence[int]) -> int | None:
    """Labels are shared out by the roots of the weights, which minimises the weighted sum of the variances."""
    priority = np.where(np.array(left) > 0, np.sqrt(weights) / (np.array(drawn) + PRIOR_LABELS), 0)
    return int(priority.argmax()) if priority.any() else None
