"""`--history` in the forms that users keep one."""

import shutil

import pandas as pd
import pytest

from pfn_ope_hf import PFNOPEProcessor
from pfn_ope_hf.cli.demo import EXAMPLE

ESTIMATE = ("estimate", "logged.jsonl", "candidate.jsonl", "--json")


def table(name):
    return pd.read_json(name, lines=True, dtype=False)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "example"))


@pytest.fixture
def expected(estimator, example, history):
    return estimator.estimate(**example, history=history)


def test_one_file_or_many_in_any_format_give_the_answer_of_the_python_api(run, expected):
    files = []
    for name, rows in table("history.jsonl").groupby("system"):
        files.append(f"{name}.csv")
        rows.drop(columns="system").sample(frac=1, random_state=0).to_csv(files[-1], sep=";", index=False)
    for history in (["history.jsonl"], files):
        (entry,) = run(*ESTIMATE, "--history", *history).json["candidates"]
        assert entry["interval"] == pytest.approx(expected.interval, abs=1e-4)
        assert entry["track_record"]["error"] == pytest.approx(expected.track_record.error, abs=1e-4)


def test_past_systems_are_named_in_a_file_of_many(run, expected):
    past = table("history.jsonl")
    systems = [table("logged.jsonl").assign(system="now"), table("candidate.jsonl").assign(system="new"), past]
    pd.concat(systems).to_parquet("all.parquet")
    named = [word for name in past["system"].unique() for word in ("--history-system", name)]
    (entry,) = run("estimate", "all.parquet", "--logged-system", "now", *named, "--json").json["candidates"]
    assert (entry["name"], entry["value"]) == ("new", pytest.approx(expected.value, abs=1e-4))


def test_rows_of_other_prompts_are_counted_and_change_nothing(run, expected):
    past = table("history.jsonl")
    other = past.groupby("system").head(3).assign(prompt=lambda rows: "Old: " + rows["prompt"])
    other["prompt_id"] = [f"old-{number}" for number in range(len(other))]
    pd.concat([past, other]).to_json("more.jsonl", orient="records", lines=True)
    done = run(*ESTIMATE, "--history", "more.jsonl").json
    assert [system["unused_rows"] for system in done["history"]] == [3] * 4
    assert done["candidates"][0]["value"] == pytest.approx(expected.value, abs=1e-4)


def test_the_track_record_is_in_the_terminal_and_the_page(run, expected, tmp_path):
    done = run(*ESTIMATE[:3], "--history", "history.jsonl", "--report", tmp_path / "out.html")
    page = (tmp_path / "out.html").read_text()
    assert expected.track_record.sentence() in done.out and "against its true mean" in page


def test_an_unscored_file_is_no_history(run):
    done = run(*ESTIMATE, "--history", "candidate.jsonl")
    assert done.code == 2 and "A history must be scored" in done.err


def test_a_partly_scored_history_is_read_whole(run, estimator, example):
    past = table("history.jsonl")
    past.loc[past.index % 5 > 0, "reward"] = None
    past.to_csv("sparse.csv", index=False)
    history = {name: (rows["response"], rows["reward"]) for name, rows in past.groupby("system")}
    done = run(*ESTIMATE, "--history", "sparse.csv").json
    assert [(system["prompts"], system["unused_rows"]) for system in done["history"]] == [(24, 0)] * 4
    assert done["candidates"][0]["value"] == pytest.approx(
        estimator.estimate(**example, history=history).value, abs=1e-4
    )


def test_candidates_share_one_pass_of_the_network(run, monkeypatch, history):
    past = table("history.jsonl")
    past[past["system"] == "hot"].drop(columns=["system", "reward"]).to_csv("hot.csv", index=False)
    past[past["system"] != "hot"].to_csv("rest.csv", index=False)
    systems, encode = [], PFNOPEProcessor.encode
    monkeypatch.setattr(
        PFNOPEProcessor,
        "encode",
        lambda self, tables: systems.append(tables[0].rewards.shape[1]) or encode(self, tables),
    )
    new, hot = run(*ESTIMATE[:3], "hot.csv", "--history", "rest.csv", "--json").json["candidates"]
    assert systems == [6]
    assert new["value"] > 0.75 and hot["value"] == pytest.approx(pd.Series(history["hot"][1]).mean(), abs=0.1)
