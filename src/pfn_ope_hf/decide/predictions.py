"""What is expected of each response that has no reward yet. A wrong prediction costs labels, and no verdict."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from ..modeling.table import LOG, Floats, is_flat
from ..modeling.texts import Records
from ..stats.error_bars import deviation
from ..table.building import build_table, share_tables
from ..table.rows import Rows
from .entry import Entry
from .pairing import BASELINE, CANDIDATE, Pairing

FEWEST_TO_LEARN_FROM = 8  # known rewards


class PairedPrediction(NamedTuple):
    """Of the baseline and a candidate, in the reward's own units. NaN where nothing is known."""

    rewards: Floats  # [n, 2]
    deviations: Floats  # [n, 2]: the error to expect of each
    mean_deviation: float  # that of the difference of the two systems' means

    @classmethod
    def blank(cls, rows: int) -> "PairedPrediction":
        return cls(np.full((rows, 2), np.nan), np.full((rows, 2), np.nan), np.nan)


Predictor = Callable[[Sequence[Rows]], list[PairedPrediction]]  # for each candidate, in the caller's order of rows


def with_the_network(model: Any, processor: Any, describe: Callable[[list[str]], Records]) -> Predictor:
    @torch.no_grad()
    def predict(all_rows: Sequence[Rows]) -> list[PairedPrediction]:
        found = [PairedPrediction.blank(len(rows.prompts)) for rows in all_rows]
        if not processor.reads_any_cell:
            all_rows = [replace(rows, labels=np.nan * rows.labels).with_rewards(rows.rewards) for rows in all_rows]
        for places in share_tables(all_rows):
            first = all_rows[places[0]]
            if _count_known(first) < FEWEST_TO_LEARN_FROM or not (processor.reads_any_cell or first.scored_units > 1):
                continue
            table = build_table([all_rows[place] for place in places], describe, processor.cuts_boilerplate)
            if not table.scored.any() or is_flat(table.rewards):
                continue
            with threadpool_limits(1, "blas"):  # NumPy's waiting threads would spin on the cores that torch needs
                output = model(**processor.encode([replace(table, population=False)]))
            spreads = [deviation(quantiles) for quantiles in output.system_quantiles[0].numpy()]
            for column, place in enumerate(places, 1):
                read = all_rows[place].used[: len(table.weights)]
                found[place].rewards[read] = output.rewards[0][:, [LOG, column]].numpy()
                found[place].deviations[read] = output.reward_deviations[0][:, [LOG, column]].numpy()
                found[place] = found[place]._replace(mean_deviation=float(np.hypot(spreads[LOG], spreads[column])))
        return found

    return predict


def without_a_model(all_rows: Sequence[Rows]) -> list[PairedPrediction]:
    """Expects no difference on any row, which makes the loop a sequential paired test on random prompts."""
    found = [PairedPrediction.blank(len(rows.prompts)) for rows in all_rows]
    for prediction, rows in zip(found, all_rows, strict=True):
        prediction.rewards[:] = np.fmax(rows.rewards, rows.labels)[:, None]
    return found


def _count_known(rows: Rows) -> int:
    columns = rows.rewards, rows.labels, *(past.rewards for past in rows.history)
    return int((~np.isnan(columns)).sum())


def predict_pairings(
    predictor: Predictor, entries: Sequence[Entry], pairings: Sequence[Pairing], bought: Floats
) -> list[PairedPrediction]:
    """For one reward, on each pairing's rows. `bought` has the labels so far, by cell.

    A label must not shape the prediction that it is to check. So each half of the prompts is predicted with the
    labels of the other half alone: cross-fitting (Chernozhukov et al. 2018).
    """

    def predicted(is_shown: Callable[[Pairing], np.typing.NDArray[np.bool_]]) -> list[PairedPrediction]:
        shown = [np.where(is_shown(pairing)[:, None], bought[pairing.cells], np.nan) for pairing in pairings]
        found = predictor(
            [
                with_labels(*parts).on_every_row(and_other_prompts=True)
                for parts in zip(entries, pairings, shown, strict=True)
            ]
        )
        return [
            PairedPrediction(one.rewards[pairing.rows], one.deviations[pairing.rows], one.mean_deviation)
            for one, pairing in zip(found, pairings, strict=True)
        ]

    if np.isnan(bought).all():
        return predicted(_is_in_first_half)
    of_second, of_first = predicted(_is_in_first_half), predicted(lambda pairing: ~_is_in_first_half(pairing))
    return [
        PairedPrediction(
            np.where(_is_in_first_half(pairing)[:, None], first.rewards, second.rewards),
            np.where(_is_in_first_half(pairing)[:, None], first.deviations, second.deviations),
            np.nan,  # the network has seen labels, which must not count twice
        )
        for pairing, first, second in zip(pairings, of_first, of_second, strict=True)
    ]


def _is_in_first_half(pairing: Pairing) -> np.typing.NDArray[np.bool_]:
    return pairing.units % 2 == 0


def with_labels(entry: Entry, pairing: Pairing, labels: Floats) -> Rows:
    """The entry's rows, with these labels [n, 2] where they had no reward, and without its failed calls."""
    rows, columns = entry.rows, []
    for side, own in ((BASELINE, entry.rows.rewards), (CANDIDATE, entry.rows.labels)):
        columns.append(own.copy())
        columns[-1][pairing.rows] = np.where(np.isnan(own[pairing.rows]), labels[:, side], own[pairing.rows])
    in_log = rows.in_log & (entry.failed < 1)
    rewards, own_labels = (np.where(in_log, column, np.nan) for column in columns)
    return replace(rows, rewards=rewards, labels=own_labels, in_log=in_log)
