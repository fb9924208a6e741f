import json

import numpy as np
import pandas as pd
import pytest

import pfn_ope_hf
from pfn_ope_hf import InputError, Pairwise

N = 200
PROMPTS = [f"Question {i}" for i in range(N)]
OLD = [f"old {i} is worth {i % 10}" for i in range(N)]


def responses(gain, name="new"):
    return [f"{name} {i} is worth {i * 7 % 10 + gain}" for i in range(N)]


def worth(response):
    return float(response.split()[-1])


def prefer(prompt, first, second):
    return (1 + np.sign(worth(first) - worth(second))) / 2


def win_rate(new, old=OLD):
    return np.mean([prefer("", *pair) for pair in zip(new, old, strict=True)])


@pytest.mark.parametrize(("gain", "verdict"), [(4, "better"), (-4, "worse")])
def test_a_clear_preference_takes_few_comparisons(estimator, gain, verdict):
    decision = estimator.decide(PROMPTS, OLD, None, {"new": responses(gain)}, scorer=Pairwise(prefer))
    found = decision.preferences["new"]
    assert decision.verdicts == {"new": verdict} and decision.labels_used < N / 3 and decision.labels_in_full == N
    assert found.interval[0] < win_rate(responses(gain)) < found.interval[1]
    assert found.wins + found.ties + found.losses == decision.labels_used
    assert " wins, " in str(decision) and json.dumps(decision.to_dict(), allow_nan=False)


def test_ties_count_half_and_identical_responses_are_free(estimator):
    new, asked = [*OLD[:150], *responses(0)[150:]], []
    scorer = Pairwise(lambda prompt, first, second: asked.append(first == second) or prefer(prompt, first, second))
    decision = estimator.decide(PROMPTS, OLD, None, {"new": new}, scorer=scorer, stop_early=False)
    found = decision.preferences["new"]
    assert asked == [False] * 50 and found.identical == 150 and found.ties == 10
    assert found.win_rate == pytest.approx(win_rate(new))


def test_a_judge_that_always_picks_the_second_gives_a_tie_and_is_reported(estimator):
    for seed in range(5):
        decision = estimator.decide(PROMPTS, OLD, None, {"new": responses(0)}, scorer=Pairwise(lambda *_: 0), seed=seed)
        found = decision.preferences["new"]
        assert decision.ship is None and found.first_chosen == 0 and abs(found.wins - found.losses) <= 1


def test_a_response_that_the_baseline_gave_on_another_row_is_no_tie(estimator):
    prompts, old = np.repeat(PROMPTS[:20], 2), ["worth 1", "worth 9"] * 20
    arguments = prompts, old, None, {"new": ["worth 1"] * 40}
    assert estimator.decide(*arguments, scorer=Pairwise(prefer), stop_early=False).preferences["new"].win_rate == 0.25


def test_ask_and_tell_hides_the_order(estimator):
    experiment, firsts = estimator.experiment(PROMPTS, OLD, None, {"new": responses(4)}, pairwise=True), []
    while requests := experiment.ask():
        for request in requests:
            assert request.kind == "compare"
            firsts.append(request.first.split()[0])
            experiment.tell(request, prefer(request.prompt, request.first, request.second))
    assert experiment.result().ship == "new" and abs(firsts.count("old") - firsts.count("new")) <= 1


@pytest.mark.parametrize(("unsafe", "ship"), [(0, "new"), (1, None)])
def test_it_is_one_requirement_among_others(estimator, unsafe, ship):
    scorer = {"preference": Pairwise(prefer), "safe": lambda prompt, response: not (unsafe and "new" in response)}
    arguments = PROMPTS, OLD, {"cost": [1.0] * N}, {"new": responses(4)}
    known = {"candidate_rewards": {"new": {"cost": [1.05] * N}}, "require": {"safe": 0.1, "cost": 0.1}}
    decision = estimator.decide(*arguments, scorer=scorer, **known)
    assert decision.ship == ship and [check.reward for check in decision.checks] == ["preference", "safe", "cost"]
    assert estimator.decide(*arguments, scorer=scorer, budget=25, **known).labels_used <= 25


def test_both_systems_may_be_run_on_demand_and_a_failed_run_loses(estimator):
    def new(prompt):
        if prompt.endswith("0"):
            raise ValueError
        return "worth 5"

    decision = estimator.decide(PROMPTS, lambda prompt: "worth 1", None, {"new": new}, scorer=Pairwise(prefer))
    found = decision.preferences["new"]
    assert decision.ship == "new" and decision.runs_used == 2 * (found.wins + found.losses) < N
    assert found.losses and decision.labels_used == found.wins


def test_labels_resume_and_do_not_carry_over_to_another_baseline(estimator, tmp_path):
    calls = []
    scorer = Pairwise(lambda *texts: calls.append(texts) or prefer(*texts))

    def decide(old):
        calls.clear()
        return estimator.decide(
            PROMPTS, old, None, {"new": responses(4)}, scorer=scorer, labels_file=tmp_path / "l.jsonl"
        )

    first, bought = decide(OLD), set(calls)
    assert decide(OLD).checks == first.checks and len(calls) <= 8 and set(calls) <= bought  # in the same order
    assert first.ship == "new" and decide(responses(9, "strong")).verdicts == {"new": "worse"}


def test_a_project_keeps_a_preference_with_its_pair(estimator, tmp_path):

    project, calls = pfn_ope_hf.Project(tmp_path, estimator), []
    scorer = Pairwise(lambda *texts: calls.append(texts) or prefer(*texts))
    for name, own in {"old": OLD, "good": responses(4), "best": responses(9, "best"), "bad": responses(-5)}.items():
        project.add(name, pd.DataFrame({"prompt": PROMPTS, "response": own}))
    assert project.decide(["good"], scorer=scorer, stop_early=False).ship == "good"
    calls.clear()
    assert project.decide(["good", "bad"], scorer=scorer).ship == "good" and len(calls) < 30
    assert project.decide(["best"], scorer=scorer, promote=True).ship == "best"
    assert project.decide(["good"], scorer=scorer).verdicts == {"good": "worse"}
    assert not any(system.means for system in project.summary().systems)


def test_what_is_no_verdict_is_a_failure(estimator):
    decision = estimator.decide(PROMPTS, OLD, None, {"new": responses(4)}, scorer=Pairwise(lambda *_: 2))
    assert decision.ship is None and "1 if the first response is better" in str(decision.warnings)
    with pytest.raises(InputError, match="no response to compare"):
        estimator.decide(PROMPTS, None, [1, 0] * 100, {"new": responses(4)}, scorer=Pairwise(prefer))
    with pytest.raises(InputError, match="called 'preference'"):
        estimator.decide(PROMPTS, OLD, None, {"new": responses(4)}, scorer={"quality": Pairwise(prefer)})
