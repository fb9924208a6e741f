"""What scoring every row would give, as far as a random sample of the rows shows it. All is standardised."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtrc

from ..modeling.table import Floats, Indices
from .survey import NETWORK_LABELS, regression_estimate, sampling_variance, unlabelled_sampling_variance

FEWEST_TO_FIT = 2  # drawn rows; with fewer, the predictions stand
# These two were chosen on the training pools, for intervals that hold their level from the fewest labels up.
FEWEST_LABELS = 6  # drawn rows, from which an interval rests on the labels alone
PRIOR_WIDENING = 1.3  # of the network's standard deviation, when it is weighed against labels
BY_CHANCE = 0.01  # groups count once their means differ by more than chance would make them this often
_NO_ROWS = np.empty(0)


class Sample(NamedTuple):
    """Of one quantity, such as a candidate's reward less the baseline's. Arrays are by row."""

    shares: Floats  # of the mean
    clusters: Indices  # rows that are not independent, numbered from 0
    predicted: Floats  # fixed before the draws. On a row that was known, it is the value.
    variances: Floats  # of that prediction's error; 0 on a row that was known
    covariate: Floats  # one more thing with which the errors may move
    chances: Floats  # in proportion to a row's chance in one draw
    observed: Floats  # NaN unless the row was drawn


class FullMean(NamedTuple):
    mean: float
    row_weight: float  # the variance of that mean over all prompts, if each row had the variance 1
    standard_error: float  # that the paired test is expected to find, once every row is scored
    clusters: int
    drawn: int
    left: int  # rows that are still open; with none, all of this is exact
    variance: float = 0.0  # of the error in `mean`
    # By drawn row: its residual, and the influence of that residual's square on the variance.
    residuals: Floats = _NO_ROWS
    influence: Floats = _NO_ROWS
    sample_variance: float = 0.0  # the variance by these alone, whatever the network expects of its errors
    unfitted_variance: float = 0.0  # what it would be if the predictions were taken as they are, but for their level


def estimate_full_mean(sample: Sample) -> FullMean:
    shares, is_open = sample.shares, sample.variances > 0
    is_drawn = is_open & ~np.isnan(sample.observed)
    is_left, rows = is_open & ~is_drawn, np.where(is_drawn, sample.observed, sample.predicted)
    drawn, left, clusters = int(is_drawn.sum()), int(is_left.sum()), int(sample.clusters.max()) + 1
    errors: tuple[Any, ...] = ()
    residuals, deviations = np.full(len(rows), np.nan), np.sqrt(sample.variances)
    unscored_variance = float((shares * is_left) ** 2 @ sample.variances)

    if left and drawn >= FEWEST_TO_FIT:
        covariates = np.column_stack([sample.predicted, sample.covariate])
        columns = shares, covariates, sample.variances, sample.observed, sample.chances
        survey = regression_estimate(*(column[is_open] for column in columns))
        rows[is_open], residuals[is_open] = survey.rewards, survey.residuals
        unscored_variance *= survey.variance / float(survey.influence @ sample.variances[is_drawn])
        misses = (sample.observed - sample.predicted)[is_drawn]
        unfitted_variance = float(survey.influence @ (misses - misses.mean()) ** 2)
        errors = survey.variance, residuals[is_drawn], survey.influence, survey.sample_variance, unfitted_variance
        if clusters < len(rows):
            sizes, in_deviations = shares * deviations, residuals / np.where(is_open, deviations, 1)
            unscored_variance = unlabelled_sampling_variance(in_deviations, sizes * is_left, sizes, sample.clusters)

    standard_error = np.sqrt(sampling_variance(rows, shares, sample.clusters) + unscored_variance)
    return FullMean(float(shares @ rows), float(shares @ shares), float(standard_error), clusters, drawn, left, *errors)


def freedom_of(found: FullMean) -> float:
    """Of the variance of its error."""
    return found.drawn - 1 + NETWORK_LABELS


def move_together(values: Floats, units: Indices, groups: Indices) -> bool:
    """Whether the groups' means differ, by a one-way analysis of variance of the units' means. NaN is a gap."""
    is_known = ~np.isnan(values)
    _, first, unit = np.unique(units[is_known], return_index=True, return_inverse=True)
    means = np.bincount(unit, values[is_known]) / np.bincount(unit)
    _, group, sizes = np.unique(groups[is_known][first], return_inverse=True, return_counts=True)
    between_freedom, within_freedom = len(sizes) - 1, len(means) - len(sizes)
    if min(between_freedom, within_freedom) < 1:
        return False
    fitted = (np.bincount(group, means) / sizes)[group]
    between, within = np.sum((fitted - means.mean()) ** 2), np.sum((means - fitted) ** 2)
    ratio = between / between_freedom / (within / within_freedom + 1e-12)
    return bool(fdtrc(between_freedom, within_freedom, ratio) < BY_CHANCE)
