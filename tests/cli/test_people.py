"""Raters' names and notes, and Label Studio's exports, in the shapes that Label Studio 1.23 writes."""

import json
from pathlib import Path

import pandas as pd
import pytest

from pfn_ope_hf.modeling.errors import InputError
from pfn_ope_hf.readers.log import Layout, read_log
from pfn_ope_hf.readers.sheet import read_sheet

DECIDE = ("decide", "old.jsonl", "new.jsonl", "--sheet", "sheet.csv", "--labels-file", "labels.jsonl", "--budget", 40)
KINDS = ("json", "json-min", "csv")
SKIP = None


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, write):
    monkeypatch.chdir(tmp_path)
    rows = [{"prompt": f"Twice {n}?", "reference": f"={2 * n}"} for n in range(24)]
    write("old.jsonl", [row | {"response": f"old {n}", "reward": n % 2} for n, row in enumerate(rows)])
    write("new.jsonl", [row | {"response": f"new {n}"} for n, row in enumerate(rows)])


def score(response):
    return int(response.startswith("new") or int(response[-1]) % 2)


def table(name):
    return pd.read_csv(name, keep_default_na=False)


def saved():
    return [json.loads(line) for line in Path("labels.jsonl").read_text().splitlines()]


def export(path, kind, tasks, control="rating"):
    """`tasks` has each one's data, and by annotator the value of the control, which may have a comment in `text`."""

    def annotation(rater, value):
        parts = [
            {"from_name": "comment" if k == "text" else control, "value": {k: v}} for k, v in (value or {}).items()
        ]
        return {"completed_by": {"id": 1, "email": rater}, "was_cancelled": value is SKIP, "result": parts}

    def cells(value):
        for name, given in value.items():
            is_text = name in ("text", "choices")
            cell = given[0] if is_text and len(given) == 1 else {name: given} if is_text else [{name: given}]
            as_written = json.dumps(cell) if kind == "csv" and not isinstance(cell, str) else cell
            yield "comment" if name == "text" else control, as_written

    rows = []
    for id, (data, values) in enumerate(tasks, 1):
        if kind == "json":
            rows.append({"id": id, "data": data, "annotations": [annotation(*one) for one in values.items()]})
            continue
        for rater, value in reversed([one for one in values.items() if one[1] is not SKIP]):
            rows.append(data | dict(cells(value)) | {"id": id, "annotator": rater, "annotation_id": 1, "lead_time": 2})
    Path(path).write_text(pd.DataFrame(rows).to_csv(index=False) if kind == "csv" else json.dumps(rows))
    return Path(path)


def test_a_sheet_shows_the_reference_and_keeps_names_and_notes(run):
    assert run(*DECIDE).code == 4
    sheet = table("sheet.csv")
    assert list(sheet)[-5:] == ["reference", "response", "reward", "rater", "note"]
    assert list(sheet["reference"]) == [f"'={2 * int(prompt[6:-1])}" for prompt in sheet["prompt"]]
    sheet.loc[0, ["reward", "rater"]] = str(score(sheet["response"][0])), "Zoë"
    sheet.to_csv("sheet.csv", index=False)
    run(*DECIDE)
    assert [(line["rater"], line.get("note")) for line in saved()] == [("Zoë", None)]

    sheet.loc[0, "note"] = "007, <b>\nbut late"
    sheet.rename(columns={"rater": "Annotator", "note": "Comments"}).to_csv("sheet.csv", index=False)
    for _ in range(2):
        assert run(*DECIDE).code == 4
        assert [(line["rater"], line.get("note")) for line in saved()[1:]] == [("Zoë", "007, <b>\nbut late")]


def test_decide_names_the_row_of_a_remark_that_it_leaves_out(run):
    run(*DECIDE)
    assert "rows_left_out" not in run(*DECIDE).err
    pd.concat([pd.DataFrame([{"note": "Monday's batch"}]), table("sheet.csv")]).to_csv("sheet.csv", index=False)
    assert "1 row is left out of sheet.csv: a rater's totals or remarks (line 2)" in run(*DECIDE).err


def test_a_decision_by_way_of_label_studio_loses_no_export(run):
    tasks, exports = [({"label_id": "c2-of-last-week"}, {"al": {"number": 1}})], []
    while (done := run(*DECIDE)).code == 4:
        assert not exports or f"export is now sheet.export-{len(exports)}.csv" in " ".join(done.out.split())
        rows = table("sheet.csv").to_dict("records")
        tasks += [(row, {"al": {"number": score(row["response"]), "text": ["sure"]}, "bo": SKIP}) for row in rows]
        exports.append(export("sheet.csv", "json", tasks, "correct").read_text())
    assert done.code == 0 and len(exports) > 1
    assert [path.read_text() for path in [*sorted(Path().glob("sheet.export-*")), Path("sheet.csv")]] == exports
    ratings = [line["ratings"] for line in saved() if "ratings" in line]
    assert len(ratings) == len(tasks) - 1
    assert [{"rater": "al", "note": "sure", "reward": 1}, {"rater": "bo", "reward": None}] in ratings


