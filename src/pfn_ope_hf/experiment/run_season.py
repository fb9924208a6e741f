"""Replays systems whose every run is known as a season, in which a system is run only on the prompts that are drawn."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ..modeling.table import Floats
from ..results.forecast import Week
from ..storage.runs import Run
from ..table.columns import decision_table
from ..table.identity import LOG_NAME, not_run, repeat_of, score_alone
from .experiment import Experiment
from .prediction import Predictor
from .question import Question
from .requests import RUN
from .runs import Runs
from .season import MOST_HISTORY


@dataclass(frozen=True)
class RunSeason:
    """S systems in the order of their release, with K runs each of n prompts. Higher rewards are better."""

    names: Sequence[str]
    rewards: Floats  # [S, n, K]
    prompts: Sequence[str] | None = None
    responses: Sequence[Sequence[str]] | None = None  # [S][n], where K is 1. Without them a run gives its own reward.

    def ships_in_full(self, baseline: int, candidate: int, question: Question) -> bool:
        differences = (self.rewards[candidate] - self.rewards[baseline]).mean(1)
        critical = -stdtrit(len(differences) - 1, (1 - question.level) / 2) * question.population
        reach = critical * differences.std(ddof=1) / len(differences) ** 0.5
        return bool(differences.mean() - reach > -(question.requirements[0].margin or 0))

    def cells(self, system: int, known: Floats, can_be_run: bool) -> list[str | None]:
        """Its response on each row, or what stands for it. `known` is [n, K]."""

        def cell(prompt: int, repeat: int) -> str | None:
            if np.isnan(known[prompt, repeat]):
                return not_run(self.names[system], "", repeat) if can_be_run else None
            return self.responses[system][prompt] if self.responses else score_alone(self.names[system], repeat)

        return [cell(prompt, repeat) for prompt, repeat in np.ndindex(known.shape)]


def replay_runs(
    season: RunSeason,
    known: Floats,
    baseline: int,
    candidate: int,
    history: Iterable[int],
    question: Question,
    predictor: Predictor,
) -> Experiment:
    """Runs one decision to its end. `known` is [S, n, K] with NaN for a gap, and gets the rewards of the new runs."""
    (_, n, repeats), name = known.shape, season.names[candidate]
    past = [system for system in history if not np.isnan(known[system]).all()]
    table = decision_table(
        ["reward"],
        season.prompts,
        season.cells(baseline, known[baseline], True),
        known[baseline].ravel(),
        {name: season.cells(candidate, known[candidate], True)},
        history={season.names[one]: (season.cells(one, known[one], False), known[one].ravel()) for one in past},
        prompt_ids=np.arange(n).repeat(repeats),
        reward_range=(season.rewards.min(), season.rewards.max()),
    )
    systems = {LOG_NAME: baseline, name: candidate}
    experiment = Experiment(table, question, predictor, runs=Runs(question, systems.keys()))
    while requests := experiment.ask():
        for request in requests:
            prompt = int(request.cell.case.id)
            if request.kind == RUN:
                cell = systems[request.system], prompt, repeat_of(request.cell.response)
                known[cell] = reward = float(season.rewards[cell])
                text = season.responses[cell[0]][prompt] if season.responses else None
                experiment.tell(request, Run(text, {"reward": reward} if text is None else {}))
            else:
                author = [own[prompt] for own in season.responses or ()].index(request.response)
                experiment.tell(request, season.rewards[author, prompt, 0])
    return experiment


def play_runs(season: RunSeason, question: Question, predictor: Predictor) -> Iterator[Week]:
    known, baseline = np.full_like(season.rewards, np.nan), 0
    known[0] = season.rewards[0]
    for week in range(1, len(season.names)):
        history = [past for past in range(week) if past != baseline][-MOST_HISTORY:]
        experiment = replay_runs(season, known, baseline, week, history, question, predictor)
        found = Week(
            candidate=season.names[week],
            baseline=season.names[baseline],
            labels=experiment.used - experiment.unscored_runs,
            ships=experiment.ship is not None,
            ships_in_full=season.ships_in_full(baseline, week, question),
            difference=float(np.mean(season.rewards[week] - season.rewards[baseline])),
            runs=experiment.runs.made,
        )
        yield found
        baseline = week if found.ships else baseline
