"""Systems that are run on demand, and scores alone, through the command."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest

N = 200
AGENTS = """
import os

def answer(prompt, skill):
    with open("calls.txt", "a") as calls:
        print(skill, prompt, file=calls)
    if os.environ.get("KILL_AT") == str(len(open("calls.txt").readlines())):
        os.kill(os.getpid(), 9)
    return {"reward": int(prompt.split()[-1]) * 7 % 10 < skill, "cost": 0.25}

def july(prompt):
    return answer(prompt, 7)

def august(prompt):
    return answer(prompt, 10)

def texts(prompt):
    return f"it is {int(july(prompt)['reward'])}"

def score(prompt, response):
    return float(response.split()[-1])
"""
PROGRAM = """
import json, os, signal, sys
from agents import answer

with open(sys.argv[2], "w", buffering=1) as output:
    print("prompt_id,solved_by,score", file=output)
    for number, row in enumerate(map(json.loads, open(sys.argv[1]))):
        if os.environ.get("STOP_AT") == str(number):
            os.kill(os.getppid(), 9) if os.environ.get("KILLS") else None
            sys.exit(3)
        if int(row["prompt_id"]) % 10 >= int(os.environ.get("SKIPS", 0)):
            print(row["prompt_id"], "me", int(answer(row["prompt"], 7)["reward"]), sep=",", file=output)
