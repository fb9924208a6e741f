"""Generation 1's rule for a few true target rewards: the network's answer is the prior, and the labels the evidence."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from .calibration import centre, deviation
from .observation import Floats

PRIOR_TAILS = 4  # degrees of freedom: heavy tails let labels overrule a network that is wrong
NOISE_LABELS = 12.0  # the network's idea of the noise in a row counts as this many labels
SLOPE_PRECISION = 15.0  # of the belief that true rewards rise one for one with predicted ones


@dataclass(frozen=True)
class Evidence:
    """One task's rows, in standardised rewards whose logged mean is 0."""

    weights: Floats
    logged: Floats
    predicted: Floats  # target rewards
    labels: Floats  # NaN where unknown
    noise: float  # the variance to expect of a label around its prediction


def condition(quantiles: Floats, levels: Floats, rows: Evidence, unscored_variance: float) -> Floats:
    """Quantiles [2, K] of the correction and the difference, given the labels. With all labelled, their mean rules."""
    known = ~np.isnan(rows.labels)
    n, m = rows.weights.sum(), rows.weights[known].sum()
    share, known_share = rows.weights / n, rows.weights[known] / m

    # Regress the labels on the predictions, and extend the line over all rows.
    x, y = rows.predicted - known_share @ rows.predicted[known], rows.labels[known] - known_share @ rows.labels[known]
    pull = SLOPE_PRECISION * max(rows.noise, known_share @ y**2 / 2) / m
    slope = (known_share @ (x[known] * y) + pull) / (known_share @ x[known] ** 2 + pull)
    fitted = known_share @ rows.labels[known] + slope * x
    freedom = max(m - 1, 0) + NOISE_LABELS
    noise = (m * known_share @ (y - slope * x[known]) ** 2 + NOISE_LABELS * rows.noise) / freedom
    mean, variance = share @ fitted, 0.0

    # That estimates the mean target reward of these n rows. Weigh it against the network's.
    if not known.all():
        total = float(deviation(quantiles[1])) ** 2
        spread = max(total - noise / n, total / 2) * max(1, noise / rows.noise / 2)  # labels may show its scale wrong
        mean, variance = student_posterior(float(centre(quantiles[1])), spread, mean, noise * (1 / m - 1 / n), freedom)

    # The n rows are themselves a sample of the prompts.
    spreads = [share @ (side - share @ side) ** 2 for side in (fitted, fitted - rows.logged)]
    variances = variance + (np.array(spreads) + noise) / n + [0, unscored_variance]
    return mean + np.sqrt(variances)[:, None] * stdtrit(freedom, levels)


def student_posterior(
    prior_mean: float, prior_variance: float, estimate: float, variance: float, freedom: float
) -> tuple[float, float]:
    """Mean and variance of the product of two Student densities, on a grid that resolves both."""
    prior_scale, scale = np.sqrt(prior_variance * 0.7), np.sqrt(variance) + 1e-12
    steps = np.sinh(np.linspace(-4, 4, 161))
    grid = np.sort(np.concatenate([prior_mean + prior_scale * steps, estimate + scale * steps]))
    log_density = -(PRIOR_TAILS + 1) / 2 * np.log1p(((grid - prior_mean) / prior_scale) ** 2 / PRIOR_TAILS)
    log_density -= (freedom + 1) / 2 * np.log1p(((grid - estimate) / scale) ** 2 / freedom)
    mass = np.exp(log_density - log_density.max()) * np.gradient(grid)
    mean = np.average(grid, weights=mass)
    return float(mean), float(np.average((grid - mean) ** 2, weights=mass))
