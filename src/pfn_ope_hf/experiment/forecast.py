"""What a decision should cost, before any label: the loop is run on rewards that are drawn from the predictions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from ..modeling.table import Floats
from ..results.forecast import POWER, Forecast, Scenario
from ..stats.full_mean import PRIOR_WIDENING
from ..table.table import BASELINE, Table
from .bill import SCORER
from .candidate import CANDIDATE, DIFFERENCE, OF_THE_CANDIDATE
from .experiment import Experiment
from .known_rewards import ALONE
from .look import Status
from .on_demand import check_answerable
from .prediction import Predictor
from .question import Question, Requirement
from .runs import Runs
from .season import Season, play
from .sequential_test import SequentialTest
from .spending import cost_of

SIMULATIONS, FEWEST_SIMULATIONS, ROWS_IN_ALL_SIMULATIONS = 100, 20, 1_000_000
GAINS = {"no gain": 0.0, "a small gain": 0.1, "a large gain": 0.5}  # in the reward's deviations
SAVED_BY_READING = 0.15  # of the labels, where the model can read every response: see docs/accuracy.md
USUAL_RANGE = (0.1, 0.9)  # the quantiles of the labels that a forecast gives
LARGEST_SHIFT = 3  # of a candidate's predictions, in those deviations
TAIL_FREEDOM = 4  # of the error in a candidate's predicted mean
# Where nothing is predicted, in the reward's deviations: of a response about its prompt's mean, and of a gain.
USUAL_ROW_DEVIATION, USUAL_GAIN = 0.7, 0.3
FEWEST_TO_BACKTEST, MOST_BACKTESTED = 30, 20  # prompts that the systems have all scored; the latest systems
NEARLY_ALL = 0.9  # of the prompts must be scored, for a system to be backtested


class Simulated(NamedTuple):
    labels: int
    runs: dict[str, int]  # by system
    ships: bool
    standard_error: float  # of the full test


def forecast(table: Table, question: Question, predictor: Predictor, runs: Runs | None = None) -> Forecast:
    experiment, rng = Experiment(table, question, predictor, runs=runs), np.random.default_rng(question.seed)
    start, runs = experiment.goal, experiment.runs
    check_answerable(table, question, runs)
    for stored in runs.stored.values():  # they show what a run costs
        runs.bill.add_earlier(stored.system, stored.run.cost)
    rows, scale = sum(len(candidate.rows) for candidate in start.candidates), start.labels.scale(0)
    simulations = min(SIMULATIONS, max(FEWEST_SIMULATIONS, ROWS_IN_ALL_SIMULATIONS // rows))
    found = [_simulate(start, rng, None) for _ in range(simulations)]
    counts, errors = [one.labels for one in found], [one.standard_error for one in found]
    scenarios = _scenarios(start, runs, rng, max(simulations // len(GAINS), FEWEST_SIMULATIONS))
    tail = (1 - question.level) / 2 / start.systems
    gain = float((ndtri(POWER) - ndtri(tail)) * np.nan_to_num(np.median(errors), posinf=0)) * question.population
    low, high = np.quantile(counts, USUAL_RANGE).round().astype(int).tolist()
    return Forecast(
        labels=_typical(counts),
        labels_range=(low, high),
        labels_in_full=start.labels_in_full() - _free_labels(start, start.runs_in_full()),
        chance_to_ship=float(np.mean([one.ships for one in found])),
        prompts=int(start.candidates[0].units.max()) + 1,
        detectable_gain=gain if scale else None,
        detectable_deviations=gain / (scale.deviation if scale else 1),
        scenarios=scenarios,
        runs_in_full=sum(start.runs_in_full().values()),
        is_cheaper_to_run_first=_is_cheaper_to_run_first(start, runs, scenarios[1]),
    )


def expected_labels(table: Table, question: Question, predictor: Predictor, simulations: int) -> int:
    """A forecast's `labels` alone."""
    start, rng = Experiment(table, question, predictor).goal, np.random.default_rng(question.seed)
    return _typical([_simulate(start, rng, None).labels for _ in range(simulations)])


