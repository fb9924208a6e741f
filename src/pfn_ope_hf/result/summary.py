"""From the model's output for one task to an `Estimate`, with its warnings."""

from collections.abc import Mapping

import numpy as np

from ..modeling.configuration_pfn_ope import PFNOPEConfig
from ..stats.labelled_mean import FEWEST_LABELS
from ..modeling.observation import Floats, Observation
from ..modeling.quantiles import central_interval, quantile_levels
from ..table.rows import Rows
from .diagnostics import Terms, diagnose, response_profile
from .estimate import Estimate
from .label_forecast import LabelForecast
from .track_record import summarise_track_record


def summarise(
    observation: Observation, config: PFNOPEConfig, rows: Rows, answer: Mapping[str, Floats], level: float, terms: Terms
) -> Estimate:
    def in_callers_order(name: str) -> Floats:
        by_row = np.full(len(rows.prompts), np.nan)
        by_row[rows.used] = answer[name]
        return by_row

    forecast = LabelForecast(*answer["error_terms"].tolist()) if "error_terms" in answer else None
    if forecast:
        is_predicted = forecast.labelled_responses < min(FEWEST_LABELS, forecast.open_responses)
    else:  # generation 1 weighs any labels against the network
        is_predicted = any(np.isnan(rows.labels[row]) and not rows.is_unchanged(row) for row in rows.used)
    return Estimate(
        value=float(answer["value"]),
        interval=central_interval(answer["quantiles"], level),
        difference=float(answer["difference"]),
        difference_interval=central_interval(answer["difference_quantiles"], level),
        prob_better=float(answer["prob_better"]),
        logged_mean=observation.logged_mean,
        n=len({rows.units[row] for row in rows.used}),
        n_labelled=len({rows.units[row] for row in np.flatnonzero(~np.isnan(rows.labels))}),
        level=float(level),
        warnings=diagnose(rows, observation, answer.get("doubts"), config, terms),
        quantile_levels=quantile_levels(config.num_quantiles).numpy(),
        quantiles=answer["quantiles"],
        difference_quantiles=answer["difference_quantiles"],
        row_differences=in_callers_order("row_differences"),
        row_deviation=float(answer["row_deviation"]),
        response_profile=response_profile(observation),
        scope=rows.scope,
        predicted=is_predicted,
        track_record=summarise_track_record(answer.get("track_record"), [past.name for past in rows.history]),
        row_deviations=in_callers_order("row_deviations") if forecast else None,
        label_forecast=forecast,
    )
