from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from pfn_ope_hf.modeling.features import CHANNELS, featurise
from pfn_ope_hf.prior import Prior, PriorConfig, Task, policies, rewards

OMEGA = np.array([0.3, 0.7])


@pytest.fixture
def task(sums):
    return Task.direct(sums, np.arange(40), [1], [4], 0)


@pytest.fixture
def table(sums_pool):
    table = pd.read_parquet(sums_pool)
    for name in ("reward_right", "reward_taste"):
        table[name] = (table[name] - table[name].mean()) / table[name].std(ddof=0)
    return table


def test_labels_equal_a_brute_force_mean(sums, task, table):
    weights, eta, alpha = np.array([1.4, -0.4]), 0.8, 0.6
    task = policies.lean_to_difficulty(rewards.combine(task, [0, 1], weights), 2.0)
    task = policies.route(policies.tilt(task, OMEGA, eta), alpha)
    value = logged_value = 0.0
    for prompt, chance in zip(sums.prompt_ids[task.prompts], task.p, strict=True):
        logged, target = (
            table.query(f"prompt_id == {prompt} and system == '{name}'")[["reward_right", "reward_taste"]].to_numpy()
            for name in ("s1", "s4")
        )
        tilted = np.average(target @ weights, weights=np.exp(eta * target @ OMEGA))
        logged_value += chance * np.mean(logged @ weights)
        value += chance * (alpha * tilted + (1 - alpha) * np.mean(logged @ weights))
    assert (task.value, task.logged_value) == pytest.approx((value, logged_value))
    assert task.p.max() > 3 * task.p.min()


def test_no_tilt_and_no_routing_is_the_target_llm(task, table):
    means = table.groupby(["prompt_id", "system"])["reward_right"].mean().unstack()[["s1", "s4"]].dropna()
    same = policies.route(policies.tilt(task, OMEGA, 0.0), 1.0)
    assert same.value == pytest.approx(means["s4"].mean())
    np.testing.assert_allclose(same.pi, task.pi)


def test_the_gap_is_linear_in_alpha(task):
    tilted = policies.tilt(task, OMEGA, 1.5)
    gaps = [policies.route(tilted, alpha).value - task.logged_value for alpha in (0, 0.25, 1)]
    assert gaps == pytest.approx([0, gaps[2] / 4, tilted.value - task.logged_value])
    assert tilted.value > task.value > task.logged_value


def test_affine_weights_sum_to_one_and_may_be_negative():
    rng = np.random.default_rng(0)
    draws = np.array([rewards.affine_weights(rng, np.array([1.0, 0, 0]), 0.5) for _ in range(4000)])
    np.testing.assert_allclose(draws.sum(1), 1)
    np.testing.assert_allclose(np.cov(draws.T), 0.25 * (np.eye(3) - 1 / 3), atol=0.015)


def test_an_exchange_leaves_no_gap_and_no_copy(task):
    exchanged = policies.exchange(task)
    assert exchanged.value == pytest.approx(exchanged.logged_value)
    assert not (exchanged.mu * exchanged.pi).any()


@pytest.mark.parametrize("kind", policies.DAMAGE)
def test_damage_lowers_the_value_in_proportion(task, kind):
    half, whole = (policies.damage(task, np.random.default_rng(0), kind, s, task.rewards.min()) for s in (0.5, 1))
    assert whole.value == pytest.approx(task.rewards.min())
    assert (half.value, half.logged_value) == pytest.approx(((task.value + whole.value) / 2, task.logged_value))


def test_draws_from_every_kind_of_task_average_to_its_labels(sums):
    prior, rng = Prior([sums], PriorConfig()), np.random.default_rng(0)
    for _ in range(200):
        task = prior.sample_task(rng)
        prompts, logged, target = task.draw(rng, 4000)
        for choices, label in ((logged, task.logged_value), (target, task.value)):
            drawn = task.rewards[prompts, choices]
            assert drawn.mean() == pytest.approx(label, abs=4.5 * task.rewards.std() / 40 + 1e-9)


def test_examples_are_seeded_and_their_features_finite(sums):
    prior = Prior([sums], PriorConfig())
    for seed in range(150):
        first, again = (prior.sample_example(np.random.default_rng(seed), 8 + seed) for _ in range(2))
        assert (first.value, first.observation.weights.sum()) == (again.value, 8 + seed)
        features = featurise(first.observation, CHANNELS)
        assert all(np.isfinite(features[name]).all() for name in features if name not in ("labels", "reward_range"))


def test_a_row_of_weight_two_is_two_rows(task, first_generation):
    draws = task.draw(np.random.default_rng(0), 30)
    weighted = task.observe(draws, np.repeat([2.0, 1.0], [10, 20]))
    repeated = task.observe(np.hstack([draws, draws[:, :10]]))
    output = first_generation.model(**first_generation.processor.encode([weighted, repeated]))
    torch.testing.assert_close(output.quantiles[0], output.quantiles[1], atol=1e-4, rtol=0)


def test_held_out_prompts_and_systems_never_train(sums):
    pool = replace(sums, systems=np.array([f"s{n}" for n in range(20)]), slots=np.tile(sums.slots, (1, 4, 1)))
    train, seen, unseen = (pool.split(part) for part in ("train", "seen", "unseen"))
    assert sorted([*train.prompt_ids, *seen.prompt_ids]) == sorted(pool.prompt_ids)
    assert sorted([*train.systems, *unseen.systems]) == sorted(pool.systems)
    assert len(unseen.systems) > 0
    assert list(seen.systems) == list(train.systems)
    assert list(seen.prompt_ids) == list(unseen.prompt_ids) != []
