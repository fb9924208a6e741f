"""Replays systems whose every reward is known as a season: a candidate a week, against the last one shipped.

The first system is scored in full. Of the others, `decide` knows only the labels that it has bought so far.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..modeling.table import Floats
from ..results.forecast import Week
from ..table.columns import decision_table
from ..table.identity import Cell
from ..table.table import Table
from .experiment import Experiment
from .look import Status
from .prediction import Predictor
from .predictor import without_a_model
from .question import Question

MOST_HISTORY = 12  # the latest systems, which are read beside the baseline


@dataclass(frozen=True)
class Season:
    """S systems in the order of their release, with one response each to n prompts. Higher rewards are better."""

    names: Sequence[str]
    prompts: Sequence[str]
    responses: Sequence[Sequence[str]]  # [S][n]
    rewards: Floats  # [S, n]
    signal: Floats | None = None  # [S, n]: a cheap score of every response
    references: Sequence[str] | None = None  # [n]

    def with_one_score_each(self) -> "Season":
        """Identical responses to a prompt take the first one's reward, as they would from a scorer without noise."""
        first: dict[tuple[int, str], float] = {}
        systems = zip(self.responses, self.rewards, strict=True)
        return replace(
            self,
            rewards=np.array(
                [[first.setdefault(cell, own[cell[0]]) for cell in enumerate(texts)] for texts, own in systems]
            ),
        )

    def table(
        self, known: Floats, baseline: int, candidates: Sequence[int], history: Iterable[int], reward_range: Any = None
    ) -> Table:
        """`known` is [S, n], with NaN for a gap. By default the range is that of all rewards."""
        low, high = self.rewards.min(), self.rewards.max()
        cheap = [{} if self.signal is None else {"signal": self.signal[place]} for place in range(len(self.names))]
        of_candidates = {self.names[place]: cheap[place].get("signal") for place in candidates}
        return decision_table(
            ["reward"],
            self.prompts,
            self.responses[baseline],
            known[baseline],
            {self.names[place]: self.responses[place] for place in candidates},
            {self.names[place]: known[place] for place in candidates},
            {name: (scores, of_candidates) for name, scores in cheap[baseline].items()},
            history={
                self.names[past]: (self.responses[past], known[past], cheap[past])
                for past in history
                if not np.isnan(known[past]).all()
            },
            fields=None if self.references is None else {"reference": self.references},
            prompt_ids=range(len(self.prompts)),
            reward_range=reward_range or (low, high if high > low else high + 1),
        )

    def ships_in_full(self, baseline: int, candidate: int, question: Question) -> bool:
        """The verdict with every response scored."""
        table = self.table(self.rewards, baseline, [candidate], ())
        return bool(Experiment(table, question, without_a_model).goal.with_status(Status.PASSES))

    def lookup(self) -> Callable[[Cell], float]:
        systems = zip(self.responses, self.rewards.tolist(), strict=True)
        rewards = {(str(row), text): own[row] for texts, own in systems for row, text in enumerate(texts)}
        return lambda cell: rewards[cell.case.id, cell.response]


def replay(table: Table, question: Question, predictor: Predictor, score: Callable[[Cell], Any]) -> Experiment:
    """Runs an experiment to its end, on scores that are known already."""
    experiment = Experiment(table, question, predictor)
    while requests := experiment.ask():
        for request in requests:
            experiment.tell(request, score(request.cell))
    return experiment


def play(season: Season, question: Question, predictor: Predictor) -> Iterator[tuple[Week, Table]]:
    """Each week with what was known before it."""
    season = season.with_one_score_each()
    known, baseline, score = np.full_like(season.rewards, math.nan), 0, season.lookup()
    known[0] = season.rewards[0]
    for week in range(1, len(season.names)):
        table = season.table(
            known, baseline, [week], [past for past in range(week) if past != baseline][-MOST_HISTORY:]
        )
        experiment = replay(table, question, predictor, score)
        for label in (label for label in experiment.labels if not label.is_recheck):
            row = int(label.cell.case.id)
            authors = [system for system in (baseline, week) if season.responses[system][row] == label.response]
            known[authors, row] = label.reward
        found = Week(
            candidate=season.names[week],
            baseline=season.names[baseline],
            labels=experiment.used,
            ships=experiment.ship is not None,
            ships_in_full=season.ships_in_full(baseline, week, question),
            difference=float(np.mean(season.rewards[week] - season.rewards[baseline])),
        )
        yield found, table
        baseline = week if found.ships else baseline
