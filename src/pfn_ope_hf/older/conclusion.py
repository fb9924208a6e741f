"""From what is believed of a candidate's rows to generation 2's answer, in the reward's own units."""

from dataclasses import replace

import numpy as np

from ..modeling.table import Floats, possible_range
from .belief import FLAT_NOISE, Belief
from .error_bars import ErrorBars, even_levels

ROUNDING_DIGITS = 12  # of a difference, or else a copy of the log would get a sign from rounding errors


def conclude(belief: Belief) -> dict[str, Floats]:
    """The `FIGURES` of an `OlderAnswer`."""
    low, high = possible_range(belief.scored_rewards, belief.reward_range)
    rewards = _possible_rewards(belief, *belief.standardised(np.array([low, high])))
    centre = float((belief.share @ (rewards - belief.logged)).round(ROUNDING_DIGITS))
    value_bars, difference_bars = _bars(belief, rewards, centre, bool(np.isfinite(high - low)))
    logged = float(np.clip(belief.offset + belief.scale * (belief.share @ belief.logged), low, high))
    difference = float(np.clip(belief.scale * centre, low - logged, high - logged))
    levels = even_levels(len(belief.errors))

    def around_the_estimate(bars: ErrorBars) -> Floats:
        found = belief.scale * bars.quantiles(levels)
        return np.where(levels < 0.5, np.minimum(found, difference), np.maximum(found, difference))

    log_is_exact = not (belief.population or belief.logged_variance)
    least, most = (low - logged, high - logged) if log_is_exact else (low - high, high - low)
    quantiles = replace(difference_bars, centre=difference / belief.scale).quantiles(levels)
    is_sure = difference == 0 or quantiles[0] == quantiles[-1]
    return {
        "value": np.clip(logged + difference, low, high),
        "difference": np.array(difference),
        "quantiles": np.clip(logged + around_the_estimate(value_bars), low, high),
        "difference_quantiles": np.clip(around_the_estimate(difference_bars), least, most),
        "prob_better": np.array((1 + np.sign(difference)) / 2 if is_sure else 1 - np.interp(0, quantiles, levels)),
    }


def _possible_rewards(belief: Belief, low: float, high: float) -> Floats:
    """Equal responses share a prediction, and the predictions are drawn towards their mean until all are possible."""
    rewards, rows = belief.known.copy(), np.flatnonzero(belief.is_open)
    if len(rows):
        response = np.unique(belief.responses[rows], return_inverse=True)[1]
        predicted = np.bincount(response, belief.predicted[rows]) / np.bincount(response)
        weights, clipped = np.bincount(response, belief.share[rows]), np.clip(predicted, low, high)
        centre = np.clip(np.average(predicted, weights=weights), low, high)
        departures = clipped - np.average(clipped, weights=weights)
        room = np.where(departures > 0, high - centre, centre - low) / np.maximum(np.abs(departures), 1e-12)
        rewards[rows] = (centre + departures * min(1, room.min()))[response]
    return rewards


def _bars(belief: Belief, rewards: Floats, centre: float, has_a_range: bool) -> tuple[ErrorBars, ErrorBars]:
    """Of the value, and of the difference."""
    share, freedom, is_any_open = belief.share, max(belief.weights.sum() - 1, 1), belief.is_open.any()
    bars = ErrorBars(centre, belief.errors if is_any_open else None)
    if is_any_open and not belief.population:
        borrowed = share * ~belief.is_open  # rows that take the score of an identical response
        bars = bars.widened(belief.repeat_variance * float(borrowed @ borrowed), freedom)
    repeated = float(np.sum(belief.repeats_unscored))
    of_value, of_difference = (
        bars.widened(belief.logged_variance * part**2, freedom) for part in (repeated, 1 - repeated)
    )
    if not belief.population:
        return of_value, of_difference
    seen, clusters = belief.standardised(belief.scored_rewards), int(belief.clusters.max()) + 1
    added = (float(seen.var()) if np.ptp(seen) > 0 else FLAT_NOISE * has_a_range) / clusters**2

    def with_sampling(side: ErrorBars, rows: Floats) -> ErrorBars:
        totals = np.bincount(belief.clusters, share * (rows - share @ rows))
        return side.widened(float(totals @ totals) * clusters / max(clusters - 1, 1) + added, max(clusters - 1, 1))

    return with_sampling(of_value, rewards), with_sampling(of_difference, rewards - belief.logged)
