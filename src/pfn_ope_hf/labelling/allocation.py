"""Which candidate the next labels should go to. Nothing here bears on whether an interval holds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..modeling.table import Floats

SIMULATIONS = 2000
TAIL_FREEDOM = 5  # heavy tails keep a candidate in the race that only the network has ruled out
VERDICT_WEIGHT = 0.02  # of an open verdict on an unlikely winner, beside at most 0.25 for a close race
PRIOR_LABELS = 2  # what the network's prediction of a candidate counts as
LEAST_WEIGHT = 1e-4  # of a settled candidate, where the whole budget is to be spent


class Race(NamedTuple):
    chances: Floats  # that each candidate is the best
    regret: float  # how much better the best is expected to be than the leader


def run_race(means: Floats, variances: Floats) -> Race:
    """By simulation from independent Student beliefs about each candidate's difference from the log."""
    noise = np.random.default_rng(0).standard_t(TAIL_FREEDOM, (SIMULATIONS, len(means)))
    ranks = means.argsort(kind="stable").argsort()  # so that the order of the candidates changes nothing
    draws = means + np.sqrt(variances) * noise[:, ranks]
    wins = draws == draws.max(1, keepdims=True)
    chances = (wins / wins.sum(1, keepdims=True)).mean(0)
    return Race(chances, float((draws.max(1) - draws[:, means.argmax()]).mean()))


def importance(race: Race, race_is_open: bool, verdict_is_open: NDArray[np.bool_]) -> Floats:
    """A label matters where the race is close, and where a likely winner has no verdict yet."""
    close = race.chances * (1 - race.chances) * race_is_open
    likely_winner = race.chances**2 / 4  # a sure winner's open verdict matters as much as the closest race
    return close + verdict_is_open * (VERDICT_WEIGHT + likely_winner) + LEAST_WEIGHT


def next_candidate(weights: Floats, drawn: Sequence[int], left: Sequence[int]) -> int | None:
    """Labels are shared out by the roots of the weights, which minimises the weighted sum of the variances."""
    priority = np.where(np.array(left) > 0, np.sqrt(weights) / (np.array(drawn) + PRIOR_LABELS), 0)
    return int(priority.argmax()) if priority.any() else None
