"""The project that users call."""

import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..adapters import as_scorer
from ..decide.arguments import range_of, stated_directions
from ..decide.calls import scorer_name
from ..decide.decision import Decision
from ..decide.forecast import Forecast
from ..decide.limits import TIMEOUT
from ..estimator import Estimator
from ..modeling.columns import as_range, check_scope
from ..modeling.errors import InputError
from ..readers.columns import plain
from ..readers.log import Layout
from ..study.settings import StudySettings
from .adding import add_table
from .changes import only_reward, promote, retire
from .contents import Contents
from .deciding import Motion, decide_in, forecast_in
from .journal import Journal
from .studies import Selection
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
        scorer: Any,
        stop_early: bool = True,
        recheck: bool = True,
        workers: int | None = None,
        timeout: float = TIMEOUT,
        **options: Any,
    ) -> Decision:
        """As `Estimator.decide`, against the baseline. Every other system is history, and no label is bought twice.

        `options` are those of `forecast`.
        """
        calls = as_scorer(scorer, workers, timeout)
        motion = self._motion(candidates, **options)
        motion = replace(
            motion, question=replace(motion.question, stop_early=stop_early, recheck=recheck, workers=calls.workers)
        )
        comparison, _ = decide_in(self._journal, self.estimator, motion, calls, scorer_name(scorer))
        assert comparison.decision
        notes = [
            warning for ranking in comparison.rankings for one in ranking.findings for warning in one.estimate.warnings
        ]
        own = {warning for estimate in comparison.decision.estimates.values() for warning in estimate.warnings}
        return replace(
            comparison.decision,
            warnings=list(dict.fromkeys([*comparison.warnings, *(note for note in notes if note not in own)])),
        )

    def forecast(self, candidates: Sequence[str], **options: Any) -> Forecast:
        """What `decide` should cost, and what it would have saved on the systems that were scored in full.

        `budget`, `require`, `margin`, `level`, `seed`, `scope`, `reward_range`, `minimise`, `maximise` and
        `random_subset` are as in `Estimator.decide`. `by`, `clusters` and `signals` name the systems' columns.
        """
        return forecast_in(self._journal, self.estimator, self._motion(candidates, **options), None)

    def promote(self, name: str) -> None:
        """Make this system the baseline."""
        promote(self._journal, name)

    def retire(self, prompts: Iterable[Any]) -> None:
        """Leave these prompts, by their ids or texts, out of later decisions."""
        retire(self._journal, _as_names(prompts))

    def summary(self) -> Summary:
        return summarise(Contents(self._journal))

    @property
    def estimator(self) -> Estimator:
        self._estimator = self._estimator or Estimator.from_pretrained()
        return self._estimator

    def _motion(
        self,
        candidates: Sequence[str],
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
        signals: Sequence[str] | None = None,
    ) -> Motion:
        check_scope(scope)
        reward = only_reward(Contents(self._journal)) if require is None else ""
        question = self.estimator.question(require, margin, level, seed, budget, reward)
        stated = stated_directions(minimise, maximise, question.rewards)
        ranges = {
            plain(name): ends for name in question.rewards if (ends := as_range(range_of(reward_range, name), {}))
        }
        settings = StudySettings(
            level,
            scope=scope,
            count_failed_calls=True,
            random_subset=random_subset,
            ranges=ranges,
            stated_directions={plain(name): is_lower for name, is_lower in stated.items()},
        )
        selection = Selection(question.rewards, _as_names(signals or ()), by, clusters)
        return Motion(_as_names(candidates), question, settings, selection, budget)


def _as_names(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))