"""
JULY = "--run", "july", "function=agents.py:july"
BY_COMMAND = "--run", "july", f"command={sys.executable} program.py {{prompts}} {{output}}"
JUNE = pd.DataFrame(
    {"prompt_id": i, "prompt": f"$(touch hacked); {i}", "reward": int(i * 7 % 10 < 4)} for i in range(N)
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("agents.py").write_text(AGENTS)
    Path("program.py").write_text(PROGRAM)
    JUNE.to_csv("june.csv", index=False)


def calls():
    return Path("calls.txt").read_text().splitlines()


def test_a_function_is_decided_in_every_output_and_its_runs_are_a_history(run):
    done = run("decide", "june.csv", *JULY, "--report", "page.html", "--summary", "summary.md", "--repeats", 2)
    assert done.code == 0 and f"{len(calls())} runs were made, where a full evaluation would take 400" in done.out
    for text in (" ".join(done.out.split()), Path("page.html").read_text(), Path("summary.md").read_text()):
        assert "\ue000" not in text and f"The cost was {len(calls()) / 4:.2f}" in text and "are flaky" in text
    found = run(
        "decide", "june.csv", "--history", "june.runs.jsonl", "--run", "b", "function=agents.py:august", "--json"
    )
    assert found.code == 0 and found.json["history"][0]["prompts"] > 20


def test_a_kill_loses_only_the_run_in_flight(start):
    assert start("decide", "june.csv", *JULY, KILL_AT="23")().code == -9
    assert start("decide", "june.csv", *JULY)().code == 0 and len(calls()) == len(set(calls())) + 1


def test_raters_score_the_runs_on_a_sheet(run):
    while (
        done := run("decide", "june.csv", "--sheet", "s.csv", "--run", "july", "function=agents.py:texts")
    ).code == 4:
        sheet = pd.read_csv("s.csv")
        sheet.assign(reward=sheet["response"].str[-1]).to_csv("s.csv", index=False)
    assert done.code == 0 and len(calls()) == len(set(calls())) < N


def test_a_command_gets_its_prompts_in_a_file_and_what_it_leaves_out_has_failed(run, monkeypatch):
    assert run("decide", "june.csv", *BY_COMMAND).code == 0 and not Path("hacked").exists()
    assert not list(Path().glob(".pfn-ope-round*")) and len(calls()) < N / 2
    monkeypatch.setenv("SKIPS", "5")
    found = run("decide", "june.csv", *BY_COMMAND, "version=2", "--spend-all", "--json").json["decision"]
    assert found["checks"][0]["candidate_mean"] == pytest.approx(0.4)


@pytest.mark.parametrize(("kills", "code"), [("", 2), ("yes", -9)])
def test_what_a_command_wrote_before_it_stopped_is_not_run_again(start, kills, code):
    done = start("decide", "june.csv", *BY_COMMAND, STOP_AT="9", KILLS=kills)()
    assert done.code == code and (kills or "ended with the code 3" in done.err) and len(calls()) == 9
    assert start("decide", "june.csv", *BY_COMMAND)().code == 0 and len(calls()) == len(set(calls()))


def test_a_project_completes_its_winner_unless_told_not_to_and_shows_the_bill(run):
    run("project", "add", "releases", "june.csv")
    dry = run("decide", "--project", "releases", *JULY, "--dry-run", "--run-cost", 0.25)
    assert "at most: 200 runs, for 50.00" in dry.out and not Path("calls.txt").exists()
    assert run("decide", "--project", "releases", *JULY, "--promote", "--keep-partial").code == 0 and len(calls()) < N
    august = "decide", "--project", "releases", "--run", "august", "function=agents.py:august", "--promote"
    assert "--run-baseline" in (refused := run(*august)).err and refused.code == 2
    assert run(*august, "--run-baseline", "function=agents.py:july").code == 0
    assert sum(call.startswith("10 ") for call in calls()) == N and len(calls()) == len(set(calls()))
    shown = run("project", "show", "releases", "--report", "page.html").out
    assert f"{len(calls())} runs were made" in shown and f"They cost {len(calls()) / 4:.2f}" in " ".join(shown.split())


def test_a_data_set_of_questions_and_answers_is_run_on_both_sides(run):
    JUNE[["prompt"]].rename(columns={"prompt": "question"}).assign(answer="yes").to_csv("set.csv", index=False)
    found = run("decide", "set.csv", "--run-baseline", JULY[2], "--run", "b", "function=agents.py:august", "--json")
    assert found.code == 0 and found.json["decision"]["runs_in_full"] == 2 * N


@pytest.mark.parametrize(
    "spelling",
    [
        lambda rows: rows.drop(columns="prompt"),
        lambda rows: rows.assign(response=""),
        lambda rows: rows.assign(response=None, topic="maths", released="2026-01-01"),
        lambda rows: pd.concat([rows, pd.DataFrame([{"prompt_id": "Total", "reward": 80}])]).drop(columns="prompt"),
    ],
)
@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_two_files_of_scores_alone_are_decided_with_no_scorer(run, embedded, spelling, suffix):
    for name, rows in (("old", JUNE), ("new", JUNE.assign(reward=JUNE["reward"] | (JUNE["prompt_id"] % 10 == 1)))):
        rows = spelling(rows)
        Path(name + suffix).write_text(
            rows.to_csv(index=False) if suffix == ".csv" else rows.to_json(orient="records", lines=True)
        )
    found = run("decide", f"old{suffix}", f"new{suffix}", "--json").json["decision"]
    assert found["ship"] == "new" and found["checks"][0]["difference"] == pytest.approx(0.1) and not embedded
    assert "\\ue000" not in json.dumps(run("validate", f"old{suffix}", f"new{suffix}", "--json").json)
    assert run("estimate", f"old{suffix}", f"new{suffix}").code == 2


def test_a_column_that_may_be_the_response_is_asked_about(run):
    JUNE.assign(said=[f"I think it is {i}" for i in range(N)]).to_csv("june.csv", index=False)
    assert "--response-column" in run("decide", "june.csv", *JULY).err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--run", "july"], "how to run it"),
        ([*JULY, "july.csv"], "Name any files before --run"),
        ([*JULY, "model=x"], "takes no 'model'"),
        (["--run", "july", "server=http://127.0.0.1:9/v1"], "needs model="),
        (["--run", "july", "command=python program.py"], "{prompts}"),
        (["--run", "july", "function=agents.py:texts"], "there is no scorer"),
        ([*JULY, *JULY], "twice"),
        (["june.csv", "--repeats", 2], "--run"),
    ],
)
def test_a_wrong_setting_is_one_clear_error(run, words, message):
    done = run("decide", "june.csv", *words)
    assert done.code == 2 and message in done.err