def test_estimate_takes_an_export_of_a_plan(run):
    run("plan", "old.jsonl", "new.jsonl", "--width", 0.05, "--output", "plan.csv")
    rows = table("plan.csv").to_dict("records")[:8]
    export("export.json", "json-min", [(row, {"al": {"choices": ["Spot on"]}}) for row in rows])
    done = run("estimate", "old.jsonl", "new.jsonl", "--labels", "export.json", "--score-of", "spot on", 1, "--json")
    assert done.json["candidates"][0]["n_labelled"] == 8


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("low", "high", "mean"),
    [
        ({"rating": 2}, {"rating": 5}, 3.5),
        ({"number": 0}, {"number": 0.5}, 0.25),
        ({"choices": ["No"]}, {"choices": ["Yes"]}, 0.5),
    ],
)
def test_every_kind_of_export_gives_the_mean_of_the_annotators(kind, low, high, mean):
    values = [{"al": low | {"text": ["odd", "long"]}, "bo": high}, {"al": low, "bo": high, "cy": SKIP}, {"al": SKIP}]
    rows = [{"prompt": f"q{n}", "response": "007"} for n in range(3)]

    log = read_log(export("log", kind, zip(rows, values, strict=True)))
    assert [(row.prompt, row.response, row.rewards) for row in log.rows] == [
        (q, "007", {"rating": mean}) for q in ("q0", "q1")
    ]
    assert ["skipped the task" in row.reason for row in log.left_out] == [True] * (kind == "json")

    rows = [row | {"label_id": f"c2-{n}", "reward": "", "rater": "", "note": ""} for n, row in enumerate(rows)]
    sheet = read_sheet(export("sheet", kind, zip(rows, values, strict=True)), ["reward"], "utf-8")
    first, second, *skipped = sheet.entries
    assert first.labels == second.labels == {"reward": mean} and not second.skipped
    assert (first.notes["rater"], first.notes["note"]) == ("al; bo", "odd\nlong")
    assert [entry.skipped for entry in skipped] == [("reward",)] * (kind == "json")


@pytest.mark.parametrize("kind", KINDS)
def test_a_control_that_may_be_of_another_reward_is_not_guessed(kind):
    path = export("sheet", kind, [({"label_id": "c2-0"}, {"al": {"rating": 3}})], "confidence")
    with pytest.raises(InputError, match=r"It has 'confidence'\. Call its control 'safe_rating'"):
        read_sheet(path, ["safe", "polite"], "utf-8")


def test_an_export_of_chats_keeps_a_task_that_nobody_rated():
    chat = {"messages": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}]}
    path = export("log", "json", [(chat, {"al": {"choices": ["Meh"]}}), (chat, {})], "tone")
    rows = read_log(path, Layout(word_scores={"meh": 2})).rows
    assert [(row.prompt, row.response, row.rewards) for row in rows] == [("q", "a", {"tone": 2}), ("q", "a", {})]


def test_raters_may_grade_in_words(run):
    run(*DECIDE)
    sheet = table("sheet.csv")
    sheet.assign(reward=["Right" if score(text) else "Off" for text in sheet["response"]]).to_csv("sheet.csv")
    assert run(*DECIDE, "--score-of", "right", 1, "--score-of", "off", 0).code == 4
    assert {line["reward"] for line in saved()} == {0, 1}


def test_several_columns_of_ratings_are_refused_and_so_is_a_sheet_as_a_system(run):
    assert run(*DECIDE).code == 4
    sheet = table("sheet.csv")
    ratings = sheet["response"].map(score)
    sheet.assign(reward=ratings).to_csv("b.csv", index=False)
    for columns in ({"reward_a": ratings, "reward_b": ratings}, {"reward": ratings, "Reward 2": 0}, {"Kim": ratings}):
        sheet.assign(**columns).to_csv("sheet.csv", index=False)
        assert (done := run(*DECIDE)).code == 2 and "holds ratings" in done.err
    assert (done := run("decide", "old.jsonl", "b.csv", "--sheet", "other.csv")).code == 2 and "each copy" in done.err


def test_a_sheet_is_kept_when_the_next_is_written(run):
    run(*DECIDE)
    sheet = table("sheet.csv")
    sheet.assign(reward=sheet["response"].map(score), sure="fairly").to_csv("sheet.csv", index=False)
    before, done = Path("sheet.csv").read_bytes(), run(*DECIDE)
    assert done.code == 4 and "sheet.round-1.csv" in done.out and Path("sheet.round-1.csv").read_bytes() == before


def test_a_second_file_of_labels_does_not_replace_a_rating(run):
    run("plan", "old.jsonl", "new.jsonl", "--budget", 10, "--output", "plan.csv")
    for name, rating in (("a.csv", 1), ("b.csv", 0)):
        table("plan.csv").assign(reward=rating).to_csv(name, index=False)
    done = run("estimate", "old.jsonl", "new.jsonl", "--labels", "a.csv", "--labels", "b.csv")
    assert done.code == 2 and "Keep one rating" in done.err
