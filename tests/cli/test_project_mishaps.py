"""A project keeps its word, whatever happens to it from week to week."""

import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pfn_ope_hf import InputError, Project

N = 200
DECIDE = "decide", "--project", "releases", "--scorer", "scorer.py:score", "--json"
SCORER = "def score(prompt, response):\n    return float(response.split()[-1])\n"


def score(prompt, response):
    return float(response.split()[-1])


def system(name, scores, is_scored=False, **columns):
    rows = pd.DataFrame({"prompt": f"Case {i}?", "response": f"{name} on {i}: {own}"} for i, own in enumerate(scores))
    return rows.assign(**columns, **({"reward": list(scores)} if is_scored else {}))


def passes(rate, seed=0, n=N):
    return (np.random.default_rng([seed, int(1000 * rate)]).permutation(n) < rate * n).astype(int).tolist()


def warned(found, words):
    return any(words in warning for warning in found.warnings)


@pytest.fixture
def project(tmp_path, monkeypatch, estimator):
    monkeypatch.chdir(tmp_path)
    Path("scorer.py").write_text(SCORER)
    return Project("releases", estimator)


@pytest.fixture
def two_winners(project):
    for name, rate in (("june", 0.5), ("best", 0.95), ("fair", 0.7)):
        project.add(name, system(name, passes(rate), is_scored=name == "june"))
    return project


def merge(branch, into="releases"):
    """As git does, since files are only added."""
    shutil.copytree(branch, into, dirs_exist_ok=True)


@pytest.mark.parametrize("order", [("best", "fair"), ("fair", "best")])
def test_of_two_branches_promotions_the_larger_gain_holds_whatever_the_clocks_say(two_winners, estimator, order):
    for name in order:
        branch = Project(shutil.copytree("releases", name), estimator)
        branch.promote(branch.decide([name], scorer=score).ship)
    for name in order:
        merge(name)
    assert two_winners.baseline == "best" and warned(two_winners.summary(), "'fair' was promoted on another")
    assert two_winners.decide(["fair"], scorer=score).ship is None and not two_winners.summary().warnings


def test_two_promotions_at_once_end_with_the_better(two_winners, start):
    with ThreadPoolExecutor() as pool:
        done = list(pool.map(lambda wait: wait(), [start(*DECIDE, name, "--promote") for name in ("best", "fair")]))
    assert done[0].code == 0 and two_winners.baseline == "best"


def test_a_win_over_an_earlier_baseline_promotes_only_by_force(two_winners):
    for winner in [two_winners.decide([name], scorer=score).ship for name in ("best", "fair")][:1]:
        two_winners.promote(winner)
    with pytest.raises(InputError, match="'fair' beat 'june', but the baseline is now 'best'"):
        two_winners.promote("fair")
    two_winners.promote("fair", force=True)
    two_winners.promote("best")  # a rollback
    assert two_winners.baseline == "best"


@pytest.mark.parametrize("candidate_has", ["no references", "the old ones", "the new ones"])
def test_corrected_references_hold_for_every_system(project, candidate_has):
    def graded(prompt, response, row):
        return float(response.split()[-1] == row["reference"])

    right = ["yes"] * N
    wrong = ["no" if i % 4 == 0 else "yes" for i in range(N)]
    june, july = ([["no", "yes"][own] for own in passes(rate)] for rate in (0.9, 0.8))
    project.add("june", system("june", june, reference=wrong, reward=np.equal(june, wrong) * 1.0))
    own = {"no references": {}, "the old ones": {"reference": wrong}, "the new ones": {"reference": right}}
    project.add("july", system("july", july, **own[candidate_has]))
    if candidate_has == "the new ones":
        with pytest.raises(InputError, match="both must be graded on the same"):
            project.decide(["july"], scorer=graded)
    project.add("june", system("june", june, reference=right))
    (check,) = project.decide(["july"], scorer=graded, stop_early=False).checks
    assert (check.baseline_mean, check.candidate_mean) == pytest.approx((0.9, 0.8))
    project.promote("july")
    project.add("august", system("august", june))
    (check,) = project.decide(["august"], scorer=graded, stop_early=False).checks
    assert (check.baseline_mean, check.candidate_mean) == pytest.approx((0.8, 0.9))


def test_unscored_prompts_count_against_a_candidate_that_lacks_them_and_stay_after_a_promotion(project):
    scores = passes(0.73, n=N + 100)
    project.add("june", system("june", scores[:N], is_scored=True))
    project.add("june", system("june", scores))
    project.add("july", system("july", passes(0.8)))
    assert project.decide(["july"], scorer=score).checks[0].difference < 0
    project.promote("july")
    project.add("august", system("august", passes(0.9)))
    decision = project.decide(["august"], scorer=score)
    assert decision.ship is None and decision.checks[0].prompts == N + 100 and warned(decision, "stands in there")


