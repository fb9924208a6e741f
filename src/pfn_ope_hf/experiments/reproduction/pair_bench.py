"""The paper's protocol: the pairs of LLMs are fixed, each has as many tasks, and an interval is over those tasks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ...estimator import Estimator
from ...modeling.table import Floats
from ...modeling.texts import Records
from ...protocol.metrics import RESAMPLES
from ...protocol.tasks import Case, Setting
from ..runner import Entrants
from .bench import Bench
from .suites import Source


@dataclass
class PairBench(Bench):
    """`tasks` is for each pair. An `Estimator` reads `own_records`: the same texts, by its own encoder."""

    own_records: Records = field(kw_only=True)

    def cases(self, source: Source, setting: Setting, times: int = 1) -> list[Case]:
        return [case for pair in each_pair(source) for case in Bench.cases(self, pair, setting, times)]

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
        """Pair by pair, so that a pair's answers are saved once for all the experiments that ask for them."""
        count, tables = times * self.tasks, []
        for number, pair in enumerate(each_pair(source)):
            places = [place % count for place in only if place // count == number]
            if places or not only:
                tables.append(self._pair_scores(pair, setting, entrants, times, places, score, level))
        table = pd.concat(tables, join="inner")
        return table.rename(index=lambda _: source.pool.name, level="pool")

    def weights(self, table: pd.DataFrame) -> Floats:
        """Tasks are resampled within each pair of each suite, which so keeps its share."""
        strata = table.groupby(["pool", "logged", "target"]).ngroup().to_numpy()
        weights = pd.DataFrame(np.random.default_rng(self.seed).exponential(size=(len(table), RESAMPLES)))
        return (weights / weights.groupby(strata).transform("mean")).to_numpy().T

    def _pair_scores(self, pair: Source, setting: Setting, entrants: Entrants, *options: Any) -> pd.DataFrame:
        plain = Bench(self.seed, self.tasks, self.encoder, self.not_run)
        own: Entrants = {name: entrant for name, entrant in entrants.items() if isinstance(entrant, Estimator)}
        rest = {name: entrant for name, entrant in entrants.items() if name not in own}
        views = ((pair, rest), (replace(pair, pool=replace(pair.pool, records=self.own_records)), own))
        tables = [plain.scores(view, setting, group, *options) for view, group in views if group]
        return tables[0].assign(**{name: column.to_numpy() for table in tables[1:] for name, column in table.items()})


def each_pair(source: Source) -> list[Source]:
    """A pool's name seeds its tasks. So each pair gets a name of its own, and no two draw the same prompts."""
    pool = source.pool
    return [
        Source(replace(pool, name=" ".join([pool.name, *pool.systems[list(pair)]])), [pair]) for pair in source.pairs
    ]
