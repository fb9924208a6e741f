"""Scores answers against the truth, with 95% intervals."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..modeling.table import Floats

RESAMPLES = 1000
ROUNDING = 1e-9  # by which an interval that has closed to a point may miss
SURE = 0.05  # a `prob_better` under this calls the candidate worse


def resample(pairs: ArrayLike, seed: Sequence[int]) -> Floats:
    """[RESAMPLES, tasks] weights. Tasks that share a system are not independent, so systems are resampled.

    Where all tasks have the same two systems, the tasks themselves are.
    """
    rng = np.random.default_rng(seed)
    systems, members = np.unique(pairs, return_inverse=True)
    if len(systems) <= 2:
        weights = rng.exponential(size=(RESAMPLES, members.size // 2))
    else:
        counts = rng.multinomial(len(systems), np.ones(len(systems)) / len(systems), RESAMPLES)
        weights = counts[:, members.reshape(-1, 2)].prod(2).astype(float)
        weights[weights.sum(1) == 0] = 1
    return weights / weights.sum(1, keepdims=True)


def task_scores(answers: dict[str, Floats], values: Floats, differences: Floats, level: float) -> dict[str, Floats]:
    """For each task, every score that the answers allow, given the truths. NaN marks a task that is not counted."""
    real_gap = np.abs(differences) > 1e-9
    right_sign = (1 + np.sign(answers["difference"]) * np.sign(differences)) / 2  # a 0 gets half
    scores = {"mse": (answers["value"] - values) ** 2, "sign_accuracy": np.where(real_gap, right_sign, np.nan)}
    for prefix, truth in (("", values), ("difference_", differences)):
        if f"{prefix}interval" in answers:
            scores |= {prefix + k: v for k, v in interval_scores(answers[f"{prefix}interval"].T, truth, level).items()}
    if "prob_better" in answers:
        scores["called_worse"] = (answers["prob_better"] < SURE).astype(float)
        scores["better_called_worse"] = np.where(differences > 1e-9, scores["called_worse"], np.nan)
    if "difference_interval" in answers:
        low, high = answers["difference_interval"].T
        scores["wrong_verdict"] = (((low > 0) & (differences < 0)) | ((high < 0) & (differences > 0))).astype(float)
        scores["right_verdict"] = (((low > 0) & (differences > 0)) | ((high < 0) & (differences < 0))).astype(float)
    if "warned" in answers:
        scores["warned"] = answers["warned"]
        scores["better_warned"] = np.where(differences > 1e-9, answers["warned"], np.nan)
    if "row_error" in answers:  # the variance of the errors in the candidate's rewards
        scores["row_error"] = answers["row_error"]
    return {name: score for name, score in scores.items() if not np.isnan(score).all()}


def interval_scores(ends: Floats, truths: Floats, level: float) -> dict[str, Floats]:
    """`ends` is [2, ...]. The interval score is the width, plus a penalty for the distance by which it misses."""
    low, high = ends
    miss = np.maximum(low - truths, 0) + np.maximum(truths - high, 0)
    score = high - low + 2 / (1 - level) * miss
    return {"coverage": (miss <= ROUNDING).astype(float), "width": high - low, "interval_score": score}


def bootstrap(score: Floats, weights: Floats) -> Floats:
    """The mean of a score, and then its mean under each resampling."""
    counted = ~np.isnan(score)
    weights = weights[:, counted] + 1e-12
    return np.concatenate([[score[counted].mean()], weights @ score[counted] / weights.sum(1)])


def with_interval(draws: Floats) -> list[float]:
    """[estimate, low, high], from the output of `bootstrap` or any function of such outputs."""
    return [float(f"{number:.4g}") for number in (draws[0], *np.quantile(draws[1:], [0.025, 0.975]))]