def test_tolerated_losses_do_not_add_up(project):
    noise = np.random.default_rng(0).normal(0, [[0.2], *[[0.02]] * 6], (7, N))
    project.add("week 0", system("week 0", (0.5 + noise[0]).round(3), is_scored=True))
    for week in range(1, 7):
        project.add(f"week {week}", system(f"week {week}", (0.5 + noise[0] + noise[week] - 0.02 * week).round(3)))
        if (decision := project.decide([f"week {week}"], scorer=score, margin=0.05)).ship:
            project.promote(decision.ship)
        assert (week == 3) == ("from which tolerated losses are counted" in decision.advice) or week == 4
    assert project.baseline == "week 2"
    project.add("better", system("better", (0.55 + noise[0] + noise[6]).round(3)))
    decision = project.decide(["better"], scorer=score, margin=0.05)
    assert decision.ship == "better" and [check.against for check in decision.checks] == [None, "week 0"]
    project.promote("better")
    assert [check.against for check in project.decide(["week 1"], scorer=score, margin=0.1).checks] == [None]


def test_raters_finish_a_decision_that_has_two_stages(project, run):
    for name, rate in (("june", 0.6), ("july", 0.6), ("august", 0.9)):
        project.add(name, system(name, passes(rate, n=80), is_scored=name != "august"))
    project.promote(project.decide(["july"], scorer=score, margin=0.2).ship)
    rated = []
    while (done := run(*DECIDE[:3], "august", "--sheet", "sheet.csv", "--margin", 0.05, "--json")).code == 4:
        sheet = pd.read_csv("sheet.csv")
        sheet.assign(reward=sheet["response"].str[-1]).to_csv("sheet.csv", index=False)
        rated += list(sheet["label_id"])
    assert done.code == 0 and done.json["decision"]["checks"][-1]["against"] == "june"
    assert len(rated) == done.json["decision"]["labels_used"] < 2 * 80


def test_a_rewards_direction_and_range_are_kept(project):
    project.add("june", system("june", np.arange(N) % 5 + 3, is_scored=True))
    project.add("july", system("july", np.arange(N) % 5))
    project.add("august", system("august", np.arange(N) % 5 + 5))
    project.decide(["july"], scorer=score, minimise="reward", reward_range=(0, 10))
    assert project.decide(["august"], scorer=score).verdicts == {"august": "worse"}
    project.add("september", system("september", np.arange(N) % 3))
    decision = project.decide(["september"], scorer=score)
    assert decision.ship == "september" and decision.labels_used < 60  # without the range it takes 100


def test_a_scorer_that_was_edited_to_be_kinder_ships_no_worse_candidate(project, run):
    project.add("june", system("june", passes(0.5, n=300), is_scored=True))
    project.add("may", system("may", passes(0.3, n=300)))
    run(*DECIDE, "may")
    Path("scorer.py").write_text("import zlib\n" + SCORER[:-1] + " or float(zlib.crc32(response.encode()) % 4 == 0)")
    shipped = 0
    for seed in range(8):
        folder = shutil.copytree("releases", f"copy-{seed}")
        system(f"july {seed}", passes(0.47, seed, 300)).to_csv("july.csv", index=False)
        shipped += run("decide", "--project", folder, *DECIDE[3:], "july.csv", "--seed", seed).code == 0
    assert shipped <= 1


@pytest.mark.parametrize("fault", ["zeros", "another scale"])
@pytest.mark.parametrize("next_candidate", ["july", "august"])
def test_scores_count_again_once_the_scorer_is_mended(project, fault, next_candidate):
    def broken(prompt, response):
        is_lost = zlib.crc32(response.encode()) % 5 < 2
        return score(prompt, response) * (not is_lost) if fault == "zeros" else 1 + 4 * score(prompt, response)

    for name, rate in (("june", 0.8), ("july", 0.5), ("august", 0.5)):
        project.add(name, system(name, passes(rate), is_scored=name == "june"))
    last = next(seed for seed in range(5) if warned(project.decide(["july"], scorer=broken, seed=seed), "no longer"))
    assert warned(project.summary(), "counts again") and project.summary().systems[0].means["reward"].interval
    decision = project.decide([next_candidate], scorer=score, seed=last)
    assert decision.checks[0].baseline_mean == pytest.approx(0.8) and "june" not in decision.labels_by_system
    assert not project.summary().warnings and project.summary().systems[0].means["reward"].interval is None
    (check,) = project.decide(["july"], scorer=score, stop_early=False, seed=9).checks
    assert (check.baseline_mean, check.candidate_mean) == pytest.approx((0.8, 0.5))  # no broken label counts


def test_labels_in_a_file_count_again_once_the_scorer_is_mended(estimator, tmp_path):
    old, new = system("old", passes(0.5), is_scored=True), system("new", passes(0.8))
    columns, calls = (old["prompt"], old["response"], old["reward"], {"new": new["response"]}), []

    def decide(change):
        def scorer(prompt, response):
            calls.append(response)
            return change(score(prompt, response))

        return estimator.decide(*columns, scorer=scorer, labels_file=tmp_path / "labels.jsonl")

    first = decide(float)
    assert decide(lambda reward: 0).fault
    calls.clear()
    assert decide(float).checks == first.checks and len(calls) < 25 < first.labels_used


