"""What a decision should cost, before any label: the loop is run on rewards that are drawn from the predictions."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from ..modeling.table import Floats
from ..results.forecast import POWER, Forecast
from ..stats.full_mean import PRIOR_WIDENING
from ..table.table import BASELINE, Table
from .candidate import CANDIDATE
from .experiment import Experiment
from .known_rewards import ALONE
from .look import Status
from .predictor import Predictor
from .question import Question, Requirement
from .season import Season, play
from .sequential_test import SequentialTest

RUNS, FEWEST_RUNS, ROWS_IN_ALL_RUNS = 100, 20, 1_000_000
TAIL_FREEDOM = 4  # of the error in a candidate's predicted mean
# Where nothing is predicted, in the reward's deviations: of a response about its prompt's mean, and of a gain.
USUAL_ROW_DEVIATION, USUAL_GAIN = 0.7, 0.3
FEWEST_TO_BACKTEST, MOST_BACKTESTED = 30, 20  # prompts that the systems have all scored; the latest systems
NEARLY_ALL = 0.9  # of the prompts must be scored, for a system to be backtested


def forecast(table: Table, question: Question, predictor: Predictor, runs: int = RUNS) -> Forecast:
    start, rng = Experiment(table, question, predictor).test, np.random.default_rng(question.seed)
    rewards, scale = range(len(question.rewards)), start.labels.scale(0)
    rechecks = ALONE * sum(question.recheck and bool(start.labels.scale(reward)) for reward in rewards)
    budget = math.inf if question.budget is None else question.budget
    rows = sum(len(candidate.rows) for candidate in start.candidates)
    counts, ships, errors = [], [], []
    for _ in range(min(runs, max(FEWEST_RUNS, ROWS_IN_ALL_RUNS // rows))):
        test, made_up = start.restarted(rng), np.array([_draw_rewards(start, reward, rng) for reward in rewards])
        while rows_drawn := test.next_round(budget - rechecks - test.labels.was_asked.sum()):
            cells = [draw.cell for draw in test.draws(rows_drawn)]
            test.record(rows_drawn, cells, made_up[:, cells])
        counts.append(min(int(test.labels.was_asked.sum()) + rechecks, budget))
        ships.append(bool(test.with_status(Status.PASSES)))
        errors.append(test.standing(test.with_status(*Status)[0]).whole[0].standard_error)
    tail = (1 - question.level) / 2 / start.systems
    gain = float((ndtri(POWER) - ndtri(tail)) * np.nan_to_num(np.median(errors), posinf=0)) * question.population
    low, high = np.quantile(counts, [0.1, 0.9]).round().astype(int).tolist()
    return Forecast(
        labels=int(np.clip(_typical(np.array(counts)), low, high)),
        labels_range=(low, high),
        labels_in_full=start.labels_in_full(),
        chance_to_ship=float(np.mean(ships)),
        prompts=int(start.candidates[0].units.max()) + 1,
        detectable_gain=gain if scale else None,
        detectable_deviations=gain / (scale.deviation if scale else 1),
    )


def _typical(counts: Floats) -> int:
    """The count that most runs lie near, to within a factor of about 2."""
    logs = np.log1p(counts)
    return int(counts[np.exp(-(((logs[:, None] - logs) / np.log(2)) ** 4)).sum(1).argmax()])


def _draw_rewards(test: SequentialTest, reward: int, rng: Generator) -> Floats:
    """By cell."""
    scale, rewards = test.labels.scale(reward), np.zeros(len(test.labels.was_asked))
    mean, unit, (low, high) = (scale.mean, scale.deviation, scale.possible) if scale else (0.0, 1.0, (-np.inf, np.inf))
    for candidate in test.candidates:
        prediction = candidate.predictions[reward]
        of_the_prompt = (
            mean + USUAL_ROW_DEVIATION * unit * rng.standard_normal(candidate.units.max() + 1)[candidate.units]
        )
        expected = np.where(np.isnan(prediction.rewards), of_the_prompt[:, None], prediction.rewards)
        gain = PRIOR_WIDENING * prediction.mean_deviation if prediction.mean_deviation > 0 else USUAL_GAIN * unit
        expected[:, CANDIDATE] += gain * rng.standard_t(TAIL_FREEDOM)
        drawn = rng.normal(expected, np.nan_to_num(prediction.deviations, nan=USUAL_ROW_DEVIATION * unit))
        if scale and len(np.unique(test.labels.seen(reward))) <= 2 and np.isfinite(high - low):
            drawn = np.where(rng.uniform(low, high, expected.shape) < expected, high, low)
        for side in (BASELINE, CANDIDATE):
            rewards[candidate.cells[:, side]] = np.clip(drawn[:, side], low, high)
    return rewards


def with_backtest(
    found: Forecast, table: Table, order: Sequence[str], question: Question, predictor: Predictor
) -> Forecast:
    """Of the first reward. `order` names the history from the earliest on, and may hold the baseline too."""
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
    responses = [[table.cell(row, column).response for row in shared] for column in systems]
    season = Season(names, [table.prompts[row] for row in shared], responses, reward.gains[np.ix_(shared, systems)].T)
    requirement = Requirement("reward", question.requirements[0].margin)
    asked = Question((requirement,), question.level, question.scope, seed=question.seed)
    weeks = [week._replace(difference=reward.sign * week.difference) for week, _ in play(season, asked, predictor)]
    return replace(found, backtest=weeks, backtest_prompts=len(shared))
