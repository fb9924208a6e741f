"""Seeded counts of wrong verdicts, through `Estimator.decide` and the shipped checkpoint."""

import numpy as np
import pytest
from scipy.stats import ttest_rel

N = 200
PROMPTS = [f"Question {i}?" for i in range(N)]
OLD, NEW = ([f"{side} answer {i}." for i in range(N)] for side in ("An old", "A new"))


@pytest.fixture
def decide(estimator):
    def decide(logged, rewards, seed, is_scored=True, **options):
        scores = dict(zip(OLD + NEW, [*logged, *rewards], strict=True))
        arguments = PROMPTS, OLD, logged if is_scored else None, {"new": NEW}
        return estimator.decide(
            *arguments, scorer=lambda _, response: scores[response], seed=seed, clusters=range(N), **options
        )

    return decide


@pytest.mark.parametrize("reward_range", [None, (-25, 0)])
def test_rare_large_losses_seldom_ship(decide, reward_range):
    def ships(seed):
        rng = np.random.default_rng(seed)
        logged, rewards = rng.normal([[-1], [-0.8]], 0.1, (2, N))
        rewards[rng.choice(N, 3 * N // 100, replace=False)] -= 15
        return decide(logged, rewards, seed, reward_range=reward_range).ship is not None

    assert sum(map(ships, range(20))) <= 2


@pytest.mark.slow
@pytest.mark.parametrize("pass_rate", [0.08, 0.5])
def test_a_clear_winner_is_kept_even_where_passes_are_rare(decide, pass_rate):
    pairs = (
        1.0 * (np.random.default_rng(seed).random((2, N)) < [[pass_rate], [pass_rate + 0.13]]) for seed in range(80)
    )
    winners = [pair for pair in pairs if ttest_rel(pair[1], pair[0], alternative="greater").pvalue < 0.01]
    missed = [decide(*pair, seed).ship is None for seed, pair in enumerate(winners)]
    assert len(missed) >= 40 and np.mean(missed) <= 0.03


@pytest.mark.parametrize("is_scored", [True, False])
def test_no_gain_is_called_unlikely_beside_an_interval_that_holds_a_large_one(decide, is_scored):
    ends = []
    for seed in range(8):
        logged, rewards = np.random.default_rng(seed).normal(size=(2, N))
        decision = decide(logged, rewards, seed, is_scored)
        if "most likely show no gain" in decision.advice:
            ends.append(decision.checks[0].interval[1])
    assert len(ends) >= 4 and max(ends) < 0.45
