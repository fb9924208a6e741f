from pathlib import Path

import pandas as pd
import pytest

N, SKILLS = 60, {"weak": 2, "<b>good</b>": 9, "fair": 5}
CODE = """
def score(prompt, response):
    return int(prompt.split()[-1]) * 7 % 10 < int(response.split()[-1])

def strong(prompt):
    return "skill 10"

def poor(prompt):
    return "skill 1"
"""
SCORER = "--scorer", "code.py:score"
ROWS = pd.DataFrame(
    {"system": name, "prompt": f"Question {i}", "response": f"skill {skill}"}
    for name, skill in SKILLS.items()
    for i in range(N)
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("code.py").write_text(CODE)
    ROWS.to_csv("all.csv", index=False)
    for name, (_, rows) in zip(("weak", "good", "fair"), ROWS.groupby("system", sort=False), strict=True):
        rows.drop(columns="system").to_csv(f"{name}.csv", index=False)


def test_one_file_of_several_systems_with_a_report(run):
    done = run("rank", "all.csv", *SCORER, "--top", "all", "--report", "page.html")
    assert done.code == 0 and done.out.index("<b>good</b>") < done.out.index("fair") < done.out.index("weak")
    page = Path("page.html").read_text()
    assert "<b>good" not in page and page.index("<img") < page.index("<h1")
    chosen = run("rank", "all.csv", *SCORER, "--candidate-system", "weak", "--candidate-system", "fair", "--json")
    assert chosen.json["order"] == ["fair", "weak"] and not chosen.json["warnings"]


@pytest.mark.parametrize("files", [["good.csv", "fair.csv", "weak.csv"], ["weak.csv", "fair.csv", "good.csv"]])
def test_failed_calls_count_in_the_first_file_too_and_absent_prompts_in_none(run, files):
    good = pd.read_csv("good.csv")
    good.assign(error=["timeout"] * 40 + [None] * 20, response=[None] * 40 + ["skill 9"] * 20).to_csv(
        "good.csv", index=False
    )
    pd.read_csv("weak.csv")[:50].to_csv("weak.csv", index=False)
    found = run("rank", *files, *SCORER, "--spend-all", "--json").json
    assert found["order"] == ["fair", "weak", "good"] and found["prompts"] == 50
    assert "left out" in str(found["warnings"])
    assert run("rank", *files, *SCORER, "--failed-calls", "ignore", "--json").json["prompts"] == 10


def test_a_file_of_prompts_and_systems_to_run(run):
    ROWS[["prompt"]][:N].to_csv("prompts.csv", index=False)
    systems = "--run", "poor", "function=code.py:poor", "--run", "strong", "function=code.py:strong"
    found = run("rank", "prompts.csv", *SCORER, *systems, "--json").json
    assert found["order"] == ["strong", "poor"] and found["runs_used"] < found["runs_in_full"] == 2 * N
    assert run("rank", "fair.csv", *SCORER, *systems, "--json").json["order"] == ["strong", "fair", "poor"]


def test_a_project_ranks_all_of_its_systems_or_the_named(run):
    run("project", "add", "p", "fair.csv", "weak.csv", "good.csv")
    assert run("rank", "--project", "p", *SCORER, "--top", "all", "--json").json["order"] == ["good", "fair", "weak"]
    found = run("rank", "--project", "p", "weak", *SCORER, "--run", "strong", "function=code.py:strong", "--json")
    assert found.json["order"] == ["strong", "weak"] and run("project", "show", "p").code == 0


def test_raters_rank_on_sheets(run):
    scope = {}
    exec(CODE, scope)
    while (done := run("rank", "all.csv", "--sheet", "sheet.csv", "--json")).code == 4:
        sheet = pd.read_csv("sheet.csv")
        sheet.assign(reward=list(map(scope["score"], sheet.prompt, sheet.response))).to_csv("sheet.csv", index=False)
    assert done.json["best"] == "<b>good</b>" and done.json["settled"]


def test_one_system_is_no_ranking(run):
    assert run("rank", "good.csv", *SCORER).code == run("rank", "all.csv").code == run("rank").code == 2