def _simulate(start: SequentialTest, rng: Generator, gain: float | None) -> Simulated:
    """With this `gain` in the first reward, or else with one that the predictions allow."""
    question, table = start.question, start.table
    made_up = np.array(
        [_draw_rewards(start, reward, rng, None if reward else gain) for reward in range(len(start.noise))]
    )
    test, budget = start.restarted(rng), math.inf if question.budget is None else question.budget
    while rows_drawn := test.next_round(budget - _rechecks(start) - test.labels.was_asked.sum()):
        cells = [draw.cell for draw in test.draws(rows_drawn)]
        test.record(rows_drawn, cells, made_up[:, cells])
    names = [question.baseline, *(candidate.name for candidate in test.candidates)]
    to_run = {name: np.unique(table.cells[table.systems[place].is_not_run, place]) for place, name in enumerate(names)}
    runs = {name: int(test.labels.was_asked[cells].sum()) for name, cells in to_run.items()}
    labels = int(min(test.labels.was_asked.sum() + _rechecks(start), budget)) - _free_labels(start, runs)
    error = test.standing(test.with_status(*Status)[0]).whole[0].standard_error
    return Simulated(labels, runs, bool(test.with_status(Status.PASSES)), error)


def _rechecks(test: SequentialTest) -> int:
    has_texts = ~test.table.lacks_text
    can_be_rechecked = (
        (~np.isnan(test.table.rewards[name].scores) & has_texts).any() for name in test.question.rewards
    )
    return ALONE * test.question.recheck * sum(map(bool, can_be_rechecked))


def _free_labels(test: SequentialTest, runs: dict[str, int]) -> int:
    """Beside a baseline that has scores alone, a run is taken to give its own reward."""
    baseline = test.table.systems[BASELINE]
    return sum(runs.values()) * bool((baseline.lacks_text & ~baseline.is_not_run).any())


def _scenarios(start: SequentialTest, runs: Runs, rng: Generator, simulations: int) -> list[Scenario]:
    """None costs more than the cap. A scenario has a cost only if each system that it runs has a price."""
    question, scale, in_full = start.question, start.labels.scale(0), start.runs_in_full()

    def scenario(name: str, gain: float | None, labels: float, by_system: Mapping[str, float]) -> Scenario:
        counts = {system: round(count) for system, count in by_system.items() if count}
        is_priced = all(runs.bill.usual(callee) is not None for callee in (counts or [SCORER]))
        cap = math.inf if question.prices.cap is None else question.prices.cap
        cost = min(cost_of(runs, counts, round(labels)), cap) if is_priced else None
        return Scenario(name, gain, round(labels), sum(counts.values()), cost)

    found = []
    for name, gain in GAINS.items():
        own = [_simulate(start, rng, gain) for _ in range(simulations)]
        by_system = {system: fmean(one.runs[system] for one in own) for system in in_full}
        found.append(scenario(name, scale and gain * scale.deviation, fmean(one.labels for one in own), by_system))
    cells = len({cell for one in start.candidates for cell in one.cells[one.is_needed.any(0)].tolist()}) + _rechecks(
        start
    )
    share = 1 if question.budget is None else min(question.budget / max(cells, 1), 1)
    by_system = {system: count * share for system, count in in_full.items()}
    return [*found, scenario("at most", None, (cells - _free_labels(start, in_full)) * share, by_system)]


def _is_cheaper_to_run_first(start: SequentialTest, runs: Runs, likely: Scenario) -> bool:
    if not (likely.cost and likely.runs and (price := runs.bill.usual(SCORER))):
        return False
    return cost_of(runs, start.runs_in_full(), 0) + (1 - SAVED_BY_READING) * likely.labels * price < likely.cost


def _typical(counts: Sequence[int]) -> int:
    """The count that most simulations lie near, to within a factor of about 2."""
    logs = np.log1p(counts)
    typical = counts[np.exp(-(((logs[:, None] - logs) / np.log(2)) ** 4)).sum(1).argmax()]
    return int(np.clip(typical, *np.quantile(counts, USUAL_RANGE).round()))


