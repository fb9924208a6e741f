import json
import re
import shlex
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pfn_ope_hf.cli.demo import EXAMPLE

RECIPES = Path(__file__).parents[2] / "docs" / "recipes.md"
SCORER = r"""
import os, re, signal

def score(prompt, response):
    print("scoring")
    with open("calls.txt", "a+") as calls:
        calls.seek(0)
        if len(calls.readlines()) == int(os.environ.get("KILL_AT", -1)):
            os.kill(os.getpid(), signal.SIGKILL)
        calls.write(repr((prompt, response)) + "\n")
    right = eval(prompt[len("What is ") : -1].replace("times", "*"))
    return int(re.findall(r"\d+", response)[-1:] == [str(right)])

def errors(prompt, response):
    return 1 - score(prompt, response)
"""


def score(prompt, response):
    a, operation, b = prompt[len("What is ") : -1].split()
    right = {"+": int(a) + int(b), "-": int(a) - int(b), "times": int(a) * int(b)}[operation]
    return int(re.findall(r"\d+", response)[-1:] == [str(right)])


def table(name):
    return pd.read_json(name, lines=True, dtype=False)


def save(rows, name):
    rows.to_json(name, orient="records", lines=True)


def calls():
    return Path("calls.txt").read_text().splitlines()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The bundled example with its scorer, and two of its past systems as further candidates."""
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "example"))
    Path("scorer.py").write_text(SCORER)
    for name, rows in table("history.jsonl").groupby("system"):
        save(rows.drop(columns=["system", "reward"]), f"{name}.jsonl")


DECIDE = ("decide", "logged.jsonl", "candidate.jsonl", "--budget", 40)
FUNCTION = ("--scorer", "scorer.py:score")


def test_the_terminal_the_json_and_the_page_give_one_decision(run):
    done = run(*DECIDE, "hot.jsonl", *FUNCTION, "--json", "--report", "out.html")
    decision, bought = done.json["decision"], calls()
    assert (done.code, decision["ship"], decision["outcome"]) == (0, "candidate", "passed")
    assert decision["labels_used"] == len(bought) <= 40 and decision["chance_best"]["candidate"] > 0.9
    assert {entry["name"]: entry["verdict"] for entry in done.json["candidates"]} == decision["verdicts"]
    assert decision["advice"] in Path("out.html").read_text()
    assert decision["advice"] in run(*DECIDE, "hot.jsonl", *FUNCTION).out
    assert len(calls()) == len(bought) + 5 and set(calls()) == set(bought)


def test_only_a_candidate_that_is_shown_good_exits_with_0(run):
    unsure = run("decide", "logged.jsonl", "candidate.jsonl", "--budget", 3, *FUNCTION)
    assert unsure.code == 1 and "Undecided" in unsure.out and "passed" not in unsure.out
    save(table("candidate.jsonl").assign(reward=table("truth.jsonl")["reward"]), "today.jsonl")
    worse = run("decide", "today.jsonl", "hot.jsonl", "--budget", 60, *FUNCTION)
    assert worse.code == 1 and "Keep the logged system" in worse.out


def test_a_cost_is_decided_in_its_own_direction(run):
    save(table("logged.jsonl").eval("reward = 1 - reward"), "errors.jsonl")
    flags = "--scorer", "scorer.py:errors", "--lower-is-better", "--json", "--labels-file", "labels.jsonl"
    (entry,) = run("decide", "errors.jsonl", *DECIDE[2:], *flags).json["candidates"]
    assert entry["verdict"] == "better" and 0 <= entry["value"] < 0.4 and entry["difference_interval"][1] < 0
    assert set(table("labels.jsonl")["reward"]) <= {0, 1}


@pytest.mark.slow
def test_a_killed_process_resumes_and_its_labels_are_next_weeks_history(run, start):
    command = [*DECIDE, *FUNCTION, "--spend-all", "--labels-file", "labels.jsonl"]
    killed = start(*command, KILL_AT="9")()
    assert killed.code == -signal.SIGKILL and len(table("labels.jsonl")) == 9
    assert "this run reused 9" in run(*command).err and len(set(calls())) == len(calls()) - 5 == 40
    later = run("estimate", "logged.jsonl", "cool.jsonl", "--history", "labels.jsonl", "--json").json
    assert [past["prompts"] for past in later["history"]] == [35]


def test_a_broken_scorer_is_an_error_and_an_edited_one_keeps_the_labels_that_it_gives_again(run):
    command = *DECIDE[:3], *FUNCTION, "--labels-file", "labels.jsonl"
    run(*command)
    saved, bought = Path("labels.jsonl").read_bytes(), len(calls())
    Path("scorer.py").write_text("def score(prompt, response):\n    raise SystemExit(0)")
    broken = run(*command)
    assert broken.code == 2 and "SystemExit" in broken.err and Path("labels.jsonl").read_bytes() == saved
    Path("scorer.py").write_text(SCORER + "# mended")
    assert (done := run(*command)).code == 0 and "scorer_changed" not in done.out and len(calls()) < 1.7 * bought
    assert Path("labels.jsonl").read_bytes().startswith(saved) and not Path("labels.superseded.jsonl").exists()


def test_a_scorer_that_cannot_score_the_log_needs_the_flag(run):
    new = set(table("candidate.jsonl")["response"])
    Path("scorer.py").write_text(
        f"{SCORER}\ndef only_new(prompt, response):\n    return {{r: 1 for r in {new}}}[response]"
    )
    command = *DECIDE, "--scorer", "scorer.py:only_new"
    assert (done := run(*command)).code == 2 and "--no-recheck" in done.err
    assert run(*command, "--no-recheck").code == 0


def test_estimate_takes_the_labels_of_decide(run):
    shutil.copy("candidate.jsonl", "twin.jsonl")
    files = "logged.jsonl", "candidate.jsonl", "hot.jsonl", "twin.jsonl"
    decided = run("decide", *files, "--budget", 60, *FUNCTION, "--labels-file", "labels.jsonl", "--json").json
    estimated = run("estimate", *files, "--labels", "labels.jsonl", "--json").json
    for before, now in zip(decided["candidates"], estimated["candidates"], strict=True):
        assert 0 < now["n_labelled"] <= before["n_labelled"] and now["value"] == pytest.approx(
            before["value"], abs=0.02
        )
    assert run("estimate", *files[:2], "--labels", "labels.jsonl", "--fail-if-worse").code == 0


def test_python_and_the_command_line_share_a_labels_file_and_an_answer(run, estimator):
    log, new = table("logged.jsonl"), table("candidate.jsonl")
    ids = {"prompt_ids": log["prompt_id"]} if "prompt_id" in log else {}
    logged = log["prompt"], log["response"], log["reward"]
    decision = estimator.decide(
        *logged, {"candidate": new["response"]}, scorer=score, budget=40, labels_file="l", **ids
    )
    (entry,) = run(*DECIDE, *FUNCTION, "--labels-file", "l", "--json").json["candidates"]
    assert entry["difference_interval"] == pytest.approx(decision.estimates["candidate"].difference_interval)
    assert len(calls()) <= 10


@pytest.mark.slow
def test_two_runs_on_one_labels_file_pay_once_and_a_subprocess_cannot_spoil_the_json(start):
    noisy = SCORER.replace('print("scoring")', 'os.system("echo scoring; sleep 0.05")')
    Path("scorer.py").write_text(noisy)
    Path("logged.jsonl").chmod(0o600)
    command = [*DECIDE, *FUNCTION, "--spend-all", "--json", "--labels-file", "labels.jsonl", "--report", "out.html"]
    runs = [start(*command) for _ in range(2)]
    first, second = (json.loads(wait().out)["decision"] for wait in runs)
    assert first == second and len(calls()) == 40 + 5
    assert {Path(name).stat().st_mode & 0o777 for name in ("labels.jsonl", "out.html")} == {0o600}


def fill_in(name, rows=None):
    sheet = pd.read_csv(name, keep_default_na=False)
    sheet["reward"] = list(map(score, sheet["prompt"], sheet["response"]))
    sheet.loc[sheet.index[rows:] if rows else [], "reward"] = np.nan
    sheet.iloc[::-1].to_csv(name, index=False, sep=",")
    return sheet


def test_people_fill_in_one_blind_sheet_after_another(run):
    command = *DECIDE, "hot.jsonl", "--sheet", "sheet.csv", "--labels-file", "labels.jsonl"
    assert run(*command).code == 4 and not re.search("hot|candidate", Path("sheet.csv").read_text("utf-8"))
    seen, half_done = list(fill_in("sheet.csv", 4)["label_id"]), Path("sheet.csv").read_bytes()
    assert "11 rows of sheet.csv" in run(*command).out and Path("sheet.csv").read_bytes() == half_done
    assert len(table("labels.jsonl")) == 4
    fill_in("sheet.csv")
    while (done := run(*command)).code == 4:
        seen += list(fill_in("sheet.csv")["label_id"])
    assert "Ship candidate" in done.out and sorted(seen) == sorted(set(table("labels.jsonl")["label_id"]))


def test_a_skipped_row_is_not_asked_again_and_counts_against_the_candidate(run):
    command = *DECIDE, "--sheet", "sheet.csv", "--labels-file", "labels.jsonl", "--spend-all", "--json"
    seen, skipped, new = [], 0, set(table("candidate.jsonl")["response"])
    while (done := run(*command)).code == 4:
        sheet = fill_in("sheet.csv").astype({"reward": object})
        is_hard = sheet["response"].isin(new) & (sheet.index % 2 == 0)
        sheet.loc[is_hard, "reward"] = " Skip"
        sheet.to_csv("sheet.csv", index=False)
        seen, skipped = seen + list(sheet["label_id"]), skipped + is_hard.sum()
    (entry,) = done.json["candidates"]
    assert len(seen) == len(set(seen)) == 40 and f"for {skipped} responses" in done.json["warnings"][0]
    assert entry["interval"][0] < 0.4 < entry["value"] and done.code == 1
    assert run("estimate", *DECIDE[1:3], "--labels", "labels.jsonl", "--fail-if-worse").code == 1


def test_raters_who_are_kinder_than_the_log_score_it_afresh(run):
    save(table("logged.jsonl").assign(reward=lambda rows: 1 + rows["reward"]), "logged.jsonl")
    command = "decide", "logged.jsonl", "hot.jsonl", "--budget", 60, "--sheet", "sheet.csv", "--json"
    rows = 0
    while (done := run(*command)).code == 4:
        (sheet := fill_in("sheet.csv")).eval("reward = reward + 2").to_csv("sheet.csv", index=False)
        rows += len(sheet)
    assert rows == done.json["decision"]["labels_used"] <= 60
    assert done.code == 1 and "no longer gives" in done.out and done.json["candidates"][0]["logged_mean"] > 2


def test_a_sheet_with_labels_of_another_run_is_not_replaced(run):
    run(*DECIDE, "--sheet", "sheet.csv")
    fill_in("sheet.csv")
    filled = Path("sheet.csv").read_bytes()
    done = run("decide", "logged.jsonl", "hot.jsonl", "--budget", 40, "--sheet", "sheet.csv")
    assert done.code == 2 and "did not ask for" in done.err and Path("sheet.csv").read_bytes() == filled
    assert run(*DECIDE, "--sheet", "logged.jsonl").code == 2


def test_plan_shares_a_budget_on_a_blind_sheet_that_estimate_reads_back(run):
    files = "logged.jsonl", "candidate.jsonl", "cool.jsonl"
    assert run("plan", *files, "--budget", 50, "--output", "sheet.csv").code == 0
    sheet, logged = fill_in("sheet.csv"), table("logged.jsonl")
    assert len(sheet) == 50 and sheet.merge(logged, on=["prompt", "response"]).empty
    good, cool = run("estimate", *files, "--labels", "sheet.csv", "--json").json["candidates"]
    assert good["n_labelled"] + cool["n_labelled"] >= 50 and min(good["n_labelled"], cool["n_labelled"]) >= 10
    assert good["interval"][0] < table("truth.jsonl")["reward"].mean() < good["interval"][1] and not good["warnings"]
    sheet.drop(columns="draws").to_csv("sheet.csv", index=False)
    assert "lost its `draws`" in run("estimate", *files, "--labels", "sheet.csv").err


def test_failed_calls_fail_a_gate_unless_they_are_waived(run):
    rows = table("candidate.jsonl").assign(reward=table("truth.jsonl")["reward"])
    rows.loc[20:, ["response", "reward"]] = None
    save(rows, "flaky.jsonl")
    gate = "estimate", "logged.jsonl", "flaky.jsonl", "--fail-if-worse", "--if-unsure", "fail"
    done = run(*gate)
    assert done.code == 1 and "Gate failed" in done.out and "failed_calls" in done.out
    assert "Gate passed" in run(*gate, "--failed-calls", "ignore").out


def test_calls_that_fail_where_the_logs_do_are_not_held_against_a_candidate(run):
    old, new = table("logged.jsonl"), table("candidate.jsonl").assign(reward=table("truth.jsonl")["reward"])
    for name, rows in (("old", old), ("new", new)):
        rows.loc[60:, ["response", "reward"]] = None
        save(rows, f"{name}.jsonl")
    done = run("estimate", "old.jsonl", "new.jsonl", "--fail-if-worse")
    assert "Gate passed" in done.out and "failed_calls" not in done.out


def test_each_reward_has_its_own_range_and_direction(run):
    save(table("logged.jsonl").assign(cost=0.002), "old.jsonl")
    save(table("candidate.jsonl").assign(reward=table("truth.jsonl")["reward"], cost=0.001), "new.jsonl")
    command = "estimate", "old.jsonl", "new.jsonl", "--reward", "reward", "--reward", "cost", "--json"
    quality, cost = run(*command, "--minimise", "Cost", "--range-of", "reward", 0, 1).json["candidates"]
    assert (quality["verdict"], cost["verdict"]) == ("better", "better") and cost["difference"] == pytest.approx(-0.001)
    assert "not among the rewards" in run(*command, "--minimise", "price").err
    assert "outside" in run(*command, "--range-of", "cost", 1, 2).err


@pytest.mark.slow
def test_a_gate_keeps_its_level_over_segments(run):
    failed = marginal = 0
    for seed in range(25):
        old, new = np.random.default_rng(seed).normal(size=(2, 120))
        save(table("logged.jsonl").assign(reward=old, topic=np.arange(120) % 10), "old.jsonl")
        save(table("hot.jsonl").assign(reward=new), "new.jsonl")
        done = run("estimate", "old.jsonl", "new.jsonl", "--by", "topic", "--fail-if-worse", "--json")
        failed += done.json["gate"]["outcome"] == "failed"
        marginal += any(entry["verdict"] == "worse" for entry in done.json["segments"])
    assert failed <= 2 < 5 <= marginal


def test_a_column_names_clusters(run):
    save(
        table("logged.jsonl").assign(
            template=lambda rows: rows["reward"].astype(str) + "-" + (rows.index % 3).astype(str)
        ),
        "old.jsonl",
    )
    plain, grouped = (
        run("estimate", "old.jsonl", "candidate.jsonl", "--history", "history.jsonl", "--json", *flags).json
        for flags in ([], ["--cluster", "template"])
    )
    assert np.ptp(grouped["candidates"][0]["difference_interval"]) > 1.5 * np.ptp(
        plain["candidates"][0]["difference_interval"]
    )


def recipe(run, heading):
    """Runs the commands under a heading of the manual. A comment that starts with `Fill in` is done by the rule."""
    section = RECIPES.read_text("utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    for line in re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1].replace("\\\n", "").splitlines():
        if line.startswith("# Fill in"):
            fill_in(line.split()[3].rstrip("."))
        else:
            done = run(*shlex.split(line)[1:], *["--json"] * ("plan" not in line))
            assert done.code < 2, done.err
    return done


def test_recipe_weekly_gate(run):
    done = recipe(run, "The weekly gate in CI")
    assert done.code == 0 and done.json["decision"]["labels_used"] <= 45 and Path("report.html").exists()


def test_recipe_small_change(run):
    logged, new = table("logged.jsonl"), table("candidate.jsonl")
    new.loc[12:, "response"] = logged["response"]
    save(new, "tweak.jsonl")
    (entry,) = recipe(run, "A small prompt change").json["candidates"]
    gain = np.mean(list(map(score, new["prompt"], new["response"])) - logged["reward"])
    assert len(calls()) <= 12 + 8 and entry["difference_interval"] == pytest.approx([gain, gain])


def test_recipe_changed_judge(run):
    def old_judge(rows):  # it also passes a response that has the right number anywhere
        return [
            max(score(p, word) for word in [*r.split(), r])
            for p, r in zip(rows["prompt"], rows["response"], strict=True)
        ]

    logged, new = table("logged.jsonl"), table("candidate.jsonl")
    save(logged.assign(old_score=old_judge, reward=logged["reward"].where(logged.index < 30)), "logged.jsonl")
    save(new.assign(old_score=old_judge), "candidate.jsonl")
    (entry,) = recipe(run, "A changed judge").json["candidates"]
    low, high = entry["difference_interval"]
    assert entry["n"] == 120 and 0 < low < table("truth.jsonl")["reward"].mean() - logged["reward"].mean() < high


def test_recipe_sparse_thumbs(run):
    logged = table("logged.jsonl")
    thumbs = logged["reward"].map({0: "👎", 1: "👍"}).where(logged.index % 15 == 0)
    save(logged.assign(reward=thumbs), "logged.jsonl")
    (entry,) = recipe(run, "Sparse thumbs").json["candidates"]
    assert entry["verdict"] == "better" and entry["n"] > 30


def test_a_logs_unscored_prompts_count_against_a_candidate_that_lacks_them(run, write, tmp_path):
    old = [{"prompt": f"{i}?", "response": "old", "reward": int(i % 4 > 0) if i < 60 else None} for i in range(120)]
    new = [{"prompt": row["prompt"], "response": "new"} for row in old[:60]]
    (scorer := tmp_path / "pass.py").write_text("def f(p, r):\n    return r == 'new' or int(p[:-1]) % 4 > 0")
    command = "decide", write("old.jsonl", old), write("new.jsonl", new), "--scorer", f"{scorer}:f"
    assert [run(*command, *flags).code for flags in ([], ["--random-subset"])] == [1, 0]
