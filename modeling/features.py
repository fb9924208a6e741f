"""Turns an observation into the network's inputs. Training and serving both go through here."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .comparisons import relevance, similarity
from .faults import find_faults
from .observation import Floats, Observation

RELATIVE_CHANNELS = ("surface", "similarity", "ridge", "judge", "statistics")  # to the observation
CHANNELS = ("embeddings", *RELATIVE_CHANNELS)
FOLDS = 6
RIDGE_DIMENSIONS = 32
RIDGE_PENALTY = 60.0

Features = dict[str, NDArray[Any]]


def featurise(observation: Observation, channels: Collection[str]) -> Features:
    """Build the tokens. `("embeddings",)` alone gives the paper's; a logged token never depends on a target."""
    o = observation
    n, scored = len(o.weights), ~np.isnan(o.rewards)
    mean, scale, fit_weights = o.logged_mean, o.scale, o.scored_weights
    share, fit_share = o.share, fit_weights / fit_weights.sum()
    reward = np.nan_to_num((o.rewards - mean) / scale)
    folds = np.unique(o.groups, return_inverse=True)[1] % FOLDS

    # Each array below is [2, n, ...]: the logged responses, then the target's.
    surface = np.stack(
        [np.hstack([side["surface"], relevance(side, o.prompts, share)]) for side in (o.logged, o.target)]
    )
    faults = find_faults(o)
    sound = ~np.any(faults, axis=(0, 2))[:, None]  # a broken response is described by its fault alone
    surface[1] = np.where(sound, surface[1], surface[0])
    surface -= share @ surface[0]
    standard = _standardise(surface, share, floor=0.1)
    judge = _judge_scores(o, share)
    judged = judge * (fit_share @ (judge[0] * reward))
    by_surface = _cross_fit(standard, reward - judged[0], fit_weights, folds)
    unscored_guess = judged[0] + 0.5 * by_surface[0]
    reward = np.where(scored, reward, unscored_guess)

    logged: list[Any] = [np.empty((n, 0))]
    target: list[Any] = [np.empty((n, 0))]
    summary: list[Any] = []

    def add_prediction(predicted: Floats) -> None:
        """A guess at each response's reward, and how well such guesses do on the logs."""
        logged.append(predicted[0])
        target.extend([predicted[1], predicted[1] - predicted[0]])
        fit = fit_share @ (reward * _standardise(predicted[..., None], fit_share, floor=0.01)[0, :, 0])
        gap = share @ (predicted[1] - predicted[0])
        summary.append([2 * fit, 2 * gap, 4 * gap * max(fit, 0)])

    if "embeddings" in channels:
        size = np.sqrt(o.prompts["embedding"].shape[1])
        logged += [size * o.prompts["embedding"], size * o.logged["embedding"]]
        target += [size * o.prompts["embedding"], size * o.target["embedding"]]
    if "surface" in channels:
        change = np.arcsinh(surface[1] - surface[0])
        logged += [standard[0], 2 * faults[0].any(1)]
        target += [standard[1] / 2, change, 2 * faults[1], 2 * faults[0].any(1)]
        summary.append(3 * faults.any(2) @ share)
        summary += [share @ change, 2 * (fit_share * reward) @ standard[0, :, :1]]
    if "similarity" in channels:
        alike = similarity(o.logged, o.target, o.prompts, share)
        alike = np.where(sound, alike, (share @ (alike * sound) + 1e-4) / (share @ sound + 2e-4))
        best, worst = o.rewards == np.nanmax(o.rewards), o.rewards == np.nanmin(o.rewards)
        target += [2 * alike - 1, np.arcsinh(reward), best, worst, ~scored]
        contrast = (fit_share * reward) @ alike
        summary += [2 * share @ alike - 1, 5 * contrast]
    if "ridge" in channels:
        meaning = np.stack([side["embedding"][:, :RIDGE_DIMENSIONS] for side in (o.logged, o.target)])
        meaning[1] = np.where(sound, meaning[1], meaning[0])
        meaning = _standardise(meaning - share @ meaning[0], share, floor=0.001)
        add_prediction(by_surface)
        add_prediction(_cross_fit(meaning, reward, fit_weights, folds))
    if "judge" in channels:
        add_prediction(judged)
        target.append(judge[1] - judge[0])
        summary.append([o.judge is not None, share @ (judge[1] - judge[0])])
    if "statistics" in channels:
        summary.append(_reward_shape(reward[scored], fit_share[scored]))
        summary.append([share @ scored - 1, (share @ o.logged["surface"][:, 0] - 6) / 2])

    return {
        "logged_features": np.column_stack(logged).astype(np.float32),
        "target_features": np.column_stack(target).astype(np.float32),
        "task_features": np.concatenate(summary if "statistics" in channels else [[]]).astype(np.float32),
        "rewards": reward - share @ reward,
        "weights": o.weights,
        "units": np.array(fit_weights.sum()),
        "offset": np.array(mean + scale * (share @ (reward * ~scored))),
        "scale": np.array(scale),
    }


