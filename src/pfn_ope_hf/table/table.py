"""The table that files, columns, projects and benchmarks all become: a row for each prompt and repeat, and a column for
each system. n is the number of rows, and S that of systems.

The first column is the baseline, the next ones are the candidates, and the rest are the history.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..modeling.table import Floats, Indices
from .cases import Case
from .identity import Cell, fingerprint, has_text, is_not_run

Mask = NDArray[np.bool_]

BASELINE = 0  # its column
NO_CELL = -1


class State(IntEnum):
    NOT_RUN = 0
    ANSWERED = 1
    SCORED = 2
    FAILED = 3  # the system was asked, and gave no response


class SourceRow(Protocol):
    """A response's row in its file."""

    @property
    def place(self) -> str: ...

    @property
    def tools(self) -> tuple[str, ...]: ...


@dataclass(frozen=True)
class System:
    name: str
    responses: Sequence[str | None]  # [n], with a placeholder for one that is not run, or has only a score
    cases: Sequence[Case]  # [n]: what it was asked, and is graded on
    # For messages: its file and its rows there, or else the argument that held its rewards.
    path: Path | None = None
    source_rows: Sequence[SourceRow | None] = ()
    argument: str = ""

    @cached_property
    def lacks_text(self) -> Mask:
        return np.array([one is not None and not has_text(one) for one in self.responses], bool)

    @cached_property
    def is_not_run(self) -> Mask:
        return np.array([is_not_run(one or "") for one in self.responses] if self.lacks_text.any() else self.lacks_text)

    def place(self, row: int) -> str:
        source = self.source_rows[row] if self.source_rows else None
        return f"{self.path}, {source.place}" if source else f"{self.argument}, row {row}"


@dataclass(frozen=True)
class Reward:
    scores: Floats  # [n, S], as the user gives them; NaN where there is none
    lower_is_better: bool = False
    is_direction_stated: bool = True  # False where the reward's name gave it
    range: tuple[float, float] | None = None
    scorers: NDArray[np.object_] | None = None  # [n, S]: the scorer and version behind a score, or "" if unknown
    scorer_failed: Mask | None = None  # [n, S]: a score was sought, and not given
    warnings: Sequence[str] = ()

    @property
    def sign(self) -> float:
        return -1.0 if self.lower_is_better else 1.0

    @property
    def gains(self) -> Floats:
        """The scores with higher as better. The network and the statistics work on these."""
        return self.sign * self.scores

    @property
    def range_of_gains(self) -> tuple[float, float] | None:
        return (-self.range[1], -self.range[0]) if self.range and self.lower_is_better else self.range


class Draws(NamedTuple):
    """How the scores of a sheet or a labels file were drawn."""

    rounds: Indices  # [n, S]: that in which a cell was drawn, or 0
    chances: Floats  # [n, S]: of a candidate's row in one draw; NaN for an even draw, or for none
    failures: Sequence[int]  # [S]: draws that the scorer failed on, and whose rows are not known


