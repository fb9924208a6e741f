"""Scorers that the pools do not have. Each function gives new rewards [P, A] for a task's responses."""

import numpy as np
from numpy.random import Generator

from ..modeling.likeness import Style, likeness
from ..modeling.table import Floats, take
from .task import Task

# Dirichlet weights of the variance: the stored reward, a taste, the prompt's ease, noise, and likeness to a reference.
PART_WEIGHTS = (1.5, 1.0, 0.4, 0.6, 1.5)
TASTE_DIMENSIONS = 16  # the leading ones of the embedding


def standardised(task: Task, values: Floats) -> Floats:
    known = np.broadcast_to(values, task.rows.shape)[task.rows >= 0]
    return (values - known.mean()) / (known.std() + 1e-6)


def affine_weights(rng: Generator, base: Floats, sigma: float) -> Floats:
    """Gaussian around `base` with covariance sigma^2 (I - 11'/J), so that the weights still sum to 1."""
    noise = rng.normal(0, sigma, len(base))
    return base + noise - noise.mean()


def combined(task: Task, weights: Floats) -> Floats:
    """The paper's combination of the stored rewards. The task's own stands in for one that is missing."""
    stored = task.pool.rewards[task.rows]
    return np.where(np.isnan(stored), task.rewards[..., None], stored) @ weights


def made_up(task: Task, rng: Generator, reference: int | None) -> Floats:
    """`reference` is a response that no system gives, and that others are rewarded for being like."""
    parts = [task.rewards, _taste(task, rng), rng.normal(size=(len(task.rows), 1)), rng.normal(size=task.rows.shape)]
    parts += [] if reference is None else [_likeness_to(task, reference, rng)]
    shares = rng.dirichlet(PART_WEIGHTS[: len(parts)])
    return np.dstack([np.broadcast_to(standardised(task, part), task.rows.shape) for part in parts]) @ np.sqrt(shares)


def levelled(task: Task, rng: Generator) -> Floats:
    """With most of the differences between the authors' means removed."""
    usable = task.rows >= 0
    return task.rewards - rng.uniform(0.6, 1) * (task.rewards * usable).sum(0) / np.maximum(usable.sum(0), 1)


def with_offsets(task: Task, rng: Generator, size: float = 1.0) -> Floats:
    """Each author gains or loses for reasons that no text shows, or the authors lie further apart than texts show.

    The responses trade rewards, so that the scorer's grades stay as they are.
    """
    usable, rewards, draws = task.rows >= 0, standardised(task, task.rewards), task.pool.slots.shape[2]
    offsets = size * rng.lognormal(-1.3, 0.8) * rng.normal(size=usable.shape[1] // draws).repeat(draws)
    if rng.random() < 0.5:
        offsets += rng.exponential(0.8) * (rewards * usable).sum(0) / np.maximum(usable.sum(0), 1)
    moved = rewards + offsets + offsets.std() * 0.5 * rng.normal(size=usable.shape)
    traded = task.rewards.copy()
    traded[usable] = np.sort(task.rewards[usable])[moved[usable].argsort().argsort()]
    return traded


def reshaped(task: Task, rng: Generator) -> Floats:
    """To pass and fail, to a few grades, or to a scale that is skewed to either side. The order stays."""
    rewards, kind = standardised(task, task.rewards), rng.random()
    if kind < 0.55:
        return (rewards > np.quantile(rewards[task.rows >= 0], rng.uniform(0.03, 0.9))).astype(float)
    if kind < 0.8:
        return (rewards * rng.uniform(0.7, 2)).round().clip(-4, rng.integers(1, 4))
    return 1 / (1 + np.exp(-(2 * rewards + rng.normal(0, 2.5)).clip(-30, 30)))


def shared(task: Task) -> Floats:
    """Identical responses to a prompt get their mean reward."""
    digests = task.field("digest")
    same = (digests[:, :, None] == digests[:, None]) & (task.rows >= 0)[:, None]
    return (same @ task.rewards[..., None])[..., 0] / np.maximum(same.sum(2), 1)


def _taste(task: Task, rng: Generator) -> Floats:
    """A liking for a few traits or directions of meaning, as often one way as the other."""
    traits = np.dstack([task.field("surface"), 5 * task.field("embedding")[..., :TASTE_DIMENSIONS]])
    traits = ((traits - traits.mean((0, 1))) / np.hypot(traits.std((0, 1)), 0.1)).clip(-4, 4)
    traits -= rng.random() * traits.mean(1, keepdims=True)
    slopes = rng.normal(size=traits.shape[-1]) * (rng.normal(size=traits.shape[-1]) > rng.uniform(0, 1.6))
    slopes[:2] += rng.normal()  # of the length
    liking = standardised(task, traits @ slopes)
    return np.tanh(liking + rng.normal()) if rng.random() < 0.4 else liking


def _likeness_to(task: Task, reference: int, rng: Generator) -> Floats:
    """By a few measures, as a metric or an exact match has it."""
    pool = task.pool
    prompts, responses = take(pool.records, pool.prompts[task.prompts]), take(pool.records, pool.responses[task.rows])
    no_style = Style(responses["embedding"].mean(0), np.zeros_like(responses["sets"][0]))
    measures = likeness(prompts, responses, np.full((len(prompts), 1), reference), no_style)[:, :, 0]
    return measures @ rng.dirichlet(np.full(measures.shape[-1], 0.15))
