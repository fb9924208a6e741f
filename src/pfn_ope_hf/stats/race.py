"""Which of several uncertain means is the highest."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from ..modeling.table import Floats
from .stopping import ROUNDING_DIGITS

SIMULATIONS = 2000
TAIL_FREEDOM = 5  # heavy tails keep a candidate in the race that only the network has ruled out
NEGLIGIBLE_REGRET = 0.02  # in the reward's standard deviations: systems this close need not be told apart
LEAST_DEVIATION = 1e-150


def chance_ahead(gap: Floats | float, deviation: Floats | float) -> Floats:
    """That a system lies above another, where it is estimated to by `gap`, with this error."""
    return np.where(deviation, ndtr(gap / np.maximum(deviation, LEAST_DEVIATION)), np.greater(gap, 0))


def close_rivals(gaps: Floats, deviations: Floats, level: float, unit: float) -> NDArray[np.bool_]:
    """Those that may be ahead of a leader, unless all together are unlikely to be, or only by too little to matter.

    The rivals are on the first axis, and a gap of -inf is no rival. `unit` is the reward's deviation.
    """
    distances = np.clip(gaps / np.maximum(deviations, LEAST_DEVIATION), -40, 40)
    chances = chance_ahead(gaps, deviations)
    regrets = np.nan_to_num(gaps) * chances + deviations * np.exp(-(distances**2) / 2) / np.sqrt(2 * np.pi)
    is_unclear = (chances.sum(0) > 1 - level) & (regrets.sum(0) > NEGLIGIBLE_REGRET * unit)
    return is_unclear & (chances * np.isfinite(gaps).sum(0) > 1 - level)


def chances_of_being_best(means: Floats, deviations: Floats) -> Floats:
    """By simulation from independent Student beliefs."""
    noise = np.random.default_rng(0).standard_t(TAIL_FREEDOM, (SIMULATIONS, len(means)))
    ranks = means.argsort(kind="stable").argsort()  # so that the order of the candidates changes nothing
    return _share_of_wins(means + deviations * noise[:, ranks])


def chances_given(means: Floats, covariance: Floats) -> Floats:
    """The same, where the errors are normal and move together."""
    order = means.argsort(kind="stable")
    draws = np.random.default_rng(0).multivariate_normal(
        means[order], covariance[np.ix_(order, order)], SIMULATIONS, check_valid="ignore", method="eigh"
    )
    return _share_of_wins(draws.round(ROUNDING_DIGITS))[order.argsort()]


def _share_of_wins(draws: Floats) -> Floats:
    wins = draws == draws.max(1, keepdims=True)
    return (wins / wins.sum(1, keepdims=True)).mean(0)
