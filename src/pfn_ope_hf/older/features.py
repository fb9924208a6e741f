"""Generation 1's features: a logged token and a target token for each row, and one summary of the task.

Each channel gives named columns. Their order, and the gains that bring each to a size of about 1, were fixed when
release 0.1's checkpoints were trained, so none may change. A logged token never depends on a target response.
Training and serving both go through `featurise`.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .batching import Features
from .batching import collate as collate  # release 0.1 had it here
from .faults import FAULTS, find_faults
from .observation import Floats, Observation
from .pair_likeness import Columns, relevance, similarity
from .texts import SURFACE

RELATIVE_CHANNELS = ("surface", "similarity", "ridge", "judge", "statistics")  # they compare rows within one task
CHANNELS = ("embeddings", *RELATIVE_CHANNELS)
LOGGED, TARGET = 0, 1  # the first axis of an array that holds both sides

FOLDS = 6  # of the cross-fitting
RIDGE_DIMENSIONS = 32  # the leading ones of the embedding
RIDGE_PENALTY = 60.0  # as a number of rows that show no effect
FREE_INTERCEPT = 100.0  # the constant column: so large that the penalty leaves its slope free
UNSCORED_TRUST = 0.5  # in the surface ridge, where it fills in a missing logged reward
TYPICAL_LOG_BYTES = 6  # of a response: about 400 bytes
LARGEST_Z, LARGEST_JUDGE_Z = 4, 10  # standard scores are clipped at these
# Added in squares to a standard deviation, so that a nearly constant column is not blown up.
LEAST_SURFACE_DEVIATION, LEAST_PREDICTION_DEVIATION, LEAST_EMBEDDING_DEVIATION = 0.1, 0.01, 0.001
FAULT_GAIN, FAULT_SHARE_GAIN, FIT_GAIN, GAP_GAIN, CONTRAST_GAIN = 2, 3, 2, 2, 5
SMOOTHING = 1e-4  # gives a mean likeness of one half where no response is sound


@dataclass
class Tokens:
    """Named features. Those of `logged` and `target` have a value for each row, and those of `summary` one value."""

    logged: Columns = field(default_factory=dict)
    target: Columns = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)

    def __or__(self, other: "Tokens") -> "Tokens":
        return Tokens(self.logged | other.logged, self.target | other.target, self.summary | other.summary)


class Task:
    """What the channels share. Rewards are standardised by the log's mean and standard deviation."""

    def __init__(self, observation: Observation) -> None:
        self.observation = o = observation
        self.share = o.share  # each row's share of the weight
        self.scored_share = o.scored_weights / o.scored_weights.sum()
        self.is_scored = ~np.isnan(o.rewards)
        self.folds = np.unique(o.groups, return_inverse=True)[1] % FOLDS
        self.faults = find_faults(o)  # [2, n, FAULTS]
        self.is_sound = ~np.any(self.faults, axis=(0, 2))[:, None]  # [n, 1]: neither response has a fault

        follows = [relevance(side, o.prompts, self.share) for side in (o.logged, o.target)]
        self.surface_names = (*SURFACE, *follows[LOGGED])
        sides = zip((o.logged, o.target), follows, strict=True)
        self.surface = self.centred(np.stack([np.column_stack([own["surface"], *new.values()]) for own, new in sides]))
        self.standard_surface = _standardised(self.surface, self.share, LEAST_SURFACE_DEVIATION)

        known = np.nan_to_num((o.rewards - o.logged_mean) / o.scale)
        self.judge = _judge_scores(o, self.share)  # [2, n]
        self.by_judge = self.judge * (self.scored_share @ (self.judge[LOGGED] * known))  # a regression on one feature
        self.by_surface = self.cross_fit(self.standard_surface, known - self.by_judge[LOGGED])
        guessed = self.by_judge[LOGGED] + UNSCORED_TRUST * self.by_surface[LOGGED]
        self.rewards = np.where(self.is_scored, known, guessed)

    def centred(self, sides: Floats) -> Floats:
        """[2, n, features], less the log's mean. A broken target takes the logged values: its fault describes it."""
        sides[TARGET] = np.where(self.is_sound, sides[TARGET], sides[LOGGED])
        return sides - self.share @ sides[LOGGED]

    def cross_fit(self, sides: Floats, rewards: Floats) -> Floats:
        return _cross_fit(sides, rewards, self.observation.scored_weights, self.folds)

    @cached_property
    def reward_weights(self) -> Floats:
        """A column's product with these is its covariance with the logged reward."""
        return self.scored_share * self.rewards


