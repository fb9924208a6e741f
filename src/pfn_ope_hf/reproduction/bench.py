"""Gives estimators the same tasks, and sums up their scores with bootstrap intervals."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .. import __version__
from ..baselines import BASELINES, NotRun
from ..benchmark.saved import saved_answers
from ..estimator import Estimator
from ..evaluation.answer import Baseline, answer_with
from ..evaluation.metrics import bootstrap, resample, task_scores, with_interval
from ..evaluation.protocol import Case, Setting, draw_cases
from ..modeling.observation import Floats
from .suites import Source

# A table of scores is indexed by these, and has a column for each estimator.
TASK = ["pool", "logged", "target", "correction"]
BEST = "best_baseline"


@dataclass(frozen=True)
class Method:
    """An estimator that is no checkpoint as it is shipped, and no named baseline."""

    identity: str  # all that decides its answers, beside the code
    answer: Baseline


Entrant = Estimator | Method
Entrants = dict[str, Entrant | None]  # None is the baseline of that name. "NAME/SEED" is one of NAME's networks.
Figure = list[float]  # [estimate, low, high] of a 95% interval


@dataclass
class Bench:
    seed: int
    tasks: int
    encoder: dict[str, Any]
    not_run: dict[str, str] = field(default_factory=dict)

    def cases(self, source: Source, setting: Setting, times: int = 1) -> list[Case]:
        """A task's place decides its pair of systems, whatever the number of rows."""
        return list(draw_cases(source.pool, setting, times * self.tasks, self.seed, source.pairs))

    def scores(
        self,
        source: Source,
        setting: Setting,
        entrants: Entrants,
        times: int = 1,
        only: Sequence[int] = (),
        score: str = "mse",
        level: float = 0.9,
    ) -> pd.DataFrame:
        """A row for each of `times` x `tasks` tasks, or `only` some. NAME is the mean of the columns NAME/SEED."""
        pool, cases = source.pool, self.cases(source, setting, times)
        cases = [cases[place] for place in only] or cases
        key = [__version__, self.encoder, pool.name, pool.info["fingerprint"], pool.reward_names[0], source.pairs]
        key += [pool.prompt_ids.tolist(), asdict(setting), len(cases), list(only), self.seed, level]
        truths = np.array([(case.value, case.difference) for case in cases]).T
        key.insert(0, truths.round(6).tolist())  # so that no answer is scored against the truth of another task
        columns = {}
        for name, estimator in entrants.items():
            if name in self.not_run:
                continue
            try:
                answers = _answers(name, estimator, cases, level, pool.name, key)
                columns[name] = task_scores(answers, truths[0], truths[1], level)[score]
            except NotRun as reason:
                self.not_run[name] = str(reason)
        tasks = [(pool.name, *pool.systems[list(case.pair)], correction(case)) for case in cases]
        table = pd.DataFrame(columns, pd.MultiIndex.from_tuples(tasks, names=TASK))
        return table.assign(**table.T.groupby(lambda name: name.split("/")[0]).mean().T)

    def table(self, sources: Sequence[Source], setting: Setting, entrants: Entrants, **options: Any) -> pd.DataFrame:
        return pd.concat([self.scores(source, setting, entrants, **options) for source in sources], join="inner")

    def weights(self, table: pd.DataFrame) -> Floats:
        """[resamples, tasks]. The same tasks get the same weights, so a ratio of two tables' means is paired."""
        tasks = table.index.to_frame(index=False)
        parts = {
            pool: resample(part[["logged", "target"]].to_numpy(str), [self.seed, *str(pool).encode()]) * len(part)
            for pool, part in tasks.groupby("pool")
        }
        return np.hstack(list(parts.values()))[:, tasks["pool"].argsort(kind="stable").argsort()]

    def means(self, table: pd.DataFrame, baselines: Collection[str] = (), only: ArrayLike = True) -> pd.DataFrame:
        """Row 0 has each column's mean, over the tasks that `only` marks, and the other rows its resampled means."""
        weights = self.weights(table)
        means = pd.DataFrame({name: bootstrap(np.where(only, table[name], np.nan), weights) for name in table})
        if ran := [name for name in means if name in baselines]:
            means[BEST] = means[means.loc[0, ran].idxmin()]
        return means

    def over_pools(self, table: pd.DataFrame, baselines: Collection[str] = ()) -> pd.DataFrame:
        """The geometric mean of each pool's `means`, so that a pool of large errors does not rule."""
        logs = [np.log(self.means(part, baselines) + 1e-9) for _, part in table.groupby("pool")]
        return np.exp(sum(logs) / len(logs))


def _answers(
    name: str, estimator: Entrant | None, cases: list[Case], level: float, pool: str, key: list[Any]
) -> dict[str, Floats]:
    if estimator is None:
        return saved_answers(lambda: BASELINES[name], name, cases, level, pool, key)
    if isinstance(estimator, Method):
        return saved_answers(lambda: estimator.answer, "method", cases, level, pool, [*key, estimator.identity])
    learned = [estimator.checkpoint_sha256, estimator.model.config.calibration]
    build = partial(answer_with, estimator.model, estimator.processor)
    return saved_answers(build, "network", cases, level, pool, key + learned)


def correction(case: Case) -> float:
    """The size of the correction, in deviations of the logged rewards."""
    return abs(case.value - case.observation.logged_mean) / case.observation.scale


def figure(draws: "pd.Series[float]") -> Figure:
    return with_interval(draws.to_numpy())


def figures(means: pd.DataFrame) -> dict[str, Figure]:
    return {name: figure(means[name]) for name in means}
