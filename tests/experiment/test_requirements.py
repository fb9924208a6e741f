"""Several rewards, segments, no scores at all, and the forecast."""

import json

import numpy as np
import pandas as pd
import pytest

from pfn_ope_hf import InputError

N = 150
PROMPTS = [f"Question {i}?" for i in range(N)]
OLD, NEW = ([f"{side} answer {i}." for i in range(N)] for side in ("An old", "A new"))
REQUIRE = {"quality": "better", "safe": 0.05}


class Scorer:
    """The candidate gains `gain` in quality, and is unsafe on `unsafe` of the prompts, where the log never is."""

    def __init__(self, gain=0.4, unsafe=lambda i: False):
        self.gain, self.unsafe, self.calls = gain, unsafe, []

    def rewards(self, i, is_new):
        quality = np.random.default_rng([i, is_new]).normal(0.5, 0.2) + is_new * self.gain
        return {"quality": quality, "safe": not (is_new and self.unsafe(i)), "reason": "because"}

    def __call__(self, prompt, response):
        self.calls.append(response)
        return self.rewards(int(prompt[9:-1]), response in NEW)

    @property
    def logged(self):
        return pd.DataFrame(self.rewards(i, False) for i in range(N))


@pytest.fixture
def decide(estimator):
    def decide(scorer, rewards=None, require=REQUIRE, candidates=None, **options):
        return estimator.decide(
            PROMPTS, OLD, rewards, candidates or {"new": NEW}, scorer=scorer, require=require, **options
        )

    return decide


@pytest.mark.parametrize("given", ["nothing", "a DataFrame", "a dict of columns", "a dict for each row"])
def test_one_call_gives_every_reward_and_each_requirement_must_hold(decide, given):
    safe, unsafe = Scorer(), Scorer(unsafe=lambda i: i % 4 == 0)
    rewards = {
        "nothing": None,
        "a DataFrame": safe.logged,
        "a dict of columns": safe.logged.to_dict("list"),
        "a dict for each row": safe.logged.to_dict("records"),
    }[given]
    good, bad = decide(safe, rewards), decide(unsafe, rewards)
    assert (good.ship, good.settled, good.labels_used) == ("new", True, len(safe.calls))
    assert len(safe.calls) == len(set(safe.calls)) < good.labels_in_full
    assert (bad.ship, bad.settled) == (None, True) and "on safe" in bad.advice
    assert [check.passed for check in bad.checks][1] is False and bad.verdicts["new"] not in ("better", "no worse")
    json.dumps(good.to_dict(), allow_nan=False)


def test_a_column_that_is_known_is_checked_without_a_label(decide):
    def with_cost(cost):
        scorer = Scorer()
        rewards, own = scorer.logged.assign(cost=0.010), {"new": {"cost": [cost] * N}}
        return decide(scorer, rewards, {"quality": "better", "cost": 0.002}, candidate_rewards=own), scorer

    (cheap, _), (dear, scorer) = with_cost(0.011), with_cost(0.013)
    assert cheap.ship == "new" and cheap.checks[1].interval == pytest.approx((0.001, 0.001)) and not cheap.warnings
    assert dear.ship is None and dear.settled and not set(scorer.calls) & set(NEW)
    assert dear.checks[1].asks == "cost may rise by at most 0.002" and dear.checks[1].verdict == "worse"


def test_a_reward_can_be_minimised_and_a_negated_cost_maximised(decide):
    assert decide(Scorer(-0.4), require={"quality": "better"}, minimise=["quality"]).estimates["new"].difference < 0
    own = {"new": {"cost": [-0.02] * N}}
    arguments = Scorer(), {"cost": [-0.01] * N}, {"quality": "better", "cost": 0}
    with pytest.raises(InputError, match="mostly negative"):
        decide(*arguments, candidate_rewards=own)
    assert decide(*arguments, candidate_rewards=own, maximise="cost").verdicts == {"new": "worse"}


def test_a_gain_overall_does_not_ship_a_segment_that_is_worse(decide):
    def score(prompt, response):
        i = int(prompt[9:-1])
        return np.random.default_rng([i, len(response)]).normal(0.5, 0.1) + (response in NEW) * (0.4 if i % 5 else -0.4)

    topics = ["law" if i % 5 == 0 else "other" for i in range(N)]
    assert decide(score, require=None).ship == "new"
    decision = decide(score, require=None, by=topics)
    assert decision.ship is None and decision.settled and decision.advice.endswith("worse in law.")
    assert decide(Scorer(), require={"quality": "better"}, by=topics).ship == "new"


