"""Seeded runs of the mishaps that benchmarks/mishaps.py counts, on made-up texts."""

import mishaps
import pandas as pd
import pytest

TEXTS = pd.DataFrame(
    {"prompt": f"Question {i}, on topic {i % 31}?", "old": f"The answer to {i} is {i % 17}.", "new": f"{i}: {i % 13}."}
    for i in range(mishaps.PROMPTS)
)
AT_THE_LEVEL = [  # the systems are equal, or a noisy scorer has moved, so a few runs must err
    mishaps.kinder_and_noisy,
    mishaps.a_little_kinder_and_noisy,
    mishaps.repeated_texts_with_noise,
    mishaps.small_change_with_noise,
    mishaps.small_change_with_flips,
]
SIMULATED = [  # many more times, in tests/experiment
    mishaps.new_zeros,
    mishaps.templates,
    mishaps.rare_large_losses,
    mishaps.rare_large_losses_in_a_range,
]


def mistakes(mishap, runs):
    return sum(getattr(one, mishaps.MISHAPS[mishap][1]) for one in mishaps.trials(mishap, TEXTS, range(runs)))


@pytest.mark.parametrize(
    "mishap", [one for one in mishaps.MISHAPS if one not in AT_THE_LEVEL + SIMULATED], ids=lambda f: f.__name__
)
def test_a_worse_candidate_is_not_shipped(mishap):
    assert mistakes(mishap, runs=3) == 0


@pytest.mark.slow
@pytest.mark.parametrize("mishap", AT_THE_LEVEL, ids=lambda f: f.__name__)
def test_a_noisy_scorer_keeps_the_level(mishap):
    assert mistakes(mishap, runs=12) <= 3  # which a true rate of 10% passes in 97% of draws


@pytest.mark.parametrize("control", mishaps.CONTROLS, ids=lambda f: f.__name__)
def test_a_better_candidate_is_shipped(control):
    assert all(one.ships for one in mishaps.trials(control, TEXTS, range(3)))


def test_a_changed_scorer_still_finds_a_better_candidate():
    def rescaled(trial):
        scores = trial.graded(1.0)
        trial.log["reward"] = scores[0] / 10
        return trial.decide(scores)

    assert all(one.ships for one in mishaps.trials(rescaled, TEXTS, range(3)))
