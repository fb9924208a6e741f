"""The loop with a verdict as its goal: whether a candidate ships."""

import numpy as np

from ..results.decision import Decision
from ..table.table import Table
from .confirming import choose_last_rechecks
from .look import Status
from .loop import Loop
from .outcome import to_decision
from .predictor import Network
from .samples import drawn_rounds, tell_sample
from .sequential_test import SequentialTest


class Experiment(Loop[SequentialTest]):
    """`Estimator.experiment` and `Project.experiment` make one. Only `ask`, `tell` and `result` are public."""

    def result(self) -> Decision:
        """As of the last whole round. It ships nothing while answers are due."""
        with self._lock:
            self.ask()
            network = self.predictor if isinstance(self.predictor, Network) else None
            return to_decision(self.goal, self.progress(self.is_barred), self.ship, network)

    @property
    def is_barred(self) -> bool:
        """From any verdict, since the scores that it would rest on are not confirmed."""
        return self.is_unconfirmed or bool(self._pending and self.goal.with_status(Status.PASSES))

    @property
    def ship(self) -> int | None:
        """The candidate's place."""
        return None if self.is_barred else next(iter(self.goal.with_status(Status.PASSES)), None)

    def _choose_last_rechecks(self) -> None:
        choose_last_rechecks(self.goal, self.known, scorer_may_have_changed=bool(self._doubted))

    def _goal_on(self, table: Table) -> SequentialTest:
        if not self.question.scores_are_a_sample:
            return self._test_on(table)
        rounds = drawn_rounds(table, reward := self.question.rewards[0])
        test = self._test_on(table.with_scores(reward, np.where(rounds > 0, np.nan, table.rewards[reward].scores)))
        tell_sample(test, self.table, rounds)
        for row, column in zip(*np.nonzero(rounds), strict=True):
            self._answers[table.cell(row, column).id] = {reward: self.table.rewards[reward].scores[row, column]}
        return test

    def _test_on(self, table: Table) -> SequentialTest:
        """The network reads again only if the scores that stand are not those of the last test."""
        if self._goal and table.has_the_scores_of(self._goal.table):
            test = self._goal.restarted()
        else:
            test = SequentialTest(table, self.question, self.predictor, self._draws_name)
        test.noise = self._noise
        return test