@dataclass(frozen=True)
class Table:
    """`checking.make_table` makes one."""

    systems: Sequence[System]
    candidate_count: int
    prompts: Sequence[str]  # [n]
    units: Sequence[str]  # [n]: equal on the rows of one prompt, which weigh 1 together
    cells: Indices  # [n, S]: equal for the same response to the same case, or `NO_CELL`
    order: Indices  # [n]: the rows by their content, so that no result depends on the order in which they came
    failed: Floats  # [n, S]: the share of the system's calls on that prompt that failed
    rewards: Mapping[str, Reward]
    signals: Mapping[str, Floats] = field(default_factory=dict)  # each [n, S]: cheap scores, on any scales
    clusters: Sequence[str] | None = None  # [n]
    segments: Sequence[str] | None = None  # [n]
    draws: Draws | None = None

    @property
    def candidates(self) -> range:
        return range(1, 1 + self.candidate_count)

    @property
    def lacks_text(self) -> Mask:
        """[n, S]: whether the cell has a placeholder."""
        return np.column_stack([system.lacks_text for system in self.systems])

    @property
    def is_not_run(self) -> Mask:
        """[n, S]: whether the cell stands for a run that is yet to be made."""
        return np.column_stack([system.is_not_run for system in self.systems])

    def history(self, reward: str) -> list[int]:
        """The past systems that have this reward."""
        counts = (~np.isnan(self.rewards[reward].scores)).sum(0)
        return [column for column in range(self.candidates.stop, len(self.systems)) if counts[column]]

    def state(self, reward: str) -> NDArray[np.int64]:
        """[n, S]: each cell's `State`."""
        cases = [~np.isnan(self.rewards[reward].scores), (self.cells != NO_CELL) & ~self.is_not_run, self.failed == 1]
        return np.select(cases, [State.SCORED, State.ANSWERED, State.FAILED], State.NOT_RUN)

    def answered(self, column: int) -> Mask:
        """[n]: the rows on which both this system and the baseline have a response."""
        return (self.cells[:, BASELINE] != NO_CELL) & (self.cells[:, column] != NO_CELL)

    def compared(self, column: int) -> Mask:
        """[n]: those, and the rows on which this system failed."""
        return self.answered(column) | ((self.cells[:, BASELINE] != NO_CELL) & (self.failed[:, column] == 1))

    @property
    def is_compared(self) -> Mask:
        """[n]: whether any candidate is compared on the row. Only the history has the others."""
        return np.any([self.compared(column) for column in self.candidates], 0)

    def is_unchanged(self, column: int) -> Mask:
        """[n]: whether the system gave the baseline's response to the baseline's case."""
        return self.answered(column) & (self.cells[:, column] == self.cells[:, BASELINE])

    def in_order(self, is_taken: Mask) -> Indices:
        return self.order[is_taken[self.order]]

    def cell(self, row: int, column: int) -> Cell:
        system = self.systems[column]
        return Cell(system.cases[row], system.responses[row] or "")

    def pair(self, row: int, column: int) -> Cell:
        """The cell, against the baseline's response on its row."""
        return self.cell(row, column)._replace(opponent=self.systems[BASELINE].responses[row] or "")

    def fingerprint(self, column: int) -> str:
        """Names a candidate by its responses, whatever it is called."""
        return fingerprint({self.cell(row, column).id for row in np.flatnonzero(self.answered(column)).tolist()})

    def count_prompts(self, is_counted: Mask) -> int:
        return len({self.units[row] for row in np.flatnonzero(is_counted).tolist()})

    def with_scores(self, reward: str, scores: Floats) -> "Table":
        return replace(self, rewards={**self.rewards, reward: replace(self.rewards[reward], scores=scores)})

    def has_the_scores_of(self, other: "Table") -> bool:
        pairs = ((own.scores, other.rewards[name].scores) for name, own in self.rewards.items())
        return all(np.array_equal(own, theirs, equal_nan=True) for own, theirs in pairs)

    def shared_scores(self, reward: str) -> Floats:
        """[n, S]: the score that any system has for a cell's response. The baseline's leads, then the candidates'."""
        scores, by_cell = self.rewards[reward].scores, np.full(self.cells.max() + 2, np.nan)  # the last is for NO_CELL
        is_compared = self.is_compared
        for column in [*self.history(reward), *self.candidates, BASELINE]:
            is_scored = is_compared & ~np.isnan(scores[:, column])
            cells, of_row = np.unique(self.cells[is_scored, column], return_inverse=True)
            by_cell[cells] = np.bincount(of_row, scores[is_scored, column]) / np.bincount(of_row)
        return by_cell[self.cells]

    def with_candidates(self, columns: Sequence[int]) -> "Table":
        """Without the others."""
        return replace(
            self.of_systems([BASELINE, *columns, *range(self.candidates.stop, len(self.systems))]),
            candidate_count=len(columns),
        )

    def of_systems(self, columns: list[int]) -> "Table":
        def of_reward(reward: Reward) -> Reward:
            arrays = {name: getattr(reward, name) for name in ("scores", "scorers", "scorer_failed")}
            return replace(reward, **{name: own[:, columns] for name, own in arrays.items() if own is not None})

        draws = self.draws
        return replace(
            self,
            systems=[self.systems[column] for column in columns],
            cells=self.cells[:, columns],
            failed=self.failed[:, columns],
            rewards={name: of_reward(reward) for name, reward in self.rewards.items()},
            signals={name: self.signals[name][:, columns] for name in sorted(self.signals)},
            draws=draws
            and Draws(draws.rounds[:, columns], draws.chances[:, columns], [draws.failures[one] for one in columns]),
        )

    def only(self, is_kept: Mask) -> "Table":
        """As if the baseline had answered no other row."""
        has_clusters = self.clusters and len({self.clusters[row] for row in np.flatnonzero(is_kept).tolist()}) > 1
        return replace(self.without(~is_kept[:, None]), clusters=self.clusters if has_clusters else None)

    def without(self, is_dropped: Mask) -> "Table":
        """Without these cells, [n, S]."""
        cells = np.where(is_dropped, NO_CELL, self.cells)
        rewards = {
            name: replace(own, scores=np.where(cells == NO_CELL, np.nan, own.scores))
            for name, own in self.rewards.items()
        }
        return replace(self, cells=cells, rewards=rewards)
