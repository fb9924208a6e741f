"""The experiments. Each returns its part of the JSON, by suite; a suite that the pools cannot fill is left out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ...estimator import Estimator
from ...protocol.results import OURS
from ...protocol.table import BEST, figure, figures
from ...protocol.tasks import Setting
from ..runner import Entrant, Entrants
from .bench import Bench, correction
from .suites import Source, Suites

PAPER = Setting(rows=512)
EVERYDAY = Setting(rows=96)
ROWS = (64, 128, 256, 512, 1024, 2048)
SMALL, LARGE = 0.2, 0.8  # corrections, in deviations of the logged rewards
BINS = (0, 0.1, SMALL, 0.4, LARGE, np.inf)
FEWEST_IN_A_BIN = 10
LABELS = (0, 2, 5, 10, 20, 40, 80)
LEVELS = (0.2, 0.4, 0.6, 0.8, 0.9, 0.95)
PRIORS = ("one_direct", "combined_direct", "one_shifted", "combined_shifted")
EFFECTS = {  # the MSE of the first prior over that of the second
    "policies_on_one": ("one_direct", "one_shifted"),
    "policies_on_combined": ("combined_direct", "combined_shifted"),
    "rewards_on_direct": ("one_direct", "combined_direct"),
    "rewards_on_shifted": ("one_shifted", "combined_shifted"),
}
LADDER = ("paper", "row_loss", "surface", "similarity", "statistics", "combined_shifted", "recipe")

Part = dict[str, Any]


@dataclass(frozen=True)
class Experiments:
    bench: Bench
    suites: Suites
    baselines: list[str]
    networks: Mapping[str, Mapping[int, Entrant]]  # by variant and seed
    checkpoint: Estimator
    uncalibrated: Estimator
    trained_on: set[str]  # the fingerprints of the checkpoint's pools
    beside: Entrants = field(default_factory=dict)  # in every contest, but neither ours nor baselines

    def reward_shift(self) -> Part:
        """`seen_checkpoint` is `seen` again, answered by the checkpoint on those pools that it trained on."""
        tables = {name: self._contest(name) for name in self._filled(*self.suites) if name != "shift"}
        if known := [source for source in self.suites["seen"] if source.pool.info["fingerprint"] in self.trained_on]:
            tables["seen_checkpoint"] = self.bench.table(known, PAPER, self._field("new"))
        return {
            name: _compared(self.bench.over_pools(table, self.baselines))
            | {"pools": {pool: self._pooled(part) for pool, part in table.groupby("pool")}}
            for name, table in tables.items()
        }

    def pairs(self) -> list[Part]:
        names = ("pool", "logged", "target")
        return [dict(zip(names, table.index[0][:3], strict=True)) | self._pooled(table) for table in self._pairs()]

    def corrections(self) -> Part:
        """`home` has every task that the first two experiments gave to the networks with rewards withheld."""
        home = [self._contest(name) for name in self._filled("seen", "held_out", "penalised", "other_scorer")]
        groups = {"home": home + self._pairs(), "new": [self._contest(name) for name in self._filled("new")]}
        return {name: self._binned(pd.concat(tables, join="inner")) for name, tables in groups.items() if tables}

    def rows(self) -> Part:
        """On the third of each pool's tasks whose correction is largest at 512 rows."""
        found = {}
        for suite in self._filled("seen", "shift", "new"):
            sources, entrants = self.suites[suite], self._field(suite)
            thirds = [(source, self._largest_third(source)) for source in sources]
            tables = {n: [self.bench.scores(s, Setting(n), entrants, only=third) for s, third in thirds] for n in ROWS}
            means = {n: self.bench.over_pools(pd.concat(tables[n], join="inner"), self.baselines) for n in ROWS}
            found[suite] = {
                "by_rows": {n: _compared(means[n]) for n in ROWS},
                "fewest_against_most": figure(means[ROWS[-1]][BEST] / means[ROWS[0]][OURS]),
            }
        return found

    def priors(self) -> Part:
        """`effects` are geometric means over n. An interval is of the tasks alone: `by_seed` shows the seeds' part."""
        found, entrants = {}, self.seeds(*PRIORS)
        groups = {"home": self.suites["seen"] + self.suites["shift"], "new": self.suites["new"]}
        for name, sources in groups.items():
            if not sources:
                continue
            means = {n: self.bench.over_pools(self.bench.table(sources, Setting(n), entrants)) for n in ROWS[:4]}
            mean = np.exp(sum(map(np.log, means.values())) / len(means))
            found[name] = {
                "by_rows": {n: figures(at) for n, at in means.items()},
                "effects": {effect: figure(mean[a] / mean[b]) for effect, (a, b) in EFFECTS.items()},
                "policies_at_worst": min(
                    figure(at[a] / at[b]) for at in means.values() for a, b in list(EFFECTS.values())[:2]
                ),
                "by_seed": {
                    effect: [figure(mean[f"{a}/{seed}"] / mean[f"{b}/{seed}"]) for seed in self.networks[a]]
                    for effect, (a, b) in EFFECTS.items()
                },
            }
        return found

    def ladder(self) -> Part:
        """`gain` is the logged mean's MSE over a network's, and `step` the MSE of the one before over its own."""
        last: Entrants = {"uncalibrated": self.uncalibrated, "checkpoint": self.checkpoint}
        found, entrants = {}, self.seeds(*LADDER) | last | {"logged_mean": None}
        for suite in self._filled("seen", "new"):
            means = self.bench.over_pools(self.bench.table(self.suites[suite], EVERYDAY, entrants, times=2))
            steps = pairwise(["logged_mean", *LADDER, *last])
            found[suite] = {
                "gain": figures(means.rdiv(means["logged_mean"], axis=0)),
                "step": {name: figure(means[before] / means[name]) for before, name in steps},
            }
        return found

    def labels(self) -> Part:
        def mse(sources: list[Source], labels: int) -> Part:
            entrants: Entrants = {OURS: self.checkpoint} | dict.fromkeys(["label_mean", "ppi"] * (labels > 1))
            table = self.bench.table(sources, Setting(EVERYDAY.rows, labels), entrants, times=2)
            return _compared(self.bench.over_pools(table, ["label_mean", "ppi"]))

        return {suite: {n: mse(self.suites[suite], n) for n in LABELS} for suite in self._filled("new")}

    def calibration(self) -> Part:
        """How often the checkpoint's interval for the value holds it, by the number of labels and the level."""

        def coverage(suite: str, labels: int, level: float) -> Part:
            setting, entrants = Setting(EVERYDAY.rows, labels), {OURS: self.checkpoint}
            table = self.bench.table(self.suites[suite], setting, {**entrants}, score="coverage", level=level, times=2)
            return {
                "overall": figure(self.bench.means(table)[OURS]),
                "pools": table[OURS].groupby("pool").mean().to_dict(),
            }

        return {
            suite: {labels: {level: coverage(suite, labels, level) for level in LEVELS} for labels in counts}
            for suite, counts in (("seen", [0]), ("new", [0, 20]))
            if self.suites[suite]
        }

    def seeds(self, *variants: str) -> Entrants:
        return {f"{name}/{seed}": network for name in variants for seed, network in self.networks[name].items()}

    def _filled(self, *suites: str) -> list[str]:
        return [suite for suite in suites if self.suites[suite]]

    def _field(self, suite: str) -> Entrants:
        """The checkpoint may have trained on any reward of its own pools, so there its recipe's networks stand in."""
        recipe = {f"{OURS}/{seed}": network for seed, network in self.networks["recipe"].items()}
        return {
            **({OURS: self.checkpoint} if suite == "new" else recipe),
            **self.beside,
            **dict.fromkeys(self.baselines),
        }

    def _contest(self, suite: str) -> pd.DataFrame:
        return self.bench.table(self.suites[suite], PAPER, self._field(suite))

    def _pairs(self) -> list[pd.DataFrame]:
        pairs = [pair for source in self.suites["shift"] for pair in source.single_pairs()]
        return [self.bench.scores(pair, PAPER, self._field("shift")) for pair in pairs]

    def _pooled(self, table: pd.DataFrame) -> Part:
        return _compared(self.bench.means(table, self.baselines))

    def _largest_third(self, source: Source) -> list[int]:
        sizes = [correction(case) for case in self.bench.cases(source, PAPER)]
        return sorted(np.argsort(sizes, kind="stable")[-(len(sizes) // 3) :].tolist())

    def _binned(self, table: pd.DataFrame) -> Part:
        """Each bin by its lower edge. `widening` is the ratio in the last bin over that in the first above 0.2."""
        sizes = table.index.get_level_values("correction")
        inside = {low: (low <= sizes) & (sizes < high) for low, high in pairwise(BINS)}
        means = {
            low: self.bench.means(table, self.baselines, tasks)
            for low, tasks in inside.items()
            if tasks.sum() >= FEWEST_IN_A_BIN
        }
        found: Part = {"bins": {f"{low:g}": {"tasks": int(inside[low].sum())} | _compared(means[low]) for low in means}}
        if {SMALL, LARGE} <= means.keys():
            found["widening"] = figure(_ratio(means[LARGE]) / _ratio(means[SMALL]))
        if (sizes < SMALL).sum() >= FEWEST_IN_A_BIN and (direct := list(table.filter(regex="^dm_"))):
            easy = self.bench.means(table[direct], only=sizes < SMALL)
            found["worst_direct_when_small"] = figure(easy[easy.loc[0].idxmax()])
        return found


def _compared(means: pd.DataFrame) -> Part:
    return {"mse": figures(means)} | ({"ratio": figure(_ratio(means))} if BEST in means else {})


def _ratio(means: pd.DataFrame) -> "pd.Series[float]":
    """The best baseline's MSE over ours."""
    return (means[BEST] + 1e-12) / (means[OURS] + 1e-12)
