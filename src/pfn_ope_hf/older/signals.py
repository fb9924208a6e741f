"""Cheap signals, such as a judge or a reward model, combined into one prediction of the reward.

The scored cells say what each signal is worth. A signal is trusted only as far as chance cannot explain its fit.
"""

from typing import NamedTuple

import numpy as np

from ..modeling.table import Floats

FEWEST_SCORES = 8  # scored cells that must have a signal before it is read at all
CHANCE_Z = 2.0  # a correlation that is this many standard errors from 0 earns nothing yet
LARGEST_CORRELATION = 0.995  # keeps Fisher's z finite
RIDGE_CELLS = 1.0  # the penalty on the slopes, as a number of cells
RANK_ADVANTAGE = 1.1  # how much better ranks must fit: they tame outliers, but say nothing past the scored range


class Signal(NamedTuple):
    predictions: Floats  # [n, S] in standardised rewards; NaN where the cell has no signal
    reliability: float  # the correlation of those with the reward, less what chance would give; 0 to 1
    evidence: float  # the weight of the scored cells that it rests on


def combine_signals(signals: Floats, rewards: Floats, weights: Floats) -> Signal:
    """`signals` is [J, n, S] on any scales, and `rewards` [n, S] is standardised. Both are NaN where unknown."""
    cell_weights = weights[:, None] * ~np.isnan(rewards)
    usable = [
        scores
        for signal in signals
        if (scores := _standardised(signal, rewards, cell_weights)) is not None
        and _reliability(scores, rewards, cell_weights, fitted_slopes=1) > 0
    ]
    if not usable:
        return Signal(np.full(rewards.shape, np.nan), 0.0, 0.0)

    has_signal = ~np.isnan(usable).all(0)
    design = np.nan_to_num(np.stack(usable, -1))  # [n, S, J]: a missing signal stands at its mean
    fit = has_signal & (cell_weights > 0)
    x, y, w = design[fit], rewards[fit], cell_weights[fit]
    mean = np.average(y, weights=w)
    slopes = np.linalg.solve((x.T * w) @ x + RIDGE_CELLS * np.eye(len(usable)), (x.T * w) @ (y - mean))
    predictions = np.where(has_signal, mean + design @ slopes, np.nan)
    return Signal(predictions, _reliability(predictions, rewards, cell_weights, len(usable)), float(w.sum()))


def _standardised(signal: Floats, rewards: Floats, cell_weights: Floats) -> Floats | None:
    """Its values or its ranks, whichever fit the rewards better. None if too few scored cells have it, or all alike."""
    fit = ~np.isnan(signal) & (cell_weights > 0)
    seen, w = signal[fit], cell_weights[fit]
    if w.sum() < FEWEST_SCORES or (span := np.ptp(seen)) <= 1e-12 * np.abs(seen).max():
        return None
    ordered = np.sort(seen)
    ranks = (ordered.searchsorted(signal, "left") + ordered.searchsorted(signal, "right")) / 2

    def z_scores(values: Floats) -> Floats:
        centred = values - np.average(values[fit], weights=w)
        return centred / np.sqrt(np.average(centred[fit] ** 2, weights=w))

    by_value = np.clip(z_scores((signal - ordered[0]) / span), -10, 10)
    by_rank = np.where(np.isnan(signal), np.nan, z_scores(ranks))
    fits = [abs(np.average(scores[fit] * rewards[fit], weights=w)) for scores in (by_value, by_rank)]
    return by_rank if fits[1] > RANK_ADVANTAGE * fits[0] else by_value


def _reliability(scores: Floats, rewards: Floats, cell_weights: Floats, fitted_slopes: int) -> float:
    """The size of the correlation with the reward, shrunk by Fisher's z in the manner of James and Stein."""
    fit = ~np.isnan(scores) & (cell_weights > 0)
    covariance = np.cov([scores[fit], rewards[fit]], aweights=cell_weights[fit], ddof=0)
    correlation = abs(covariance[0, 1]) / np.sqrt(covariance[0, 0] * covariance[1, 1] + 1e-12)
    z, freedom = (
        np.arctanh(min(correlation, LARGEST_CORRELATION)),
        max(cell_weights[fit].sum() - 2 - fitted_slopes, 1e-9),
    )
    # The squared z that luck may give: `CHANCE_Z` standard errors, and one more in squares for each further slope.
    by_chance = (CHANCE_Z**2 + fitted_slopes - 1) / freedom
    return float(np.tanh(z * max(1 - by_chance / (z**2 + 1e-12), 0)))
