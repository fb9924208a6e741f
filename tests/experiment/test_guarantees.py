"""Seeded simulations with made-up predictions, so that the network can be as wrong as we like."""

import numpy as np
import pytest
from scipy.stats import ttest_rel

from pfn_ope_hf.experiment.experiment import Experiment
from pfn_ope_hf.experiment.prediction import Prediction
from pfn_ope_hf.experiment.predictor import without_a_model
from pfn_ope_hf.experiment.question import Question, Requirement
from pfn_ope_hf.experiment.season import replay
from pfn_ope_hf.stats.full_mean import Sample, estimate_full_mean
from pfn_ope_hf.stats.stopping import BELOW, PairedTest
from pfn_ope_hf.stats.survey import inclusion_chances
from pfn_ope_hf.table.columns import decision_table
from pfn_ope_hf.table.templates import find_templates

N = 200
WORDS = "apple river engine violin desert copper lantern meadow tiger harbour pencil glacier".split()  # noqa: SIM905


def decide(
    logged,
    *candidates,
    known=None,
    predictor=without_a_model,
    budget=None,
    margin=None,
    seed=0,
    prompts=None,
    stop_early=True,
    scope="population",
    **data,
):
    """Returns where the loop ended, and the labels that it took. The log is known in full, unless `known` says less."""
    n, rewards = len(logged), {"log": logged} | {str(place): own for place, own in enumerate(candidates)}
    responses = {name: [name] * n for name in rewards}
    prompts = prompts or list(map(str, range(n)))
    known = logged if known is None else known
    table = decision_table(["reward"], prompts, responses.pop("log"), known, responses, prompt_ids=range(n), **data)
    question = Question(
        (Requirement("reward", margin),), 0.9, scope, budget, seed, stop_early=stop_early, recheck=False
    )
    experiment = replay(table, question, predictor, lambda cell: rewards[cell.response][int(cell.case.id)])
    return experiment, experiment.used


def checks_of(experiment, place):
    return (check for check in experiment.result().checks if check.candidate == str(place))


def predicting(rewards, deviation=0.4, sure_within=0.1):
    def predict(table, reward):
        both = np.column_stack([np.nan_to_num(table.rewards[reward].scores[:, 0]), rewards])
        return [
            Prediction(both, np.ones_like(both) * np.reshape(deviation, (-1, 1)), sure_within)
        ] * table.candidate_count

    return predict


def rate(trial, runs=150):
    return np.mean([trial(np.random.default_rng(seed), seed) for seed in range(runs)], 0)


def ships(*arguments, **options):
    return decide(*arguments, **options)[0].ship is not None


def by_the_t_test(logged, rewards, tail=0.05):
    return ttest_rel(rewards, logged, alternative="greater").pvalue < tail


def test_inclusion_chances_stand_for_the_population_and_stop_at_one():
    chances = inclusion_chances(np.array([0.5, 0.01, 0.02, 0.02]), 9)
    assert chances == pytest.approx([1, 0.25, 0.5, 0.5])


@pytest.mark.parametrize("candidates", [1, 3])
def test_with_every_row_scored_it_is_the_paired_t_test(candidates):
    verdicts = set()
    for seed in range(20):
        logged, *others = np.random.default_rng(seed).normal([[0], *[[0.4]] * candidates], size=(1 + candidates, 40))
        outcome, used = decide(logged, *others, known=[None] * 40, stop_early=False)
        assert used == 40 * (1 + candidates)
        for place, rewards in enumerate(others):
            (check,) = checks_of(outcome, place)
            assert check.interval == pytest.approx(ttest_rel(rewards, logged).confidence_interval(1 - 0.1 / candidates))
            assert check.passed == by_the_t_test(logged, rewards, 0.05 / candidates)
            verdicts.add(check.passed)
    assert verdicts == {True, False}


def test_it_reaches_the_verdict_of_scoring_everything_for_a_part_of_the_labels():
    def trial(rng, seed):
        logged, rewards = rng.normal(size=N) + rng.normal([[0], [rng.normal(0.1, 0.4)]], 0.7, (2, N))
        outcome, used = decide(logged, rewards, seed=seed)
        (check,) = checks_of(outcome, 0)
        assert check.passed is not None and check.passed == (check.interval[0] > 0) == (outcome.ship is not None)
        return check.passed == by_the_t_test(logged, rewards), used / N

    agreement, share = rate(trial)
    assert agreement > 0.96 and share < 0.4


