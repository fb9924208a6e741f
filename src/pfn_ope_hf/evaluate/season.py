"""The season protocol: `decide`, week after week, beside the same rule with no model and with no text.

A pool's systems are released in the order of their means plus noise, and the first is scored in full. The reference
scores every response, and ships if a one-sided paired t-test says so. Labels are counted with the rechecks.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from tqdm import tqdm

from ..estimator import Estimator
from ..experiment.forecast import expected_labels
from ..experiment.prediction import Predictor
from ..experiment.predictor import Network, without_a_model
from ..experiment.question import Question, Requirement
from ..experiment.season import Season, play, replay
from ..modeling.errors import InputError
from ..modeling.table import Floats
from ..pools.embed import load_pool_for
from ..pools.references import with_references
from ..pools.table import find_pools
from ..table.identity import Cell
from ..table.table import Table
from . import pool_seasons as pools
from . import runs
from .metrics import RESAMPLES, with_interval
from .week_scores import Scores, scores_of_a_season, scores_of_a_week

SEASON_VERSION = 1
WEEKS, FEWEST_PROMPTS, FEWEST_SYSTEMS = 10, 150, 5
CLOSE_CALL = 0.15  # a gap of fewer standard deviations
CLEAR_LEVEL = 0.98  # a clear winner passes the one-sided test at 1%
CAUTIONS = (0.8, 0.6, 0.4)  # the rule without a model is run again with these, to compare at equal agreement
FORECAST_SIMULATIONS = 20
EQUAL_TRIALS, FEWER_EQUAL_TRIALS = 15, 6  # for each season; the second for the settings that are slow
PAST_SYSTEMS, NOISE, WIDE_MARGIN = 3, 0.5, 0.5  # the last two in standard deviations
GAINS = (2, 5, 10)  # points of a reward that is pass or fail


class Trial(NamedTuple):
    """One pool, and one seed."""

    pool: Season
    network: Predictor
    rng: Generator
    question: Question


def weeks(trial: Trial) -> Scores:
    season, question = pools.improving(trial.pool, WEEKS + 1, trial.rng), trial.question
    unread = pools.with_texts_unread(season)
    rules = {
        "network": (season, trial.network, question),
        "no_text": (season, pools.from_past_scores, question),
        "no_model": (unread, without_a_model, question),
        **{
            f"no_model_{caution}": (unread, without_a_model, replace(question, caution=caution)) for caution in CAUTIONS
        },
    }
    for rule, (own, predictor, asked) in rules.items():
        for week, table in play(own, asked, predictor):
            yield from scores_of_a_week(rule, week, season)
            if abs(week.difference) < CLOSE_CALL:
                yield f"{rule}/close_call_labels", week.labels / len(season.prompts)
            if rule == "network":
                sides = season.names.index(week.baseline), season.names.index(week.candidate)
                if season.with_one_score_each().ships_in_full(*sides, replace(asked, level=CLEAR_LEVEL)):
                    yield "network/clear_winners_shipped", week.ships
                expected = expected_labels(table, asked, predictor, FORECAST_SIMULATIONS)
                yield "forecast/within_a_factor_of_2", week.labels / 2 <= expected <= 2 * week.labels


def with_a_signal(trial: Trial) -> Scores:
    """The same season with and without the pool's second reward on every response."""
    season = pools.improving(trial.pool, WEEKS + 1, trial.rng)
    if season.signal is not None:
        yield from scores_of_a_season("signal", season, trial.question, trial.network)
        yield from scores_of_a_season("no_signal", replace(season, signal=None), trial.question, trial.network)


def with_and_without_references(trial: Trial) -> Scores:
    season = pools.improving(trial.pool, WEEKS + 1, trial.rng)
    if season.references:
        yield from scores_of_a_season("references", season, trial.question, trial.network)
        yield from scores_of_a_season("no_references", replace(season, references=None), trial.question, trial.network)


