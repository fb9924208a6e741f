"""One candidate while it is being labelled: the order of its responses, its labels so far, and what they say."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..modeling.table import Floats
from ..result.failed_calls import Extremes, Unscored
from ..stats.belief import Belief
from ..stats.conclusion import Conclusion, conclude_rows
from ..stats.labelled_mean import OpenResponses

EVEN_SHARE = 0.3  # of each draw. It bounds every label's weight, however wrong the network is about its own errors.
GOLDEN_STEP = (5**0.5 - 1) / 2  # the step around a circle whose first points, however many, are most evenly spread
FEWEST_TO_SHIP = 25  # labels, which miss a failure that strikes one response in seven only once in fifty runs
POINTS_PER_RESPONSE = 8  # enough to reach nearly every response; the rest follow in a random order


def draw_chances(shares: Floats, variances: Floats) -> Floats:
    """In proportion to each response's weight and expected error (Neyman 1934), mixed with its weight alone."""
    by_error = shares * np.sqrt(variances)
    return (1 - EVEN_SHARE) * by_error / by_error.sum() + EVEN_SHARE * shares / shares.sum()


def draw_order(chances: Floats, predicted: Floats, seed: int) -> NDArray[np.int64]:
    """A random order of which every beginning is a systematic sample along the predicted rewards (Madow 1949).

    The responses lie around a circle, sorted by prediction, each on an arc as long as its chance.
    """
    rng, by_prediction = np.random.default_rng(seed), np.argsort(predicted.round(4), kind="stable")
    points = (rng.random() + GOLDEN_STEP * np.arange(POINTS_PER_RESPONSE * len(chances))) % 1
    hits = by_prediction[np.searchsorted(chances[by_prediction].cumsum()[:-1], points)]
    hits = np.concatenate([hits, rng.permutation(len(chances))])
    return hits[np.sort(np.unique(hits, return_index=True)[1])]


def with_known_rewards(belief: Belief, labels: Floats) -> Belief:
    """Takes labels as their responses' rewards and no more, so it does not matter how they were chosen."""
    if np.isnan(labels).all():
        return belief
    responses, known = OpenResponses.of(belief), belief.known.copy()
    known[responses.rows] = responses.mean(belief.standardised(labels))[responses.of_row]
    known = np.where(np.isnan(labels), known, belief.standardised(labels))
    return replace(
        belief,
        known=known,
        repeats_unscored=belief.repeats_unscored * np.isnan(labels),
        errors=belief.errors * (belief.share @ np.isnan(known)) / (belief.open_share or 1),
        scored_rewards=np.concatenate([belief.scored_rewards, labels[~np.isnan(labels)]]),
    )


class Contender:
    """Rows are counted as in `belief`. Its order is fixed before any label: only the sample's length adapts."""

    def __init__(self, belief: Belief, seed: int, is_scored_apart: NDArray[np.bool_] | None = None) -> None:
        """`is_scored_apart` is False on a row where the candidate takes the log's reward, and its noise with it."""
        self.belief, self.responses = belief, OpenResponses.of(belief)
        self.is_scored_apart = np.ones(len(belief.weights), bool) if is_scored_apart is None else is_scored_apart
        self.labels, self.chances = np.full((2, len(belief.weights)), np.nan)
        self.drawn = 0
        self.failed: list[int] = []  # the rows on which the scorer failed
        self.queue = np.empty(0, np.int64)  # one row of each open response, in the order of labelling
        if len(shares := self.responses.shares):
            chances = draw_chances(shares, self.responses.mean(belief.variances))
            first_rows = self.responses.first_rows
            self.chances[first_rows] = chances
            self.queue = first_rows[draw_order(chances, self.responses.mean(belief.predicted), seed)]

    @property
    def left(self) -> int:
        return len(self.queue) - self.drawn

    def draw(self) -> int:
        """The next row to label."""
        self.drawn += 1
        return int(self.queue[self.drawn - 1])

    def record(self, row: int, reward: float) -> None:
        """NaN says that the scorer failed."""
        self.labels[row] = reward
        self.failed += [row] * bool(np.isnan(reward))
        for name in ("conclusion", "extremes"):
            vars(self).pop(name, None)

    @property
    def has_enough_to_ship(self) -> bool:
        """With pass and fail, the interval allows for failures that no label has met. Otherwise it cannot."""
        return not self.left or self.extremes.is_pass_or_fail or (~np.isnan(self.labels)).sum() >= FEWEST_TO_SHIP

    @cached_property
    def extremes(self) -> Extremes:
        return Extremes.of(np.concatenate([self.belief.scored_rewards, self.labels]), self.belief.reward_range)

    @property
    def unscored(self) -> Unscored:
        if not self.failed:
            return Unscored()
        stands_for = self.belief.share / (self.chances if self.left else 1)
        answered = np.flatnonzero(~np.isnan(self.labels))
        rate = stands_for[self.failed].sum() / stands_for[[*self.failed, *answered]].sum()
        return Unscored(float(rate), len(self.failed) + len(answered), len(self.queue), self.belief.open_share)

    @cached_property
    def conclusion(self) -> Conclusion:
        return conclude_rows(self.belief, self.labels, self.chances)