def featurise(observation: Observation, channels: Collection[str]) -> Features:
    """The network's inputs. The channel `embeddings` alone gives the paper's tokens."""
    task, n = Task(observation), len(observation.weights)
    tokens = named_features(task, channels)
    guessed_mean = task.share @ (task.rewards * ~task.is_scored)  # what the missing rewards add to the logged mean
    return {
        "logged_features": np.column_stack([np.empty((n, 0)), *tokens.logged.values()]).astype(np.float32),
        "target_features": np.column_stack([np.empty((n, 0)), *tokens.target.values()]).astype(np.float32),
        "task_features": np.array(list(tokens.summary.values()) if "statistics" in channels else [], np.float32),
        "rewards": task.rewards - task.share @ task.rewards,
        "weights": observation.weights,
        "units": np.array(observation.scored_weights.sum()),
        "offset": np.array(observation.logged_mean + observation.scale * guessed_mean),
        "scale": np.array(observation.scale),
    }


def named_features(task: Task, channels: Collection[str]) -> Tokens:
    tokens = Tokens()
    for name, channel in zip(CHANNELS, (_embeddings, _surface, _similarity, _ridge, _judge, _statistics), strict=True):
        if name in channels:
            tokens |= channel(task)
    return tokens


def _embeddings(task: Task) -> Tokens:
    """Each entry is a whole embedding [n, dimensions]."""
    o = task.observation
    gain = np.sqrt(o.prompts["embedding"].shape[1])  # gives the elements of a unit vector a variance of 1
    prompt = {"prompt_embedding": gain * o.prompts["embedding"]}
    return Tokens(
        logged=prompt | {"response_embedding": gain * o.logged["embedding"]},
        target=prompt | {"response_embedding": gain * o.target["embedding"]},
    )


def _surface(task: Task) -> Tokens:
    names, standard = task.surface_names, task.standard_surface
    change = np.arcsinh(task.surface[TARGET] - task.surface[LOGGED])
    logged_fault = {"logged_fault": FAULT_GAIN * task.faults[LOGGED].any(1)}
    fault_shares = FAULT_SHARE_GAIN * task.faults.any(2) @ task.share
    return Tokens(
        logged=_named("{}", names, standard[LOGGED]) | logged_fault,
        target=_named("{}", names, standard[TARGET] / 2)  # halved, since a target may lie far from the log
        | _named("{}_change", names, change)
        | _named("is {}", FAULTS, FAULT_GAIN * task.faults[TARGET])
        | logged_fault,
        summary=_named("{}_fault_share", ("logged", "target"), fault_shares)
        | _named("mean_{}_change", names, task.share @ change)
        | {"length_fit": FIT_GAIN * task.reward_weights @ standard[LOGGED, :, SURFACE.index("characters")]},
    )


def _similarity(task: Task) -> Tokens:
    o = task.observation
    columns = similarity(o.logged, o.target, o.prompts, task.share)
    likeness = np.column_stack(list(columns.values()))
    usual = (task.share @ (likeness * task.is_sound) + SMOOTHING) / (task.share @ task.is_sound + 2 * SMOOTHING)
    likeness = np.where(task.is_sound, likeness, usual)
    about_the_log = {
        "logged_reward": np.arcsinh(task.rewards),
        "logged_is_highest": o.rewards == np.nanmax(o.rewards),
        "logged_is_lowest": o.rewards == np.nanmin(o.rewards),
        "logged_is_unscored": ~task.is_scored,
    }
    return Tokens(
        target=_named("{}", columns, 2 * likeness - 1) | about_the_log,  # shares, moved to run from -1 to 1
        summary=_named("mean_{}", columns, 2 * task.share @ likeness - 1)
        | _named("{}_with_reward", columns, CONTRAST_GAIN * (task.reward_weights @ likeness)),
    )


def _ridge(task: Task) -> Tokens:
    o = task.observation
    meaning = task.centred(np.stack([side["embedding"][:, :RIDGE_DIMENSIONS] for side in (o.logged, o.target)]))
    by_meaning = task.cross_fit(_standardised(meaning, task.share, LEAST_EMBEDDING_DEVIATION), task.rewards)
    return _prediction(task, "by_surface", task.by_surface) | _prediction(task, "by_meaning", by_meaning)


