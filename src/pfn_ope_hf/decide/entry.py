"""One candidate on one reward, as `decide` takes it. Rewards here are the model's, in which higher is better.

A cost was negated on its way in, and `Terms.sign` turns it back.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..modeling.table import Floats
from ..result.diagnostics import Terms
from ..table.cases import Case
from ..table.rows import Rows
from .identity import Cell, fingerprint


@dataclass(frozen=True)
class Entry:
    name: str
    rows: Rows  # a candidate's rows are the same, and in the same order, for each reward
    failed: Floats  # by row, the share of its calls that failed; at 1, its response is a blank that nobody reads
    terms: Terms
    segments: Sequence[str] = ()  # by row, where no segment may be worse

    def cell(self, row: int) -> Cell:
        return Cell(self.rows.target_cases[row], self.rows.target[row])

    def logged_cell(self, row: int) -> Cell:
        return Cell(self.rows.logged_cases[row], self.rows.logged[row])

    @property
    def compared(self) -> list[int]:
        return np.flatnonzero(self.rows.in_log).tolist()

    @property
    def answered(self) -> list[int]:
        return np.flatnonzero(self.rows.in_log & (self.failed < 1)).tolist()

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint({self.cell(row).id for row in self.answered})

    def logged_rewards(self) -> dict[Cell, float]:
        """These three are in the user's own sign, and in an order that the rows' content fixes."""
        return self._by_cell(self.rows.logged_cases, self.rows.logged, self.rows.rewards)

    def own_rewards(self) -> dict[Cell, float]:
        return self._by_cell(self.rows.target_cases, self.rows.target, self.rows.labels)

    def past_rewards(self) -> dict[Cell, float]:
        by_system = (self._by_cell(past.cases, past.responses, past.rewards) for past in self.rows.history)
        return {cell: reward for rewards in by_system for cell, reward in rewards.items()}

    def _by_cell(self, cases: Sequence[Case], responses: Sequence[str], rewards: Floats) -> dict[Cell, float]:
        scored = (row for row in self.rows.used if not np.isnan(rewards[row]))
        return {Cell(cases[row], responses[row]): self.terms.sign * float(rewards[row]) + 0 for row in scored}


Entries = dict[str, list[Entry]]  # by reward, in the order of the requirements: one for each candidate
