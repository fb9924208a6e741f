"""From a table, through the model, to what is believed of each candidate."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from ..modeling.cells import shared_rewards
from ..modeling.table import CANDIDATE, LOG, Floats, Table, is_flat
from ..stats.belief import FLAT_NOISE, Belief

FEWEST_FOR_A_LINE = 8  # scored prompts


class Predictions(NamedTuple):
    beliefs: list[Belief]  # for each candidate
    track_record: Floats  # [S, 3], as the model gives it; empty unless it was asked for


@torch.no_grad()
def predict(model: Any, processor: Any, table: Table, candidates: int = 1, with_record: bool = False) -> Predictions:
    """The `candidates` follow the log. The network sees none of their labels, so labels can check its predictions."""
    columns = list(range(CANDIDATE, CANDIDATE + candidates))
    table = table.without_rewards(columns)
    inputs = processor.encode([replace(table, population=False)])
    output = model(**inputs)
    offset, scale = table.offset_and_scale()
    rewards, predicted = ((part - offset) / scale for part in (table.rewards, output.rewards[0].numpy()))
    variances = (output.reward_deviations[0].numpy() / scale) ** 2
    errors = (output.system_quantiles - output.system_values[..., None])[0].numpy() / scale
    if flat := is_flat(table.rewards):
        variances = np.full_like(variances, FLAT_NOISE)

    duplicates, _ = table.duplicates()
    shared = shared_scores(rewards, table)
    logged, logged_variance = _fill_log(table, rewards, predicted, shared)
    is_unscored, scored_rewards = np.isnan(rewards[:, LOG]), table.rewards[table.scored]

    def belief(column: int) -> Belief:
        is_unchanged = duplicates[:, column] == duplicates[:, LOG]
        return Belief(
            offset=offset,
            scale=scale,
            is_flat=flat,
            reward_range=table.reward_range,
            scored_rewards=scored_rewards,
            population=table.population,
            weights=table.weights,
            clusters=np.arange(len(logged)),
            responses=duplicates[:, column],
            logged=logged,
            logged_variance=0.0 if flat else logged_variance,
            known=np.where(is_unchanged, logged, shared[:, column]),
            repeat_variance=_mean(((rewards - shared) ** 2).ravel(), np.ones(rewards.size)),
            predicted=predicted[:, column],
            variances=variances[:, column],
            errors=errors[column] * _open_share(table, shared[:, column], is_unchanged),
            repeats_unscored=table.weights * (is_unscored & is_unchanged) / (table.weights @ is_unscored or 1),
        )

    record = model.track_record(**inputs)[0].numpy() if with_record else np.empty((0, 3))
    return Predictions([belief(column) for column in columns], record)


def shared_scores(rewards: Floats, table: Table) -> Floats:
    """[n, S]: the reward that another system got for the same response; else NaN."""
    cells = (np.nan_to_num(rewards), table.scored.astype(float), *table.duplicates())
    shared, is_shared = shared_rewards(*(torch.as_tensor(part)[None] for part in cells))
    return np.where(is_shared[0].numpy() & table.present, shared[0].numpy(), np.nan)


def _open_share(table: Table, shared: Floats, is_unchanged: np.typing.NDArray[np.bool_]) -> float:
    """Of the responses that the network predicted, those that do not simply take the log's unknown reward."""
    predicted = table.weights * np.isnan(shared)
    return float(predicted @ ~is_unchanged / predicted.sum()) if predicted.any() else 0.0


def _fill_log(table: Table, rewards: Floats, predicted: Floats, shared: Floats) -> tuple[Floats, float]:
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
