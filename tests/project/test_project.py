import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from pfn_ope_hf import InputError, Project

N = 120
SKILL = {"june": 0.3, "july": 0.8, "august": 0.4, "september": 1.3}


def reward(name, i):
    return round(np.random.default_rng([i, len(name), ord(name[2])]).normal(SKILL[name], 0.3), 3)


def table(name, prompts=range(N), **columns):
    rows = pd.DataFrame({"prompt": f"Question {i}?", "response": f"{name} answers {i}."} for i in prompts)
    return rows.assign(**{column: [value(i) for i in prompts] for column, value in columns.items()})


def scored(name, prompts=range(N), column="reward", **columns):
    return table(name, prompts, **{column: lambda i: reward(name, i)}, **columns)


class Scorer:
    def __init__(self, shift=0, stop_at=None):
        self.calls, self.rows, self.shift, self.stop_at = [], [], shift, stop_at

    def __call__(self, prompt, response, row):
        if len(self.calls) == self.stop_at:
            raise KeyboardInterrupt
        self.calls.append(response)
        self.rows.append(row)
        return reward(response.split()[0], int(prompt[9:-1])) + self.shift


def bought(decision):
    return [label.response for label in decision.labels if not label.is_recheck]


@pytest.fixture
def project(tmp_path, estimator):
    return Project(tmp_path / "releases", estimator)


@pytest.mark.parametrize("first", [scored, table])
def test_a_season_keeps_its_prompts_and_buys_no_label_twice(project, estimator, first):
    project.add("june", first("june"))
    scorer, labels, ships = Scorer(), [], []
    for name in ("july", "august", "september"):
        project = Project(project.folder, estimator)
        project.add(name, table(name))
        calls = len(scorer.calls)
        decision = project.decide([name], scorer=scorer, reward_range=(-1, 2.5))
        assert (
            decision.settled and decision.estimates[name].n == N and decision.labels_used == len(scorer.calls) - calls
        )
        labels, ships = labels + bought(decision), [*ships, decision.ship]
        if decision.ship:
            project.promote(name)
    assert ships == ["july", None, "september"] and project.baseline == "september" and len(labels) == len(set(labels))
    summary = project.summary()
    assert [system.role for system in summary.systems] == ["former baseline"] * 2 + ["not shipped", "baseline"]
    assert summary.labels_spent == len(scorer.calls) < summary.labels_in_full / 2 == N * (3 + (first is table)) / 2
    for system in summary.systems:
        low, high = system.means["reward"].interval or [system.means["reward"].value] * 2
        assert low - 0.1 < SKILL[system.name] < high + 0.1


def test_a_killed_decision_goes_on_where_it_was(project):
    project.add("june", scored("june"))
    project.add("july", table("july"))
    with pytest.raises(KeyboardInterrupt):
        project.decide(["july"], scorer=(killed := Scorer(stop_at=20)))
    with next(project.folder.glob("labels/*.jsonl")).open("ab") as file:
        file.write(b'{"labels_version": 2, "lab')
    assert project.summary().labels_spent == 20
    decision = project.decide(["july"], scorer=(scorer := Scorer()))
    assert decision.ship == "july" and len(set(killed.calls) & set(scorer.calls)) == 5  # the rechecks


def test_two_runs_at_once_pay_once(project, estimator):
    project.add("june", scored("june"))
    project.add("july", table("july"))
    scorer = Scorer()
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: Project(project.folder, estimator).decide(["july"], scorer=scorer), range(2))
    assert first.checks == second.checks and len(scorer.calls) == len(set(scorer.calls)) + 5


def test_two_git_branches_both_add_and_merge(project):
    def git(*arguments):
        identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
        subprocess.run(["git", *identity, *arguments], cwd=project.folder, check=True, capture_output=True)

    def commit():
        git("add", "--all")
        git("commit", "-m", "A week")

    project.add("june", scored("june"))
    project.add("july", table("july"))
    git("init", "-b", "main")
    commit()
    for branch, name, budget in (("one", "august", 15), ("other", "september", 25)):
        git("checkout", "-b", branch, "main")
        project.add(name, table(name))
        project.decide([name], scorer=Scorer())
        project.decide(["july"], scorer=Scorer(), budget=budget)  # both write to one file of labels
        commit()
    git("merge", "one")
    assert project.systems == ["june", "july", "august", "september"] and len(project.summary().decisions) == 3
    assert project.decide(["july"], scorer=Scorer()).ship == "july"


def test_prompts_are_added_and_retired(project):
    project.add("june", scored("june", range(60)))
    project.add("july", table("july", range(10, 100)))
    project.retire([f"Question {i}?" for i in range(10)])
    decision = project.decide(["july"], scorer=Scorer())
    assert decision.checks[0].prompts == 50 and any(
        "that the baseline lacks" in warning for warning in decision.warnings
    )
    assert not any("failed_calls" in warning for warning in decision.estimates["july"].warnings)
    project.add("june", table("june", range(60, 100)))
    assert project.decide(["july"], scorer=Scorer()).checks[0].prompts == 90
    with pytest.raises(InputError, match="Nothing is retired"):
        project.retire(["Question 20?", "No such prompt"])
    assert project.summary().retired_prompts == 10


def test_a_prompt_that_a_candidate_lacks_counts_against_it(project):
    project.add("june", scored("june"))
    project.add("july", table("july", range(30)))
    assert project.decide(["july"], scorer=Scorer(), reward_range=(-2, 3)).verdicts == {"july": "worse"}
    assert project.decide(["july"], scorer=Scorer(), random_subset=True).ship == "july"


