"""Generation 2's answer about one candidate.

The gap is the candidate's mean lead over the scored systems, on the responses that none of them gave.
"""

from dataclasses import replace

import numpy as np

from ..modeling.columns import numbered
from ..modeling.features import Features
from ..modeling.quantiles import quantile_levels
from ..modeling.table import CANDIDATE, LOG, Floats, Table
from .belief import FLAT_NOISE, Belief
from .conclusion import conclude
from .config import OlderConfig
from .error_bars import ErrorBars
from .forecast import GridForecast, forecast, task_features
from .grid import Grid
from .grid_calibration import GridCalibration
from .grid_network import GridNetwork
from .grid_rewards import FEWEST_ROWS, shared_rewards
from .output import OlderAnswer
from .quantiles import MOSTLY_TIED, TIED_DEVIATION, deviation, few_prompts_factor, tied_share
from .support import find_doubts
from .track_record import GridTrackRecord, track_record
from .unsupported import with_doubts

# Raters on a fine scale can put systems far apart for reasons that no feature shows, and one system cannot reveal it.
HIDDEN_GAP = 1.0
HIDDEN_GAP_DECAY = 3  # the hidden gap's variance is divided by the number of scored systems to this power


def grid_answer(network: GridNetwork, config: OlderConfig, table: Table) -> OlderAnswer:
    task = task_features(grid := Grid.of(table))
    (found,) = forecast(network, task, [CANDIDATE])
    if found.is_flat:  # nothing can be predicted, so half of the belief lies at each end of what is possible
        low, high = np.nan_to_num((task["reward_range"] - found.offset) / found.scale, neginf=-1, posinf=1)
        gap, errors = 0.0, np.where(quantile_levels(len(found.quantiles)).numpy() < 0.5, low, high)
        found = replace(found, departures=0 * found.departures, variances=np.full_like(found.variances, FLAT_NOISE))
    else:
        gap, errors = _calibrated(task, found, track_record(network, task), GridCalibration(**config.calibration))
    belief = with_doubts(_believe(table, task, found, gap, errors), task, find_doubts(grid, task))
    # Its predictions start from the log's rewards, so they share the error of filling in the missing ones.
    unsure = belief.logged_variance * (1 - np.sum(belief.repeats_unscored) ** 2) * bool(belief.open_share)
    widened = ErrorBars(0, belief.errors, float(unsure)).quantiles(quantile_levels(len(errors)).numpy())
    belief = replace(belief, errors=widened if unsure else belief.errors)
    return OlderAnswer(
        **conclude(belief),
        errors=belief.scale * belief.errors,
        logged=belief.offset + belief.scale * belief.logged,
        rewards=belief.offset + belief.scale * belief.rewards,
        deviations=belief.scale * np.sqrt(belief.variances),
    )


def _calibrated(
    task: Features, found: GridForecast, record: GridTrackRecord, calibration: GridCalibration
) -> tuple[float, Floats]:
    """The gap, and the quantiles of its error."""
    rewards, weights = task["raw_rewards"], task["weights"]
    scored = ~np.isnan(rewards)
    systems, prompts, tied = scored.any(0).sum(), weights @ scored.any(1), tied_share(rewards, weights)
    explained_by_signals = found.signal_reliability**2

    past = (by_system / record.deviation for by_system in (record.gap, record.true_gap, record.ridge_gap))
    trust, widening, ridge_share = calibration.adjust(systems, found.gap / found.deviation, *past)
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


def _believe(table: Table, task: Features, found: GridForecast, gap: float, errors: Floats) -> Belief:
    weights, is_novel, twins = table.weights, np.isnan(found.shared), task["twins"]
    rewards = (table.rewards - found.offset) / found.scale
    logged = _imputed(rewards, found, weights)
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
    is_unscored, is_unchanged = ~table.scored[:, LOG], twins[:, CANDIDATE] == twins[:, LOG]
    logged = np.where(is_unscored & is_unchanged & ~is_novel, found.shared, logged)
    known = np.where(is_unchanged, logged, found.shared)

    # The scored part of the log is a sample of it, whose mean has the variance 1 / scored - 1 / prompts.
    prompts, unscored = weights.sum(), weights @ is_unscored
    unexplained = 0 if found.is_flat else 1 - found.signal_reliability**2
    return Belief(
        offset=found.offset,
        scale=found.scale,
        is_flat=found.is_flat,
        reward_range=table.reward_range,
        scored_rewards=table.rewards[table.scored],
        population=table.population,
        weights=weights,
        clusters=numbered(table.cases[:, LOG]),
        responses=twins[:, CANDIDATE],
        logged=logged,
        logged_variance=float(unexplained * unscored / prompts / max(prompts - unscored, 1)),
        known=known,
        repeat_variance=_mean(((rewards - shared_rewards(rewards, twins)) ** 2).ravel(), np.ones(rewards.size)),
        predicted=predicted,
        variances=np.where(found.paired, found.variances, usual_variance),
        errors=errors * (weights @ np.isnan(known)) / prompts,  # only the open rows can be wrong
        repeats_unscored=weights * (is_unscored & is_unchanged) / (unscored or 1),
    )


def _imputed(rewards: Floats, found: GridForecast, weights: Floats) -> Floats:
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
