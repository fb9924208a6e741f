"""Which of several uncertain means is the highest."""

import numpy as np

from ..modeling.table import Floats

SIMULATIONS = 2000
TAIL_FREEDOM = 5  # heavy tails keep a candidate in the race that only the network has ruled out


def chances_of_being_best(means: Floats, deviations: Floats) -> Floats:
    """By simulation from independent Student beliefs."""
    noise = np.random.default_rng(0).standard_t(TAIL_FREEDOM, (SIMULATIONS, len(means)))
    ranks = means.argsort(kind="stable").argsort()  # so that the order of the candidates changes nothing
    draws = means + deviations * noise[:, ranks]
    wins = draws == draws.max(1, keepdims=True)
    return (wins / wins.sum(1, keepdims=True)).mean(0)