def test_a_scored_run_on_other_prompts_is_history(project):
    project.add("june", table("june"))
    project.add("august", scored("august", range(500, 600)))
    project.add("july", table("july"))
    decision = project.decide(["july"], scorer=Scorer())
    assert decision.ship == "july" and decision.checks[0].prompts == N


def test_a_later_baseline_keeps_the_reference_that_only_the_first_file_had(project):
    project.add("june", scored("june", gold=str, prompt_id=lambda i: i))
    for name in ("july", "september"):
        project.add(name, table(name, prompt_id=lambda i: i).iloc[::-1].drop(columns="prompt"))
        assert project.decide([name], scorer=(scorer := Scorer())).ship == name
        assert all(row["reference"] == str(row["id"]) for row in scorer.rows)
        project.promote(name)


def test_columns_become_rewards_when_they_are_required_and_are_never_inherited(project):
    def score(prompt, response, row):
        assert "quality" not in row
        return {"quality": reward(response.split()[0], int(prompt[9:-1]))}

    project.add("june", scored("june", column="quality", cost=lambda i: 1.0, topic=lambda i: "ab"[i % 2]))
    project.add("july", table("july", cost=lambda i: 1.05, quality=lambda i: None))
    project.add("september", table("september", cost=lambda i: 2.0))
    decision = project.decide(
        ["july", "september"], scorer=score, require={"quality": "better", "cost": 0.1}, by="topic"
    )
    assert decision.ship == "july" and decision.verdicts["september"] == "worse"
    assert decision.labels_by_system == {"july": len(bought(decision))} and len(bought(decision)) >= 30


def test_rewards_of_an_earlier_scorer_stay_set_aside(project):
    project.add("june", scored("june"))
    for name, is_noticed in (("august", True), ("july", False)):
        project.add(name, table(name))
        decision = project.decide([name], scorer=Scorer(shift=5))
        assert any("no longer gives" in warning for warning in decision.warnings) == is_noticed
        assert decision.checks[0].baseline_mean == pytest.approx(5.3, abs=0.2)


def test_a_name_takes_the_same_responses_again_and_no_others(project):
    for rows in (table("june"), table("june"), scored("june")):
        project.add("june", rows)
    assert (
        len(list(project.folder.glob("events/*"))) == 2
        and project.summary().systems[0].means["reward"].interval is None
    )
    with pytest.raises(InputError, match="under a new name"):
        project.add("june", table("july"))


def test_a_scored_file_that_comes_later_shares_the_reward_of_the_labels(project):
    for name in ("june", "july"):
        project.add(name, table(name))
    project.decide(["july"], scorer=Scorer())
    project.add("august", scored("august", column="score"))
    assert project.summary().rewards == ["reward"] and project.summary().systems[2].means["reward"].interval is None


def test_a_name_is_no_path(project, tmp_path):
    project.add("../../<b>june", table("june"))
    assert {path.name for path in tmp_path.iterdir()} == {"releases"} and project.baseline == "../../<b>june"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda project: project.decide(["may"], scorer=Scorer()), "no system 'may'"),
        (lambda project: project.decide(["june"], scorer=Scorer()), "is the baseline"),
        (lambda project: project.decide([], scorer=Scorer()), "at least one"),
        (lambda project: project.decide("july", scorer=Scorer(), by="topic"), "no column 'topic'"),
        (lambda project: project.promote("may"), "no system 'may'"),
        (lambda project: project.add("", table("july")), "cannot name"),
        (
            lambda project: project.add("may", pd.DataFrame({"prompt": ["a"]})),
            "the table of 'may': there is no response",
        ),
        (lambda project: project.add("may", 3), "Pass a path or a DataFrame"),
    ],
)
def test_mistakes_get_one_message(project, call, message):
    project.add("june", scored("june"))
    project.add("july", table("july"))
    with pytest.raises(InputError, match=message):
        call(project)
    assert project.systems == ["june", "july"]


def test_a_damaged_or_later_project_is_refused_by_name(project, tmp_path):
    project.add("june", scored("june"))
    later = shutil.copytree(project.folder, tmp_path / "later")
    (later / "project.json").write_text(json.dumps({"project_version": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        Project(later)
    next(project.folder.glob("systems/*")).write_text("<<<<<<< HEAD\n")
    with pytest.raises(InputError, match="line 1 is damaged"):
        project.add("july", table("july"))


def test_a_large_file_is_kept_in_parts(project, monkeypatch):
    monkeypatch.setattr("pfn_ope_hf.project.parts.PART_BYTES", 5000)
    project.add("june", scored("june"))
    project.add("july", table("july"))
    assert max(path.stat().st_size for path in (project.folder / "systems").iterdir()) == 5000
    decision = project.decide(["july"], scorer=Scorer())
    assert (decision.ship, decision.estimates["july"].n) == ("july", N)


def test_a_forecast_in_python_buys_nothing_and_backtests_the_scored_systems(project):
    for name, rows in {"june": scored("june"), "july": scored("july"), "september": table("september")}.items():
        project.add(name, rows)
    project.promote("july")
    found = project.forecast(["september"], reward_range=(-1, 2.5))
    assert [(week.candidate, week.baseline, week.ships) for week in found.backtest] == [("july", "june", True)]
    assert 0 < found.labels < found.labels_in_full == N and not project.summary().decisions


def test_a_notebook_shows_a_systems_name_as_text(project):
    project.add("june", scored("june"))
    project.add("<b>july", table("july"))
    for result in (project.decide(["<b>july"], scorer=Scorer()), project.rank(scorer=Scorer())):
        assert "&lt;b&gt;july" in result._repr_html_() and "<b>" not in result._repr_html_()
