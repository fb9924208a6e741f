"""The systems of a task, made from its authors. A policy [P, A] is the chance of each response to each prompt."""

import numpy as np
from numpy.random import Generator

from ..modeling.table import Floats
from .config import PriorConfig
from .task import Task, normalised


def tilted(task: Task, policy: Floats, selection_weights: Floats, strength: float) -> Floats:
    """Favours the responses that a mix of the stored rewards prefers."""
    selection = np.nan_to_num(task.pool.rewards[task.rows]) @ selection_weights
    return normalised(policy * np.exp(np.clip(strength * selection, -50, 50)))


def routed(policy: Floats, logging_policy: Floats, share: float) -> Floats:
    """Answers as `policy` this `share` of the time, and else with a fresh draw of the logging policy."""
    return normalised(share * policy + (1 - share) * logging_policy)


def draw_policies(task: Task, count: int, authors: int, config: PriorConfig, rng: Generator) -> Floats:
    """[P, count, A], from the first `authors`. Where those are too few, the other systems are bundles of two."""
    policies: list[Floats] = []
    for system in range(count):
        policy = task.policies[:, system if system < authors else rng.integers(authors)]
        if system >= authors or rng.random() < config.bundle:
            policy = normalised(policy + rng.lognormal(0, 1) * task.policies[:, rng.integers(authors)])
        if system and rng.random() < config.tilt:
            weights = rng.dirichlet(np.ones(len(task.pool.reward_names)))
            policy = tilted(task, policy, weights, rng.exponential(config.tilt_mean))
        if system and rng.random() < config.routing:
            policy = routed(policy, policies[0], rng.random())
        policies.append(policy)
    return np.stack(policies, 1)