def _draw_rewards(test: SequentialTest, reward: int, rng: Generator, gain: float | None) -> Floats:
    """By cell. `gain` is in the reward's deviations."""
    scale, rewards = test.labels.scale(reward), np.zeros(len(test.labels.was_asked))
    mean, unit, (low, high) = (scale.mean, scale.deviation, scale.possible) if scale else (0.0, 1.0, (-np.inf, np.inf))
    for candidate in test.candidates:
        prediction = candidate.predictions[reward]
        of_the_prompt = (
            mean + USUAL_ROW_DEVIATION * unit * rng.standard_normal(candidate.units.max() + 1)[candidate.units]
        )
        expected = np.where(np.isnan(prediction.rewards), of_the_prompt[:, None], prediction.rewards)
        noise = rng.normal(0, np.nan_to_num(prediction.deviations, nan=USUAL_ROW_DEVIATION * unit))
        is_pass_or_fail = scale and len(np.unique(test.labels.seen(reward))) <= 2 and np.isfinite(high - low)
        lots = rng.uniform(low, high, expected.shape) if is_pass_or_fail else None
        drawn = partial(_shifted, expected, noise, lots, (low, high))
        if gain is None:
            spread = PRIOR_WIDENING * prediction.mean_deviation if prediction.mean_deviation > 0 else USUAL_GAIN * unit
            shift = spread * rng.standard_t(TAIL_FREEDOM)
        else:  # the true gain, about which that on these prompts varies
            usual = partial(_shifted, expected, 0 * noise if is_pass_or_fail else noise, None, (low, high))
            shifts, known = unit * np.linspace(-LARGEST_SHIFT, LARGEST_SHIFT, 25), candidate.known[reward]
            gains = [np.mean(np.where(np.isnan(known), usual(one), known) @ DIFFERENCE) for one in shifts]
            shift = np.interp(gain * unit, gains, shifts)
        for side in (BASELINE, CANDIDATE):
            rewards[candidate.cells[:, side]] = drawn(shift)[:, side]
    return rewards


def _shifted(expected: Floats, noise: Floats, lots: Floats | None, ends: tuple[float, float], shift: float) -> Floats:
    """[m, 2], with the candidate's side shifted. `lots` make a reward that is pass or fail."""
    expected = expected + shift * OF_THE_CANDIDATE
    return np.clip(expected + noise, *ends) if lots is None else np.where(lots < expected, ends[1], ends[0])


def with_backtest(
    found: Forecast, table: Table, order: Sequence[str], question: Question, predictor: Predictor
) -> Forecast:
    """Of the first reward. `order` names the history from the earliest on, and may hold the baseline too."""
    if question.pairwise:  # past systems were not compared with one another
        return found
    reward = table.rewards[question.rewards[0]]
    columns = {table.systems[past].name: past for past in table.history(question.rewards[0])}
    columns[question.baseline] = BASELINE
    one_each = np.array(list({table.units[row]: row for row in np.flatnonzero(table.compared(1)).tolist()}.values()))
    is_scored = ~np.isnan(reward.scores[one_each])
    names = [name for name in dict.fromkeys([*order, question.baseline]) if name in columns]
    names = [name for name in names if is_scored[:, columns[name]].mean() > NEARLY_ALL][-MOST_BACKTESTED:]
    systems = [columns[name] for name in names]
    shared = one_each[is_scored[:, systems].all(1)].tolist()
    if len(names) < 2 or len(shared) < FEWEST_TO_BACKTEST:
        return found
    gains = reward.gains[np.ix_(shared, systems)].T
    if table.lacks_text[:, [*systems, *table.candidates]].any():
        season = Season.of_scores(names, gains)
    else:
        responses = [[table.cell(row, column).response for row in shared] for column in systems]
        season = Season(names, [table.prompts[row] for row in shared], responses, gains)
    season = replace(season, reward_range=reward.range_of_gains)
    requirement = Requirement("reward", question.requirements[0].margin)
    asked = Question((requirement,), question.level, question.scope, seed=question.seed)
    weeks = [week._replace(difference=reward.sign * week.difference) for week, _ in play(season, asked, predictor)]
    return replace(found, backtest=weeks, backtest_prompts=len(shared))
