"""A task: policies and a reward on a finite set of prompts, so that true means are exact sums."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ..modeling.table import CANDIDATE, LOG, NO_RESPONSE, Floats, Indices, Table, take
from ..pools.pool import Pool


@dataclass(frozen=True)
class Example:
    """What an estimator is shown, with the truths that training needs."""

    observation: Table
    true_rewards: Floats  # [n, S]: of every response, scored or not
    true_values: Floats  # [S]

    @property
    def value(self) -> float:
        return float(self.true_values[CANDIDATE])

    @property
    def logged_value(self) -> float:
        return float(self.true_values[LOG])


@dataclass(frozen=True)
class Task:
    """P prompts, with A stored responses to each: K by each of some of the pool's systems, its authors."""

    pool: Pool
    prompts: Indices  # [P] -> the pool's prompts
    rows: Indices  # [P, A] -> the pool's rows, or -1 where there is no response or it has no reward
    rewards: Floats  # [P, A]
    policies: Floats  # [P, S, A]: each system's chance of giving each response; all 0 where it has none
    hidden_reference: int | None = None  # among the A: no system gives it, and the reward likes others to be like it

    @classmethod
    def direct(cls, pool: Pool, prompts: Indices, authors: Indices, reward: int) -> Self:
        """Each author is a system, under a stored reward, on those of `prompts` that the first two answer."""
        rows = pool.slots[prompts[:, None], authors]  # [P, authors, K]
        rows = np.where((rows >= 0) & ~np.isnan(pool.rewards[rows, reward]), rows, -1)
        answered = (rows[:, :2].max(2) >= 0).all(1)
        rows = rows[answered].reshape(answered.sum(), rows[0].size)
        is_own = np.eye(len(authors)).repeat(pool.slots.shape[2], 1)  # [S, A]
        rewards = np.where(rows >= 0, pool.rewards[rows, reward], 0)
        return cls(pool, prompts[answered], rows, rewards, normalised(is_own * (rows >= 0)[:, None]))

    @property
    def values(self) -> Floats:
        """[S]: each system's mean reward over the prompts that it answers."""
        return np.einsum("psa,pa->s", self.policies, self.rewards) / np.maximum(self.policies.sum((0, 2)), 1e-9)

    def field(self, name: str) -> NDArray[Any]:
        """[P, A, ...]: one field of each response's record."""
        return self.pool.records[name][self.pool.responses[self.rows]]

    def draw(self, prompts: Indices, rng: Generator) -> tuple[Table, Indices]:
        """A row for each of `prompts`, scored in full, and the pool's rows [n, S]. Each cell has its own record."""
        sums = self.policies[prompts].cumsum(2)
        present = sums[..., -1] > 0
        choices = (sums <= rng.random((*present.shape, 1)) * sums[..., -1:]).sum(2) * present
        rows, n = self.rows[prompts[:, None], choices], len(prompts)
        texts = np.concatenate([self.pool.prompts[self.prompts[prompts]], self.pool.responses[rows].ravel()])
        table = Table(
            records=take(self.pool.records, texts),
            prompts=np.arange(n),
            responses=np.where(present, n + np.arange(rows.size).reshape(rows.shape), NO_RESPONSE),
            rewards=np.where(present, self.rewards[prompts[:, None], choices], np.nan),
            signals=np.empty((*rows.shape, 0)),
            cases=np.broadcast_to(prompts[:, None], rows.shape),
            weights=np.ones(n),
        )
        return table, rows


def normalised(weights: Floats) -> Floats:
    totals = weights.sum(-1, keepdims=True)
    return weights / np.where(totals > 0, totals, 1)
