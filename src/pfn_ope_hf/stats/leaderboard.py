"""The means that scoring every response would give several systems, from labels on rows that they share.

A label's miss from its prediction is the system's offset, plus the row's, plus one of the response's own. The systems'
offsets are drawn together as far as the labels allow (empirical Bayes), so that luck does not flatter the winner.
All is standardised. There are m rows and K systems.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ..modeling.table import Floats, Indices
from .survey import NETWORK_LABELS

USUAL_VARIANCE = 0.45  # of a row's part of a miss, and of a response's own, until the labels show them
OFFSET_DEVIATIONS = np.array([0.1, 0.15, 0.25, 0.4, 0.7])  # how far apart the offsets may lie, each as likely
COMMON_VARIANCE = 4.0  # of the offsets' mean
LEAST_OWN_SHARE = 0.02  # of a system's variance, however many of its responses another system gives too


class SharedRows(NamedTuple):
    shares: Floats  # [m]: of the mean
    clusters: Indices  # [m]: rows that are not independent, numbered from 0
    chances: Floats  # [m]: of each in one draw
    predicted: Floats  # [m, K]: without the row's own labels. Where the reward was known, it is that.
    is_open: np.ndarray  # [m, K]
    observed: Floats  # [m, K]: NaN unless the cell was open and drawn
    overlap: Floats  # [K, K]: the share of the rows on which two systems give the same response


class Means(NamedTuple):
    values: Floats  # [K]
    covariance: Floats  # [K, K]: of their errors
    sampling_covariance: Floats  # [K, K]: of the full means themselves, over other prompts like these


def estimate_means(rows: SharedRows) -> Means:
    is_drawn = ~np.isnan(rows.observed)
    is_left, reach = rows.is_open & ~is_drawn, rows.chances / rows.shares  # likelier rows are those that differ more
    misses = (rows.observed - rows.predicted) / reach[:, None]
    alike = (1 - LEAST_OWN_SHARE) * rows.overlap + LEAST_OWN_SHARE * np.eye(len(rows.overlap))
    of_the_row, of_the_response = _variances(misses, alike)
    in_a_row = of_the_row + of_the_response * alike
    offsets, offset_covariance = _offsets(misses, in_a_row, alike)

    filled = np.where(is_drawn, rows.observed, rows.predicted + is_left * reach[:, None] * offsets)
    left = is_left * rows.chances[:, None]
    unlabelled = in_a_row * (left.T @ left)
    covariance = np.outer(left.sum(0), left.sum(0)) * offset_covariance + unlabelled
    values, totals = rows.shares @ filled, np.zeros((rows.clusters.max() + 1, filled.shape[1]))
    np.add.at(totals, rows.clusters, rows.shares[:, None] * (filled - values))
    return Means(values, covariance, totals.T @ totals * len(totals) / max(len(totals) - 1, 1) + unlabelled)


def _variances(misses: Floats, alike: Floats) -> tuple[float, float]:
    """Of a row's part, and of a response's own: from each system's misses, and each two systems' differences."""
    is_drawn, known = (~np.isnan(misses)).astype(float), np.nan_to_num(misses)
    counts, sums, squares = is_drawn.T @ is_drawn, known.T @ is_drawn, (known**2).T @ is_drawn  # [K, K], on shared rows
    freedom, counts = np.maximum(counts - 1, 0), np.maximum(counts, 1)
    of_differences = squares + squares.T - 2 * known.T @ known - (sums - sums.T) ** 2 / counts
    prior = 2 * NETWORK_LABELS * len(alike)  # each label is in about K differences
    own = (of_differences.sum() + prior * USUAL_VARIANCE) / (2 * (freedom * (1 - alike)).sum() + prior)
    whole = (np.trace(squares - sums**2 / counts) + 2 * NETWORK_LABELS * USUAL_VARIANCE) / (
        np.trace(freedom) + NETWORK_LABELS
    )
    return max(float(whole - own), 0), float(own)


def _offsets(misses: Floats, in_a_row: Floats, alike: Floats) -> tuple[Floats, Floats]:
    """Their mean and covariance, by generalised least squares under each of the priors, weighed by the evidence."""
    is_drawn, systems = ~np.isnan(misses), len(alike)
    precision, totals = np.zeros((systems, systems)), np.zeros(systems)
    patterns, of_row = np.unique(is_drawn[is_drawn.any(1)], axis=0, return_inverse=True)
    for number, drawn in enumerate(patterns):
        own = misses[is_drawn.any(1)][of_row == number][:, drawn]
        inverse = np.linalg.inv(in_a_row[np.ix_(drawn, drawn)])
        precision[np.ix_(drawn, drawn)] += len(own) * inverse
        totals[drawn] += inverse @ own.sum(0)
    priors = COMMON_VARIANCE + OFFSET_DEVIATIONS[:, None, None] ** 2 * alike
    covariances = np.linalg.inv(np.linalg.inv(priors) + precision)
    means = covariances @ totals
    weights = softmax((means @ totals + np.linalg.slogdet(covariances)[1] - np.linalg.slogdet(priors)[1]) / 2)
    apart = means - weights @ means
    return weights @ means, np.tensordot(weights, covariances, 1) + (apart.T * weights) @ apart


def gaps(values: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """[K, K]: each system's mean less each other's, and the deviation of that."""
    variances = np.diag(covariance)
    return values[:, None] - values, np.sqrt(np.maximum(variances[:, None] + variances - 2 * covariance, 0))
