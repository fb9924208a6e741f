"""Bayes' rule for one number, where the prior and the evidence both have heavy tails."""

import numpy as np

PRIOR_FREEDOM = 4  # so few degrees of freedom let labels overrule a network that is wrong
# The prior's squared scale over the variance that is given. With 4 degrees of freedom, this keeps its central 80% about
# as wide as that of a normal distribution with that variance.
PRIOR_SCALE_SQUARED = 0.7
GRID_STEPS = np.sinh(np.linspace(-4, 4, 161))  # in scales from a centre: dense near it, and reaching 27 on each side


def student_posterior(
    prior_mean: float, prior_variance: float, estimate: float, variance: float, freedom: float
) -> tuple[float, float]:
    """The mean and variance of the product of two Student densities: a prior, and an estimate's likelihood."""
    prior_scale, scale = np.sqrt(prior_variance * PRIOR_SCALE_SQUARED), np.sqrt(variance) + 1e-12
    grid = np.sort(np.concatenate([prior_mean + prior_scale * GRID_STEPS, estimate + scale * GRID_STEPS]))
    log_prior = -(PRIOR_FREEDOM + 1) / 2 * np.log1p(((grid - prior_mean) / prior_scale) ** 2 / PRIOR_FREEDOM)
    log_likelihood = -(freedom + 1) / 2 * np.log1p(((grid - estimate) / scale) ** 2 / freedom)
    log_density = log_prior + log_likelihood
    mass = np.exp(log_density - log_density.max()) * np.gradient(grid)
    mean = np.average(grid, weights=mass)
    return float(mean), float(np.average((grid - mean) ** 2, weights=mass))