def collate(tasks: Sequence[Mapping[str, Any]]) -> dict[str, torch.Tensor]:
    """Stack tasks of any sizes. Padding has weight 0, and names no neighbour."""
    batch = {}
    for key in tasks[0]:
        items = [torch.as_tensor(task[key]) for task in tasks]
        if len(items) == 1:  # a large task is not copied
            batch[key] = items[0][None]
            continue
        largest = [max(sizes) for sizes in zip(*(item.shape for item in items), strict=True)]
        batch[key] = items[0].new_full((len(items), *largest), -1 if key == "neighbours" else 0)
        for place, item in enumerate(items):
            batch[key][place][tuple(slice(size) for size in item.shape)] = item
    return batch


def _standardise(centred: Floats, share: Floats, floor: float) -> Floats:
    """Divide both sides by the logged side's deviation, and tame outliers."""
    return np.clip(centred / np.sqrt(share @ centred[0] ** 2 + floor**2), -4, 4)


def _judge_scores(o: Observation, share: Floats) -> Floats:
    """Standardised judge scores; 0 where there are none, and the logged score where only the target's is missing."""
    if o.judge is None:
        return np.zeros((2, len(share)))
    known = ~np.isnan(o.judge[0])
    centred = o.judge - np.average(o.judge[0, known], weights=share[known])
    centred = np.nan_to_num(np.where(np.isnan(centred).any(0), centred[0], centred))
    deviation = np.sqrt(share @ centred[0] ** 2)
    if deviation <= 1e-12 * np.abs(o.judge[0, known]).max():
        return np.zeros_like(centred)
    return np.clip(centred / deviation, -10, 10)


def _cross_fit(x: Floats, y: Floats, weights: Floats, folds: NDArray[np.int64]) -> Floats:
    """Ridge predictions [2, n] from the logged side of `x`. A row is predicted without the prompts of its fold."""
    design = np.concatenate([x, np.full((*x.shape[:2], 1), 100.0)], axis=2)  # large, so the intercept is free
    grams, moments = [], []
    for fold in range(FOLDS):
        rows = folds == fold
        weighted = design[0, rows].T * weights[rows]
        grams.append(weighted @ design[0, rows])
        moments.append(weighted @ y[rows])
    gram, moment = np.stack(grams), np.stack(moments)
    penalty = RIDGE_PENALTY * np.eye(design.shape[2])
    slopes = np.linalg.solve(gram.sum(0) - gram + penalty, (moment.sum(0) - moment)[..., None])[:, :-1, 0]
    return np.einsum("snd,nd->sn", x, slopes[folds])


def _reward_shape(reward: Floats, share: Floats) -> list[Any]:
    """Skew, reach and ties of the standardised rewards: whether they are binary, or press against a bound."""
    low, high = reward.min(), reward.max()
    at_low, at_high = share @ (reward == low), share @ (reward == high)
    skew, deviation = share @ reward**3, np.sqrt(share @ reward**2)
    return [np.arcsinh(skew), np.log1p(-low), np.log1p(high), at_low, at_high, at_low + at_high > 0.999, deviation - 1]
