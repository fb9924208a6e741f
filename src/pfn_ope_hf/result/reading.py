"""What the network made of one candidate's rows, and the `Estimate` that any labels make of that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ..modeling.columns import numbered
from ..modeling.quantiles import central_interval, quantile_levels
from ..modeling.table import CANDIDATE, Floats, Table
from ..modeling.texts import Records
from ..stats.belief import Belief
from ..stats.conclusion import Conclusion, conclude_rows
from ..stats.labelled_mean import FEWEST_LABELS
from ..table.building import build_table, share_tables
from ..table.rows import Rows
from .diagnostics import Terms, diagnose, response_profile
from .doubts import find_doubts
from .estimate import Estimate
from .label_forecast import LabelForecast
from .prediction import predict
from .track_record import TrackRecord, summarise_track_record


@dataclass(frozen=True)
class Reading:
    belief: Belief
    table: Table  # the log, this candidate and the history
    track_record: TrackRecord | None

    def estimate(self, rows: Rows, level: float, terms: Terms) -> Estimate:
        """With the labels that `rows` has."""
        chances = np.full_like(rows.labels, np.nan) if rows.label_chances is None else rows.label_chances
        return self.summarise(
            rows, conclude_rows(self.belief, rows.labels[rows.used], chances[rows.used]), level, terms
        )

    def summarise(self, rows: Rows, conclusion: Conclusion, level: float, terms: Terms) -> Estimate:
        answer = conclusion.outputs()

        def in_callers_order(name: str) -> Floats:
            by_row = np.full(len(rows.prompts), np.nan)
            by_row[rows.used] = answer[name]
            return by_row

        forecast = LabelForecast(*answer["error_terms"].tolist())
        return Estimate(
            value=float(answer["value"]),
            interval=central_interval(answer["quantiles"], level),
            difference=float(answer["difference"]),
            difference_interval=central_interval(answer["difference_quantiles"], level),
            prob_better=float(answer["prob_better"]),
            logged_mean=rows.logged_mean,
            n=len({rows.units[row] for row in rows.used}),
            n_labelled=len({rows.units[row] for row in np.flatnonzero(~np.isnan(rows.labels))}),
            level=float(level),
            warnings=diagnose(rows, self.table, find_doubts(self.table), terms),
            quantile_levels=quantile_levels(len(answer["quantiles"])).numpy(),
            quantiles=answer["quantiles"],
            difference_quantiles=answer["difference_quantiles"],
            row_differences=in_callers_order("row_differences"),
            row_deviations=in_callers_order("row_deviations"),
            response_profile=response_profile(self.table),
            label_forecast=forecast,
            scope=rows.scope,
            predicted=forecast.labelled_responses < min(FEWEST_LABELS, forecast.open_responses),
            track_record=self.track_record,
        )


def read(
    model: Any, processor: Any, describe: Callable[[list[str]], Records], all_rows: Sequence[Rows]
) -> list[Reading]:
    """Candidates on the same prompts are read in one pass, as columns of one table."""
    readings = {}
    for places in share_tables(all_rows):
        table = build_table([all_rows[place] for place in places], describe, processor.cuts_boilerplate)
        with threadpool_limits(1, "blas"):  # NumPy's waiting threads would spin on the cores that torch needs
            beliefs, entries = predict(model, processor, table, len(places), with_record=True)
        past = list(range(1 + len(places), table.rewards.shape[1]))
        record = summarise_track_record(entries[[0, *past]], [system.name for system in all_rows[places[0]].history])
        for column, (place, belief) in enumerate(zip(places, beliefs, strict=True), CANDIDATE):
            own = table.of_systems([0, column, *past]).without_rewards(CANDIDATE)
            readings[place] = Reading(_over_all_rows(belief, all_rows[place]), own, record)
    return [readings[place] for place in range(len(all_rows))]


def _over_all_rows(belief: Belief, rows: Rows) -> Belief:
    """With the caller's clusters, and the rows that were left out or, of a very large input, not read."""
    units = {rows.units[row] for row in rows.used}
    belief = replace(
        belief,
        clusters=numbered((rows.clusters or rows.units)[row] for row in rows.used),
        left_out_share=1 - len(units) / len({rows.units[row] for row in np.flatnonzero(rows.in_log)}),
    )
    return _with_unread_rows(belief, rows) if len(rows.used) > len(belief.weights) else belief


def _with_unread_rows(read: Belief, rows: Rows) -> Belief:
    """They are taken to change from the log as the changed responses that were read do on average."""
    count, weights = len(read.weights), rows.weights
    rewards, is_unchanged = rows.rewards[rows.used], np.array([rows.is_unchanged(row) for row in rows.used])
    logged = np.nan_to_num(read.standardised(rewards[count:]), nan=float(read.share @ read.logged))
    changed = read.weights * ~is_unchanged[:count] + 1e-12
    known = np.concatenate([read.known, np.where(is_unchanged[count:], logged, np.nan)])
    prompts, unscored = weights.sum(), weights @ np.isnan(rewards)
    return replace(
        read,
        scored_rewards=np.concatenate([read.scored_rewards, rewards[count:][~np.isnan(rewards[count:])]]),
        weights=weights,
        responses=np.concatenate([read.responses, read.responses.max() + 1 + np.arange(len(logged))]),
        logged=np.concatenate([read.logged, logged]),
        logged_variance=float((not read.is_flat) * unscored / prompts / max(prompts - unscored, 1)),
        known=known,
        predicted=np.concatenate([read.predicted, logged + np.average(read.rewards - read.logged, weights=changed)]),
        variances=np.concatenate([read.variances, np.full(len(logged), np.average(read.variances, weights=changed))]),
        errors=read.errors * (weights @ np.isnan(known) / prompts) / (read.open_share or 1),
        repeats_unscored=weights * (np.isnan(rewards) & is_unchanged) / (unscored or 1),
    )
