"""What generation 2 reads of a table: a log, one candidate, and the scored cells of a history."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..modeling.table import CANDIDATE, LOG, Floats, Indices, Records, Table, take


@dataclass(frozen=True)
class Grid:
    prompts: Records  # [n]
    responses: Records  # [n, S]
    present: NDArray[np.bool_]  # [n, S]: False for a missing cell, whose record means nothing
    scored: NDArray[np.bool_]  # [n, S]
    rewards: Floats  # [n, S], NaN where unknown
    weights: Floats  # [n]
    cases: Indices  # [n]: equal for rows that ask the same question
    twins: Indices  # [n, S]: equal for the same response to the same question
    signals: Floats  # [J, n, S], NaN where unknown
    reward_range: tuple[float, float]

    @classmethod
    def of(cls, table: Table) -> Self:
        present = table.scored | (np.arange(table.rewards.shape[1]) <= CANDIDATE)
        return cls(
            prompts=table.prompt_records(),
            responses=take(table.records, table.responses),
            present=present,
            scored=table.scored,
            rewards=table.rewards,
            weights=table.weights,
            cases=table.cases[:, LOG],
            twins=table.duplicates()[0],
            signals=np.where(present, np.moveaxis(table.signals, -1, 0), np.nan),
            reward_range=table.reward_range,
        )
