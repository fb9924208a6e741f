"""The order in which `plan` offers one candidate's responses for labelling."""

import numpy as np
from numpy.typing import NDArray

from ..modeling.table import Floats
from ..stats.belief import Belief
from ..stats.labelled_mean import OpenResponses
from ..stats.survey import draw_chances

GOLDEN_STEP = (5**0.5 - 1) / 2  # the step around a circle whose first points, however many, are most evenly spread
POINTS_PER_RESPONSE = 8  # enough to reach nearly every response; the rest follow in a random order


def draw_order(chances: Floats, predicted: Floats, seed: int) -> NDArray[np.int64]:
    """A random order of which every beginning is a systematic sample along the predicted rewards (Madow 1949).

    The responses lie around a circle, sorted by prediction, each on an arc as long as its chance.
    """
    rng, by_prediction = np.random.default_rng(seed), np.argsort(predicted.round(4), kind="stable")
    points = (rng.random() + GOLDEN_STEP * np.arange(POINTS_PER_RESPONSE * len(chances))) % 1
    hits = by_prediction[np.searchsorted(chances[by_prediction].cumsum()[:-1], points)]
    hits = np.concatenate([hits, rng.permutation(len(chances))])
    return hits[np.sort(np.unique(hits, return_index=True)[1])]


class Queue:
    """One row of each open response, in the order of labelling. Rows are counted as in `belief`."""

    def __init__(self, belief: Belief, seed: int) -> None:
        self.belief, self.chances, self.rows = belief, np.full(len(belief.weights), np.nan), list[int]()
        if len((responses := OpenResponses.of(belief)).shares):
            chances = draw_chances(responses.shares, responses.mean(belief.variances))
            self.chances[responses.first_rows] = chances
            self.rows = responses.first_rows[draw_order(chances, responses.mean(belief.predicted), seed)].tolist()
