"""Replays systems whose every reward is known as a season: a candidate a week, against the last one shipped.

The first system is known in full. Of the others, `decide` knows only the runs and labels that it has bought so far.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..modeling.table import Floats
from ..results.forecast import Week
from ..storage.runs import Run
from ..table.columns import decision_table
from ..table.identity import Cell, has_text, not_run, repeat_of, score_alone
from ..table.table import Table
from .experiment import Experiment
from .look import Status
from .prediction import Predictor
from .predictor import without_a_model
from .question import Question
from .runs import Runs

MOST_HISTORY = 12  # the latest systems, which are read beside the baseline


@dataclass(frozen=True)
class Season:
    """S systems in the order of their release, on m rows. Higher rewards are better."""

    names: Sequence[str]
    prompts: Sequence[str]  # [m]
    responses: Sequence[Sequence[str]]  # [S][m]
    rewards: Floats  # [S, m]
    signal: Floats | None = None  # [S, m]: a cheap score of every response
    references: Sequence[str] | None = None  # [m]
    repeats: int = 1  # the rows of each prompt, which follow one another
    is_run_on_demand: bool = False  # a response is then not known until its prompt is drawn
    reward_range: tuple[float, float] | Literal["observed"] | None = "observed"  # None where the user states none

    @classmethod
    def of_scores(cls, names: Sequence[str], rewards: Floats, repeats: int = 1) -> "Season":
        """Without texts: each system is run on demand, and a run gives its own reward."""
        rows = range(rewards.shape[-1])
        responses = [[score_alone(name, row % repeats) for row in rows] for name in names]
        return cls(names, [""] * len(rows), responses, rewards, repeats=repeats, is_run_on_demand=True)

    def with_one_score_each(self) -> "Season":
        """Identical responses on a row take the first one's reward, as they would from a scorer without noise."""
        first: dict[tuple[int, str], float] = {}
        rewards = [
            [first.setdefault((row, text), own[row]) for row, text in enumerate(texts)]
            for texts, own in zip(self.responses, self.rewards, strict=True)
        ]
        return replace(self, rewards=np.array(rewards))

    def table(self, known: Floats, baseline: int, candidates: Sequence[int], history: Iterable[int]) -> Table:
        """`known` has the rewards that have been paid for, [S, m] with NaN for a gap."""
        low, high = self.rewards.min(), self.rewards.max()
        observed = (low, high if high > low else high + 1)
        cheap = [{} if self.signal is None else {"signal": self.signal[place]} for place in range(len(self.names))]
        of_candidates = {self.names[place]: cheap[place].get("signal") for place in candidates}
        table = decision_table(
            ["reward"],
            self.prompts,
            self._known_responses(baseline, known, can_be_run=True),
            known[baseline],
            {self.names[place]: self._known_responses(place, known, can_be_run=True) for place in candidates},
            {self.names[place]: known[place] for place in candidates},
            {name: (scores, of_candidates) for name, scores in cheap[baseline].items()},
            history={
                self.names[past]: (self._known_responses(past, known, can_be_run=False), known[past], cheap[past])
                for past in history
                if not np.isnan(known[past]).all()
            },
            fields=None if self.references is None else {"reference": self.references},
            prompt_ids=np.arange(len(self.prompts)) // self.repeats,
            reward_range=self.reward_range if isinstance(self.reward_range, tuple) else observed,
        )
        if self.reward_range is None:  # only now, so that no reward of the season is refused as a failed grader's mark
            return replace(table, rewards={"reward": replace(table.rewards["reward"], range=None)})
        return table

    def _known_responses(self, system: int, known: Floats, can_be_run: bool) -> Sequence[str | None]:
        if not self.is_run_on_demand:
            return self.responses[system]
        responses: list[str | None] = list(self.responses[system])
        for row in np.flatnonzero(np.isnan(known[system])).tolist():
            responses[row] = not_run(self.names[system], "", row % self.repeats) if can_be_run else None
        return responses

    def ships_in_full(self, baseline: int, candidate: int, question: Question) -> bool:
        """The verdict with every response scored."""
        table = self.table(self.rewards, baseline, [candidate], ())
        return bool(Experiment(table, question, without_a_model).goal.with_status(Status.PASSES))

    def lookup(self) -> Callable[[Cell], Any]:
        """What the scorer gives a response, or what a run that is yet to be made returns."""
        outcomes: dict[tuple[str, str], float | Run] = {}
        for name, texts, rewards in zip(self.names, self.responses, self.rewards.tolist(), strict=True):
            for row, (text, reward) in enumerate(zip(texts, rewards, strict=True)):
                prompt, repeat = divmod(row, self.repeats)
                outcomes[str(prompt), text] = reward
                if self.is_run_on_demand:
                    run = Run(text) if has_text(text) else Run(None, {"reward": reward})
                    outcomes[str(prompt), not_run(name, "", repeat)] = run
        return lambda cell: outcomes[cell.case.id, cell.response]


def replay(table: Table, question: Question, predictor: Predictor, answer: Callable[[Cell], Any]) -> Experiment:
    """Runs an experiment to its end, on runs and scores that are known already."""
    runs = Runs(question, [question.name_of(table, column) for column in question.columns(table)])
    experiment = Experiment(table, question, predictor, runs=runs)
    while requests := experiment.ask():
        for request in requests:
            experiment.tell(request, answer(request.cell))
    return experiment


def play(
    season: Season, question: Question, predictor: Predictor, completes_winners: bool = False
) -> Iterator[tuple[Week, Table]]:
    """Each week with what was known before it. `completes_winners` makes their other runs, as `--promote` does."""
    season = season.with_one_score_each()
    known, baseline, answer = np.full_like(season.rewards, np.nan), 0, season.lookup()
    known[0] = season.rewards[0]
    for week in range(1, len(season.names)):
        history = [past for past in range(week) if past != baseline][-MOST_HISTORY:]
        table = season.table(known, baseline, [week], history)
        experiment = replay(table, question, predictor, answer)
        for cell in _bought(season, experiment, baseline, week):
            known[cell] = season.rewards[cell]
        runs = experiment.runs.made
        if completes_winners and experiment.ship is not None:
            runs += int(np.isnan(known[week]).sum())
            known[week] = season.rewards[week]
        found = Week(
            candidate=season.names[week],
            baseline=season.names[baseline],
            labels=experiment.used - experiment.unscored_runs,
            ships=experiment.ship is not None,
            ships_in_full=season.ships_in_full(baseline, week, question),
            difference=float(np.mean(season.rewards[week] - season.rewards[baseline])),
            runs=runs,
        )
        yield found, table
        baseline = week if found.ships else baseline


def _bought(season: Season, experiment: Experiment, baseline: int, candidate: int) -> Iterator[tuple[int, int]]:
    """The system and the row of each reward that the week has paid for."""
    if season.is_run_on_demand:
        for run in experiment.run_requests:
            row = int(run.cell.case.id) * season.repeats + repeat_of(run.cell.response)
            yield candidate if run.system == season.names[candidate] else baseline, row
        return
    for label in experiment.labels:
        if label.is_recheck:
            continue
        row = int(label.cell.case.id)
        for system in (baseline, candidate):
            if season.responses[system][row] == label.response:
                yield system, row
