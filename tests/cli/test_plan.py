import csv
import json

import pandas as pd
import pytest


@pytest.fixture
def plan(run, logged, tmp_path):
    def plan(candidate, name, *flags):
        done = run("plan", logged, candidate, "--width", 1e-6, "--output", tmp_path / name, *flags)
        assert done.code == 0, done.err
        return tmp_path / name

    return plan


def read(path):
    return pd.read_csv(path, keep_default_na=False)


def test_the_sample_is_seeded_and_ignores_the_order_of_rows(plan, write, candidate, candidate_rows):
    first = list(read(plan(candidate, "a.csv")).label_id)
    assert list(read(plan(write("reversed.jsonl", candidate_rows[::-1]), "b.csv")).label_id) == first
    other = list(read(plan(candidate, "c.csv", "--seed", 1)).label_id)
    assert other != first and sorted(other) == sorted(first)


def test_a_reachable_width_takes_some_rows_and_a_reached_one_none(run, logged, candidate, tmp_path):
    low, high = run("estimate", logged, candidate, "--json").json["candidates"][0]["difference_interval"]
    done = run("plan", logged, candidate, "--width", high - low + 1e-9, "--output", tmp_path / "sheet.csv")
    assert "nothing to label" in done.out and not (tmp_path / "sheet.csv").exists()
    done = run("plan", logged, candidate, "--width", 0.99 * (high - low), "--output", tmp_path / "sheet.csv")
    assert f"Wrote {len(read(tmp_path / 'sheet.csv'))} row" in done.out


@pytest.mark.parametrize("saved_as", ["filled.csv", "filled.xlsx"])
def test_labels_come_back_through_a_spreadsheet(
    run, plan, write, logged, candidate, candidate_rows, tmp_path, saved_as
):
    sheet = read(plan(candidate, "sheet.csv")).head(12)
    truth = {row["response"]: row["prompt_id"] / 8 for row in candidate_rows}
    known = {response: truth[response] for response in sheet.response[:10]}
    sheet = sheet.assign(reward=sheet.response.map(known), response="mangled", note="checked").sort_values("label_id")
    if saved_as.endswith("csv"):
        sheet.to_csv(tmp_path / saved_as, sep=";", decimal=",", index=False, lineterminator="\r\n")
    else:
        sheet.to_excel(tmp_path / saved_as, index=False)
    by_sheet = run("estimate", logged, candidate, "--labels", tmp_path / saved_as, "--json").json["candidates"][0]
    inline = write("inline.jsonl", [row | {"reward": known.get(row["response"])} for row in candidate_rows])
    assert by_sheet["n_labelled"] == 10
    assert by_sheet["value"] == pytest.approx(
        run("estimate", logged, inline, "--json").json["candidates"][0]["value"], abs=0.02
    )
    second = read(plan(candidate, "second.csv", "--labels", tmp_path / saved_as))
    assert len(second) == 30 and not set(second.response) & known.keys()


@pytest.mark.parametrize(
    "added",
    [
        {"label_id": "Total", "reward": 20},
        {"response": "Average:", "reward": 0.5},
        {"reward": "-", "note": "rated on Monday"},
    ],
)
def test_a_raters_totals_and_remarks_are_not_labels(run, plan, logged, candidate, added):
    path = plan(candidate, "sheet.csv")
    pd.concat([read(path).assign(reward=[0, 1] * 20), pd.DataFrame([added])]).to_csv(path, index=False)
    (found,) = run("validate", logged, candidate, "--labels", path, "--json").json["candidates"]
    assert (found["rewards"]["reward"]["count"], found["rewards"]["reward"]["mean"]) == (40, 0.5)
    assert f"rows_left_out: 1 row is left out of {path}: a rater's totals or remarks (line 42)." in found["warnings"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_sheet_is_read_back_under_the_same_encoding(run, plan, logged, candidate, encoding):
    for path in (logged, candidate):
        path.write_text(path.read_text().replace("plus", "\\u52a0"), encoding=encoding)
    others = ("--encoding-of", candidate, encoding, "--encoding-of", logged.with_name("sheet.csv"), encoding)
    sheet = plan(candidate, "sheet.csv", "--encoding", encoding, *others)
    sheet.write_text(sheet.read_text(encoding).replace(',""', ',"1"'), encoding=encoding)
    done = run("validate", logged, candidate, "--labels", sheet, "--encoding", encoding, *others, "--json")
    assert done.json["candidates"][0]["rewards"]["reward"]["count"] == 40


def test_labels_go_only_to_the_candidate_that_they_were_drawn_from(run, plan, write, logged, candidate, candidate_rows):
    rows = [json.loads(line) for line in plan(candidate, "sheet.jsonl").read_text().splitlines()]
    filled = write("filled.jsonl", [row | {"reward": 1} for row in rows])
    other = write("other.jsonl", [candidate_rows[0] | {"response": "Seven."}, *candidate_rows[1:]])
    found = run("validate", logged, candidate, other, "--labels", filled, "--json").json["candidates"]
    assert [entry["rewards"].get("reward", {}).get("count") for entry in found] == [40, None]
    assert "drawn for other responses" in run("validate", logged, other, "--labels", filled).err


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"prompt_id": 1, "reward": 1}], "no label_id column"),
        ([{"label_id": "v1-0", "reward": None}], "no row has a label"),
        ([{"label_id": "v2-0", "reward": 1}], "this release did not write"),
        ([{"label_id": "v1-0", "reward": 1}, {"reward": 0}], "line 2 has a rating and no label_id"),
        ([{"label_id": "Total", "reward": 1}], "no row has a label"),
        ([{"label_id": "v1-0", "reward": 1}] * 2, "line 2 repeats"),
    ],
)
def test_a_bad_sheet_is_refused(run, write, logged, candidate, rows, message):
    done = run("validate", logged, candidate, "--labels", write("sheet.jsonl", rows))
    assert done.code == 2 and "sheet.jsonl" in done.err and message in done.err


def test_formulas_stay_text_and_cells_fit_a_spreadsheet(plan, write, candidate_rows):
    texts = ["=cmd()", "+1", "-1", "@SUM(A1)", "\t=cmd()", "long " * 10_000]
    rows = [row | {"response": text} for row, text in zip(candidate_rows, texts, strict=False)]
    with plan(write("odd.jsonl", rows), "sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert {"'=cmd()", "'\t=cmd()"} <= set(cells) and max(map(len, cells)) < 32_767
    assert not any(cell.lstrip().startswith(("=", "+", "-", "@")) for cell in cells)


def test_a_sheet_is_never_overwritten(run, logged, candidate, tmp_path):
    (tmp_path / "sheet.csv").write_text("an afternoon's work")
    done = run("plan", logged, candidate, "--width", 0.1, "--output", tmp_path / "sheet.csv")
    assert done.code == 2 and (tmp_path / "sheet.csv").read_text() == "an afternoon's work"
