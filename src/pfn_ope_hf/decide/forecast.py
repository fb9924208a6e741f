"""What a decision should cost, before any label: the loop is run on rewards that are drawn from the predictions."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from ..modeling.table import Floats
from ..stats.labelled_mean import PRIOR_WIDENING
from .contender import Contender
from .contest import Contest, Draw
from .entry import Entries, Entry
from .known_rewards import ALONE
from .labels import Labels
from .look import State
from .pairing import BASELINE, CANDIDATE
from .predictions import Predictor
from .question import Question, Requirement
from .run import prepare
from .season import Season, Week, play

RUNS, FEWEST_RUNS, ROWS_IN_ALL_RUNS = 100, 20, 1_000_000
POWER = 0.8  # with which a gain is said to be detected
TAIL_FREEDOM = 4  # of the error in a candidate's predicted mean
# Where nothing is predicted, in the reward's deviations: of a response about its prompt's mean, and of a gain.
USUAL_ROW_DEVIATION, USUAL_GAIN = 0.7, 0.3
FEWEST_TO_BACKTEST, MOST_BACKTESTED = 30, 20  # prompts that the systems have all scored; the latest systems


@dataclass(frozen=True)
class Forecast:
    labels: int  # typical, with the rechecks
    labels_range: tuple[int, int]  # holds four runs in five
    labels_in_full: int  # that scoring every open response would take
    chance_to_ship: float
    prompts: int
    # The gain in the first reward that scoring everything shows four times in five; None if nothing gives a scale.
    detectable_gain: float | None
    detectable_deviations: float  # the same in the reward's standard deviations
    backtest: list[Week] = field(default_factory=list)  # of the systems that are scored in full; the log comes last
    backtest_prompts: int = 0

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"backtest": [week._asdict() for week in self.backtest]}

    def __str__(self) -> str:
        gain = f"{self.detectable_deviations:.2g} standard deviations"
        gain = gain if self.detectable_gain is None else f"{self.detectable_gain:.2g} ({gain})"
        lines = [
            f"Expect about {self.labels:,} labels (four times in five, {self.labels_range[0]:,} to "
            f"{self.labels_range[1]:,}), where scoring everything would take {self.labels_in_full:,}.",
            f"The chance of a ship is about {min(max(self.chance_to_ship, 0.01), 0.99):.0%}.",
        ]
        if self.detectable_deviations:
            lines.append(
                f"With every response scored, {self.prompts:,} prompts show a gain of {gain} {POWER:.0%} of the time."
            )
        return "\n".join([*lines, *self._backtest_lines()])

    def _backtest_lines(self) -> list[str]:
        if not self.backtest:
            return []
        used, in_full = sum(week.labels for week in self.backtest), len(self.backtest) * self.backtest_prompts
        changed = [week for week in self.backtest if week.ships != week.ships_in_full]
        lines = [
            f"Backtest: your {len(self.backtest)} past release(s) would have taken {used:,} of {in_full:,} labels "
            f"({used / in_full:.0%}), and {len(changed) or 'no'} verdict(s) would have changed."
        ]
        for week in self.backtest:
            note = f"; scoring everything would {'not ' * week.ships}ship it" * (week in changed)
            verdict = "ship" if week.ships else "keep"
            lines.append(f"  {week.candidate} against {week.baseline}: {verdict}, {week.labels:,} labels{note}")
        return lines


@dataclass
class _Simulation:
    """A market in which each cell has a made-up reward."""

    rewards: Floats  # [R, cells]
    labels: Labels
    remaining: float

    def cost(self, draws: Sequence[Draw]) -> int:
        return len({draw.cell for draw in draws if not self.labels.was_asked[draw.cell]})

    def buy(self, draws: Sequence[Draw], round: int) -> Floats:
        self.remaining -= self.cost(draws)
        return self.rewards[:, [draw.cell for draw in draws]]


def forecast(
    entries: Entries, predictor: Predictor, question: Question, budget: int | None, runs: int = RUNS
) -> Forecast:
    start, _ = prepare(entries, predictor, question)
    rng, scale = np.random.default_rng(question.seed), start.labels.scale(0)
    rechecks = ALONE * sum(question.recheck and bool(start.labels.scale(reward)) for reward in range(len(entries)))
    rows = sum(len(contender.pairing.rows) for contender in start.contenders)
    counts, ships, errors = [], [], []
    for _ in range(min(runs, max(FEWEST_RUNS, ROWS_IN_ALL_RUNS // rows))):
        labels = start.labels.blank()
        lots = rng.random(len(labels.was_asked))
        pairings = [replace(one.pairing, lots=lots[one.pairing.cells[:, CANDIDATE]]) for one in start.contenders]
        contenders = [
            Contender(own, one.predictions, labels) for own, one in zip(pairings, start.contenders, strict=True)
        ]
        contest = Contest(contenders, labels, question, start.population, start.systems, start.noise)
        made_up = np.array([_draw_rewards(start, reward, rng) for reward in range(len(entries))])
        contest.run(_Simulation(made_up, labels, math.inf if budget is None else budget - rechecks))
        counts.append(min(int(labels.was_asked.sum()) + rechecks, math.inf if budget is None else budget))
        ships.append(bool(contest.in_state(State.PASSES)))
        errors.append(contest.standing(contest.in_state(*State)[0]).whole[0].standard_error)
    tail = (1 - question.level) / 2 / start.systems
    gain = float((ndtri(POWER) - ndtri(tail)) * np.nan_to_num(np.median(errors), posinf=0)) * start.population
    low, high = np.quantile(counts, [0.1, 0.9]).round().astype(int).tolist()
    return Forecast(
        labels=int(np.clip(_typical(np.array(counts)), low, high)),
        labels_range=(low, high),
        labels_in_full=start.labels_in_full(),
        chance_to_ship=float(np.mean(ships)),
        prompts=int(start.contenders[0].pairing.units.max()) + 1,
        detectable_gain=gain if scale else None,
        detectable_deviations=gain / (scale.deviation if scale else 1),
    )


def _typical(counts: Floats) -> int:
    """The count that most runs lie near, to within a factor of about 2."""
    logs = np.log1p(counts)
    return int(counts[np.exp(-(((logs[:, None] - logs) / np.log(2)) ** 4)).sum(1).argmax()])


def _draw_rewards(contest: Contest, reward: int, rng: Generator) -> Floats:
    """By cell."""
    scale, rewards = contest.labels.scale(reward), np.zeros(len(contest.labels.was_asked))
    mean, unit, (low, high) = (scale.mean, scale.deviation, scale.possible) if scale else (0.0, 1.0, (-np.inf, np.inf))
    for contender in contest.contenders:
        pairing, prediction = contender.pairing, contender.predictions[reward]
        of_the_prompt = mean + USUAL_ROW_DEVIATION * unit * rng.standard_normal(pairing.units.max() + 1)[pairing.units]
        expected = np.where(np.isnan(prediction.rewards), of_the_prompt[:, None], prediction.rewards)
        gain = PRIOR_WIDENING * prediction.mean_deviation if prediction.mean_deviation > 0 else USUAL_GAIN * unit
        expected[:, CANDIDATE] += gain * rng.standard_t(TAIL_FREEDOM)
        drawn = rng.normal(expected, np.nan_to_num(prediction.deviations, nan=USUAL_ROW_DEVIATION * unit))
        if scale and len(np.unique(contest.labels.seen(reward))) <= 2 and np.isfinite(high - low):
            drawn = np.where(rng.uniform(low, high, expected.shape) < expected, high, low)
        for side in (BASELINE, CANDIDATE):
            rewards[pairing.cells[:, side]] = np.clip(drawn[:, side], low, high)
    return rewards


def with_backtest(
    found: Forecast, entry: Entry, order: Sequence[str], predictor: Predictor, question: Question
) -> Forecast:
    """Of one reward. `order` names the history from the earliest on, and may hold the baseline too."""
    rows = entry.rows
    systems = {past.name: (past.responses, past.rewards) for past in rows.history} | {
        question.baseline: (rows.logged, rows.rewards)
    }
    one_each = list({rows.units[row]: row for row in entry.compared}.values())
    is_scored = {name: ~np.isnan(rewards[one_each]) for name, (_, rewards) in systems.items()}
    names = [
        name for name in dict.fromkeys([*order, question.baseline]) if name in systems and is_scored[name].mean() > 0.9
    ]
    names = names[-MOST_BACKTESTED:]
    shared = np.array(one_each)[np.all([is_scored[name] for name in names], 0)] if len(names) > 1 else np.empty(0, int)
    if len(shared) < FEWEST_TO_BACKTEST:
        return found
    responses = [[systems[name][0][row] for row in shared] for name in names]
    rewards = np.array([systems[name][1][shared] for name in names])
    season = Season(names, [rows.prompts[row] for row in shared], responses, rewards, rows.scope)
    asked = Question((Requirement("reward", question.requirements[0].margin),), question.level, seed=question.seed)
    weeks = [week._replace(difference=entry.terms.sign * week.difference) for week, _ in play(season, predictor, asked)]
    return replace(found, backtest=weeks, backtest_prompts=len(shared))