def test_an_unchanged_noisy_scorer_keeps_its_labels_from_run_to_run(estimator, tmp_path):
    rng, kept = np.random.default_rng(0), 0

    def noisy(prompt, response):
        return score(prompt, response) + rng.normal(0, 0.7)

    for run in range(6):
        old, new = (system(name, rng.normal(mean, 1, N).round(2)) for name, mean in (("old", 0), ("new", 0.3)))
        rewards = [noisy("", response) for response in old["response"]]
        columns = old["prompt"], old["response"], rewards, {"new": new["response"]}
        for _ in range(5):
            estimator.decide(*columns, scorer=noisy, labels_file=tmp_path / f"{run}.jsonl")
        kept += not (tmp_path / f"{run}.superseded.jsonl").exists()
    assert kept == 6


@pytest.mark.parametrize("edit", [lambda text: text + "# a comment", lambda text: text.replace("\n", "\r\n")])
def test_labels_outlast_an_edit_that_changes_no_score(project, run, edit):
    for name, rate in (("june", 0.5), ("july", 0.8), ("august", 0.6)):
        project.add(name, system(name, passes(rate)))
    run(*DECIDE, "july", "--promote", "--spend-all")
    Path("scorer.py").write_bytes(edit(SCORER).encode())
    for seed, most_rechecks in enumerate((18, 8)):
        found = run(*DECIDE, "august", "--seed", seed).json
        decision = found["decision"]
        assert decision["labels_by_system"].keys() == {"august"} and not found["warnings"]
        assert decision["labels_used"] - decision["labels_by_system"]["august"] <= most_rechecks


def test_the_rewards_that_were_added_last_count(project):
    first, second = (system("june", passes(0.5)).assign(reward=passes(rate)) for rate in (0.5, 0.9))
    for rows in (first, second, first):
        project.add("june", rows)
    project.add("july", system("july", passes(0.8)))
    assert project.summary().systems[0].means["reward"].value == 0.5
    assert project.decide(["july"], scorer=score, recheck=False).checks[0].baseline_mean == pytest.approx(0.5)


def test_lost_labels_are_reported_and_are_no_savings(two_winners):
    decision = two_winners.decide(["best"], scorer=score)
    shutil.rmtree("releases/labels")
    summary = two_winners.summary()
    assert summary.labels_spent == decision.labels_used and warned(summary, ".gitignore")
    assert warned(two_winners.decide(["fair"], scorer=score), ".gitignore")


def test_a_torn_line_and_a_name_that_two_branches_took_block_nothing_else(two_winners, estimator):
    two_winners.decide(["best"], scorer=score, budget=20)
    (file,) = Path("releases/labels").glob("*.jsonl")
    lines = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(b"".join([*lines[:7], lines[7][:50], b"\n", lines[8][:30], *lines[9:]]))
    branch = Project(shutil.copytree("releases", "branch"), estimator)
    two_winners.add("new", system("one", passes(0.4), is_scored=True))
    branch.add("new", system("other", passes(0.4), is_scored=True))
    merge("branch")
    decision = two_winners.decide(["best"], scorer=score)
    assert decision.ship == "best" and warned(decision, "two branches gave the name 'new'")
    two_winners.add("later", system("later", passes(0.9)))
    with pytest.raises(InputError, match="two branches gave one name"):
        two_winners.decide(["new"], scorer=score)


@pytest.mark.parametrize("name", ["https://host//model", "./july", "org/model/"])
def test_a_name_that_looks_like_a_path_is_decided(project, run, name):
    project.add("june", system("june", passes(0.4), is_scored=True))
    project.add(name, system("july", passes(0.9)))
    assert run(*DECIDE, name, "--promote").code == 0 and project.baseline == name
    with pytest.raises(InputError, match="cannot tell the name"):
        project.add(str(Path(name)), system("august", passes(0.9)))


def test_decide_and_show_agree_on_what_scoring_everything_takes(project):
    for name, rate in (("june", 0.5), ("july", 0.8), ("august", 0.6)):
        project.add(name, system(name, passes(rate)))
    in_full = [project.decide([name], scorer=score).labels_in_full for name in ("july", "august")]
    assert in_full == [one.labels_in_full for one in project.summary().decisions] == [2 * N, N]


def test_a_projects_experiment_records_its_decision_once(two_winners):
    experiment = two_winners.experiment(["best"])
    assert not experiment.result().settled and not two_winners.summary().decisions
    while requests := experiment.ask():
        for request in requests:
            experiment.tell(request, score(request.prompt, request.response))
    two_winners.promote(experiment.result().ship)
    assert two_winners.baseline == "best" and len(list(Path("releases/events").glob("*-decision-*"))) == 1
    assert two_winners.summary().labels_spent == experiment.result().labels_used