def _judge(task: Task) -> Tokens:
    change = task.judge[TARGET] - task.judge[LOGGED]
    summary = {"has_judge": task.observation.judge is not None, "mean_judge_change": task.share @ change}
    return _prediction(task, "by_judge", task.by_judge) | Tokens(target={"judge_change": change}, summary=summary)


def _statistics(task: Task) -> Tokens:
    """The shape of the logged rewards: whether they are binary, skewed, or pressed against a bound."""
    rewards, share = task.rewards[task.is_scored], task.scored_share[task.is_scored]
    share_lowest, share_highest = share @ (rewards == rewards.min()), share @ (rewards == rewards.max())
    mean_log_bytes = task.share @ task.observation.logged["surface"][:, SURFACE.index("characters")]
    summary = {
        "skew": np.arcsinh(share @ rewards**3),
        "reach_below": np.log1p(-rewards.min()),
        "reach_above": np.log1p(rewards.max()),
        "share_lowest": share_lowest,
        "share_highest": share_highest,
        "two_valued": share_lowest + share_highest > 0.999,  # 1, but for rounding
        "deviation_shortfall": np.sqrt(share @ rewards**2) - 1,  # under 0 where the reward's range set the scale
        "scored_shortfall": task.share @ task.is_scored - 1,
        "logged_length": (mean_log_bytes - TYPICAL_LOG_BYTES) / 2,
    }
    return Tokens(summary=summary)


def _prediction(task: Task, name: str, predicted: Floats) -> Tokens:
    """Predicted rewards [2, n], their correlation with the logged ones, and the gap that they imply."""
    change = predicted[TARGET] - predicted[LOGGED]
    standard = _standardised(predicted[..., None], task.scored_share, LEAST_PREDICTION_DEVIATION)[LOGGED, :, 0]
    fit, gap = FIT_GAIN * (task.reward_weights @ standard), GAP_GAIN * (task.share @ change)
    return Tokens(
        logged={name: predicted[LOGGED]},
        target={name: predicted[TARGET], f"{name}_change": change},
        summary={f"{name}_fit": fit, f"{name}_gap": gap, f"{name}_trusted_gap": gap * max(fit, 0)},
    )


def _named(pattern: str, names: Iterable[str], values: NDArray[Any]) -> Columns:
    """`values` [..., names], split along its last axis."""
    return {pattern.format(name): column for name, column in zip(names, values.T, strict=True)}


def _standardised(centred: Floats, share: Floats, least_deviation: float) -> Floats:
    """Both sides [2, n, features] over the logged side's standard deviation, with outliers clipped."""
    return np.clip(centred / np.sqrt(share @ centred[LOGGED] ** 2 + least_deviation**2), -LARGEST_Z, LARGEST_Z)


def _judge_scores(o: Observation, share: Floats) -> Floats:
    """[2, n], standardised. All 0 where there are none, and the logged score where only the target's is missing."""
    if o.judge is None:
        return np.zeros((2, len(share)))
    known = ~np.isnan(o.judge[LOGGED])
    centred = o.judge - np.average(o.judge[LOGGED, known], weights=share[known])
    centred = np.nan_to_num(np.where(np.isnan(centred).any(0), centred[LOGGED], centred))
    deviation = np.sqrt(share @ centred[LOGGED] ** 2)
    if deviation <= 1e-12 * np.abs(o.judge[LOGGED, known]).max():  # constant, but for rounding
        return np.zeros_like(centred)
    return np.clip(centred / deviation, -LARGEST_JUDGE_Z, LARGEST_JUDGE_Z)


def _cross_fit(sides: Floats, rewards: Floats, weights: Floats, folds: NDArray[np.int64]) -> Floats:
    """Ridge predictions [2, n], fitted on the logged side. Each row is predicted without the rows of its own fold."""
    design = np.column_stack([sides[LOGGED], np.full(len(rewards), FREE_INTERCEPT)])
    in_fold = [folds == fold for fold in range(FOLDS)]
    grams = np.stack([(design[rows].T * weights[rows]) @ design[rows] for rows in in_fold])
    moments = np.stack([(design[rows].T * weights[rows]) @ rewards[rows] for rows in in_fold])
    other_grams, other_moments = grams.sum(0) - grams, moments.sum(0) - moments
    penalty = RIDGE_PENALTY * np.eye(design.shape[1])
    slopes = np.linalg.solve(other_grams + penalty, other_moments[..., None])[:, :-1, 0]  # without the intercept
    return np.einsum("snd,nd->sn", sides, slopes[folds])
