"""A candidate's figures before any label: from the network's output to a mean and its interval. Higher is better."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from ..modeling import table as embedded
from ..modeling.cells import shared_rewards
from ..modeling.table import LOG, Floats, Indices, is_flat, possible_range
from ..stats.error_bars import ErrorBars, even_levels
from ..stats.predicted_mean import PredictedRows, predicted_bars, with_sampling, within
from .predictor import Network

FEWEST_FOR_A_LINE = 8  # scored prompts
FLAT_NOISE = 0.25  # the variance of a reward about which nothing is known, in units of its range


class Screened(NamedTuple):
    """Of one candidate, in the reward's own units."""

    value: float
    difference: float
    quantiles: Floats
    difference_quantiles: Floats
    prob_better: float
    rows: PredictedRows  # standardised, by the table's offset and scale


class Extent(NamedTuple):
    """What a table of texts does not say of the rows that it stands for."""

    population: bool
    clusters: Indices
    left_out_share: float = 0.0  # of the caller's prompts
    # Of a very large input. Both are of all rows, with those that the network has read first.
    weights: Floats | None = None
    logged: Floats | None = None  # in the reward's own units
    is_unchanged: np.typing.NDArray[np.bool_] | None = None


def screen(network: Network, table: embedded.Table, extents: dict[int, Extent]) -> Iterator[Screened]:
    """For each candidate's column in `extents`. The network sees none of their scores."""
    table = replace(table.without_rewards(list(extents)), population=False)
    output, (offset, scale) = network.forward(table), table.offset_and_scale()
    rewards, predicted = ((part - offset) / scale for part in (table.rewards, output.rewards[0].numpy()))
    flat, shared, (duplicates, _) = is_flat(table.rewards), shared_scores(rewards, table), table.duplicates()
    variances = np.full_like(predicted, FLAT_NOISE) if flat else (output.reward_deviations[0].numpy() / scale) ** 2
    all_errors = (output.system_quantiles - output.system_values[..., None])[0].numpy() / scale
    logged, logged_variance = _fill_log(table, rewards, predicted, shared)
    repeat_variance = _mean(((rewards - shared) ** 2).ravel(), np.ones(rewards.size))
    for column, extent in extents.items():
        is_unchanged, is_new = duplicates[:, column] == duplicates[:, LOG], np.isnan(shared[:, column])
        own = np.where(is_unchanged, logged, np.where(is_new, predicted[:, column], shared[:, column]))
        own_variances = np.maximum(variances[:, column], 1e-12) * (is_new & ~is_unchanged)
        rows = PredictedRows(table.weights, logged, own, own_variances, np.isnan(rewards[:, LOG]), is_unchanged)
        errors, variance = all_errors[column] * _mean(1.0 * ~is_unchanged, table.weights * is_new), logged_variance
        if extent.weights is not None:
            read, rows = rows, _with_unread_rows(rows, extent, offset, scale)
            errors = errors * _open_share(rows) / (_open_share(read) or 1)
            prompts, unscored = rows.weights.sum(), rows.weights @ rows.is_unscored
            variance = unscored / prompts / max(prompts - unscored, 1)
        yield _figures(table, rows, extent, errors, variance * (not flat), repeat_variance * (not extent.population))


def _figures(
    table: embedded.Table, rows: PredictedRows, extent: Extent, errors: Floats, logged_variance: float, repeats: float
) -> Screened:
    (offset, scale), known = table.offset_and_scale(), table.rewards[table.scored]
    (low, high), is_open = possible_range(known, table.reward_range), rows.variances > 0
    possible = within(rows.rewards, rows.weights * is_open, (low - offset) / scale, (high - offset) / scale)
    rows = rows._replace(rewards=np.where(is_open, possible, rows.rewards))
    of_value, of_difference = predicted_bars(rows, errors, logged_variance, repeats)
    if unsampled := 1.0 if extent.population else extent.left_out_share:
        variance = float(((known - offset) / scale).var()) if np.ptp(known) else FLAT_NOISE * np.isfinite(high - low)
        of_value, of_difference = (
            with_sampling(bars, values, rows.weights, extent.clusters, unsampled, variance)
            for bars, values in ((of_value, rows.rewards), (of_difference, rows.rewards - rows.logged))
        )
    logged = float(np.clip(offset + scale * np.average(rows.logged, weights=rows.weights), low, high))
    difference, levels = float(np.clip(scale * of_value.centre, low - logged, high - logged)), even_levels(len(errors))

    def around_the_estimate(bars: ErrorBars) -> Floats:
        found = scale * bars.quantiles(levels)
        return np.where(levels < 0.5, np.minimum(found, difference), np.maximum(found, difference))

    least, most = (low - high, high - low) if unsampled or logged_variance else (low - logged, high - logged)
    centred = replace(of_difference, centre=difference / scale).quantiles(levels)
    is_sure = difference == 0 or centred[0] == centred[-1]
    return Screened(
        value=float(np.clip(logged + difference, low, high)),
        difference=difference,
        quantiles=np.clip(logged + around_the_estimate(of_value), low, high),
        difference_quantiles=np.clip(around_the_estimate(of_difference), least, most),
        prob_better=float((1 + np.sign(difference)) / 2 if is_sure else 1 - np.interp(0, centred, levels)),
        rows=rows,
    )


