"""The network as a `Predictor`, and how a predictor is given an experiment's labels."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from ..modeling import table as embedded
from ..modeling.extra_inputs import ABSENT_TEXTS, REFERENCES
from ..modeling.table import LOG, Floats, is_flat
from ..results.track_record import TrackRecord, summarise_track_record
from ..stats.error_bars import deviation
from ..table.embedding import Describe, Part, Reading, embed
from ..table.table import BASELINE, Mask, Table
from .prediction import FEWEST_TO_LEARN_FROM, Prediction, Predictor
from .rasch import rasch


class Network:
    """The `Predictor` that reads the texts, and the only caller of the model."""

    def __init__(self, model: Any, processor: Any, describe: Describe) -> None:
        self.model, self.processor = model, processor
        # An experiment predicts again as its labels grow, from the same responses and references.
        recent = lru_cache(maxsize=2)(lambda texts: describe(list(texts)))
        self._describe: Describe = lambda texts: recent(tuple(texts))
        extra_inputs = getattr(model.config, "extra_inputs", ())  # a checkpoint of 0.1 or 0.2 has none
        self._reads_absent_texts = ABSENT_TEXTS in extra_inputs
        self._reading = Reading(processor.cuts_boilerplate, REFERENCES in extra_inputs)
        self._last: tuple[embedded.Table, Any] | None = None  # with its inputs

    def __call__(self, table: Table, reward: str) -> list[Prediction]:
        """Without the texts, a Rasch model predicts better than the network: see docs/accuracy.md."""
        return self.predict(table, reward) if can_be_read(table, reward) else rasch(table, reward)

    def predict(self, table: Table, reward: str) -> list[Prediction]:
        """By the network alone."""
        table = self._readable(table)
        found = [Prediction.blank(len(table.prompts)) for _ in table.candidates]
        is_scored = ~np.isnan(scores := table.rewards[reward].scores.copy())
        if not self.processor.reads_any_cell:  # an older checkpoint needs scores of the baseline, and reads no label
            if table.count_prompts(is_scored[:, BASELINE]) < 2:
                return found
            scores[:, table.candidates] = np.nan
        if (~np.isnan(scores)).sum() < FEWEST_TO_LEARN_FROM:
            return found
        teaches = is_scored[:, table.history(reward)].any(1)  # also on a prompt that the baseline lacks
        rows = {column: table.answered(column) | teaches for column in table.candidates}
        for part in self.parts(table.with_scores(reward, scores), reward, rows):
            if not part.table.scored.any() or is_flat(part.table.rewards):
                continue
            output, read = self.forward(part.table), part.rows[: len(part.table.weights)]
            spreads = [deviation(quantiles) for quantiles in output.system_quantiles[0].numpy()]
            for place, column in enumerate(part.candidates, 1):
                own = found[column - 1]
                own.rewards[read] = output.rewards[0][:, [LOG, place]].numpy()
                own.deviations[read] = output.reward_deviations[0][:, [LOG, place]].numpy()
                found[column - 1] = own._replace(mean_deviation=float(np.hypot(spreads[LOG], spreads[place])))
        return found

    def parts(self, table: Table, reward: str, rows: Mapping[int, Mask]) -> Iterator[Part]:
        return embed(self._readable(table), reward, rows, self._describe, self._reading)

    def _readable(self, table: Table) -> Table:
        return (
            table
            if self._reads_absent_texts or not (lacks_text := table.lacks_text).any()
            else table.without(lacks_text)
        )

    @torch.no_grad()
    def forward(self, table: embedded.Table) -> Any:
        with threadpool_limits(1, "blas"):  # NumPy's waiting threads would spin on the cores that torch needs
            return self.model(**self._inputs(table))

    @torch.no_grad()
    def track_record(self, table: Table, part: Part) -> TrackRecord | None:
        if len(part.history) < 2:
            return None
        candidates = list(range(1, 1 + len(part.candidates)))
        with threadpool_limits(1, "blas"):
            inputs = self._inputs(part.table.without_rewards(candidates))
            entries = np.delete(self.model.track_record(**inputs)[0].numpy(), candidates, 0)
        return summarise_track_record(entries, [table.systems[past].name for past in part.history])

    def _inputs(self, table: embedded.Table) -> Any:
        """The track record mostly reads the table that has just been predicted."""
        if not (self._last and _are_equal(self._last[0], table)):
            self._last = table, self.processor.encode([table])
        return self._last[1]


def can_be_read(table: Table, reward: str) -> bool:
    """Whether the baseline and the candidates have their texts, and so have most of the responses with a score."""
    lacks_text, is_scored = table.lacks_text, ~np.isnan(table.rewards[reward].scores)
    return not lacks_text[:, : table.candidates.stop].any() and 2 * lacks_text[is_scored].sum() <= is_scored.sum()


def _are_equal(one: embedded.Table, other: embedded.Table) -> bool:
    def content(table: embedded.Table) -> list[Any]:
        parts = (np.asarray(() if part is None else part) for part in vars(table).values())
        return [part["digest"] if part.dtype.names else part for part in parts]

    return all(np.array_equal(*parts, equal_nan=True) for parts in zip(content(one), content(other), strict=True))


def without_a_model(table: Table, reward: str) -> list[Prediction]:
    """Expects no difference on any row, which makes the experiment a sequential paired test on random prompts."""
    found, gains = [Prediction.blank(len(table.prompts)) for _ in table.candidates], table.rewards[reward].gains
    for prediction, column in zip(found, table.candidates, strict=True):
        prediction.rewards[:] = np.fmax(gains[:, BASELINE], gains[:, column])[:, None]
    return found


def with_labels(table: Table, reward: str, labels: Floats, is_shown: Mask) -> Table:
    """`labels` are by cell, with higher as better. They fill the gaps of the baseline and the candidates."""
    own, compared = table.rewards[reward], slice(table.candidates.stop)
    scores, told = own.scores.copy(), own.sign * labels[table.cells[:, compared]]
    is_filled = np.isnan(scores[:, compared]) & (is_shown & table.is_compared)[:, None]
    scores[:, compared] = np.where(is_filled, told, scores[:, compared])
    return table.with_scores(reward, scores)


def in_the_first_half(table: Table) -> Mask:
    """[n]: every other prompt."""
    compared = sorted({table.units[row] for row in np.flatnonzero(table.is_compared).tolist()})
    first_half = set(compared[::2])
    return np.array([unit in first_half for unit in table.units])


def cross_fitted(predictor: Predictor, table: Table, reward: str, labels: Floats) -> list[Prediction]:
    """A label must not shape the prediction that it is to check. So each half of the prompts is predicted with the
    labels of the other half alone: cross-fitting (Chernozhukov et al. 2018).
    """
    is_first = in_the_first_half(table)
    of_second, of_first = (
        predictor(with_labels(table, reward, labels, half), reward) for half in (is_first, ~is_first)
    )
    return [
        Prediction(
            np.where(is_first[:, None], first.rewards, second.rewards),
            np.where(is_first[:, None], first.deviations, second.deviations),
            np.nan,  # the network has seen labels, which must not count twice
        )
        for first, second in zip(of_first, of_second, strict=True)
    ]
