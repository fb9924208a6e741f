"""The season of runs: each system is run only on the prompts that are drawn, against the last one shipped.

The first system has been run in full. The reference runs everything, and ships if a one-sided paired t-test on the
prompts' means says so. A table of scores has no responses, so each run there comes with its reward.
"""

import zlib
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
from ..experiment.season import Season, replay
from . import pool_seasons as pools
from .week_scores import Scores, scores_of_a_season

WEEKS, FEWEST_PROMPTS, FEWEST_SYSTEMS = 10, 80, 5
MOST_REPEATS, DATED = 5, 0.9  # the share of the rows that must have a date of release
EQUAL_TRIALS, PAST_SYSTEMS = 10, 3


class ScoreTable(NamedTuple):
    once: Season  # with each prompt's first trial
    repeated: Season | None  # where most systems have several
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

    def season(repeats: int) -> Season:
        trials = rows[rows["trial"] < repeats].pivot(index="prompt_id", columns=["system", "trial"], values=reward)
        is_whole = repeats == trials.notna().T.groupby("system").sum().T
        # Many systems lack a trial here or there, and would leave few prompts to share.
        names = is_whole.columns[is_whole.mean() >= (pools.ANSWERED if repeats == 1 else 1)]
        names = names if dates is None else dates[names].sort_values(kind="stable").index
        shared = trials[is_whole[names].all(axis=1)]
        varied = [name for name in names if len(shared) and np.ptp(shared[name].to_numpy())]
        rewards = [shared[name].sort_index(axis=1).to_numpy(float).ravel() for name in varied]
        return Season.of_scores(varied, np.array(rewards), repeats)

    repeats = min(int(rows.groupby(["prompt_id", "system"]).size().median()), MOST_REPEATS)
    repeated = season(repeats) if repeats > 1 else None
    return ScoreTable(season(1), repeated if repeated and is_large_enough(repeated) else None, bool(is_dated))


def generator(path: Path, seed: int, part: int, season: int) -> Generator:
    return np.random.default_rng([seed, part, season, zlib.crc32(path.stem.encode())])


def is_large_enough(season: Season) -> bool:
    return len(season.names) >= FEWEST_SYSTEMS and len(season.prompts) // season.repeats >= FEWEST_PROMPTS


def weeks(table: ScoreTable, network: Network, rng: Generator, question: Question) -> Scores:
    season = released(table.once, table.is_dated, rng)
    for rule, predictor in (("network", network.predict), ("rasch", rasch), ("no_model", without_a_model)):
        yield from scores_of_a_season(rule, season, question, predictor)
    yield from scores_of_a_season("winners_completed", season, question, rasch, completes_winners=True)
    if table.repeated:
        yield from scores_of_a_season("repeats", released(table.repeated, table.is_dated, rng), question, network)


def released(season: Season, is_dated: bool, rng: Generator) -> Season:
    """Random systems, by their dates or else roughly from the worst to the best."""
    chosen = pools.of_systems(season, sorted(rng.permutation(len(season.names))[: WEEKS + 1]))
    return chosen if is_dated else pools.roughly_improving(chosen, rng)


def equal_systems(table: ScoreTable, network: Predictor, rng: Generator, question: Question) -> Scores:
    """Two systems trade their runs at random on each prompt. In half of the trials, the baseline is run in part."""
    settings = {"plain": (table.once, network), "wrong_model": (table.once, pools.shuffled(network))}
    settings |= {"repeats": (table.repeated, network)} if table.repeated else {}
    for setting, (whole, predictor) in settings.items():
        for _ in range(EQUAL_TRIALS):
            rewards = whole.rewards[rng.permutation(len(whole.names))[: PAST_SYSTEMS + 2]]
            prompts, repeats = len(whole.prompts) // whole.repeats, whole.repeats
            is_traded = (rng.random(prompts) < 0.5).repeat(repeats)
            rewards[:2, is_traded] = rewards[1::-1, is_traded]
            season = Season.of_scores([f"system {place}" for place in range(len(rewards))], rewards, repeats)
            known = rewards.copy()
            known[0, (rng.random(prompts) < rng.choice([0, 2 / 3])).repeat(repeats)] = np.nan
            known[1] = np.nan
            asked = replace(question, seed=int(rng.integers(2**31)))
            experiment = replay(season.table(known, 0, [1], range(2, len(rewards))), asked, predictor, season.lookup())
            yield f"equal_runs/{setting}", experiment.ship is not None
            yield f"equal_runs/{setting}_in_full", season.ships_in_full(0, 1, question)
