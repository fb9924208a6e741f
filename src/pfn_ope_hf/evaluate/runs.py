"""The season of runs: each system is run only on the prompts that are drawn, against the last one shipped.

The first system has been run in full. The reference runs everything, and ships if a one-sided paired t-test on the
prompts' means says so. A table of scores has no responses, so each run there comes with its reward.
"""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from ..experiment.prediction import Predictor
from ..experiment.predictor import Network, without_a_model
from ..experiment.question import Question
from ..experiment.rasch import rasch
from ..experiment.run_season import RunSeason, play_runs, replay_runs
from ..experiment.season import Season
from . import pool_seasons as pools

WEEKS, FEWEST_PROMPTS, FEWEST_SYSTEMS = 10, 80, 5
MOST_REPEATS, DATED = 5, 0.9  # the share of the rows that must have a date of release
EQUAL_TRIALS, PAST_SYSTEMS = 10, 3

Scores = Iterator[tuple[str, float]]


class ScoreTable(NamedTuple):
    once: RunSeason  # with each prompt's first trial
    repeated: RunSeason | None  # where most systems have several
    is_dated: bool  # and so in the order of release


def is_a_score_table(path: Path) -> bool:
    rows = pd.read_parquet(path)
    return "response" not in rows or not rows["response"].fillna("").astype(bool).any()


def read_score_table(path: Path) -> ScoreTable:
    """The systems that answer nearly all prompts, on the prompts that they share. The first reward counts."""
    rows = pd.read_parquet(path)
    rows = rows.dropna(subset=(reward := rows.filter(like="reward").columns[0]))
    rows["trial"] = rows.groupby(["prompt_id", "system"]).cumcount()
    is_dated = "released" in rows and rows["released"].fillna("").astype(bool).mean() > DATED
    dates = rows.groupby("system")["released"].first().fillna("") if is_dated else None

    def season(repeats: int) -> RunSeason:
        trials = rows[rows["trial"] < repeats].pivot(index="prompt_id", columns=["system", "trial"], values=reward)
        is_whole = repeats == trials.notna().T.groupby("system").sum().T
        # Many systems lack a trial here or there, and would leave few prompts to share.
        names = is_whole.columns[is_whole.mean() >= (pools.ANSWERED if repeats == 1 else 1)]
        names = names if dates is None else dates[names].sort_values(kind="stable").index
        shared = trials[is_whole[names].all(axis=1)]
        varied = [name for name in names if len(shared) and np.ptp(shared[name].to_numpy())]
        return RunSeason(varied, np.array([shared[name].sort_index(axis=1).to_numpy(float) for name in varied]))

    repeats = min(int(rows.groupby(["prompt_id", "system"]).size().median()), MOST_REPEATS)
    repeated = season(repeats) if repeats > 1 else None
    return ScoreTable(season(1), repeated if repeated and is_large_enough(repeated) else None, bool(is_dated))


def generator(path: Path, seed: int, part: int, season: int) -> Generator:
    return np.random.default_rng([seed, part, season, zlib.crc32(path.stem.encode())])


def is_large_enough(season: RunSeason) -> bool:
    return len(season.names) >= FEWEST_SYSTEMS and season.rewards.shape[1] >= FEWEST_PROMPTS


def weeks(table: ScoreTable, network: Network, rng: Generator, question: Question) -> Scores:
    season = released(table.once, table.is_dated, rng)
    for rule, predictor in (("network", network.predict), ("rasch", rasch), ("no_model", without_a_model)):
        yield from _weeks(rule, season, question, predictor)
    if table.repeated:
        yield from _weeks("repeats", released(table.repeated, table.is_dated, rng), question, network)


def _weeks(rule: str, season: RunSeason, question: Question, predictor: Predictor) -> Scores:
    for week in play_runs(season, question, predictor):
        yield f"{rule}/runs", week.runs / season.rewards[0].size
        yield f"{rule}/same_verdict", week.ships == week.ships_in_full
        yield from [(f"{rule}/winners_shipped", week.ships)] * week.ships_in_full
        yield from [(f"{rule}/losers_shipped", week.ships)] * (week.difference <= 0)


def released(season: RunSeason, is_dated: bool, rng: Generator) -> RunSeason:
    """Random systems, by their dates or else in the order of their means plus noise of the same size."""
    chosen = np.sort(rng.permutation(len(season.names))[: WEEKS + 1])
    means = season.rewards[chosen].mean((1, 2))
    chosen = chosen if is_dated else chosen[np.argsort(means + means.std() * rng.standard_normal(len(means)))]
    return RunSeason([season.names[place] for place in chosen], season.rewards[chosen])


def equal_systems(table: ScoreTable, network: Predictor, rng: Generator, question: Question) -> Scores:
    """Two systems trade their runs at random on each prompt. In half of the trials, the baseline is run in part."""
    settings = {"plain": (table.once, network), "wrong_model": (table.once, pools.shuffled(network))}
    settings |= {"repeats": (table.repeated, network)} if table.repeated else {}
    for setting, (whole, predictor) in settings.items():
        for _ in range(EQUAL_TRIALS):
            rewards = whole.rewards[rng.permutation(len(whole.names))[: PAST_SYSTEMS + 2]]
            is_traded = rng.random(rewards.shape[1]) < 0.5
            rewards[:2, is_traded] = rewards[1::-1, is_traded]
            season, known = RunSeason([f"system {place}" for place in range(len(rewards))], rewards), rewards.copy()
            known[1], known[0, rng.random(rewards.shape[1]) < rng.choice([0, 2 / 3])] = np.nan, np.nan
            asked = replace(question, seed=int(rng.integers(2**31)))
            experiment = replay_runs(season, known, 0, 1, range(2, len(rewards)), asked, predictor)
            yield f"equal_runs/{setting}", experiment.ship is not None
            yield f"equal_runs/{setting}_in_full", season.ships_in_full(0, 1, question)


def whole_bill(season: Season, question: Question, predictor: Predictor) -> Scores:
    """On a pool with texts, where a run costs as much as a score."""
    season = season.with_one_score_each()
    runs = RunSeason(season.names, season.rewards[..., None], season.prompts, season.responses)
    for week in play_runs(runs, question, predictor):
        yield "bill/runs", week.runs / len(season.prompts)
        yield "bill/labels", week.labels / len(season.prompts)
        yield "bill/runs_and_labels", (week.runs + week.labels) / 2 / len(season.prompts)
        yield "bill/same_verdict", week.ships == week.ships_in_full
        yield from [("bill/winners_shipped", week.ships)] * week.ships_in_full
