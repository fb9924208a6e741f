"""From generation 2's forecast for one task to what is believed of each row, before any label.

The gap is the candidate's mean lead over the scored systems, on the responses that none of them gave.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .batching import Features
from .error_bars import ErrorBars
from .forecast import Forecast
from .grid import CANDIDATE, LOG
from .grid_calibration import GridCalibration
from .grid_rewards import FEWEST_ROWS, shared_rewards, tied_share
from .observation import Floats
from .quantiles import deviation, quantile_levels
from .track_record import TrackRecord
from .widening import MOSTLY_TIED, TIED_DEVIATION, few_prompts_factor

# Raters on a fine scale can put systems far apart for reasons that no feature shows, and one system cannot reveal it.
# The checkpoint's own pools have no such raters, so this deviation and its decay were chosen on other training pools.
HIDDEN_GAP = 1.0
FLAT_NOISE = 0.25  # the variance of a reward about which nothing is known, in units of its range
HIDDEN_GAP_DECAY = 3  # the hidden gap's variance is divided by the number of scored systems to this power


@dataclass(frozen=True)
class Belief:
    """In standardised rewards. A row is open unless the very same response to its prompt has been scored."""

    offset: float  # a reward is `offset + scale * standardised`
    scale: float
    is_flat: bool  # the known rewards are all the same, so they give neither a scale nor a prediction
    reward_range: Floats  # [2], in the reward's own units; infinite where it was not stated
    scored_rewards: Floats  # of the log and the history, in the reward's own units
    population: bool  # the question is about all prompts like these, and not about these alone
    weights: Floats
    clusters: NDArray[np.int64]  # rows that were drawn together, numbered from 0
    responses: NDArray[np.int64]  # equal for rows with the same response to the same prompt
    logged: Floats  # the log's reward, predicted where it has none
    logged_variance: float  # of their mean, for that reason
    known: Floats  # the candidate's reward; NaN on an open row
    repeat_variance: float  # of a second score for the same response, as far as the scored systems show it
    predicted: Floats  # the candidate's reward on an open row
    variances: Floats  # of that prediction's error
    errors: Floats  # [Q]: the quantiles of the error in the candidate's mean over all of these rows
    left_out_share: float = 0.0  # of the caller's prompts, which these rows must stand for too
    # On each row without a logged reward on which the candidate repeats the log, its share of all rows without one.
    # There `known` is only a prediction, whose error is the value's and not the difference's.
    repeats_unscored: Floats | float = 0.0

    @property
    def share(self) -> Floats:
        return self.weights / self.weights.sum()

    @property
    def unsampled_share(self) -> float:
        """Of the prompts that the question is about, those that are not among these rows."""
        return 1.0 if self.population else self.left_out_share

    @property
    def is_open(self) -> NDArray[np.bool_]:
        return np.isnan(self.known)

    @property
    def rewards(self) -> Floats:
        return np.where(self.is_open, self.predicted, self.known)

    @property
    def open_share(self) -> float:
        return float(self.share @ self.is_open)

    def standardised(self, rewards: Floats) -> Floats:
        return (rewards - self.offset) / self.scale


def believe(task: Features, found: Forecast, record: TrackRecord, calibration: GridCalibration) -> Belief:
    if found.is_flat:  # nothing can be predicted, so half of the belief lies at each end of what is possible
        low, high = np.nan_to_num((task["reward_range"] - found.offset) / found.scale, neginf=-1, posinf=1)
        gap, errors = 0.0, np.where(quantile_levels(len(found.quantiles)).numpy() < 0.5, low, high)
        found = replace(found, departures=0 * found.departures, variances=np.full_like(found.variances, FLAT_NOISE))
    else:
        gap, errors = _calibrated(task, found, record, calibration)
    return _with_unread_rows(task, found, _predict_rows(task, found, gap), gap, errors)


def _calibrated(
    task: Features, found: Forecast, record: TrackRecord, calibration: GridCalibration
) -> tuple[float, Floats]:
    """The gap, and the quantiles of its error."""
    rewards, weights = task["raw_rewards"], task["weights"]
    scored = ~np.isnan(rewards)
    systems, prompts, tied = scored.any(0).sum(), weights @ scored.any(1), tied_share(rewards, weights)
    explained_by_signals = found.signal_reliability**2

    past = (by_system / record.deviation for by_system in (record.gap, record.true_gap, record.ridge_gap))
    trust, widening, ridge_share = calibration.adjust(systems, np.array(found.gap / found.deviation), *past)
    gap = found.gap * (trust + (1 - trust) * explained_by_signals)  # what a reliable signal shows is not shrunk
    gap += ridge_share * (1 - explained_by_signals) * np.nan_to_num(found.ridge_gap - gap)  # the ridge reads no signal
    errors = widening * (found.quantiles - found.gap)
    if prompts < FEWEST_ROWS:
        errors *= few_prompts_factor(float(prompts), FEWEST_ROWS)

    fineness = (1 - tied) ** 2  # near 1 for a finely graded reward, and at most 0.25 for pass and fail
    hidden_variance = (1 - explained_by_signals) / systems**HIDDEN_GAP_DECAY * (HIDDEN_GAP * fineness) ** 2
    errors = ErrorBars(0, errors, variance=hidden_variance).quantiles(quantile_levels(len(errors)).numpy())
    # A signal leaves the root of this of a reward's deviation. With a history, the network allows for that by itself.
    errors *= (1 - explained_by_signals) ** (0.5 / systems)
    if tied >= MOSTLY_TIED:
        least_deviation = TIED_DEVIATION * np.ptp(rewards[scored]) / found.scale
        errors *= max(1, least_deviation / deviation(errors))
    return float(gap), errors


class _ReadRows(NamedTuple):
    """As the fields of `Belief`, for the rows whose texts the network read."""

    logged: Floats
    known: Floats
    predicted: Floats
    variances: Floats
    usual_variance: float  # their mean over the rows that the network could predict


def _predict_rows(task: Features, found: Forecast, gap: float) -> _ReadRows:
    weights, is_novel = task["weights"], np.isnan(found.shared)
    logged = _imputed((task["raw_rewards"] - found.offset) / found.scale, found, weights)
    predicted = found.baseline + gap + found.departures

    # The network cannot predict on a prompt where no system is scored. There the candidate's reward is the log's, plus
    # the usual change, plus what the cheap signals say of this row beyond that.
    predictable = weights * (is_novel & found.paired)
    usual_change = _mean(predicted - logged, predictable, otherwise=gap)
    signal_change = found.signals[:, CANDIDATE] - found.signals[:, LOG]
    signal_change = np.nan_to_num(signal_change - _mean(signal_change, predictable))
    predicted = np.where(found.paired, predicted, logged + usual_change + signal_change)
    usual_variance = _mean(found.variances, predictable, otherwise=float(found.variances.mean()))

    # Where the candidate repeats the log, both have one reward. A past system with that response may supply it.
    supplied_by_history = np.isnan(task["raw_rewards"][:, LOG]) & task["unchanged"] & ~is_novel
    logged = np.where(supplied_by_history, found.shared, logged)
    known = np.where(task["unchanged"], logged, found.shared)
    return _ReadRows(logged, known, predicted, np.where(found.paired, found.variances, usual_variance), usual_variance)


def _with_unread_rows(task: Features, found: Forecast, read: _ReadRows, gap: float, errors: Floats) -> Belief:
    """Of a very large input, only some texts are read. The other rows are taken to change as those do on average."""
    unread_logged = (task["unread_rewards"] - found.offset) / found.scale
    unread_logged = np.nan_to_num(unread_logged, nan=_mean(read.logged, task["weights"]))
    read_changes = np.where(np.isnan(found.shared), read.predicted, found.shared) - read.logged
    usual_change = _mean(read_changes, task["weights"] * ~task["unchanged"], otherwise=gap)
    weights = np.concatenate([task["weights"], task["unread_weights"]])
    known = np.concatenate([read.known, np.where(task["unread_unchanged"], unread_logged, np.nan)])
    responses = task["twins"][:, CANDIDATE]

    # The scored part of the log is a sample of it, whose mean has the variance 1 / scored - 1 / prompts.
    prompts = weights.sum()
    is_unscored = np.isnan(np.concatenate([task["raw_rewards"][:, LOG], task["unread_rewards"]]))
    unscored, is_unchanged = weights @ is_unscored, np.concatenate([task["unchanged"], task["unread_unchanged"]])
    unexplained = 0 if found.is_flat else 1 - found.signal_reliability**2
    every_reward = np.concatenate([task["raw_rewards"].ravel(), task["unread_rewards"]])
    return Belief(
        offset=found.offset,
        scale=found.scale,
        is_flat=found.is_flat,
        reward_range=task["reward_range"],
        scored_rewards=every_reward[~np.isnan(every_reward)],
        population=bool(task["population"]),
        weights=weights,
        clusters=task["clusters"],
        responses=np.concatenate([responses, responses.max() + 1 + np.arange(len(unread_logged))]),
        logged=np.concatenate([read.logged, unread_logged]),
        logged_variance=float(unexplained * unscored / prompts / max(prompts - unscored, 1)),
        known=known,
        repeat_variance=_repeat_variance((task["raw_rewards"] - found.offset) / found.scale, task["twins"]),
        predicted=np.concatenate([read.predicted, unread_logged + usual_change]),
        variances=np.concatenate([read.variances, np.full(len(unread_logged), read.usual_variance)]),
        errors=errors * (weights @ np.isnan(known)) / prompts,  # only the open rows can be wrong
        left_out_share=float(task["left_out_share"]),
        repeats_unscored=weights * (is_unscored & is_unchanged) / (unscored or 1),
    )


def _repeat_variance(rewards: Floats, twins: NDArray[np.int64]) -> float:
    """How far one response's scores differ, as they do under people, and under judges that sample."""
    return _mean(((rewards - shared_rewards(rewards, twins)) ** 2).ravel(), np.ones(rewards.size))


