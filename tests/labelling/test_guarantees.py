"""Seeded simulations with made-up beliefs, so that the network can be as wrong as we like."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from pfn_ope_hf.experiments.deciding import Arm, contest
from pfn_ope_hf.labelling.contender import draw_chances, draw_order
from pfn_ope_hf.labelling.rounds import Question
from pfn_ope_hf.stats.belief import Belief
from pfn_ope_hf.stats.conclusion import conclude_rows
from pfn_ope_hf.stats.survey import inclusion_chances

N = 200


def arm(logged, rewards, predicted, variances=0.3, sure_within=0.1, population=False, **changes):
    belief = Belief(
        offset=0.0,
        scale=1.0,
        is_flat=False,
        reward_range=np.array([-np.inf, np.inf]),
        scored_rewards=logged,
        population=population,
        weights=np.ones(len(logged)),
        clusters=np.arange(len(logged)),
        responses=np.arange(len(logged)),
        logged=logged,
        logged_variance=0.0,
        known=np.full(len(logged), np.nan),
        repeat_variance=0.0,
        predicted=predicted + 0 * logged,
        variances=variances + 0 * logged,
        errors=norm.ppf((np.arange(100) + 0.5) / 100, 0, sure_within),
    )
    return Arm(replace(belief, **changes), rewards, logged[:, None], (0, 1))


def coverage_and_width(make, labels=20, trials=300):
    found = []
    for seed in range(trials):
        one = make(np.random.default_rng(seed))
        done = contest([one], labels, Question(stop_early=False, round_size=labels), seed)
        low, high = done.quantiles(0, done.ends)[1]
        found.append([low <= one.difference <= high, high - low])
    return np.mean(found, 0)


def test_a_row_is_drawn_as_often_as_its_chance_says():
    rng = np.random.default_rng(0)
    chances, predicted = draw_chances(np.ones(50), rng.lognormal(0, 2, 50)), rng.normal(size=50)
    orders = np.array([draw_order(chances, predicted, seed) for seed in range(3000)])
    assert (np.sort(orders) == np.arange(50)).all()
    assert np.bincount(orders[:, :5].ravel()) / 3000 == pytest.approx(5 * chances, abs=0.025)


def test_inclusion_chances_stand_for_the_population_and_stop_at_one():
    chances = inclusion_chances(np.array([0.5, 0.01, 0.02, 0.02]), 9)
    assert chances == pytest.approx([1, 0.25, 0.5, 0.5])


def test_a_good_network_narrows_the_interval_and_a_wrong_one_does_not_break_it():
    def task(spoil):
        def make(rng):
            predicted = rng.normal(size=N)
            return arm(rng.normal(size=N), predicted + 0.4 * rng.normal(size=N), *spoil(predicted, rng))

        return coverage_and_width(make)

    good = task(lambda predicted, rng: (predicted, 0.16))
    shuffled = task(lambda predicted, rng: (rng.permutation(predicted), rng.lognormal(-4, 2, N)))
    assert 0.87 < good[0] < 0.98 and good[1] < shuffled[1] / 2 and shuffled[0] > 0.85
    for shift in (0.25, 2):  # the first is the harder: the labels cannot rule it out
        assert task(lambda predicted, rng, shift=shift: (predicted + shift, 0.16))[0] > 0.87


@pytest.mark.parametrize(("candidates", "hope"), [(1, 0.0), (1, 0.3), (4, 0.3)])
def test_equal_systems_seldom_get_a_verdict_however_often_the_loop_looks(candidates, hope):
    false = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        logged, *others = rng.normal(size=N) + rng.normal(size=(1 + candidates, N))
        arms = [arm(logged, rewards, logged / 2 + hope, 1.5, population=True) for rewards in others]
        false.append(set(contest(arms, 100, Question(round_size=5 * candidates), seed).verdicts()) != {"cannot tell"})
    assert np.mean(false) <= 0.1


def test_a_rise_in_rare_failures_is_covered():
    def make(rng):
        return arm(1.0 * (np.arange(N) >= 2), 1.0 * (rng.random(N) > 0.06), 0.99, 0.01, 0.01)

    assert coverage_and_width(make)[0] > 0.9


def test_rare_failures_that_stay_are_not_called_better():
    better = []
    for seed in range(150):
        logged, rewards = 1.0 * (np.random.default_rng(seed).random((2, 500)) > 0.03)
        one = arm(logged, rewards, 0.97, 0.03, 0.02, population=True)
        better.append(contest([one], 50, Question(stop_early=False, round_size=50), seed).verdicts() == ["better"])
    assert np.mean(better) <= 0.05


def test_templates_that_move_together_give_few_false_verdicts_once_they_are_named():
    def false_share(clusters):
        false = []
        for seed in range(200):
            rng = np.random.default_rng(seed)
            logged, rewards = np.repeat(rng.normal(size=(2, 10)), 20, 1) + 0.3 * rng.normal(size=(2, N))
            one = arm(logged, rewards, logged / 2, 1.0, 0.5, population=True, clusters=clusters)
            done = contest([one], 50, Question(stop_early=False, round_size=50), seed)
            false.append(done.verdicts() != ["cannot tell"])
        return np.mean(false)

    assert false_share(np.arange(N) // 20) <= 0.13 < 0.3 < false_share(np.arange(N))


def test_a_label_counts_whole_where_a_prompt_has_four_responses():
    rng = np.random.default_rng(0)
    logged, rewards = rng.normal(size=(2, N))
    labels = np.where(np.arange(N) % 10, np.nan, rewards)
    single, grouped = (
        conclude_rows(arm(logged, rewards, 0, 1.0, weights=np.full(N, weight)).belief, labels, np.nan * labels)
        for weight in (1, 0.25)
    )
    levels = np.array([0.05, 0.95])
    assert grouped.quantiles(levels)[1] == pytest.approx(single.quantiles(levels)[1])


def test_among_many_equal_candidates_the_level_holds_for_all_at_once():
    """Every row is labelled in one round, so only Bonferroni's rule stands between chance and a verdict."""
    false, rows, candidates = [], 30, 40
    for seed in range(40):
        rng = np.random.default_rng(seed)
        arms = [arm(*rng.normal(size=(2, rows)), 0, 1.0, population=True) for _ in range(candidates)]
        done = contest(arms, rows * candidates, Question(stop_early=False, round_size=rows * candidates), seed)
        false.append(set(done.verdicts()) != {"cannot tell"})
    assert np.mean(false) <= 0.1