def test_a_close_call_ends_early_and_says_what_full_scoring_would_show(decide):
    decision = decide(Scorer(-0.02), Scorer().logged, {"quality": "better"})
    assert decision.settled and decision.verdicts == {"new": "cannot tell"} and decision.labels_used < N / 2
    assert "most likely show no gain" in decision.advice


def test_without_any_score_a_copy_ties_and_no_budget_gives_no_figure(decide):
    copy = decide(scorer := Scorer(), require={"quality": 0.01}, candidates={"copy": OLD})
    assert (copy.ship, scorer.calls) == ("copy", [])
    assert decide(scorer, require={"quality": "better"}, candidates={"copy": OLD}).ship is None
    waiting = decide(scorer, budget=0)
    assert (
        not (waiting.settled or waiting.estimates) and waiting.checks[0].difference is None and "open" in str(waiting)
    )
    json.dumps(waiting.to_dict(), allow_nan=False)


def test_a_scorer_that_leaves_out_a_reward_is_told_which(decide):
    assert "no number for safe" in decide(lambda *texts: {"quality": 1}).warnings[0]
    assert "a dict of quality, safe" in decide(lambda *texts: 1).warnings[0]
    assert decide(Scorer(), require=None).ship is None


def test_a_second_reward_that_the_scorer_no_longer_gives_is_scored_afresh(decide):
    scorer = Scorer(unsafe=lambda i: i % 4 == 0)
    own = {"new": {"safe": [True] * N}}
    assert decide(scorer, scorer.logged, candidate_rewards=own).ship is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"require": {"quality": "higher"}}, 'Give "better"'),
        ({"require": {"safe": -0.1}}, "0 or more"),
        ({"require": ["quality"]}, "no dict"),
        ({"require": {"chance": "better"}, "maximise": ["chance"]}, "cannot be called"),
        ({"margin": 0.1}, "both given"),
        ({"rewards": {"Kwality": [1] * N}}, "none of"),
        ({"minimise": ["price"]}, "minimise names"),
        ({"candidate_rewards": {"other": [1] * N}}, "among those of candidates"),
        ({"by": ["a"]}, "by has 1 rows"),
    ],
)
def test_bad_requirements_are_refused_before_any_label(decide, options, message):
    with pytest.raises(InputError, match=message):
        decide(scorer := Scorer(), **options)
    assert not scorer.calls


def test_the_forecast_is_near_what_the_decision_takes_and_backtests_the_history(estimator, example, history):
    from pfn_ope_hf.example.scorer import score

    arguments = (
        example["prompts"],
        example["logged_responses"],
        example["rewards"],
        {"new": example["target_responses"]},
    )
    found, decision = (
        estimator.forecast(*arguments, history=history),
        estimator.decide(*arguments, scorer=score, history=history),
    )
    assert decision.labels_used / 2 <= found.labels <= 2 * decision.labels_used and found.chance_to_ship > 0.7
    assert 0.05 < found.detectable_gain < 0.2 and found.labels_in_full == decision.labels_in_full
    assert [week.candidate for week in found.backtest] == [*list(history)[1:], "the log"]
    assert "Backtest: your 4 past releases" in str(found) and json.dumps(found.to_dict(), allow_nan=False)


def test_a_backtest_knows_the_range_only_where_it_is_stated(estimator):
    rng = np.random.default_rng(0)
    past, logged = rng.uniform(1, 4, N), rng.uniform(7, 10, N)
    history = {"past": ([f"A past answer {i}." for i in range(N)], past)}
    (without,), (stated,) = (
        estimator.forecast(PROMPTS, OLD, logged, {"new": NEW}, history=history, reward_range=ends).backtest
        for ends in (None, (0, 10))
    )
    assert without.ships and stated.ships
    assert without.labels >= 100 and 30 <= stated.labels < 60


def test_a_forecast_needs_no_scores(estimator):
    found = estimator.forecast(PROMPTS, OLD, None, {"new": NEW}, budget=90)
    assert 20 <= found.labels <= 90 and found.detectable_gain is None and 0.1 < found.detectable_deviations < 0.35
