"""The error of a candidate's mean reward before any label, by the network's own word. All is standardised.

It has two parts: the error on these very rows, and that of taking them for their population.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..modeling.table import Floats, Indices
from .error_bars import ErrorBars
from .stopping import ROUNDING_DIGITS
from .survey import sampling_variance


class PredictedRows(NamedTuple):
    weights: Floats
    logged: Floats  # the log's reward, known or predicted
    rewards: Floats  # the candidate's
    variances: Floats  # of that prediction's error; 0 where the same response has a score, or the log gave it too
    is_unscored: NDArray[np.bool_]  # in the log
    is_unchanged: NDArray[np.bool_]


def predicted_bars(
    rows: PredictedRows, errors: Floats, logged_variance: float, repeat_variance: float
) -> tuple[ErrorBars, ErrorBars]:
    """Of the candidate's mean on these rows and of the difference, both measured from the log's mean.

    `errors` are the network's quantiles. `logged_variance` is that of the log's mean, for its missing rewards, and
    `repeat_variance` that of a second score for one response.
    """
    share, is_open, freedom = rows.weights / rows.weights.sum(), rows.variances > 0, max(rows.weights.sum() - 1, 1)
    bars = ErrorBars(float((share @ (rows.rewards - rows.logged)).round(ROUNDING_DIGITS)))
    if is_open.any():
        borrowed = share * ~is_open
        bars = ErrorBars(bars.centre, errors).widened(repeat_variance * float(borrowed @ borrowed), freedom)
    # Where the candidate repeats a response that has no score, the error is the value's and not the difference's.
    repeated = float(share @ (rows.is_unscored & rows.is_unchanged) / (share @ rows.is_unscored or 1))
    of_value, of_difference = (bars.widened(logged_variance * part**2, freedom) for part in (repeated, 1 - repeated))
    return of_value, of_difference


def with_sampling(
    bars: ErrorBars, values: Floats, weights: Floats, clusters: Indices, unsampled: float, variance: float
) -> ErrorBars:
    """Of the prompts that the question is about, the share `unsampled` is not among the rows.

    One more cluster is taken to have differed by a standard deviation of the rewards, whose `variance` is given.
    """
    count = int(clusters.max()) + 1
    added = sampling_variance(values, weights / weights.sum(), clusters) + variance / count**2
    return bars.widened(unsampled * added, max(count - 1, 1))


def within(predicted: Floats, weights: Floats, low: float, high: float) -> Floats:
    """Rewards drawn towards their mean until all are possible. The mean stays, unless it is impossible itself."""
    if not weights.any():
        return predicted
    centre = np.clip(np.average(predicted, weights=weights), low, high)
    clipped = np.clip(predicted, low, high)
    departures = clipped - np.average(clipped, weights=weights)
    room = np.where(departures > 0, high - centre, centre - low) / np.maximum(np.abs(departures), 1e-12)
    return centre + departures * min(1, room[weights > 0].min(initial=1))
