"""One candidate beside the baseline: its rows, the order in which they are drawn, and what the drawn ones show.

Arrays have the m rows on which it is compared, and two sides. R is the number of rewards, and higher is better.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from ..modeling.columns import numbered, unit_weights
from ..modeling.table import Floats, Indices
from ..stats.full_mean import Sample, move_together
from ..stats.scale import Scale
from ..stats.survey import draw_chances
from ..table.table import BASELINE, NO_CELL, Mask, Table
from .labels import Labels
from .prediction import Prediction
from .question import Question

CANDIDATE = 1  # its side; the other is `BASELINE`
LEAST_VARIANCE = 1e-4  # of an open cell, in the reward's variances
# Scales the covariate, and so the prior on its slope. It says if the baseline's cell was open, or which came first.
COVARIATE_SIZE = 3.0
DIFFERENCE, OF_THE_BASELINE, OF_THE_CANDIDATE = np.array([[-1.0, 1.0], [1.0, 0.0], [0.0, 1.0]])  # weights of the sides

# How what is absent counts. "likely" takes a failed call for the worst reward, and a failed score for no draw.
Assumption = Literal["worst", "likely", "best"]


class Candidate:
    """Its order is fixed before any label, and only the sample's length adapts."""

    def __init__(
        self,
        table: Table,
        column: int,
        question: Question,
        shared: Mapping[str, Floats],
        templates: Mapping[str, int],
        labels: Labels,
    ) -> None:
        """`shared` has `Table.shared_scores` of each reward, and `templates` each unit's, if the prompts have any."""
        old, new = (table.systems[side].responses for side in (BASELINE, column))
        compared = table.in_order(table.compared(column)).tolist()
        rows = sorted(compared, key=lambda row: (table.units[row], old[row], new[row] or ""))
        both, self.column, self.name = np.ix_(rows, [BASELINE, column]), column, table.systems[column].name
        self.rows: Indices = np.array(rows)  # in the table
        self.cells = np.where(table.cells[both] == NO_CELL, labels.first_failed + self.rows[:, None], table.cells[both])
        self.failed, self.is_preference = table.failed[rows, column], list(map(question.is_preference, shared))
        self.unit_names = [table.units[row] for row in rows]
        self.weights, self.units = unit_weights(self.unit_names), numbered(self.unit_names)
        self.clusters = numbered(table.clusters[row] for row in rows) if table.clusters else self.units
        self.templates = numbered(map(templates.get, self.unit_names)) if templates else None
        segments = np.array(table.segments, object)[rows] if table.segments else np.empty(0)
        self.segments: dict[str, Mask] = {str(name): segments == name for name in sorted(set(segments))}

        own = np.array([table.rewards[name].gains[both] for name in shared])  # [R, m, 2]
        borrowed = np.array([table.rewards[name].sign * scores[both] for name, scores in shared.items()])
        is_unchanged, self.known = table.is_unchanged(column)[rows], np.where(np.isnan(own), borrowed, own)
        for side, other in ((CANDIDATE, BASELINE), (BASELINE, CANDIDATE)):  # an unchanged response has its row's score
            takes_the_other = is_unchanged & np.isnan(own[..., side])
            self.known[..., side] = np.where(takes_the_other, self.known[..., other], self.known[..., side])
        # [R, m]: False where the two responses are the same, and so tie whatever their score.
        self.is_scored_apart: Mask = ~is_unchanged | ~np.isnan(own).any(2) | (self.failed > 0)
        is_answered = np.column_stack([np.ones(len(rows), bool), self.failed < 1])
        self.lacks_own_score: Mask = is_answered & np.isnan(own).any(0) & _is_first(self.cells)  # [m, 2]
        self._is_open = np.isnan(self.known) & is_answered
        self.is_needed: Mask = self._is_open & self.is_scored_apart[..., None]  # [R, m, 2]

    def start(self, predictions: Sequence[Prediction], labels: Labels, lots: Floats) -> None:
        """Fixes the order of its draws. `predictions` are by reward, and `lots` [m] are random, from 0 to 1."""
        self.predictions, self.lots, self._labels, self.drawn = list(map(self.own_part, predictions)), lots, labels, 0
        rows = np.flatnonzero(self.is_needed.any((0, 2)))
        self.chances = np.zeros(len(self.rows))  # of each row, in one draw
        self.chances[rows] = self._draw_chances(rows)
        self.queue: Indices = rows[np.argsort(lots[rows] / self.chances[rows], kind="stable")]
        # Of each two comparisons in the queue, a random one shows the candidate second. So every sample is balanced.
        turns, self.is_shown_second = np.arange(len(rows)), np.zeros(len(self.rows), bool)
        self.is_shown_second[self.queue] = (turns + (lots[self.queue[turns // 2 * 2]] * 2**30).astype(int)) % 2

    def own_part(self, prediction: Prediction) -> Prediction:
        return Prediction(prediction.rewards[self.rows], prediction.deviations[self.rows], prediction.mean_deviation)

    def _draw_chances(self, rows: Indices) -> Floats:
        """By a row's expected error for its cost, for sequential Poisson sampling (Ohlsson 1998)."""
        if not len(rows):
            return np.empty(0)
        variances = sum((self._variances(r) * is_needed)[rows].sum(1) for r, is_needed in enumerate(self.is_needed))
        return draw_chances(self.weights[rows], variances / self.is_needed[:, rows].max(0).sum(1))

    def _variances(self, reward: int) -> Floats:
        """[m, 2], standardised."""
        scale = self._labels.scale(reward)
        variances = (self.predictions[reward].deviations / (scale.deviation if scale else np.nan)) ** 2
        return np.maximum(np.nan_to_num(variances, nan=1.0), LEAST_VARIANCE)

    @property
    def left(self) -> int:
        return len(self.queue) - self.drawn

    def needs(self, row: int) -> list[tuple[int, list[int]]]:
        """The sides of a row that lack a reward, each with those that it lacks. A preference is asked for apart."""
        lacking = (
            (
                side,
                np.flatnonzero(self.is_needed[:, row, side] & (np.array(self.is_preference) == is_compared)).tolist(),
            )
            for side, is_compared in ((BASELINE, False), (CANDIDATE, False), (CANDIDATE, True))
        )
        return [(side, rewards) for side, rewards in lacking if rewards]

    def take_the_rest_if_free(self) -> None:
        """Where other rows, or other candidates, have bought all that its own rows lack."""
        if self.left and self._labels.was_asked[self.cells[self.is_needed.any(0)]].all():
            self.drawn = len(self.queue)

    @property
    def is_drawn(self) -> Mask:
        is_drawn = np.zeros(len(self.chances), bool)
        is_drawn[self.queue[: self.drawn]] = True
        return is_drawn

    def distinct_draws(self, reward: int) -> int:
        """A row that repeats another's two responses is no new evidence."""
        cells = self.cells[self.is_drawn & self.is_needed[reward].any(1)]
        return len(np.unique(cells[:, BASELINE] * len(self._labels.was_asked) + cells[:, CANDIDATE]))

    def rewards(self, reward: int) -> Floats:
        """[m, 2]: those that were known, and the labels of the drawn rows."""
        bought = np.where(self.is_drawn[:, None], self._labels.rewards[reward][self.cells], np.nan)
        return np.where(self.is_needed[reward], bought, self.known[reward])

    def is_unscored(self, reward: int) -> Mask:
        """[m, 2]: drawn, and the scorer failed."""
        is_sought = self.is_needed[reward] & self.is_drawn[:, None] & ~self.run_failed(reward)
        return is_sought & np.isnan(self.rewards(reward))

    def run_failed(self, reward: int) -> Mask:
        """[m, 2]: drawn, and the system failed when it was run. A comparison has counted that already."""
        return self._labels.run_failed[self.cells] & self.is_drawn[:, None] & (not self.is_preference[reward])

    def unlabelled_ties(self, reward: int) -> float:
        """The share of the rows on which both systems' reward is the same, and only predicted."""
        return float(np.average((self._is_open & ~self.is_needed)[reward].any(1), weights=self.weights))

    def expected(self, reward: int, scale: Scale) -> Floats:
        """[m, 2]: the rewards that were known before any draw, and the predictions of the others."""
        expected = np.nan_to_num(self.predictions[reward].rewards, nan=scale.mean)
        is_tie = ~self.is_scored_apart[reward]
        expected[is_tie, CANDIDATE] = expected[is_tie, BASELINE]
        return np.where(self._is_open[reward], expected, self.known[reward])

    def sample(self, reward: int, scale: Scale, sides: Floats, assumption: Assumption) -> Sample:
        """Of the two sides' rewards, times `sides`."""
        rewards, is_needed = self.rewards(reward), self.is_needed[reward]
        if assumption != "likely":
            is_against = (sides > 0) == (assumption == "worst")
            rewards = np.where(self.is_unscored(reward), np.where(is_against, scale.floor, scale.best), rewards)
        if (run_failed := self.run_failed(reward)).any():
            is_at_the_floor = ((sides > 0) == (assumption == "worst")) & (assumption != "likely")
            rewards = np.where(run_failed, np.where(is_at_the_floor, scale.floor, scale.worst), rewards)
        failure = (scale.floor if assumption == "worst" else scale.worst) - scale.mean
        parts = sides * np.column_stack([np.ones(len(rewards)), 1 - self.failed])  # [m, 2]

        def combined(cells: Floats) -> Floats:
            answered = (parts * np.where(parts != 0, cells - scale.mean, 0)).sum(1)
            return (answered + sides[CANDIDATE] * self.failed * failure) / scale.deviation

        if self.is_preference[reward]:  # a liking for one position is then no noise
            covariate = (2 * self.is_shown_second - 1) * is_needed[:, CANDIDATE] * sides[CANDIDATE]
        else:
            covariate = is_needed[:, BASELINE] * abs(sides).min()
        return Sample(
            shares=self.weights / self.weights.sum(),
            clusters=self.clusters,
            predicted=combined(self.expected(reward, scale)),
            variances=(parts**2 * self._variances(reward) * is_needed).sum(1),
            covariate=COVARIATE_SIZE * covariate,
            chances=self.chances,
            observed=combined(rewards),
        )

    def with_templates(self, sample: Sample) -> Sample:
        """Variants of a template count as one cluster, once their differences are shown to move together."""
        known = np.where(sample.variances > 0, sample.observed, sample.predicted)
        if self.templates is not None and move_together(known, self.units, self.templates):
            return sample._replace(clusters=self.templates)
        return sample


def _is_first(cells: Indices) -> Mask:
    """[m, 2]: whether no earlier row has that cell on that side."""
    is_first = np.zeros(cells.shape, bool)
    for side in (BASELINE, CANDIDATE):
        is_first[np.unique(cells[:, side], return_index=True)[1], side] = True
    return is_first
