import json

import numpy as np
import pytest

from pfn_ope_hf import InputError


class Scorer:
    """The example's true rewards. It keeps its calls."""

    def __init__(self, rewards):
        self.rewards, self.calls = rewards, []

    def __call__(self, prompt, response):
        self.calls.append((prompt, response))
        return self.rewards[prompt, response]


@pytest.fixture
def scorer(example, history, truth):
    systems = [(example["target_responses"], truth), (example["logged_responses"], example["rewards"])]
    rows = (zip(example["prompts"], *system, strict=True) for system in [*systems, *history.values()])
    return Scorer({(prompt, response): reward for system in rows for prompt, response, reward in system})


@pytest.fixture
def decide(estimator, example, scorer):
    good = example.pop("target_responses")

    def decide(candidates=None, **arguments):
        return estimator.decide(candidates=candidates or {"good": good}, **example | {"scorer": scorer} | arguments)

    decide.good = good
    return decide


def test_it_stops_early_on_a_clear_gain_and_says_what_it_could_have_missed(decide, scorer):
    decision = decide(budget=100)
    assert (decision.verdicts, decision.best, decision.ship) == ({"good": "better"}, "good", "good")
    assert 6 <= decision.labels_used == len(scorer.calls) == len(set(scorer.calls)) < 50
    assert decision.advice.startswith("Ship good") and "can miss a failure" in str(decision)
    assert decision.settled and all((label.round == 0) == label.is_recheck for label in decision.labels)
    assert all(0 < label.chance < 1 for label in decision.labels)
    json.dumps(decision.to_dict(), allow_nan=False)


def test_with_nothing_left_to_score_the_answer_is_exact(decide, example, scorer, truth):
    decision = decide(budget=500, stop_early=False, scope="prompts")
    estimate, logged = (
        decision.estimates["good"],
        set(zip(example["prompts"], example["logged_responses"], strict=True)),
    )
    assert [estimate.value, *estimate.interval] == pytest.approx([np.mean(truth)] * 3)
    assert set(scorer.calls) - logged == set(zip(example["prompts"], decide.good, strict=True)) - logged


def test_the_budget_is_shared_and_goes_to_the_close_race(decide, history, scorer):
    candidates = {"hot": history["hot"][0], "cool": history["cool"][0], "good": decide.good, "same": decide.good}
    decision = decide(candidates, budget=50, stop_early=False)
    assert decision.labels_used == len(scorer.calls) == len(set(scorer.calls)) == 50
    assert decision.best in ("good", "same") and sum(decision.chance_best.values()) == pytest.approx(1)
    assert decision.estimates["hot"].n_labelled < decision.estimates["good"].n_labelled


def test_the_network_alone_gives_no_verdict(decide, history):
    decision = decide(budget=0, history=history)
    assert decision.estimates["good"].prob_better > 0.95
    assert decision.verdicts == {"good": "cannot tell"} and decision.ship is None


def test_a_margin_lets_a_copy_through_on_its_rechecks(decide, example):
    copy = {"copy": example["logged_responses"]}
    assert decide(copy, budget=20).verdicts == {"copy": "cannot tell"}
    decision = decide(copy, budget=20, margin=0.05)
    assert (decision.verdicts, decision.labels_used) == ({"copy": "no worse"}, 5)


def test_a_killed_run_resumes_and_only_rechecks_what_it_bought(decide, scorer, tmp_path):
    def killed(prompt, response):
        if len(scorer.calls) == kill_at:
            raise KeyboardInterrupt
        return scorer(prompt, response)

    kill_at, run = 12, {"scorer": killed, "budget": 20, "stop_early": False, "labels_file": tmp_path / "labels.jsonl"}
    with pytest.raises(KeyboardInterrupt):
        decide(**run)
    with run["labels_file"].open("ab") as file:
        file.write(b'{"labels_version": 1, "label_')
    kill_at = None
    resumed = decide(**run)
    assert len(scorer.calls) == len(run["labels_file"].read_text().splitlines()) == 20 + 7  # the saved ones again
    assert len(set(scorer.calls)) == resumed.labels_used == 20
    assert decide(**run).estimates == resumed.estimates and len(scorer.calls) <= 35  # the torn line left no trace
    assert resumed.estimates == decide(budget=20, stop_early=False).estimates


@pytest.mark.parametrize("content", ["my notes", '{"prompt": "a"}\n', '{"labels_version": 3, "label_id": "d1-0"}\n'])
def test_another_file_is_not_taken_for_the_labels(decide, scorer, tmp_path, content):
    (tmp_path / "notes").write_text(content)
    with pytest.raises(InputError, match="line 1"):
        decide(budget=5, labels_file=tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == content and not scorer.calls


@pytest.mark.parametrize("failure", [lambda: 1 / 0, lambda: None, lambda: np.nan, lambda: "good", lambda: 7])
def test_a_scorers_failure_is_reported_and_is_no_reward(decide, scorer, failure):
    calls = []

    def flaky(prompt, response):
        calls.append(prompt)
        return failure() if len(calls) % 3 == 0 else 1

    decision = decide(budget=30, stop_early=False, scorer=flaky, reward_range=(0, 1), recheck=False)
    assert (len(calls), decision.labels_used, len(decision.labels)) == (
        30,
        30,
        20,
    ) and "for 10 response" in decision.warnings[0]
    estimate = decision.estimates["good"]
    assert estimate.value > 0.85 and estimate.interval[0] < 2 / 3  # the failures may have been the bad responses


def test_a_scorer_that_is_down_leaves_the_budget_unspent(decide):
    calls = []
    decision = decide(budget=50, scorer=lambda *texts: calls.append(texts))
    assert len(calls) == 5 and decision.ship is None and "keeps failing" in decision.advice


def test_failed_calls_count_against_a_candidate(decide):
    decision = decide({"flaky": decide.good[:20] + [None] * 100}, budget=30)
    assert decision.verdicts == {"flaky": "worse"} and decision.estimates["flaky"].value < 0.2


def test_a_sparse_log_is_labelled_too(decide, example, truth):
    sparse = example["rewards"][:6] + [None] * 114
    decision = decide(rewards=sparse, budget=60, stop_early=False)
    assert decision.labels_by_system["the log"] > 20 and decision.ship is None
    assert decide(rewards=sparse).verdicts == {"good": "better"}
    exact = decide(rewards=sparse, budget=300, stop_early=False, scope="prompts").estimates["good"]
    assert exact.difference_interval == pytest.approx([np.mean(truth) - np.mean(example["rewards"])] * 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"budget": -1}, "whole number"),
        ({"budget": 2.5}, "whole number"),
        ({"margin": -0.1}, "margin"),
        ({"scorer": "score.py"}, "Pass a function"),
        ({"level": 90}, "level"),
        ({"workers": 0}, "workers"),
        ({"timeout": 0}, "timeout"),
        ({"fields": ["a"] * 120}, "fields is no table"),
        ({"rewards": [-1] + [3, 4, 5] * 39 + [4, 4]}, "row 0: -1 stands in 1 row"),
        ({"candidates": ["a"]}, "as a dict"),
        ({"candidates": {"short": ["a"]}}, r"candidates\['short'\] has 1 rows"),
        ({"candidates": {"odd": [3] * 120}}, r"candidates\['odd'\], row 0"),
        ({"signals": {"judge": ([0] * 120, {})}}, "no scores for some candidate"),
    ],
)
def test_bad_arguments_are_refused_before_any_label(decide, scorer, change, message):
    with pytest.raises(InputError, match=message):
        decide(**{"budget": 10} | change)
    assert not scorer.calls
