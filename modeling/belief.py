"""From generation 2's forecast for one task to what is believed of each row, before any label."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from .calibration import deviation
from .error_bars import ErrorBars
from .features import Features
from .forecast import Forecast
from .grid import CANDIDATE, LOG
from .grid_calibration import GridCalibration
from .grid_rewards import FEWEST_ROWS, shared_rewards, tied_share
from .network import quantile_levels
from .observation import Floats
from .posterior import MOSTLY_TIED, TIED_DEVIATION
from .track_record import TrackRecord

# Raters on a fine scale can put systems far apart for reasons that no feature shows, and one system cannot reveal it.
# The permissive pools have no such raters, so this deviation was chosen on the other training pools.
HIDDEN_GAP = 1.0
FLAT_NOISE = 0.25  # the variance of a reward about which nothing is known, in units of its range


@dataclass(frozen=True)
class Belief:
    """In standardised rewards. A row is open unless the very same response to its prompt has been scored."""

    offset: float  # a reward is `offset + scale * standardised`
    scale: float
    is_flat: bool  # the known rewards are all the same, so they give neither a scale nor a prediction
    reward_range: Floats  # [2], in the reward's own units; infinite where it was not stated
    scored_rewards: Floats  # of the log and the history, in the reward's own units
    population: bool  # the rows are a sample of the prompts that matter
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

    @property
    def share(self) -> Floats:
        return self.weights / self.weights.sum()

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
    if found.is_flat:  # half of the belief lies at each end of what is possible
        ends = np.nan_to_num((task["reward_range"] - found.offset) / found.scale, neginf=-1, posinf=1)
        gap, errors = 0.0, np.where(quantile_levels(len(found.quantiles)).numpy() < 0.5, ends[0], ends[1])
        found = replace(found, departures=0 * found.departures, variances=np.full_like(found.variances, FLAT_NOISE))
    else:
        gap, errors = _calibrated(task, found, record, calibration)
    return _rows(task, found, gap, errors)


def _calibrated(
    task: Features, found: Forecast, record: TrackRecord, calibration: GridCalibration
) -> tuple[float, Floats]:
    """The gap and the quantiles of its error, widened where rewards are fewer, or more tied, than the network knows."""
    rewards, weights = task["raw_rewards"], task["weights"]
    scored = ~np.isnan(rewards)
    clarity, past = np.array(found.gap / found.deviation), (record.gap, record.true_gap) / record.deviation
    trust, widening = calibration.adjust(scored.any(0).sum(), clarity, *past)
    trust += (1 - trust) * found.signal_reliability**2  # what a reliable signal shows needs no allowance
    errors = widening * (found.quantiles - found.gap)
    if (units := weights @ scored.any(1)) < FEWEST_ROWS:
        errors *= np.sqrt(FEWEST_ROWS / units) * stdtrit(max(units - 1, 1), 0.95) / stdtrit(FEWEST_ROWS, 0.95)
    tied = tied_share(rewards, weights)
    unseen = (1 - found.signal_reliability**2) / scored.any(0).sum() ** 3  # a signal or a history would show such gaps
    errors = ErrorBars(0, errors, unseen * (HIDDEN_GAP * (1 - tied) ** 2) ** 2).quantiles(
        quantile_levels(len(errors)).numpy()
    )
    if tied >= MOSTLY_TIED:
        errors *= max(1, TIED_DEVIATION * np.ptp(rewards[scored]) / found.scale / deviation(errors))
    return float(trust * found.gap), errors


def _rows(task: Features, found: Forecast, gap: float, errors: Floats) -> Belief:
    """Every row's rewards. Where no system is scored, the candidate's follows the log's, and the cheap signals."""
    read_weights, novel = task["weights"], np.isnan(found.shared)
    logged = _imputed((task["raw_rewards"] - found.offset) / found.scale, found, read_weights)
    predicted = found.baseline + gap + found.departures

    compared = read_weights * (novel & found.paired)
    usual_change = _mean(predicted - logged, compared, otherwise=gap)
    signal_change = found.signals[:, CANDIDATE] - found.signals[:, LOG]
    signal_change = np.nan_to_num(signal_change - _mean(signal_change, compared))
    predicted = np.where(found.paired, predicted, logged + usual_change + signal_change)
    logged = np.where(np.isnan(task["raw_rewards"][:, LOG]) & task["unchanged"] & ~novel, found.shared, logged)
    known = np.where(task["unchanged"], logged, found.shared)
    noise = _mean(found.variances, compared, otherwise=float(found.variances.mean()))

    # The rows whose texts were not read change as the others do on average.
    unread = np.nan_to_num((task["unread_rewards"] - found.offset) / found.scale, nan=_mean(logged, read_weights))
    change = _mean(np.where(novel, predicted, found.shared) - logged, read_weights * ~task["unchanged"], gap)
    weights = np.concatenate([read_weights, task["unread_weights"]])
    known = np.concatenate([known, np.where(task["unread_unchanged"], unread, np.nan)])
    twins = task["twins"][:, CANDIDATE]

    total, log_rewards = weights.sum(), np.concatenate([task["raw_rewards"][:, LOG], task["unread_rewards"]])
    unscored = weights @ np.isnan(log_rewards)
    unexplained = 0 if found.is_flat else 1 - found.signal_reliability**2
    scored_rewards = np.concatenate([task["raw_rewards"].ravel(), task["unread_rewards"]])
    return Belief(
        offset=found.offset,
        scale=found.scale,
        is_flat=found.is_flat,
        reward_range=task["reward_range"],
        scored_rewards=scored_rewards[~np.isnan(scored_rewards)],
        population=bool(task["population"]),
        weights=weights,
        clusters=task["clusters"],
        responses=np.concatenate([twins, twins.max() + 1 + np.arange(len(unread))]),
        logged=np.concatenate([logged, unread]),
        logged_variance=float(unexplained * unscored / total / max(total - unscored, 1)),
        known=known,
        repeat_variance=_repeat_variance((task["raw_rewards"] - found.offset) / found.scale, task["twins"]),
        predicted=np.concatenate([predicted, unread + change]),
        variances=np.concatenate([np.where(found.paired, found.variances, noise), np.full(len(unread), noise)]),
        errors=errors * (weights @ np.isnan(known)) / total,
    )


def _repeat_variance(rewards: Floats, twins: NDArray[np.int64]) -> float:
    """People, and judges that sample, give one response different scores."""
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
        slope = _mean(centred * (logged - level), weights * both) / (
            _mean(centred**2, weights * both) + 1 / (both.sum() + 1)
        )
        filled = np.where(np.isnan(logged) & ~np.isnan(guide), level + slope * centred, filled)
    return filled


def _mean(values: Floats, weights: Floats, otherwise: float = 0.0) -> float:
    """Over the values that are known and have weight."""
    counted = weights * ~np.isnan(values)
    return float(counted @ np.nan_to_num(values) / counted.sum()) if counted.any() else otherwise
