"""The mean reward of a candidate's open responses, from the network's predictions and any labels. All is standardised.

An open response has no known reward before the labels, and an unlabelled one has none after them. With few labels or
none, the error bars are the network's. From `FEWEST_LABELS` up they rest on the random draw of the labels, so that a
wrong network can make them wide, but not invalid. The estimate always uses both.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..modeling.table import Floats
from .bayes import student_posterior
from .belief import Belief
from .error_bars import ErrorBars, deviation, rare_outcome_sizes
from .survey import NETWORK_LABELS, SurveyEstimate, regression_estimate

# These four were chosen on the training pools, for intervals that hold their level from the fewest labels up.
FEWEST_LABELS = 6  # of distinct open responses
SURPRISE = 0.2  # the variance allows for this many more labels, each a standard deviation from its prediction
SURPRISE_FREEDOM = 6  # what that allowance, and the network's variance as a floor, add to the degrees of freedom
PRIOR_WIDENING = 1.3  # of the network's standard deviation, when it is weighed against labels


class OpenResponses(NamedTuple):
    """A candidate's distinct open responses: what a label can be bought for. Several rows may repeat one."""

    rows: NDArray[np.int64]  # the open rows
    of_row: NDArray[np.int64]  # for each of them, the number of its response
    shares: Floats  # each response's share of the weight of all rows, open or not

    @classmethod
    def of(cls, belief: Belief) -> "OpenResponses":
        rows = np.flatnonzero(belief.is_open)
        of_row = np.unique(belief.responses[rows], return_inverse=True)[1]
        return cls(rows, of_row, np.bincount(of_row, belief.share[rows]).astype(float))

    @property
    def first_rows(self) -> NDArray[np.int64]:
        """One row of each response."""
        return self.rows[np.unique(self.of_row, return_index=True)[1]]

    def mean(self, by_row: Floats) -> Floats:
        """Each response's mean of the values that its rows have; NaN if they have none."""
        values = by_row[self.rows]
        totals, counts = (np.bincount(self.of_row, part) for part in (np.nan_to_num(values), ~np.isnan(values)))
        return totals / np.where(counts, counts, np.nan)


class RewardScale(NamedTuple):
    seen: Floats  # every known reward: of the log, the history and the labels
    variance: float  # theirs
    low: float  # the lowest that is possible, or minus infinity
    high: float


class OpenMean(NamedTuple):
    """Arrays have an entry for each open response."""

    is_unlabelled: NDArray[np.bool_]
    rewards: Floats  # its label, or else its prediction. Their sum under the responses' shares is the estimate.
    variances: Floats  # of a prediction's error
    residuals: Floats  # a label less its fitted reward; NaN if unlabelled
    mean_variance: float  # of the estimate
    bars: ErrorBars  # of the estimate's error. Their centre is not 0 where they rest on the labels alone.


def open_mean(
    belief: Belief, responses: OpenResponses, labels: Floats, chances: Floats, scale: RewardScale
) -> OpenMean:
    """`labels` and `chances` are by row."""
    open_labels, predicted, expected = (responses.mean(part) for part in (labels, belief.predicted, belief.variances))
    is_unlabelled, no_residuals = np.isnan(open_labels), np.full(len(predicted), np.nan)
    network_variance = deviation(belief.errors) ** 2
    if not is_unlabelled.any():
        return OpenMean(is_unlabelled, open_labels, expected, no_residuals, 0.0, ErrorBars(0.0))
    if is_unlabelled.all():
        return OpenMean(
            is_unlabelled, predicted, expected, no_residuals, network_variance, ErrorBars(0.0, belief.errors)
        )

    # The labels' own estimate.
    count, unlabelled_share = int((~is_unlabelled).sum()), float(responses.shares @ is_unlabelled)
    covariates = np.column_stack([predicted, responses.mean(belief.logged)])
    draw_chances = _draw_chances(responses, labels, chances)
    survey = regression_estimate(responses.shares, covariates, expected, open_labels, draw_chances)
    estimate, freedom = float(responses.shares @ survey.rewards), count - 1 + NETWORK_LABELS

    # Weighed against the network's. The unlabelled responses all move by as much as that changes the mean.
    prior_mean, prior_variance = float(responses.shares @ predicted), PRIOR_WIDENING**2 * network_variance
    mean, mean_variance = student_posterior(prior_mean, prior_variance, estimate, survey.variance, freedom)
    rewards = survey.rewards + is_unlabelled * (mean - estimate) / unlabelled_share
    observed_over_expected = survey.variance / survey.unit_variance / np.mean(expected[~is_unlabelled])

    bars = ErrorBars(0.0, None, mean_variance, freedom)
    if count >= FEWEST_LABELS:
        open_level = float(np.clip(estimate / belief.open_share, scale.low, scale.high))
        bars = _from_labels_alone(survey, count, unlabelled_share, open_level, scale, centre=estimate - mean)
    return OpenMean(is_unlabelled, rewards, observed_over_expected * expected, survey.residuals, mean_variance, bars)


def _draw_chances(responses: OpenResponses, labels: Floats, chances: Floats) -> Floats:
    """Each response's chance in one draw. Without one, rows were drawn evenly, so a repeated response is likelier."""
    # A response that was labelled on two of its rows stands for twice as many others, so its chance is halved.
    rows = np.bincount(responses.of_row)
    labelled_rows = np.bincount(responses.of_row, ~np.isnan(labels[responses.rows]))
    given = responses.mean(chances)
    return np.where(np.isnan(given), rows / np.maximum(labelled_rows, 1) / len(rows), given)


def _from_labels_alone(
    survey: SurveyEstimate, count: int, unlabelled_share: float, open_level: float, scale: RewardScale, centre: float
) -> ErrorBars:
    """`open_level` is the mean reward of an open response."""
    surprise_variance = SURPRISE * scale.variance * survey.unit_variance / count
    variance = max(survey.variance, survey.sample_variance) + surprise_variance
    below, above = rare_outcome_sizes(scale.seen, open_level, scale.low, scale.high)
    one_labels_weight = survey.unit_variance / unlabelled_share  # about 1 / count
    freedom = count - 1 + SURPRISE_FREEDOM
    return ErrorBars(centre, None, variance, freedom, below * one_labels_weight, above * one_labels_weight)
