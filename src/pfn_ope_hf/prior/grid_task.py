"""A task of generation 2: a few scored systems and a few candidates on the same prompts, with every reward known."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ..modeling.grid import Grid
from ..modeling.observation import Floats
from ..modeling.texts import Records, take
from ..pools.pool import Indices, Pool

NEAR_COPY_SHARES = (0.3, 0.95)  # the least and the most of the log's responses that a routed system keeps


@dataclass
class GridTask:
    """Arrays are [n, S]. The first `scored` columns are the log and the history; treatments change it in place."""

    pool: Pool
    prompts: Indices  # [n] -> the pool's prompts
    rows: Indices  # -> the pool's rows
    scored: int
    records: Records  # [S, n]
    rewards: Floats
    present: NDArray[np.bool_]
    signals: Floats  # [J, n, S]
    is_stored: bool = True  # the systems' levels are still those that the pool's other rewards would agree with

    @classmethod
    def of(cls, pool: Pool, prompts: Indices, rows: Indices, scored: int, column: int) -> "GridTask":
        rewards = pool.rewards[rows, column]
        present = (rows >= 0) & ~np.isnan(rewards)
        records = take(pool.records, pool.responses[rows].T)
        return cls(pool, prompts, rows, scored, records, np.nan_to_num(rewards), present, np.empty((0, *rows.shape)))

    @property
    def is_two_valued(self) -> bool:
        return len(np.unique(self.rewards)) <= 2

    def shared(self, values: NDArray[Any]) -> NDArray[Any]:
        """`values`, made equal where two systems gave the same response: a scorer sees no more than the text."""
        responses = self.pool.responses[self.rows]
        first_alike = (responses[:, :, None] == responses[:, None]).argmax(2)
        return np.take_along_axis(np.broadcast_to(values, responses.shape), first_alike, 1)

    def observe(self, known_range: bool) -> Grid:
        n, systems = self.rows.shape
        return Grid(
            prompts=take(self.pool.records, self.pool.prompts[self.prompts]),
            responses=list(self.records),
            present=self.present,
            rewards=np.where(self.present & (np.arange(systems) < self.scored), self.rewards, np.nan),
            weights=np.ones(n),
            cases=np.arange(n),
            signals=np.where(self.present, self.signals, np.nan),
            reward_range=(self.rewards.min(), self.rewards.max()) if known_range else None,
        )


def mix_systems(rows: Indices, spare: Indices, rewards: Floats, rng: Generator) -> Indices:
    """Make half of the systems bundles of two, tilted towards or away from the better response of each pair."""
    mixed = rows.copy()
    for system in np.flatnonzero(rng.random(rows.shape[1]) < 0.5):
        own, other = rows[:, system], spare[:, rng.integers(spare.shape[1])]
        lean = rng.normal() + rng.normal() * np.nan_to_num(rewards[other] - rewards[own])
        mixed[:, system] = np.where(rng.logistic(size=len(rows)) < lean, other, own)
    return mixed


def route_to_log(rows: Indices, rng: Generator) -> Indices:
    """Make one system a small change of the log."""
    routed, system = rows.copy(), rng.integers(1, rows.shape[1])
    keeps = rng.random(len(rows)) < rng.uniform(*NEAR_COPY_SHARES)
    routed[keeps, system] = rows[keeps, 0]
    return routed
