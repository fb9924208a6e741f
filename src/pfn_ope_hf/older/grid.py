"""What generation 2 reads: a grid of cells, with a row for each prompt and a column for each system."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .observation import Floats, Observation
from .texts import Records

LOG, CANDIDATE, FIRST_PAST = 0, 1, 2  # columns; the history follows the candidate


@dataclass(frozen=True)
class Grid:
    """A cell is one system's response to one prompt. A system with no reward at all is a candidate."""

    prompts: Records  # [n]
    responses: list[Records]  # for each of S systems, [n]
    present: NDArray[np.bool_]  # [n, S]: False for a missing cell, whose record means nothing
    rewards: Floats  # [n, S], NaN where unknown
    weights: Floats  # [n]
    cases: NDArray[np.int64]  # [n]: equal for rows that ask the same question
    signals: Floats  # [J, n, S], NaN where unknown
    reward_range: tuple[float, float] | None = None

    @classmethod
    def of(cls, o: Observation) -> "Grid":
        rewards = np.column_stack([o.rewards, np.full_like(o.rewards, np.nan), *(past.rewards for past in o.history)])
        present = ~np.isnan(rewards)
        present[:, :FIRST_PAST] = True
        signals = list(o.signals.values()) or ([] if o.judge is None else [o.judge])
        padded = np.full((len(signals), *rewards.shape), np.nan)
        for scores, signal in zip(padded, signals, strict=True):
            scores[:, : len(signal)] = signal.T
        return cls(
            prompts=o.prompts,
            responses=[o.logged, o.target, *(past.responses for past in o.history)],
            present=present,
            rewards=rewards,
            weights=o.weights,
            cases=o.groups if o.cases is None else o.cases,
            signals=np.where(present, padded, np.nan),
            reward_range=o.reward_range,
        )

    @property
    def scored(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.rewards)

    def field(self, name: str, rows: slice = slice(None)) -> Records:
        """[n, S, ...]: one field of every cell's record."""
        return np.stack([records[name][rows] for records in self.responses], axis=1)

    def twins(self) -> NDArray[np.int64]:
        """[n, S]: a number that cells share if they are the same response to the same question."""
        keys = self.field("digest") + self.cases.astype(np.uint64)[:, None]  # digests are random, so sums stay apart
        return np.unique(keys, return_inverse=True)[1].reshape(keys.shape)