def _imputed(rewards: Floats, found: Forecast, weights: Floats) -> Floats:
    """The log's rewards. A missing one is predicted from the history on its prompt, or else from the cheap signals."""
    logged = rewards[:, LOG]
    filled = np.where(np.isnan(logged), _mean(logged, weights), logged)
    past_counts = np.isfinite(rewards[:, LOG + 1 :]).sum(1)
    past = np.nansum(rewards[:, LOG + 1 :], 1) / np.where(past_counts, past_counts, np.nan)
    for guide in (found.signals[:, LOG], past):
        both = ~np.isnan(guide + logged)
        centred = guide - _mean(guide, weights * both)
        level = _mean(logged, weights * both, otherwise=_mean(logged, weights))
        covariance, variance = _mean(centred * (logged - level), weights * both), _mean(centred**2, weights * both)
        slope = covariance / (variance + 1 / (both.sum() + 1))  # a ridge penalty that is worth one row
        filled = np.where(np.isnan(logged) & ~np.isnan(guide), level + slope * centred, filled)
    return filled


def _mean(values: Floats, weights: Floats, otherwise: float = 0.0) -> float:
    """Over the values that are known and have weight."""
    counted = weights * ~np.isnan(values)
    return float(counted @ np.nan_to_num(values) / counted.sum()) if counted.any() else otherwise
