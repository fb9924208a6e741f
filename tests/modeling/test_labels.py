import numpy as np
import pytest
from scipy.stats import norm

from pfn_ope_hf.modeling.pair_labels import Evidence, condition
from pfn_ope_hf.modeling.quantiles import central_interval

LEVELS = (np.arange(100) + 0.5) / 100


def simulate(gap_deviation, labels, tasks=400, n=96):
    """The network believes in gaps of deviation 0.3. Returns the errors of ours and the labels' mean, and coverage."""
    rng, results = np.random.default_rng(0), []
    prior = np.tile(norm.ppf(LEVELS, 0, 0.3), (2, 1))
    for _ in range(tasks):
        gap, logged = rng.normal(0, gap_deviation), rng.normal(size=n)
        target = gap + 0.6 * logged + 0.8 * rng.normal(size=n)
        centre = logged.mean()
        known = np.where(np.arange(n) < labels, target - centre, np.nan)
        evidence = Evidence(np.ones(n), logged - centre, 0.6 * (logged - centre), known, 0.64)
        quantiles = condition(prior, LEVELS, evidence, 0.0)[0] + centre
        low, high = central_interval(quantiles, 0.9)
        results.append([(quantiles.mean() - gap) ** 2, (target[:labels].mean() - gap) ** 2, low <= gap <= high])
    return np.mean(results, axis=0)


@pytest.mark.parametrize("labels", [3, 20, 60])
def test_labels_beat_their_own_mean_with_honest_intervals(labels):
    ours, plain, coverage = simulate(0.3, labels)
    assert ours < 0.9 * plain
    assert 0.85 < coverage < 0.96


def test_labels_overrule_a_network_that_is_far_wrong():
    ours, plain, coverage = simulate(5.0, 20)
    assert ours < 1.1 * plain
    assert coverage > 0.8
