"""One candidate while it is being labelled: the order of its rows, and what those that were drawn show."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ..modeling.table import Floats, Indices
from ..stats.full_mean import Sample, move_together
from ..stats.survey import draw_chances
from .labels import Labels, Scale
from .pairing import BASELINE, CANDIDATE, Pairing
from .predictions import PairedPrediction

LEAST_VARIANCE = 1e-4  # of an open cell, in the reward's variances
OWN_LEVEL = 3.0  # scales the covariate that says whether the baseline's cell was open, and so the prior on its slope
DIFFERENCE, OF_THE_BASELINE, OF_THE_CANDIDATE = np.array([[-1.0, 1.0], [1.0, 0.0], [0.0, 1.0]])  # weights of the sides

# How what is absent counts. "likely" takes a failed call for the worst reward, and a failed score for no draw.
Outlook = Literal["worst", "likely", "best"]


class Contender:
    """Its order is fixed before any label, and only the sample's length adapts. Rows are the pairing's."""

    def __init__(self, pairing: Pairing, predictions: Sequence[PairedPrediction], labels: Labels) -> None:
        self.pairing, self.predictions, self._labels, self.drawn = pairing, list(predictions), labels, 0
        self._is_open = np.isnan(pairing.known)  # [R, n, 2]
        self._is_open[..., CANDIDATE] &= pairing.failed < 1
        is_tie = ~pairing.is_scored_apart  # two identical responses tie, whatever their score
        self._is_needed = self._is_open & ~is_tie[..., None]
        rows = np.flatnonzero(self._is_needed.any((0, 2)))
        self.chances = np.zeros(len(pairing.rows))  # of each row, in one draw
        self.chances[rows] = self._draw_chances(rows)
        self.queue: Indices = rows[np.argsort(pairing.lots[rows] / self.chances[rows], kind="stable")]

    def _draw_chances(self, rows: Indices) -> Floats:
        """By a row's expected error for its cost, for sequential Poisson sampling (Ohlsson 1998)."""
        if not len(rows):
            return np.empty(0)
        variances = sum((self._variances(r) * is_needed)[rows].sum(1) for r, is_needed in enumerate(self._is_needed))
        return draw_chances(self.pairing.weights[rows], variances / self._is_needed[:, rows].max(0).sum(1))

    def _variances(self, reward: int) -> Floats:
        """[n, 2], standardised."""
        scale = self._labels.scale(reward)
        variances = (self.predictions[reward].deviations / (scale.deviation if scale else np.nan)) ** 2
        return np.maximum(np.nan_to_num(variances, nan=1.0), LEAST_VARIANCE)

    @property
    def left(self) -> int:
        return len(self.queue) - self.drawn

    def needs(self, row: int) -> list[tuple[int, list[int]]]:
        """The sides of a row that lack a reward, each with those that it lacks."""
        lacking = [(side, np.flatnonzero(self._is_needed[:, row, side]).tolist()) for side in (BASELINE, CANDIDATE)]
        return [(side, rewards) for side, rewards in lacking if rewards]

    def take_the_rest_if_free(self) -> None:
        """Where other rows, or other candidates, have bought all that its own rows lack."""
        if self.left and self._labels.was_asked[self.pairing.cells[self._is_needed.any(0)]].all():
            self.drawn = len(self.queue)

    @property
    def is_drawn(self) -> NDArray[np.bool_]:
        is_drawn = np.zeros(len(self.chances), bool)
        is_drawn[self.queue[: self.drawn]] = True
        return is_drawn

    def distinct_draws(self, reward: int) -> int:
        """A row that repeats another's two responses is no new evidence."""
        cells = self.pairing.cells[self.is_drawn & self._is_needed[reward].any(1)]
        return len(np.unique(cells[:, BASELINE] * len(self._labels.was_asked) + cells[:, CANDIDATE]))

    def rewards(self, reward: int) -> Floats:
        """[n, 2]: those that were known, and the labels of the drawn rows."""
        bought = np.where(self.is_drawn[:, None], self._labels.rewards[reward][self.pairing.cells], np.nan)
        return np.where(self._is_needed[reward], bought, self.pairing.known[reward])

    def is_unscored(self, reward: int) -> NDArray[np.bool_]:
        """[n, 2]: drawn, and the scorer failed."""
        return self._is_needed[reward] & self.is_drawn[:, None] & np.isnan(self.rewards(reward))

    def unlabelled_ties(self, reward: int) -> float:
        """The share of the rows on which both systems' reward is the same, and only predicted."""
        is_unlabelled = (self._is_open & ~self._is_needed)[reward].any(1)
        return float(np.average(is_unlabelled, weights=self.pairing.weights))

    def sample(self, reward: int, scale: Scale, sides: Floats, outlook: Outlook) -> Sample:
        """Of the two sides' rewards, times `sides`."""
        pairing, extremes = self.pairing, scale.extremes
        rewards, is_needed = self.rewards(reward), self._is_needed[reward]
        if outlook != "likely":
            is_against = (sides > 0) == (outlook == "worst")
            rewards = np.where(self.is_unscored(reward), np.where(is_against, extremes.floor, extremes.best), rewards)
        failure = (extremes.floor if outlook == "worst" else extremes.worst) - scale.mean

        expected = np.nan_to_num(self.predictions[reward].rewards, nan=scale.mean)
        is_tie = ~pairing.is_scored_apart[reward]
        expected[is_tie, CANDIDATE] = expected[is_tie, BASELINE]
        expected = np.where(self._is_open[reward], expected, pairing.known[reward])
        parts = sides * np.column_stack([np.ones(len(rewards)), 1 - pairing.failed])  # [n, 2]

        def combined(cells: Floats) -> Floats:
            answered = (parts * np.where(parts != 0, cells - scale.mean, 0)).sum(1)
            return (answered + sides[CANDIDATE] * pairing.failed * failure) / scale.deviation

        return Sample(
            shares=pairing.weights / pairing.weights.sum(),
            clusters=pairing.clusters,
            predicted=combined(expected),
            variances=(parts**2 * self._variances(reward) * is_needed).sum(1),
            covariate=OWN_LEVEL * is_needed[:, BASELINE] * abs(sides).min(),
            chances=self.chances,
            observed=combined(rewards),
        )

    def with_templates(self, sample: Sample) -> Sample:
        """Variants of a template count as one cluster, once their differences are shown to move together."""
        templates, known = self.pairing.templates, np.where(sample.variances > 0, sample.observed, sample.predicted)
        if templates is not None and move_together(known, self.pairing.units, templates):
            return sample._replace(clusters=templates)
        return sample