def whole_bill(trial: Trial) -> Scores:
    """Each system is run on demand, and then scored. A run costs as much as a score."""
    season = replace(pools.improving(trial.pool, WEEKS + 1, trial.rng), is_run_on_demand=True)
    yield from scores_of_a_season("bill", season, trial.question, trial.network)
    yield from scores_of_a_season("bill_no_model", pools.with_texts_unread(season), trial.question, without_a_model)


def after_a_change_of_scorer(trial: Trial) -> Scores:
    """The baseline and the past systems have the pool's second reward, and the scorer now gives its first."""
    if trial.pool.signal is None:
        return
    for _ in range(WEEKS // 2):
        season = pools.improving(trial.pool, PAST_SYSTEMS + 2, trial.rng)
        season = pools.of_systems(season, np.roll(np.arange(len(season.names)), 2).tolist()).with_one_score_each()
        assert season.signal is not None
        earlier = replace(season, rewards=season.signal).with_one_score_each().rewards
        earlier = np.clip(
            earlier * np.sign(np.nansum(earlier * season.rewards)), season.rewards.min(), season.rewards.max()
        )
        earlier[1], season = np.nan, replace(season, signal=None)
        unnoticed = _first_two(season, earlier)
        scores = unnoticed.rewards["reward"].scores
        tables = {
            "changed_scorer": unnoticed,  # rechecks must find the change
            "retired_scorer": replace(unnoticed.with_scores("reward", np.nan * scores), signals={"earlier": scores}),
            "no_earlier_scores": _first_two(season, np.nan * earlier),
        }
        for rule, table in tables.items():
            experiment = replay(table, trial.question, trial.network, season.lookup())
            yield f"{rule}/labels", experiment.used / 2 / len(season.prompts)
            yield f"{rule}/same_verdict", (experiment.ship is not None) == season.ships_in_full(0, 1, trial.question)
            yield f"{rule}/stops", bool(experiment.fault)


def equal_systems(trial: Trial) -> Scores:
    """Each decision has scored past systems. In half, the baseline is scored only in part."""
    rng, n = trial.rng, len(trial.pool.prompts)

    def ships(
        setting: str, candidates: int = 1, predictor: Predictor = trial.network, noise: float = 0.0, rewards: int = 1
    ) -> Scores:
        season = pools.made_equal(trial.pool, 1 + candidates, PAST_SYSTEMS, rng)
        known, true_reward = season.rewards + noise * rng.standard_normal(season.rewards.shape), season.lookup()
        known[1 : 1 + candidates] = np.nan
        known[0, rng.random(n) < rng.choice([0, 2 / 3])] = np.nan
        if noise:
            season = replace(season, reward_range=(np.nanmin(known) - 1, np.nanmax(known) + 1))
        table = season.table(known, 0, range(1, 1 + candidates), range(1 + candidates, len(known)))
        others = [Requirement(f"other {number}", WIDE_MARGIN) for number in range(1, rewards)]  # which are surely met
        question = replace(trial.question, requirements=(Requirement("reward"), *others), seed=int(rng.integers(2**31)))

        def score(cell: Cell) -> dict[str, float]:
            return dict.fromkeys(question.rewards, true_reward(cell) + noise * rng.standard_normal())

        table = replace(table, rewards=dict.fromkeys(question.rewards, table.rewards["reward"]))
        experiment = replay(table, question, predictor, score)
        low, high = experiment.goal.standing(0).whole[0].interval or (np.nan, np.nan)
        yield f"equal/{setting}", experiment.ship is not None
        if candidates == 1 and not noise:
            yield f"equal/{setting}_in_full", season.ships_in_full(0, 1, trial.question)
        if setting == "plain":
            yield "equal/interval_holds", low <= 0 <= high

    for _ in range(EQUAL_TRIALS):
        yield from ships("plain")
        yield from ships("shuffled_predictions", predictor=pools.shuffled(trial.network))
    for _ in range(FEWER_EQUAL_TRIALS):
        yield from ships("noisy_scorer", noise=NOISE)
        yield from ships("8_candidates", candidates=8)
        yield from ships("3_rewards", rewards=3)


def from_no_scores(trial: Trial) -> Scores:
    for _ in range(WEEKS // 2):
        season = pools.improving(trial.pool, 2, trial.rng).with_one_score_each()
        for rule, own, predictor in (
            ("network", season, trial.network),
            ("no_model", pools.with_texts_unread(season), without_a_model),
        ):
            experiment = replay(_first_two(own, np.nan * own.rewards), trial.question, predictor, own.lookup())
            yield f"from_no_scores_{rule}/labels", experiment.used / 2 / len(season.prompts)
            in_full = season.ships_in_full(0, 1, trial.question)
            yield f"from_no_scores_{rule}/same_verdict", (experiment.ship is not None) == in_full


def gains(trial: Trial) -> Scores:
    """On a reward that is pass or fail: two systems trade responses, until the candidate gains so many points."""
    if len(np.unique(trial.pool.rewards)) != 2:
        return
    for points, _ in product(GAINS, range(WEEKS // 2)):
        equal = pools.made_equal(trial.pool, 2, PAST_SYSTEMS, trial.rng)
        if season := pools.with_a_gain(equal, points / 100, trial.rng):
            known = np.where(np.arange(len(season.names))[:, None] == 1, np.nan, season.rewards)
            question = replace(trial.question, seed=int(trial.rng.integers(2**31)))
            experiment = replay(_first_two(season, known), question, trial.network, season.lookup())
            yield f"gain_{points}/label_count", experiment.used
            yield f"gain_{points}/prompts", len(season.prompts)
            yield f"gain_{points}/shipped", experiment.ship is not None
            yield f"gain_{points}/shipped_in_full", season.ships_in_full(0, 1, question)


def _first_two(season: Season, known: Floats) -> Table:
    return season.table(known, 0, [1], range(2, len(known)))


PARTS: dict[str, Callable[[Trial], Scores]] = {
    "weeks": weeks,
    "equal": equal_systems,
    "no-scores": from_no_scores,
    "gains": gains,
    "signal": with_a_signal,
    "bill": whole_bill,
    "references": with_and_without_references,
    "changed-scorer": after_a_change_of_scorer,
}
RATIOS = {  # by name, the two rules whose labels or runs it compares
    "from_no_scores_network/labels_over_no_model": ("from_no_scores_network/labels", "from_no_scores_no_model/labels"),
    "signal/labels_over_no_signal": ("signal/labels", "no_signal/labels"),
    "references/labels_over_no_references": ("references/labels", "no_references/labels"),
    "changed_scorer/labels_over_no_earlier_scores": ("changed_scorer/labels", "no_earlier_scores/labels"),
    "retired_scorer/labels_over_no_earlier_scores": ("retired_scorer/labels", "no_earlier_scores/labels"),
    "network/runs_over_rasch": ("network/runs", "rasch/runs"),
}
PARTS_OF_A_SCORE_TABLE = {"weeks": runs.weeks, "equal": runs.equal_systems}


@dataclass(frozen=True)
class SeasonPlan:
    parts: Sequence[str]
    seasons: int = 3
    seed: int = 0
    max_prompts: int | None = None
    max_systems: int | None = None


def season_benchmark(
    estimator: Estimator, places: Sequence[Path], plan: SeasonPlan, references: Path | None = None
) -> dict[str, Any]:
    by_pool: dict[str, dict[str, list[float]]] = {}
    not_run = {}
    for path in tqdm([path for place in places for path in find_pools(place)], "Seasons", unit="pool", leave=False):
        if runs.is_a_score_table(path):
            if scores := _of_a_score_table(path, plan, estimator.network):
                by_pool[path.stem] = scores
            else:
                not_run[path.stem] = f"it has no {FEWEST_SYSTEMS} systems that share {runs.FEWEST_PROMPTS} prompts"
            continue
        pool = load_pool_for(estimator.processor, path, plan.max_prompts, plan.max_systems, damage=False)
        pool = with_references(pool, references, estimator.processor.describe)
        whole, scores = pools.whole_pool(pool, plan.seed, with_signal=True), defaultdict(list)
        if len(whole.prompts) < FEWEST_PROMPTS or len(whole.names) < FEWEST_SYSTEMS:
            not_run[pool.name] = f"it has no {FEWEST_SYSTEMS} systems that share {FEWEST_PROMPTS} prompts"
            continue
        for part in plan.parts:
            own = whole if part in ("signal", "changed-scorer") else replace(whole, signal=None)
            for index in range(plan.seasons):
                rng = pools.generator(pool, plan.seed, list(PARTS).index(part), index)
                for name, score in PARTS[part](Trial(own, pools.network(estimator, pool), rng, Question(seed=index))):
                    scores[name].append(float(score))
        by_pool |= {pool.name: scores} if scores else {}
    if not by_pool:
        raise InputError(
            f"No pool has {FEWEST_SYSTEMS} systems that share {FEWEST_PROMPTS} prompts, and suits this part."
        )
    header = {"season_version": SEASON_VERSION, "checkpoint_sha256": estimator.checkpoint_sha256, **vars(plan)}
    means = {
        pool: {name: round(float(np.mean(own)), 4) for name, own in scores.items()} for pool, scores in by_pool.items()
    }
    counts = {name: sum(len(scores.get(name, ())) for scores in by_pool.values()) for name in _names(by_pool)}
    return header | {"overall": over_pools(by_pool, plan.seed), "counts": counts, "pools": means, "not_run": not_run}


def _of_a_score_table(path: Path, plan: SeasonPlan, network: Network) -> dict[str, list[float]]:
    table, scores = runs.read_score_table(path), defaultdict(list)
    for number, (part, trial) in enumerate(PARTS_OF_A_SCORE_TABLE.items()):
        if part not in plan.parts or not runs.is_large_enough(table.once):
            continue
        for index in range(plan.seasons):
            rng = runs.generator(path, plan.seed, number, index)
            for name, score in trial(table, network, rng, Question(seed=index)):
                scores[name].append(float(score))
    return scores


def _names(by_pool: dict[str, dict[str, list[float]]]) -> list[str]:
    return list(dict.fromkeys(name for scores in by_pool.values() for name in scores))


def over_pools(by_pool: dict[str, dict[str, list[float]]], seed: int) -> dict[str, list[float]]:
    """[estimate, low, high], by resampling the pools. Shares of labels take the geometric mean over pools."""
    count = len(by_pool)
    weights = (
        np.vstack([np.ones(count), np.random.default_rng(seed).multinomial(count, np.ones(count) / count, RESAMPLES)])
        + 1e-9
    )
    found: dict[str, Floats] = {}
    for name in _names(by_pool):
        totals, counts = np.array([(sum(own := scores.get(name, ())), len(own)) for scores in by_pool.values()]).T
        if name.endswith(("labels", "runs")):
            has = counts > 0
            found[name] = np.exp(weights[:, has] @ np.log(totals[has] / counts[has]) / weights[:, has].sum(1))
        else:
            found[name] = weights @ totals / (weights @ counts)
    if "no_model/labels" in found:
        found["network/labels_over_no_model"] = found["network/labels"] / _without_a_model_at(
            found, found["network/same_verdict"]
        )
    found |= {name: found[first] / found[second] for name, (first, second) in RATIOS.items() if first in found}
    return {name: with_interval(draws) for name, draws in found.items()}


def _without_a_model_at(found: dict[str, Floats], agreement: Floats) -> Floats:
    """Its labels at this agreement, by a line through its runs. It is not taken beyond them."""
    rules = ["no_model", *(f"no_model_{caution}" for caution in CAUTIONS)]
    agreements, labels = (np.array([found[f"{rule}/{name}"] for rule in rules]) for name in ("same_verdict", "labels"))
    centred = labels - labels.mean(0)
    slope = np.maximum((centred * agreements).sum(0) / (centred**2).sum(0).clip(1e-12), 1e-9)
    return np.clip(labels.mean(0) + (agreement - agreements.mean(0)) / slope, labels.min(0), labels.max(0))
