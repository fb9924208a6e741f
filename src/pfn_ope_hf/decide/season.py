"""Replays systems whose every reward is known as a season: a candidate a week, against the last one shipped.

The first system is scored in full. Of the others, `decide` knows only the labels that it has bought so far.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..modeling.table import Floats
from .arguments import DecisionData
from .entry import Entries
from .identity import Cell
from .ledger import Ledger
from .look import State
from .predictions import Predictor, without_a_model
from .purchases import Purchases, Scorer
from .question import Question
from .requests import Request, Rewards, Score
from .run import Outcome, prepare, run

MOST_HISTORY = 12  # the latest systems, which are read beside the baseline


@dataclass(frozen=True)
class Season:
    """S systems in the order of their release, with one response each to n prompts. Higher rewards are better."""

    names: Sequence[str]
    prompts: Sequence[str]
    responses: Sequence[Sequence[str]]  # [S][n]
    rewards: Floats  # [S, n]
    scope: str = "population"
    signal: Floats | None = None  # [S, n]: a cheap score of every response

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

    def columns(self, known: Floats, baseline: int, candidates: Sequence[int], history: Iterable[int]) -> DecisionData:
        """`known` is [S, n], with NaN for a gap."""
        cheap = [{} if self.signal is None else {"signal": self.signal[place]} for place in range(len(self.names))]
        of_candidates = {self.names[place]: cheap[place].get("signal") for place in candidates}
        return DecisionData(
            self.prompts,
            self.responses[baseline],
            known[baseline],
            {self.names[place]: self.responses[place] for place in candidates},
            {self.names[place]: known[place] for place in candidates},
            {
                self.names[past]: (self.responses[past], known[past], cheap[past])
                for past in history
                if not np.isnan(known[past]).all()
            },
            {name: (scores, of_candidates) for name, scores in cheap[baseline].items()},
            prompt_ids=range(len(self.prompts)),
            reward_range=(self.rewards.min(), self.rewards.max() if np.ptp(self.rewards) else self.rewards.max() + 1),
            scope=self.scope,
        )

    def ships_in_full(self, baseline: int, candidate: int, question: Question) -> bool:
        """The verdict with every response scored."""
        entries = self.columns(self.rewards, baseline, [candidate], ()).entries(question.rewards)
        contest, _ = prepare(entries, without_a_model, question)
        return bool(contest.in_state(State.PASSES))

    def lookup(self) -> Callable[[Cell], float]:
        systems = zip(self.responses, self.rewards.tolist(), strict=True)
        rewards = {(str(row), text): own[row] for texts, own in systems for row, text in enumerate(texts)}
        return lambda cell: rewards[cell.case.id, cell.response]


class Week(NamedTuple):
    candidate: str
    baseline: str
    labels: int  # with the rechecks
    ships: bool
    ships_in_full: bool  # by scoring every response
    difference: float  # on all of the prompts


class Replay(Scorer):
    """Gives rewards that are known already."""

    is_by_people, workers = False, 1

    def __init__(self, reward_of: Callable[[Cell], float | Rewards]) -> None:
        self._reward_of = reward_of

    def begin(self, *_: object) -> None:
        """It needs no preparation."""

    def score(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Score]]:
        return ((request, Score(self._reward_of(request.cell))) for request in requests)


def replay(
    entries: Entries,
    reward_of: Callable[[Cell], float | Rewards],
    predictor: Predictor,
    question: Question,
    budget: int | None = None,
) -> tuple[Outcome, Purchases]:
    purchases = Purchases(Replay(reward_of), budget, Ledger(None, question.rewards))
    return run(entries, predictor, purchases, question), purchases


def play(season: Season, predictor: Predictor, question: Question) -> Iterator[tuple[Week, Entries]]:
    """Each week with what was known before it."""
    season = season.with_one_score_each()
    known, baseline, reward_of = np.full_like(season.rewards, math.nan), 0, season.lookup()
    known[0] = season.rewards[0]
    for week in range(1, len(season.names)):
        history = [past for past in range(week) if past != baseline][-MOST_HISTORY:]
        entries = season.columns(known, baseline, [week], history).entries(question.rewards)
        outcome, purchases = replay(entries, reward_of, predictor, question)
        for label in (label for label in purchases.labels if not label.is_recheck):
            row = int(label.cell.case.id)
            authors = [system for system in (baseline, week) if season.responses[system][row] == label.response]
            known[authors, row] = label.reward
        found = Week(
            candidate=season.names[week],
            baseline=season.names[baseline],
            labels=purchases.used,
            ships=outcome.ship is not None,
            ships_in_full=season.ships_in_full(baseline, week, question),
            difference=float(np.mean(season.rewards[week] - season.rewards[baseline])),
        )
        yield found, entries
        baseline = baseline if outcome.ship is None else week