def test_a_five_point_gain_ships_about_as_often_as_by_the_t_test():
    def trial(rng, seed):
        logged, rewards = 1.0 * (
            np.where(rng.random(300) < 0.7, rng.random(300), rng.random((2, 300))) < [[0.6], [0.65]]
        )
        return ships(logged, rewards, seed=seed), by_the_t_test(logged, rewards)

    ours, in_full = rate(trial, 60)
    assert in_full > 0.5 and ours > 0.8 * in_full


def test_a_good_network_saves_labels_and_a_wrong_one_does_not_break_the_interval():
    def task(spoil):
        def trial(rng, seed):
            logged, predicted = rng.normal(size=(2, N))
            rewards = predicted + 0.4 * rng.normal(size=N)
            outcome, _ = decide(
                logged,
                rewards,
                predictor=spoil(predicted, rng),
                budget=30,
                stop_early=False,
                seed=seed,
                scope="prompts",
            )
            low, high = next(checks_of(outcome, 0)).interval
            return low <= np.mean(rewards - logged) <= high, high - low

        return rate(trial, 60)

    good = task(lambda predicted, rng: predicting(predicted))
    shuffled = task(lambda predicted, rng: predicting(rng.permutation(predicted), rng.lognormal(-2, 1, N)))
    assert good[0] > 0.9 and shuffled[0] > 0.9 and good[1] < shuffled[1] / 2


