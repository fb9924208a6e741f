import shutil
from pathlib import Path

import pandas as pd
import pytest

from pfn_ope_hf.cli.demo import EXAMPLE
from pfn_ope_hf.example.scorer import score

DECIDE = "decide", "--project", "releases", "--scorer", "scorer.py:score"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "example"))
    for name, rows in pd.read_json("history.jsonl", lines=True, dtype=False).groupby("system"):
        rows[["prompt", "response"]].to_csv(f"{name}.csv", index=False)


def test_a_season_from_no_scores_with_two_commands(run):
    assert "as the baseline" in run("project", "add", "releases", "hot.csv").err
    codes = [run(*DECIDE, name, "--promote").code for name in ("candidate.jsonl", "small-sampled.csv")]
    shown = run("project", "show", "releases", "--json").json
    assert codes == [0, 1] and shown["baseline"] == "candidate" and shown["labels_spent"] < shown["labels_in_full"] / 2
    assert "saved" in run("project", "show", "releases").out
    assert run("project", "promote", "releases", "hot").out == "hot is the baseline.\n"
    assert run("project", "retire", "releases", pd.read_csv("hot.csv")["prompt"][0]).out.startswith("1 prompt")


def test_a_dry_run_buys_nothing_and_backtests(run):
    run("project", "add", "releases", "history.jsonl", "logged.jsonl")
    done = run("decide", "--project", "releases", "candidate.jsonl", "--dry-run")
    assert done.code == 0 and "Expect about" in done.out and "Backtest: your 4 past" in done.out
    found = run("decide", "logged.jsonl", "candidate.jsonl", "--history", "history.jsonl", "--dry-run", "--json").json
    assert len(found["backtest"]) == 4 and found["labels_range"][0] <= found["labels"] < found["labels_in_full"]
    assert not [*Path().glob("*labels*"), *Path("releases").glob("labels/*")]


def test_files_without_scores_need_no_project_and_no_budget(run):
    done = run("decide", "hot.csv", "candidate.jsonl", "--scorer", "scorer.py:score", "--json")
    assert done.code == 0 and done.json["decision"]["budget"] is None and "missing_rewards" in done.json["warnings"][0]


def test_requirements_on_the_command_line(run):
    Path("both.py").write_text(
        "from pfn_ope_hf.example.scorer import score\n"
        "def both(p, r):\n    return {'Right': score(p, r), 'short': len(r) < 500}"
    )
    pd.read_json("candidate.jsonl", lines=True, dtype=False).to_csv("good.csv", index=False)
    for name, cost in (("hot", 2.0), ("good", 2.05)):
        pd.read_csv(f"{name}.csv", keep_default_na=False).assign(Cost=cost).to_csv(f"{name}.csv", index=False)
    command = (
        "decide",
        "hot.csv",
        "good.csv",
        "--scorer",
        "both.py:both",
        "--require",
        "right",
        "--require",
        "short=0.2",
        "--maximise",
        "short",
    )
    done = run(*command, "--require", "cost=0.1")
    assert done.code == 0 and "Cost may rise by at most 0.1" in done.out and "meets every requirement" in done.out
    assert run(*command, "--require", "cost=0.01").code == 1


def test_people_rate_two_rewards_of_a_project_on_one_sheet(run):
    run("project", "add", "releases", "hot.csv", "candidate.jsonl")
    command = (
        *DECIDE[:3],
        "candidate",
        "--sheet",
        "sheet.csv",
        "--require",
        "right",
        "--require",
        "polite=0.2",
        "--promote",
    )
    rows = []
    while (done := run(*command, "--report", "out.html")).code == 4:
        sheet = pd.read_csv("sheet.csv", keep_default_na=False)
        sheet.assign(right=list(map(score, sheet["prompt"], sheet["response"])), polite="yes").to_csv(
            "sheet.csv", index=False
        )
        rows += list(sheet["label_id"])
    assert done.code == 0 and len(rows) == len(set(rows)) and "candidate is now the baseline" in done.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("project", "show", "elsewhere"), "is no project"),
        (("project", "add", "elsewhere", "absent.csv"), "no such file"),
        ((*DECIDE, "absent.csv"), "no system 'absent.csv'"),
        ((*DECIDE, "cool.csv", "--history", "history.jsonl"), "Leave out --history"),
        (("decide", "logged.jsonl", "cool.csv"), "name the scorer"),
        (("decide", "logged.jsonl", "cool.csv", "--dry-run", "--promote"), "Pass --project"),
        (("decide", "logged.jsonl", "cool.csv", "--dry-run", "--require", "reward=-1"), "minus sign"),
    ],
)
def test_mistakes_get_one_message(run, arguments, message):
    run("project", "add", "releases", "logged.jsonl")
    done = run(*arguments)
    assert done.code == 2 and message in done.err and not Path("elsewhere").exists()