def _with_unread_rows(read: PredictedRows, extent: Extent, offset: float, scale: float) -> PredictedRows:
    """They are taken to change from the log as the changed responses that were read do on average."""
    assert extent.weights is not None and extent.logged is not None and extent.is_unchanged is not None
    count, changed = len(read.weights), read.weights * ~read.is_unchanged + 1e-12
    logged = np.nan_to_num((extent.logged[count:] - offset) / scale, nan=_mean(read.logged, read.weights))
    is_changed = ~extent.is_unchanged[count:]
    return PredictedRows(
        weights=extent.weights,
        logged=np.concatenate([read.logged, logged]),
        rewards=np.concatenate([read.rewards, logged + is_changed * _mean(read.rewards - read.logged, changed)]),
        variances=np.concatenate([read.variances, is_changed * max(_mean(read.variances, changed), 1e-12)]),
        is_unscored=np.isnan(extent.logged),
        is_unchanged=extent.is_unchanged,
    )


def _open_share(rows: PredictedRows) -> float:
    return float(np.average(rows.variances > 0, weights=rows.weights))


def shared_scores(rewards: Floats, table: embedded.Table) -> Floats:
    """[n, S]: the reward that another system got for the same response; else NaN."""
    cells = (np.nan_to_num(rewards), table.scored.astype(float), *table.duplicates())
    shared, is_shared = shared_rewards(*(torch.as_tensor(part)[None] for part in cells))
    return np.where(is_shared[0].numpy() & table.present, shared[0].numpy(), np.nan)


def _fill_log(table: embedded.Table, rewards: Floats, predicted: Floats, shared: Floats) -> tuple[Floats, float]:
    """The log's rewards, and the variance of their mean.

    The scored ones are taken for a random sample. A missing one is its prediction plus the sample's mean error, which
    is the regression estimator of surveys: its mean is right however wrong the network is. A line through a signal
    gives another such estimator. Ours is as sure as that one, but for the distance between them.
    """
    logged, weights = rewards[:, LOG], table.weights
    if not (unscored := weights @ np.isnan(logged)):
        return logged, 0.0
    sample = max(weights.sum() - unscored, 1)

    def fill(guesses: Floats) -> tuple[Floats, float]:
        mean_error = _mean(logged - guesses, weights)
        # As if one more reward had missed by a standard deviation.
        unexplained = _mean((logged - guesses - mean_error) ** 2, weights) + 1 / sample
        return np.where(np.isnan(logged), guesses + mean_error, logged), unexplained * unscored / weights.sum() / sample

    filled, variance = fill(np.where(np.isnan(shared[:, LOG]), predicted[:, LOG], shared[:, LOG]))
    for signal in table.signals[:, LOG].T if sample >= FEWEST_FOR_A_LINE else ():
        by_line, its_variance = fill(_line(signal, logged, weights))
        variance = min(variance, its_variance + _mean(filled - by_line, weights) ** 2)
    return filled, float(variance)


def _line(signal: Floats, rewards: Floats, weights: Floats) -> Floats:
    """The rewards as a signal predicts them, but for a constant. Where it is missing, it stands at its mean."""
    fitted = weights * ~np.isnan(rewards)
    centred = np.nan_to_num(signal - _mean(signal, fitted))
    centred /= np.abs(centred).max() or 1
    return centred * _mean(centred * rewards, fitted) / (_mean(centred**2, fitted) or 1)


def _mean(values: Floats, weights: Floats) -> float:
    """Over the values that are known; 0 without any."""
    counted = weights * ~np.isnan(values)
    return float(counted @ np.nan_to_num(values) / counted.sum()) if counted.any() else 0.0