@pytest.mark.parametrize(("candidates", "hope"), [(1, 0.0), (1, 1.0), (4, 0.3)])
def test_equal_systems_ship_at_the_level_whatever_the_network_hopes(candidates, hope):
    def trial(rng, seed):
        logged, *others = rng.normal(size=N) + rng.normal(size=(1 + candidates, N))
        return ships(logged, *others, predictor=predicting(logged / 2 + hope, sure_within=0.02), seed=seed)

    assert rate(trial, 150 // candidates) <= 0.1


@pytest.mark.parametrize(("reward_range", "fewest"), [((-4, 7), 30), (None, 100)])
def test_a_network_that_is_sure_of_a_gain_ships_nothing_with_too_few_labels(reward_range, fewest):
    logged = np.random.default_rng(0).normal(size=N)
    options = {"predictor": predicting(logged + 3, 0.01, 0.001), "reward_range": reward_range}
    assert ships(logged, logged + 3, budget=fewest, **options)
    short, _ = decide(logged, logged + 3, budget=fewest - 1, **options)
    assert short.ship is None and next(checks_of(short, 0)).interval[0] == 0


def test_the_interval_holds_where_the_loop_stops():
    def trial(rng, seed):
        logged, rewards = rng.normal(size=N) + rng.normal([[0], [rng.normal(0, 0.2)]], 0.7, (2, N))
        low, high = next(checks_of(decide(logged, rewards, seed=seed, scope="prompts")[0], 0)).interval
        return low - 1e-9 <= np.mean(rewards - logged) <= high + 1e-9

    assert rate(trial) >= 0.87


def test_thumbs_that_users_left_by_choice_bias_nothing():
    def trial(rng, seed, gain):
        logged, rewards = 1.0 * (rng.random((2, 300)) < [[0.7], [0.7 + gain]])
        known = np.where(rng.random(300) < np.where(logged, 0.1, 0.6), logged, np.nan)
        outcome, _ = decide(logged, rewards, known=known, seed=seed)
        return outcome.ship is not None, next(checks_of(outcome, 0)).baseline_mean

    shipped, baseline = rate(lambda rng, seed: trial(rng, seed, -0.1), 40)
    assert shipped == 0 and baseline == pytest.approx(0.7, abs=0.06)
    assert rate(lambda rng, seed: trial(rng, seed, 0.2), 30)[0] >= 0.9


def test_zeros_that_the_log_never_had_keep_the_level():
    def trial(rng, seed):
        logged, rewards = rng.normal([[0.8], [0.8 / 0.9]], 0.05, (2, 300))
        return ships(logged, rewards * (rng.random(300) > 0.1), seed=seed)

    assert rate(trial) <= 0.12


def test_a_rise_in_rare_failures_beyond_the_margin_is_seldom_shipped():
    def trial(rng, seed):
        logged, rewards = 1.0 * (np.arange(300) >= 3), 1.0 * (rng.random(300) > 0.06)
        sure = predicting(np.full(300, 0.99), 0.1, 0.01)
        return ships(logged, rewards, margin=0.05, seed=seed, predictor=sure), by_the_t_test(logged - 0.05, rewards)

    ours, in_full = rate(trial, 100)
    assert ours <= in_full + 0.03


def test_the_best_of_those_that_pass_is_shipped():
    def trial(rng, seed):
        logged, *others = rng.normal(size=N) + rng.normal([[0], [-0.5], [0.5], [0.8], [0.1]], 0.7, (5, N))
        outcome, used = decide(logged, *others, seed=seed)
        return outcome.ship == 2, used / 4 / N

    is_right, share = rate(trial, 30)
    assert is_right >= 0.85 and share < 0.4


def templated(templates, variants):
    words = np.random.default_rng(0).choice(len(WORDS) ** 2, (templates, 8))
    stems = [" ".join(WORDS[k % 12] + WORDS[k // 12] for k in own) for own in words]
    return [f"Answer with care: {stem}, for {7 * k + 3} and {k}?" for stem in stems for k in range(variants)]


def test_variants_of_a_template_are_found_and_other_prompts_are_left_alone():
    found = find_templates(templated(10, 20))
    assert len(set(found)) == 10 and all(len(set(own)) == 1 for own in found.reshape(10, 20))
    assert find_templates(templated(200, 1)) is None and find_templates(templated(3, 60)) is None
    assert find_templates([""] * 20) is None


@pytest.mark.parametrize(("told", "least", "most"), [("named", 0, 0.1), ("found", 0, 0.1), ("denied", 0.15, 1)])
def test_templates_that_move_together_keep_the_level(told, least, most):
    clusters = {"named": np.arange(N) // 20, "found": None, "denied": np.arange(N)}[told]

    def trial(rng, seed):
        logged, rewards = np.repeat(rng.normal(size=(2, 10)), 20, 1) + 0.3 * rng.normal(size=(2, N))
        return ships(logged, rewards, prompts=templated(10, 20), clusters=clusters, seed=seed)

    assert least <= rate(trial, 80) <= most


def test_templates_that_do_not_move_together_leave_the_test_as_it_is():
    logged, rewards = np.random.default_rng(0).normal(size=(2, N))
    outcome, _ = decide(logged, rewards, prompts=templated(10, 20), stop_early=False)
    assert next(checks_of(outcome, 0)).interval == pytest.approx(ttest_rel(rewards, logged).confidence_interval(0.9))


def test_the_luckiest_of_eight_past_systems_ships_at_the_level():
    def trial(rng, seed):
        logged, *past = rng.normal(size=(9, 60))
        history = {str(place): ([str(place)] * 60, own) for place, own in enumerate(past)}
        luckiest = str(np.mean(past, 1).argmax())
        prompts, candidates = list(map(str, range(60))), {"new": history[luckiest][0]}
        table = decision_table(["reward"], prompts, ["log"] * 60, logged, candidates, history=history)
        decision = Experiment(table, Question(recheck=False), without_a_model).result()
        return decision.ship is not None, by_the_t_test(logged, past[int(luckiest)])

    ours, uncorrected = rate(trial)
    assert ours <= 0.07 and uncorrected > 0.15


@pytest.mark.parametrize("is_wrong", [False, True])
def test_predictions_that_prove_wrong_must_show_more_to_ship(is_wrong):
    rng, even = np.random.default_rng(0), np.ones(N)
    right, other = rng.normal(size=(2, N))
    observed = np.where(np.arange(N) < 40, right + 0.7 * rng.normal(size=N), np.nan)
    sample = Sample(even / N, np.arange(N), other if is_wrong else right, even / 2, 0 * even, even, observed)
    found, test = estimate_full_mean(sample), PairedTest(tail=0.05, population=True, rare_gain=1.0, rare_loss=1.0)
    reach, if_they_had_fitted = (
        test.sample_reach(one, BELOW)[0] for one in (found, found._replace(unfitted_variance=0))
    )
    assert reach > 1.1 * if_they_had_fitted if is_wrong else reach == if_they_had_fitted
