"""The project that users call."""

import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..estimator import Estimator, ranking_calls
from ..experiment.question import Prices, Question
from ..modeling.errors import InputError
from ..readers.columns import plain
from ..readers.log import Layout
from ..readers.tables import Options
from ..results.decision import Decision
from ..results.forecast import Forecast
from ..results.ranking import Ranking
from ..results.verdicts import BETTER
from ..scorers.adapters import as_scorer
from ..scorers.calls import scorer_name
from ..scorers.pairwise import is_pairwise
from ..systems.function import function_systems
from ..systems.runner import Runner
from ..table.columns import range_of
from ..table.direction import stated_directions
from ..table.identity import TOLD
from .adding import add_table
from .changes import only_reward, promote, retire
from .contents import Contents
from .deciding import ProjectExperiment, forecast_in
from .journal import Journal
from .ranking import ranking_in
from .summary import Summary, summarise


class Project:
    """A folder that keeps every system's responses, every label and every decision. It is made if it is absent."""

    def __init__(self, folder: str | Path, estimator: Estimator | None = None) -> None:
        self.folder, self._estimator = Path(folder), estimator
        self._journal = Journal(self.folder, create=True)

    @property
    def systems(self) -> list[str]:
        """In the order in which they were added."""
        return list(Contents(self._journal).additions)

    @property
    def baseline(self) -> str:
        return Contents(self._journal).baseline

    def add(
        self, name: str, table: Any, *, columns: Mapping[str, str] | None = None, rewards: Sequence[str] = ()
    ) -> None:
        """Add a system from a path or a DataFrame, with or without rewards. The first is the baseline.

        Under a name that is there already, it adds prompts or rewards to that system. `columns` names those that are
        not found, as `{"response": "answer"}`, and `rewards` the columns of scores.
        """
        if not isinstance(name, str):
            raise InputError(f"name has the type {type(name).__name__}. Pass the system's name, and then its table.")
        layout = Layout(columns=dict(columns or {}), rewards=tuple(_as_names(rewards)))
        for warning in add_table(self._journal, table, name, layout):
            warnings.warn(warning, stacklevel=2)

    def decide(
        self,
        candidates: Sequence[str],
        *,
        scorer: Any = None,
        systems: Mapping[str, Any] | None = None,
        promote: bool = False,
        stop_early: bool = True,
        recheck: bool = True,
        workers: int | None = None,
        timeout: float | None = None,
        executor: Executor | None = None,
        **options: Any,
    ) -> Decision:
        """As `Estimator.decide`, against the baseline. Every other system is history, and no label is bought twice.

        `systems` has a function for each system that can be run, which then runs what that system lacks. `promote`
        completes the winner's run, and makes it the baseline. `options` are those of `forecast`.
        """
        runnable = function_systems(systems or {}, workers, timeout, executor)
        calls = Runner(runnable, None if scorer is None else as_scorer(scorer, workers, timeout))
        with self._journal.locked():
            question, read = self._read(pairwise=is_pairwise(scorer), **options)
            question = calls.paced(replace(question, stop_early=stop_early, recheck=recheck))
            experiment = ProjectExperiment(
                self._journal,
                self.estimator,
                _as_names(candidates),
                question,
                read,
                scorer_name(scorer),
                calls.versions,
            )
            experiment.answer_with(calls)
            decision = experiment.result()
            if promote and (winner := decision.ship) is not None:
                decision = experiment.complete(decision, calls)
                self.promote(winner)
            return decision

    def rank(
        self,
        names: Sequence[str] | None = None,
        *,
        scorer: Any = None,
        systems: Mapping[str, Any] | None = None,
        top: int | None = 1,
        reward: str | None = None,
        stop_early: bool = True,
        recheck: bool = True,
        workers: int | None = None,
        timeout: float | None = None,
        executor: Executor | None = None,
        **options: Any,
    ) -> Ranking:
        """As `Estimator.rank`, on these systems or else on all. The other arguments are those of `decide`."""
        calls = ranking_calls(systems or {}, scorer, workers, timeout, executor)
        with self._journal.locked():
            question, read = self._read(require={reward: BETTER} if reward else None, **options)
            question = calls.paced(replace(question.for_the_top(top), stop_early=stop_early, recheck=recheck))
            names = list(dict.fromkeys([*self.systems, *calls.versions])) if names is None else _as_names(names)
            about = question, read, scorer_name(scorer), calls.versions
            experiment, warnings = ranking_in(self._journal, self.estimator, names, *about)
            calls.answer(experiment, self.estimator.progress)
            return experiment.result().with_warnings(warnings)

    def experiment(
        self,
        candidates: Sequence[str],
        *,
        systems: Mapping[str, Any] | None = None,
        stop_early: bool = True,
        recheck: bool = True,
        workers: int | None = None,
        offline: bool = False,
        **options: Any,
    ) -> ProjectExperiment:
        """As `Estimator.experiment`, with the arguments of `decide`. Its decision is recorded once it is final."""
        with self._journal.locked():
            question, read = self._read(**options)
            question = replace(question, stop_early=stop_early, recheck=recheck, workers=workers or 1, offline=offline)
            return ProjectExperiment(
                self._journal, self.estimator, _as_names(candidates), question, read, TOLD, _versions(systems)
            )

    def forecast(
        self, candidates: Sequence[str], *, systems: Mapping[str, Any] | None = None, **options: Any
    ) -> Forecast:
        """What `decide` should cost, and what it would have saved on the systems that were scored in full.

        `budget`, `require`, `margin`, `level`, `seed`, `scope`, `reward_range`, `minimise`, `maximise`,
        `random_subset`, `repeats` and the costs are as in `Estimator.decide`. `by`, `clusters` and `signals` name the
        systems' columns, and `signals` may instead be `{name: scorer}`.
        """
        with self._journal.locked():
            question, read = self._read(**options)
            return forecast_in(self._journal, self.estimator, _as_names(candidates), question, read, _versions(systems))

    def promote(self, name: str, *, force: bool = False) -> None:
        """Make this system the baseline. If it beat another baseline than the present one, that takes `force`."""
        promote(self._journal, name, force)

    def retire(self, prompts: Iterable[Any]) -> None:
        """Leave these prompts, by their ids or texts, out of later decisions."""
        retire(self._journal, _as_names(prompts))

    def summary(self) -> Summary:
        return summarise(Contents(self._journal))

    @property
    def estimator(self) -> Estimator:
        self._estimator = self._estimator or Estimator.from_pretrained()
        return self._estimator

    def _read(
        self,
        budget: int | None = None,
        require: Mapping[str, str | float] | None = None,
        margin: float = 0.0,
        level: float = 0.9,
        seed: int = 0,
        scope: str = "population",
        reward_range: Any = None,
        minimise: Collection[str] = (),
        maximise: Collection[str] = (),
        random_subset: bool = False,
        by: str | None = None,
        clusters: str | None = None,
        signals: Sequence[str] | Mapping[str, Any] | None = None,
        repeats: int = 1,
        run_cost: float | Mapping[str, float] | None = None,
        label_cost: float | None = None,
        max_cost: float | None = None,
        pairwise: bool = False,
    ) -> tuple[Question, Options]:
        reward = only_reward(Contents(self._journal)) if require is None and not pairwise else ""
        question = self.estimator.question(require, margin, level, seed, budget, scope, reward, pairwise)
        question = replace(question, repeats=repeats, prices=Prices(run_cost, label_cost, max_cost))
        stated = stated_directions(minimise, maximise, question.rewards)
        return question, Options(
            question.rewards,
            ranges={name: range_of(reward_range, name) for name in question.rewards},
            directions={plain(name): is_lower for name, is_lower in stated.items()},
            random_subset=random_subset,
            signals=[] if isinstance(signals, Mapping) else _as_names(signals or ()),
            add_signals=self.estimator.signal_adder(signals) if isinstance(signals, Mapping) else None,
            by=by,
            cluster=clusters,
        )


def _versions(systems: Mapping[str, Any] | None) -> dict[str, str]:
    return {name: system.version for name, system in function_systems(systems or {}).items()}


def _as_names(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))
