"""A study's candidates, as `decide` takes them, and its decision beside the study's own warnings."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..decide.entry import Entries, Entry
from ..decide.forecast import Forecast, forecast, with_backtest
from ..decide.outcome import to_decision
from ..decide.purchases import Purchases
from ..decide.question import Question
from ..decide.run import Outcome, run
from ..estimator import Estimator
from ..modeling.errors import InputError
from ..modeling.limits import MAX_CANDIDATES
from ..readers.absences import absences
from ..readers.checks import join_warnings, reward_warnings
from ..readers.join import Join, Pair, unit_of
from ..readers.rows import LogRow
from ..readers.study import Study
from ..result.verdicts import GOOD_ENOUGH, UNSURE
from .comparison import Comparison, Finding, Ranking, different_prompts, terms_of
from .pairs import read_pairs
from .settings import StudySettings

MOST_OTHER_PROMPTS = 1000  # that only past systems have, and that the network learns from


def decide_study(
    estimator: Estimator, study: Study, settings: StudySettings, purchases: Purchases, question: Question
) -> tuple[Comparison, Outcome]:
    purchases.ranges = {reward: settings.range_of(reward) for reward in question.rewards}
    entries = read_entries(study, settings, question.rewards)
    outcome = run(entries, estimator.predictor, purchases, question, estimator.progress)
    decision, reward = to_decision(outcome, purchases, estimator.read), question.rewards[0]
    findings, warnings = [], [*study.warnings, *decision.warnings, *different_prompts(study)]
    for join in study.joins:
        name, notes = join.candidate.name, [*join_warnings(join), *reward_warnings(join, reward)]
        if estimate := decision.estimates.get(name):
            estimate, verdict = replace(estimate, warnings=[*notes, *estimate.warnings]), decision.verdicts[name]
            findings.append(Finding(name, join.pairs, estimate, verdict, "", verdict in GOOD_ENOUGH, verdict == UNSURE))
        else:
            warnings += notes
    rankings = [Ranking(reward, None, findings, settings.of(study, reward))] if findings else []
    return Comparison(study, settings, estimator.checkpoint_sha256, rankings, warnings, decision), outcome


def forecast_study(
    estimator: Estimator,
    study: Study,
    settings: StudySettings,
    question: Question,
    budget: int | None,
    order: Sequence[str] = (),
) -> Forecast:
    """`order` names the systems from the earliest on. By default that is the history's order, and then the log."""
    entries = read_entries(study, settings, question.rewards)
    found, first = forecast(entries, estimator.predictor, question, budget), entries[question.rewards[0]][0]
    return with_backtest(
        found, first, order or [past.log.name for past in study.history], estimator.predictor, question
    )


def read_entries(study: Study, settings: StudySettings, rewards: Sequence[str]) -> Entries:
    if len(study.joins) > MAX_CANDIDATES:
        raise InputError(f"decide takes up to {MAX_CANDIDATES} candidates. Screen them with `estimate` first.")
    study, elsewhere = _with_other_prompts(study)
    entries: Entries = {reward: [] for reward in rewards}
    for join in study.joins:
        pairs, failed = _with_failed_calls(join, settings)
        pairs, failed = [*pairs, *elsewhere], [*failed, *[0.0] * len(elsewhere)]
        segments = [pair.logged.segment or "(blank)" for pair in pairs] if "segment" in study.logged.columns else []
        for reward in rewards:
            own = settings.of(study, reward)
            rows = read_pairs(study, pairs, reward, own, needs_rewards=False, only_in_history=len(elsewhere))
            entries[reward].append(
                Entry(join.candidate.name, rows, np.array(failed), terms_of(join, pairs, own), segments)
            )
    return entries


def _with_failed_calls(join: Join, settings: StudySettings) -> tuple[list[Pair], list[float]]:
    """The pairs, with one more for each logged row that has no answer; and each one's share of failed calls."""
    absent = absences(join, settings.random_subset) if settings.count_failed_calls else []
    pairs = [*join.pairs, *(Pair(one.key, row, _blank(row)) for one in absent for row in one.logged)]
    shares = {one.key: one.share for one in absent}
    return pairs, [shares.get(pair.key, 0.0) for pair in pairs]


def _with_other_prompts(study: Study) -> tuple[Study, list[Pair]]:
    """A pair without responses for each prompt that only past systems have, and a history that is matched to them."""
    by_prompt: dict[str, dict[int, LogRow]] = defaultdict(dict)
    for place, past in enumerate(study.history):
        for row in past.elsewhere:
            by_prompt[unit_of(row, "prompt")].setdefault(place, row)
    keys = sorted(filter(None, by_prompt), key=lambda key: (-len(by_prompt[key]), key))[:MOST_OTHER_PROMPTS]
    blanks = {key: _blank(next(iter(by_prompt[key].values()))) for key in keys}
    history = [
        replace(
            past,
            by_logged_row=past.by_logged_row
            | {id(blanks[key]): [by_prompt[key][place]] for key in keys if place in by_prompt[key]},
        )
        for place, past in enumerate(study.history)
    ]
    return replace(study, history=history), [Pair(f"elsewhere: {key}", row, row) for key, row in blanks.items()]


def _blank(row: LogRow) -> LogRow:
    return replace(row, response="", rewards={}, judge=math.nan, signals=(), tools=())
