import json

import numpy as np
import pandas as pd
import pytest

import pfn_ope_hf
from pfn_ope_hf import InputError

N, SKILLS = 120, {"c": 0.5, "a": 0.9, "e": 0.1, "b": 0.7, "d": 0.3}
PROMPTS = [f"Question {i}" for i in range(N)]
REWARDS = {name: np.random.default_rng(ord(name)).random(N) < skill for name, skill in SKILLS.items()}
SYSTEMS = {name: [f"{name} {i}" for i in range(N)] for name in SKILLS}


def score(prompt, response):
    name, row = response.split()
    return REWARDS[name][int(row)]


def test_the_best_is_found_early_and_its_rivals_get_most_labels(estimator):
    ranking = estimator.rank(PROMPTS, SYSTEMS, scorer=score)
    frame = ranking.to_frame().set_index("system")
    assert ranking.best == "a" and ranking.settled and ranking.labels_used < ranking.labels_in_full / 2 == 300
    assert frame.labels["a"] > frame.labels["e"] and frame.labels.sum() == ranking.labels_used
    assert frame.low["a"] < REWARDS["a"].mean() < frame.high["a"] and frame.chance_best.sum() == pytest.approx(1)
    assert "e" not in frame.not_told_apart["a"] and json.dumps(ranking.to_dict(), allow_nan=False)


@pytest.mark.parametrize(("top", "wanted"), [(2, 2), (None, 5)])
def test_the_top_two_and_the_whole_order(estimator, top, wanted):
    ranking = estimator.rank(PROMPTS, SYSTEMS, scorer=score, top=top)
    assert sorted(ranking.order[:wanted]) == list("abcde")[:wanted] and (top or ranking.order == list("abcde"))


def test_with_everything_scored_the_means_are_exact(estimator):
    ranking = estimator.rank(PROMPTS, SYSTEMS, scorer=score, stop_early=False, scope="prompts", minimise="reward")
    assert ranking.order == list("edcba") and ranking.labels_used == 5 * N
    for entry in ranking.entries:
        assert (entry.mean, *entry.interval) == pytest.approx([REWARDS[entry.system].mean()] * 3)


@pytest.mark.parametrize("budget", [0, 3, 40])
def test_the_budget_holds_and_the_order_of_the_systems_changes_nothing(estimator, budget):
    ranking, turned = (
        estimator.rank(PROMPTS, dict(items), scorer=score, budget=budget)
        for items in (SYSTEMS.items(), reversed(SYSTEMS.items()))
    )
    assert ranking.labels_used == budget and not ranking.settled and ranking.order == turned.order


def test_the_luckiest_of_equal_systems_is_not_flattered(estimator):
    """Its labels' own mean is about 0.2 too high."""
    flattery, holds = [], []
    for seed in range(12):
        rewards = np.random.default_rng(seed).random((12, N)) < 0.5
        systems = {
            str(place): lambda prompt, own=own: {"reward": own[int(prompt)]} for place, own in enumerate(rewards)
        }
        best = estimator.rank(list(map(str, range(N))), systems, budget=96, seed=seed, scope="prompts").entries[0]
        truth = rewards[int(best.system)].mean()
        flattery.append(best.mean - truth), holds.append(best.interval[0] <= truth <= best.interval[1])
    assert np.mean(flattery) < 0.1 and sum(holds) >= 9


def test_failed_calls_count_against_any_system_and_identical_responses_share_a_label(estimator):
    flaky, calls = [None if i % 2 else text for i, text in enumerate(SYSTEMS["a"])], []
    systems = {"flaky": flaky, "b": SYSTEMS["b"], "copy": SYSTEMS["b"]}
    ranking = estimator.rank(PROMPTS, systems, scorer=lambda *texts: calls.append(texts) or score(*texts))
    assert ranking.order[-1] == "flaky" and "50.0% of the calls" in str(ranking) and len(set(calls)) == len(calls)
    assert ranking.entries[0].not_told_apart[0] == ranking.order[1] and ranking.labels_used < 2 * N


def test_systems_are_run_on_demand_and_a_second_try_pays_for_nothing(estimator, tmp_path):
    def agent(name):
        return lambda prompt: f"{name} {prompt.split()[-1]}"

    systems = {"a": agent("a"), "e": agent("e"), "d": SYSTEMS["d"]}
    first = estimator.rank(PROMPTS, systems, scorer=score, labels_file=tmp_path / "labels.jsonl")
    runs = (tmp_path / "labels.runs.jsonl").read_text()
    again = estimator.rank(PROMPTS, systems, scorer=score, labels_file=tmp_path / "labels.jsonl")
    assert first.best == "a" and first.runs_used < N < first.runs_in_full and again.entries == first.entries
    assert (tmp_path / "labels.runs.jsonl").read_text() == runs


def test_known_rewards_and_a_history_are_used(estimator):
    history, systems = {"c": (SYSTEMS["c"], REWARDS["c"])}, {name: SYSTEMS[name] for name in "abe"}
    ranking = estimator.rank(PROMPTS, systems, scorer=score, rewards={"a": REWARDS["a"]}, history=history)
    assert ranking.order == list("abe") and ranking.entries[0].labels == 0


def test_a_projects_ranking_leaves_its_labels_for_a_decision(estimator, tmp_path):
    project, calls = pfn_ope_hf.Project(tmp_path, estimator), []

    def counted(*texts):
        calls.append(texts)
        return score(*texts)

    for name, own in SYSTEMS.items():
        project.add(name, pd.DataFrame({"prompt": PROMPTS, "response": own}))
    assert project.rank(["a", "e"], scorer=counted).order == ["a", "e"]
    assert project.rank(scorer=counted, stop_early=False).order == list("abcde")
    calls.clear()
    assert project.decide(["a"], scorer=counted).ship == "a" and len(calls) < 20


def test_bad_arguments_are_named(estimator):
    with pytest.raises(InputError, match="Pass 2 to"):
        estimator.rank(PROMPTS, {"a": SYSTEMS["a"]}, scorer=score)
    with pytest.raises(InputError, match="top is 0"):
        estimator.rank(PROMPTS, SYSTEMS, scorer=score, top=0)
    with pytest.raises(InputError, match="use decide"):
        estimator.rank(PROMPTS, SYSTEMS, scorer=pfn_ope_hf.Pairwise(score))
