"""A ranking as a goal: the systems draw the same rows in the same order, and the closest rivals draw most of them.

Arrays have the m rows that the systems share, and K systems. Higher is better.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..modeling.columns import numbered, unit_weights
from ..modeling.table import Floats, Indices
from ..stats.leaderboard import Means, SharedRows, estimate_means, gaps
from ..stats.race import close_rivals
from ..stats.scale import FEWEST_TO_SHIP, NO_SCALE, Scale
from ..stats.stopping import ROUNDING_DIGITS
from ..stats.survey import draw_chances
from ..table.table import BASELINE, NO_CELL, Mask, Table
from .earlier_scores import with_predicted_signals
from .goal import FEWEST_TO_PREDICT_AGAIN, FIRST_LOOK, GROWTH, Cost, Draw, Goal, lots_of
from .prediction import Prediction, Predictor
from .predictor import cross_fitted, in_the_first_half
from .question import Question

LEAST_DISAGREEMENT = 0.05  # the share of a row's pairs of systems that is taken to differ
# Chosen on the training pools: the part of a gap's error that further labels are expected to reveal.
REVEALED = 0.5


class Race(Goal):
    def __init__(self, table: Table, question: Question, predictor: Predictor, draws_name: str) -> None:
        super().__init__(table, question)
        (self.reward,), self._predictor = question.rewards, predictor
        rows = sorted(table.in_order(table.is_compared).tolist(), key=table.units.__getitem__)
        self.rows, every, units = np.array(rows), np.ix_(rows, table.candidates), [table.units[row] for row in rows]
        self.cells = np.where(
            table.cells[every] == NO_CELL, self.labels.first_failed + self.rows[:, None], table.cells[every]
        )
        self.failed, self._shares = table.failed[every], unit_weights(units) / unit_weights(units).sum()
        self._clusters = numbered(table.clusters[row] for row in rows) if table.clusters else numbered(units)
        own, shared = table.rewards[self.reward], table.shared_scores(self.reward)
        self._known = own.sign * np.where(np.isnan(own.scores), shared, own.scores)[every]
        self.is_open: Mask = np.isnan(self._known) & (self.failed < 1)
        self._overlap, self._authors = np.empty((table.candidate_count,) * 2), np.zeros(self.cells.shape)
        for place, cells in enumerate(self.cells.T):
            is_same = self.cells == cells[:, None]
            self._overlap[place] = self._shares @ is_same
            self._authors += is_same  # of each response

        # The network's first column must be a system.
        self._order = sorted(table.candidates, key=lambda one: (table.failed[:, one].sum(), table.systems[one].name))
        read = table.of_systems([*self._order, *range(table.candidates.stop, len(table.systems))])
        self._read = with_predicted_signals(replace(read, candidate_count=len(self._order) - 1), self.reward, predictor)
        self._predicted, deviations = self._by_place(predictor(self._read, self.reward))
        self._first_predicted, self._known_when_predicted = self._predicted, len(self.labels.seen(0))
        self.chances = self._draw_chances(deviations)
        queue = np.argsort(lots_of(units, draws_name) / self.chances, kind="stable")
        self._queues = [queue[is_open[queue]] for is_open in self.is_open.T]
        self._sizes, self.drawn = self.is_open.sum(0), np.zeros(table.candidate_count, int)

    def _by_place(self, predictions: Sequence[Prediction]) -> tuple[Floats, Floats]:
        """The rewards and their deviations."""

        def columns(pairs: Sequence[Floats]) -> Floats:
            first = np.fmax.reduce([pair[:, BASELINE] for pair in pairs])
            return np.column_stack([first, *(pair[:, 1] for pair in pairs)])[np.ix_(self.rows, np.argsort(self._order))]

        return columns([one.rewards for one in predictions]), columns([one.deviations for one in predictions])

    def _draw_chances(self, deviations: Floats) -> Floats:
        """By how far the systems' misses may differ on a row, for the labels that it takes."""
        variances = np.nan_to_num((deviations / self.scale.deviation) ** 2, nan=1.0)
        differing = np.maximum(1 - self._authors / self.cells.shape[1], LEAST_DISAGREEMENT)
        return draw_chances(self._shares, (variances * differing).mean(1) / (1 / self._authors).sum(1) + 1e-9)

    @property
    def scale(self) -> Scale:
        return self.labels.scale(0) or NO_SCALE

    @property
    def left(self) -> Indices:
        return self._sizes - self.drawn

    @property
    def is_drawn(self) -> Mask:
        is_drawn = np.zeros(self.cells.shape, bool)
        for place, queue in enumerate(self._queues):
            is_drawn[queue[: self.drawn[place]], place] = True
        return is_drawn

    @property
    def observed(self) -> Floats:
        """NaN where a cell is not drawn, or the scorer failed. A run that failed has the worst reward."""
        rewards = np.where(self.labels.run_failed[self.cells], self.scale.worst, self.labels.rewards[0][self.cells])
        return np.where(self.is_drawn, rewards, np.nan)

    @cached_property
    def means(self) -> Means:
        """Standardised."""
        scale = self.scale

        def standardised(rewards: Floats) -> Floats:
            return ((1 - self.failed) * rewards + self.failed * scale.worst - scale.mean) / scale.deviation

        expected = np.nan_to_num(np.where(self.is_open, self._predicted, self._known), nan=scale.mean)
        about = self._shares, self._clusters, self.chances
        return estimate_means(
            SharedRows(
                *about,
                standardised(expected),
                self.is_open,
                standardised(self.observed),
                self._overlap,
            )
        )

    def record(
        self, rows_drawn: Mapping[int, int], cells: Sequence[int], rewards: Floats, failed_runs: Sequence[int] = ()
    ) -> None:
        self.rounds += 1
        self.labels.record(cells, rewards, failed_runs)
        self.drawn[list(rows_drawn)] += list(rows_drawn.values())
        is_all_bought = (self.labels.was_asked[self.cells] | ~self.is_open).all(0)
        self.drawn[is_all_bought] = self._sizes[is_all_bought]
        if (known := len(self.labels.seen(0))) >= max(2 * self._known_when_predicted, FEWEST_TO_PREDICT_AGAIN):
            self._predicted, self._known_when_predicted = self._predicted_again(), known
        vars(self).pop("means", None)

    def _predicted_again(self) -> Floats:
        """From the labels, it learns only which rows are better. Each system keeps its first predicted mean.

        A mean that followed the labels would hold their noise, and `estimate_means` would then count them twice.
        """
        found = self._by_place(cross_fitted(self._predictor, self._read, self.reward, self.labels.rewards[0]))[0]
        first, found = (np.nan_to_num(one, nan=self.scale.mean) for one in (self._first_predicted, found))
        is_first = in_the_first_half(self._read)[self.rows]
        for half in (is_first, ~is_first):
            if half.any():
                found[half] += (first[half] - found[half]).mean(0)
        return found

    def labels_in_full(self) -> int:
        lacks_own = np.isnan(self.table.rewards[self.reward].scores[self.rows][:, self.table.candidates])
        return sum(
            len(np.unique(cells[own]))
            for cells, own in zip(self.cells.T, (lacks_own & (self.failed < 1)).T, strict=True)
        )

    def _draws(self, place: int, skipped: int, count: int) -> list[Draw]:
        return [
            Draw(int(self.rows[row]), place + 1, int(self.cells[row, place]), [0], float(self.chances[row]), place + 1)
            for row in self._queues[place][self.drawn[place] + skipped :][:count].tolist()
        ]

    @property
    def ranks(self) -> Indices:
        """From 0."""
        return np.argsort(np.lexsort([np.argsort(self._order), -self.means.values.round(ROUNDING_DIGITS)]))

    @property
    def _pairs_that_matter(self) -> Mask:
        """[K, K]: whether it would change the answer if the first system overtook the second."""
        ranks, top = self.ranks, self.question.top or 1
        is_behind = ranks[:, None] > ranks
        return is_behind if top >= len(ranks) else is_behind & (ranks[:, None] >= top) & (ranks < top)

    @property
    def _close_pairs(self) -> Mask:
        """[K, K]: those of them in which it may."""
        gap, deviation = gaps(self.means.values, self.means.covariance)
        return close_rivals(np.where(self._pairs_that_matter, gap, -np.inf), deviation, self.question.level, unit=1.0)

    def in_doubt(self) -> Mask:
        """[K]: the systems whose further labels could change the answer. The network alone settles nothing."""
        is_close = self._close_pairs
        fewest = np.where(self.ranks < (self.question.top or 1), FEWEST_TO_SHIP, FIRST_LOOK)
        return (is_close.any(0) | is_close.any(1) | (self.drawn < fewest)) & (self.left > 0)

    def _worth_of_labels(self) -> Floats:
        """[K]: how fast the expected regret falls with the variance of each system's mean."""
        gap, deviation = gaps(self.means.values, self.means.covariance)
        deviation = REVEALED * deviation + 1e-9
        by_pair = self._pairs_that_matter * np.exp(-((gap / deviation) ** 2) / 2) / deviation * (1 - self._overlap)
        return by_pair.sum(0) + by_pair.sum(1)

    def next_round(self, remaining: float, cost: Cost | None = None) -> dict[int, int]:
        """Every system gets one row, and then each label goes where it lowers the regret most.

        None runs ahead alone, since it could not be compared there.
        """
        in_doubt, worth = self.in_doubt(), self._worth_of_labels()
        if self.question.stop_early and not in_doubt.any():
            return {}
        can_draw = (self.left > 0) if self._close_pairs.any() or not self.question.stop_early else in_doubt
        size = max(math.ceil((GROWTH - 1) * self.labels.was_asked.sum()), math.ceil(len(worth) / 2))
        size = self.question.round_size or self.question.workers * math.ceil(size / self.question.workers)
        planned, draws, new_cells = np.zeros(len(worth), int), list[Draw](), set[int]()
        while can_draw.any() and len(new_cells) < size:
            counts = self.drawn + planned
            is_ahead = counts > np.sort(np.where(can_draw, counts, -1))[-2]
            gains = np.where(is_ahead, -1, worth / (counts + 1) / (counts + 2))
            place = int(np.lexsort([np.argsort(self._order), counts, -gains, counts > 0, ~can_draw])[0])
            (draw,) = self._draws(place, planned[place], 1)
            with_it = new_cells | ({draw.cell} if not self.labels.was_asked[draw.cell] else set())
            if len(with_it) > remaining and (not cost or cost([*draws, draw]) > remaining):
                break
            planned[place], draws, new_cells = planned[place] + 1, [*draws, draw], with_it
            can_draw[place] = planned[place] < self.left[place]
        return {place: int(count) for place, count in enumerate(planned) if count}
