"""The scores that a test has been told, by the number of their cell. Higher is better."""

from collections.abc import Sequence

import numpy as np

from ..modeling.table import Floats
from ..stats.scale import OF_A_PREFERENCE, Scale, scale_of
from ..table.table import Table
from .question import Question


class Labels:
    def __init__(self, table: Table, question: Question) -> None:
        rewards, self._is_preference = question.rewards, list(map(question.is_preference, question.rewards))
        self.first_failed = int(table.cells.max()) + 1  # a failed call has this number plus its row's
        self.rewards = np.full((len(rewards), self.first_failed + len(table.prompts)), np.nan)
        self.was_asked = np.zeros(self.rewards.shape[1], bool)  # such a cell has no reward only if the scorer failed
        self.run_failed = np.zeros(self.rewards.shape[1], bool)  # or else if its system did, when it was run
        given = (table.rewards[name].gains.T[int(question.is_preference(name)) :] for name in rewards)
        self._known = [gains[~np.isnan(gains)] for gains in given]  # the baseline's tie with itself is no score
        self._ranges, self._scales = [table.rewards[name].range_of_gains for name in rewards], dict[int, Scale | None]()

    def record(self, cells: Sequence[int], rewards: Floats, failed_runs: Sequence[int]) -> None:
        """`rewards` is [R, cells], and `failed_runs` are among the `cells`."""
        self.run_failed[list(failed_runs)] = True
        told, draws = np.nonzero(~np.isnan(rewards))  # a cell's score and its comparison are two draws
        self.rewards[told, np.array(cells, int)[draws]] = rewards[told, draws]
        self.was_asked[list(cells)], self._scales = True, {}

    def seen(self, reward: int) -> Floats:
        """With those that the table had, the history's too."""
        told = self.rewards[reward, self.was_asked]
        return np.concatenate([self._known[reward], told[~np.isnan(told)]])

    def scale(self, reward: int) -> Scale | None:
        """None until some reward is known."""
        if self._is_preference[reward]:
            return OF_A_PREFERENCE
        if reward not in self._scales:
            self._scales[reward] = scale_of(seen, self._ranges[reward]) if len(seen := self.seen(reward)) else None
        return self._scales[reward]
