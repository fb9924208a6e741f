"""Whatever the rows, the rewards and the scorer's failures, a decision is finite and agrees with its own figures."""

import json

import numpy as np
import pytest

REWARDS = {
    "pass or fail": lambda z: float(z > 0),
    "nearly always passed": lambda z: float(z > -2),
    "grades": lambda z: float(np.clip(round(3 + z), 1, 5)),
    "constant": lambda z: 0.0,
    "large": lambda z: 1e12 + 1e9 * z,
    "tiny": lambda z: 1e-12 * z,
    "skewed": lambda z: -float(np.exp(z)),
}


def draw_arguments(rng):
    n, repeats = int(rng.choice([2, 3, 8, 45, 90])), int(rng.choice([1, 1, 3]))
    shape, gains = REWARDS[rng.choice(list(REWARDS))], dict(zip("LabH", rng.choice([0, -1, 1.5], 4), strict=True))
    prompts = [f"Question {i}?" for i in range(n) for _ in range(repeats)]

    def reward(prompt, response):
        return shape(gains[response[0]] + np.random.default_rng([*f"{prompt}{response}".encode()]).normal())

    def responses(name, like=None):
        own = [f"{name}{rng.integers(2)}" for _ in prompts]
        return np.where(rng.random(len(own)) < rng.choice([0, 0.5, 1]), like, own).tolist() if like else own

    def known(texts):
        share = rng.choice([0, 0.05, 0.5, 1])
        return [
            reward(*cell) if cell[1] and rng.random() < share else None for cell in zip(prompts, texts, strict=True)
        ]

    logged, past, failing = responses("L"), responses("H"), rng.choice([0, 0, 0.1, 1])
    candidates = {name: responses(name, logged) for name in "ab"[: rng.integers(1, 3)]}
    for own in candidates.values():
        for row in np.flatnonzero(rng.random(len(own)) < rng.choice([0, 0.2])):
            own[row] = own[row] if row < 2 * repeats else None
    return {
        "prompts": prompts,
        "logged_responses": logged,
        "rewards": known(logged),
        "candidates": candidates,
        "candidate_rewards": {name: known(own) for name, own in candidates.items()},
        "history": {"past": (past, [reward(*cell) for cell in zip(prompts, past, strict=True)])}
        if rng.random() < 0.4
        else None,
        "scorer": lambda *cell: None if rng.random() < failing else reward(*cell),
        "budget": rng.choice([None, None, 0, 7, 40]),
        "margin": float(rng.choice([0, 0, 0.3])),
        "scope": rng.choice(["population", "prompts"]),
        "by": [prompt[-2] for prompt in prompts] if rng.random() < 0.2 else None,
        "random_subset": bool(rng.random() < 0.2),
        "stop_early": bool(rng.random() < 0.8),
    }


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(40))
def test_no_figure_contradicts_the_verdict(estimator, seed):
    arguments = draw_arguments(np.random.default_rng(seed))
    decision = estimator.decide(**arguments)
    json.dumps(decision.to_dict(), allow_nan=False)
    assert arguments["budget"] is None or decision.labels_used <= arguments["budget"]
    assert decision.settled or arguments["budget"] is not None or decision.warnings or "failed calls" in decision.advice
    for name, verdict in decision.verdicts.items():
        checks = [check for check in decision.checks if check.candidate == name]
        assert (verdict in ("better", "no worse")) == all(check.passed for check in checks)
        assert name != decision.ship or verdict in ("better", "no worse")
        if checks[0].interval and not checks[0].predicted:
            (low, high), least = checks[0].interval, -arguments["margin"] * (1 + 1e-9)
            assert low <= checks[0].difference <= high and (checks[0].verdict == "better") == (low > 0)
            assert checks[0].verdict != "worse" or high < -arguments["margin"]
            assert not checks[0].passed or low >= least
