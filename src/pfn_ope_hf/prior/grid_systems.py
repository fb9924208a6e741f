"""Ways to change one system of a task of generation 2. Each works in place."""

import numpy as np
from numpy.random import Generator

from ..modeling.texts import take
from ..pools.damage import STOCK_TEXTS
from ..pools.pool import Indices
from . import style
from .grid_task import GridTask
from .sampler import FLOOR_DEVIATIONS

DAMAGE = {"off_topic": 0.15, "empty": 0.1, "refusal": 0.1, "echo": 0.1, "broken": 0.55}  # cut, looping or shuffled
MOST_MISSING = 0.8


def damage(task: GridTask, rng: Generator, system: int, damaged_rows: Indices) -> None:
    """Spoil all or some of a system's responses. `damaged_rows` [n] are rows of the pool that have broken versions."""
    pool, n = task.pool, len(task.prompts)
    kind, kept = rng.choice(list(DAMAGE), p=list(DAMAGE.values())), np.zeros(n)
    spoiled = rng.random(n) < (1 if rng.random() < 0.55 else rng.uniform(0.05, 1))
    if kind == "off_topic":
        responses = np.roll(pool.responses[task.rows[:, system]], 1)
    elif kind == "empty":
        responses = np.zeros(n, int)
    elif kind == "refusal":
        responses = rng.choice(rng.integers(1, len(STOCK_TEXTS), 3), n)
    elif kind == "echo":
        responses = pool.prompts[task.prompts]
    else:
        responses = pool.damaged[damaged_rows]
        spoiled &= (responses >= 0) & (damaged_rows >= 0)
        if not task.is_two_valued:  # a right answer that is cut short is a wrong one
            kept = pool.kept[damaged_rows] ** rng.uniform(0.7, 3)
    floor = max(task.rewards.min(), task.rewards.mean() - FLOOR_DEVIATIONS * task.rewards.std())
    if task.is_two_valued:
        floor = task.rewards.min()
    rewards = task.rewards[:, system]
    rewards[spoiled] = np.minimum(rewards, floor + kept * (rewards - floor))[spoiled]
    task.records[system][spoiled] = take(pool.records, responses[spoiled])
    task.is_stored = False


def restyle(task: GridTask, rng: Generator, system: int) -> None:
    """Change the form of a system's texts, and leave their rewards."""
    records = task.records[system]
    style.restyle(records, rng)
    records["digest"] += np.uint64(rng.integers(2**60))
    for name in ("characters", "opening", "ending", "shape"):
        if rng.random() < 0.5:  # half of the fragments give way to others
            kept, new = rng.integers(2**64, size=(2, records[name].shape[1]), dtype=np.uint64)
            records[name] = (records[name] & kept) | (np.roll(records[name], 1, axis=1) & new)


def make_gaps(task: GridTask, rng: Generator) -> None:
    past = task.present[:, 1 : task.scored]
    past &= rng.random(past.shape) > rng.uniform(0, MOST_MISSING, past.shape[1])
