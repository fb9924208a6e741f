"""Comparisons by a function and on sheets, and raters' copies of a sheet."""

import json
from pathlib import Path

import pandas as pd
import pytest

N = 80
CODE = """
def prefer(prompt, first, second, row):
    return (first == row["reference"]) / 2 - (second == row["reference"]) / 2 + 0.5
"""
DECIDE = "decide", "old.jsonl", "new.jsonl", "--labels-file", "labels.jsonl", "--json"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, write):
    monkeypatch.chdir(tmp_path)
    Path("code.py").write_text(CODE)
    rows = [{"prompt": f"Twice {n}?", "reference": f"it is {2 * n}"} for n in range(N)]
    write("old.jsonl", [row | {"response": "no idea" if n % 8 else row["reference"]} for n, row in enumerate(rows)])
    write("new.jsonl", [row | {"response": row["reference"] if n % 9 else "dunno"} for n, row in enumerate(rows)])


def saved():
    return list(
        {line["label_id"]: line for line in map(json.loads, Path("labels.jsonl").read_text().splitlines())}.values()
    )


def test_a_function_compares_and_every_output_gives_the_win_rate(run):
    flags = "--pairwise", "--scorer", "code.py:prefer"
    done = run(*DECIDE, *flags, "--report", "page.html", "--summary", "summary.md")
    found = done.json["decision"]["preferences"]["new"]
    assert done.code == 0 and found["interval"][0] > 0.5 and not done.json["warnings"]
    for text in (Path("page.html").read_text(), Path("summary.md").read_text(), run(*DECIDE[:-1], *flags).out):
        assert f"{found['wins']} wins" in text
    assert run("decide", "new.jsonl", "old.jsonl", *flags).code == 1
    assert run(*DECIDE, "--pairwise", "--dry-run").json["labels_in_full"] == N


def test_a_sheet_of_comparisons_hides_the_systems_and_takes_a_correction(run):
    flags = "--pairwise", "--sheet", "sheet.csv"
    while (done := run(*DECIDE, *flags)).code == 4:
        sheet = pd.read_csv("sheet.csv")
        a, b = sheet.response_a == sheet.reference, sheet.response_b == sheet.reference
        assert 0.3 < a.mean() < 0.7 or len(sheet) < 20
        assert "write A if" in sheet.how_to_rate[0]
        words = ["Tie." if first == second else " a" if first else "B" for first, second in zip(a, b, strict=True)]
        sheet.assign(preference=words).to_csv("sheet.csv", index=False)
    assert done.code == 0
    assert all((line["preference"] == 1) == line["response"].startswith("it is") for line in saved())
    assert run(*DECIDE, *flags).json["decision"]["preferences"] == done.json["decision"]["preferences"]
    sheet.assign(preference="tie").to_csv("sheet.csv", index=False)
    run(*DECIDE, *flags)
    assert sum(line["preference"] == 0.5 for line in saved()) >= len(sheet)


def test_raters_copies_merge_and_their_agreement_is_given(run):
    Path("how.txt").write_text("=Is it right?")
    sheets = "--sheet", "sheet.csv", "--sheet", "first.csv", "--sheet", "second.csv"
    flags = *sheets, "--reward-range", 1, 5, "--instructions", "how.txt"
    assert run(*DECIDE, *flags).code == 4
    sheet = pd.read_csv("sheet.csv")
    assert sheet.how_to_rate[0].startswith("'=Is it right?") and "from 1 to 5" in sheet.how_to_rate[0]
    sheet.assign(reward=2)[:25].to_csv("first.csv", index=False)
    sheet.assign(reward=4)[15:].to_csv("second.csv", index=False, sep=";")
    agreement = run(*DECIDE, *flags).json["decision"]["agreement"]
    assert (agreement["items"], agreement["same"], agreement["mean_gap"]) == (10, 0, 2)
    ratings = sorted(line["reward"] for line in saved())
    assert ratings == [2] * 15 + [3] * 10 + [4] * (len(sheet) - 25)
    Path("first.csv").write_text(Path("sheet.csv").read_text())  # the next round's, while the other is still the last
    run(*DECIDE, *flags)
    assert sorted(line["reward"] for line in saved()) == ratings
