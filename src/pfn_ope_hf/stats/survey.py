"""The mean reward of a finite set of responses, from labels on a random sample that was drawn with known chances.

This is the generalised regression estimator of survey sampling (Sarndal, Swensson and Wretman 1992, chapter 6),
of which prediction-powered inference is a case. Good predictions make its variance small; bad ones cannot bias it.
"""

from typing import NamedTuple

import numpy as np

from ..modeling.table import Floats

# The prior on the slopes of the reward on the network's prediction, and on the logged reward.
PRIOR_SLOPES, PRIOR_SLOPE_DEVIATIONS = np.array([1.0, 0.0]), np.array([0.3, 0.15])
NETWORK_LABELS = 6.0  # the network's idea of the residuals' variance counts as this many labels
EVEN_SHARE = 0.3  # of each draw. It bounds every label's weight, however wrong the network is about its own errors.


class SurveyEstimate(NamedTuple):
    rewards: Floats  # of every response: its label, or else its fitted reward. Their weighted sum is the estimate.
    residuals: Floats  # NaN where there is no label
    variance: float  # of the estimate, as well as can be told
    sample_variance: float  # the same from the residuals alone
    influence: Floats  # of each label's squared residual on that variance


def draw_chances(weights: Floats, variances: Floats) -> Floats:
    """In proportion to each response's weight and expected error (Neyman 1934), mixed with its weight alone."""
    by_error = weights * np.sqrt(variances)
    return (1 - EVEN_SHARE) * by_error / by_error.sum() + EVEN_SHARE * weights / weights.sum()


def inclusion_chances(draw_chances: Floats, population: int) -> Floats:
    """Each sampled response's chance of being in a sample of this size: in proportion to `draw_chances`, at most 1.

    They are scaled so that the sample stands for `population` responses, as in Hajek's estimator. Capping too few
    chances or too many both give a larger factor than the right number does, so the least factor is the answer.
    """
    stands_for = np.sort(1 / draw_chances)
    certain = np.arange(len(stands_for))  # if this many are sure to be drawn, the others share the rest
    factors = (population - certain) / stands_for[::-1].cumsum()[::-1]
    return np.minimum(1, draw_chances / factors.min())


def regression_estimate(
    weights: Floats, covariates: Floats, expected_variances: Floats, labels: Floats, draw_chances: Floats
) -> SurveyEstimate:
    """Of `weights @ rewards`. `covariates` is [responses, 2], and `labels` is NaN for some responses, not all."""
    labelled = ~np.isnan(labels)
    w, x, y, m = weights[labelled], covariates[labelled], labels[labelled], labelled.sum()
    chances = inclusion_chances(draw_chances[labelled], len(labels))
    represented = w * (1 - chances) / chances  # the unlabelled weight that each label speaks for
    share = represented / represented.sum()

    # Weighted least squares, with a Gaussian prior on the slopes.
    centred_x, centred_y = x - share @ x, y - share @ y
    # The slopes are taken to explain at most half of the labels' variance, whatever the network expects.
    noise = max(share @ expected_variances[labelled], share @ centred_y**2 / 2)
    prior_precision = noise / m / PRIOR_SLOPE_DEVIATIONS**2
    inverse = np.linalg.inv((centred_x.T * share) @ centred_x + np.diag(prior_precision))
    slopes = inverse @ ((centred_x.T * share) @ centred_y + prior_precision * PRIOR_SLOPES)
    fitted = share @ y + (covariates - share @ x) @ slopes

    # A residual's variance enters twice: the label moves the estimate, and it stands for unlabelled responses that have
    # residuals of their own. Dividing by 1 - leverage undoes the fit's flattery (the HC2 correction).
    unlabelled_weight = weights @ ~labelled
    influence = (share * unlabelled_weight) ** 2 + share * unlabelled_weight * w
    leverage = share * (1 + np.einsum("mi,ij,mj->m", centred_x, inverse, centred_x))
    sample_variance = influence @ ((y - fitted[labelled]) ** 2 / np.maximum(1 - leverage, 1 / (m + 1)))
    expected = influence @ expected_variances[labelled]
    variance = ((m - 1) * sample_variance + NETWORK_LABELS * expected) / (m - 1 + NETWORK_LABELS)
    rewards = np.where(labelled, labels, fitted)
    return SurveyEstimate(rewards, labels - fitted, float(variance), float(sample_variance), influence)


def sampling_variance(rows: Floats, shares: Floats, clusters: np.typing.NDArray[np.int64]) -> float:
    """Of `shares @ rows` as an estimate of its population's mean, where whole `clusters` were drawn (Cochran 1977)."""
    totals = np.bincount(clusters, shares * (rows - shares @ rows))
    return float(totals @ totals * len(totals) / max(len(totals) - 1, 1))


def unlabelled_sampling_variance(
    residuals: Floats, unlabelled: Floats, shares: Floats, clusters: np.typing.NDArray[np.int64]
) -> float:
    """What the residuals of the rows without a label would add to `sampling_variance`. `unlabelled` has their shares.

    Labels in one cluster show how far its residuals move together. Without any, they are taken to do so by half.
    """
    seen = ~np.isnan(residuals)
    count, total, squares = (np.bincount(clusters[seen], residuals[seen] ** power) for power in (0, 1, 2))
    variance = squares.sum() / max(count.sum() - 1, 1)
    # The mean product of two residuals in one cluster, beside two made-up pairs whose correlation is one half.
    together = np.clip(((total**2 - squares).sum() + variance) / (count @ (count - 1) + 2), 0, variance)
    unlabelled_totals, totals = np.bincount(clusters, unlabelled), np.bincount(clusters, shares)
    # A cluster's squared total, less the square of its labelled part, which `sampling_variance` has already.
    in_clusters = unlabelled_totals @ (2 * totals - unlabelled_totals) * len(totals) / max(len(totals) - 1, 1)
    return float(together * in_clusters + (variance - together) * unlabelled @ unlabelled)
