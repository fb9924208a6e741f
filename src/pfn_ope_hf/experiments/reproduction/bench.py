"""Fills the table of results for the reproduction's suites, and resamples it."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...modeling.table import Floats
from ...protocol.metrics import resample
from ...protocol.table import BEST, lowest, resampled_means, score_tables
from ...protocol.table import figure as figure  # release 0.1 had it here
from ...protocol.table import figures as figures  # release 0.1 had it here
from ...protocol.tasks import Case, Setting, draw_cases
from ..runner import Entrants, Runner
from .suites import Source

# A table of scores is indexed by these, and has a column for each estimator.
TASK = ["pool", "logged", "target", "correction"]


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
        key = [self.encoder, pool.name, pool.info["fingerprint"], pool.reward_names[0], source.pairs]
        key += [pool.prompt_ids.tolist(), asdict(setting), list(only), self.seed]
        answers = Runner(self.not_run).answers(entrants, cases, level, pool.name, key)
        table = score_tables(cases, answers, level)[score]
        tasks = [(pool.name, *pool.systems[list(case.pair)], correction(case)) for case in cases]
        table.index = pd.MultiIndex.from_tuples(tasks, names=TASK)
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
        """Over the tasks that `only` marks, with the best of `baselines` as one more column."""
        means = resampled_means(table, self.weights(table), only)
        if means.columns.isin(baselines).any():
            means[BEST] = means[lowest(means, baselines)]
        return means

    def over_pools(self, table: pd.DataFrame, baselines: Collection[str] = ()) -> pd.DataFrame:
        """The geometric mean of each pool's `means`, so that a pool of large errors does not dominate."""
        logs = [np.log(self.means(part, baselines) + 1e-9) for _, part in table.groupby("pool")]
        return np.exp(sum(logs) / len(logs))


def correction(case: Case) -> float:
    """The size of the correction, in deviations of the logged rewards."""
    return abs(case.value - case.observation.logged_mean) / case.observation.scale
