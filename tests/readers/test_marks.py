"""What a row says of itself, and tables of other shapes, through `validate`."""

import json

import pandas as pd
import pytest

from pfn_ope_hf.cli import main

ROWS = [{"prompt": f"Twice {n}?", "response": f"It is {2 * n}.", "score": int(n != 4)} for n in range(10)]
TIMEOUT = "Request timed out after 60 s"


@pytest.fixture
def validate(capsys):
    """The JSON, or the message of a refusal."""

    def validate(*arguments):
        code = main(["validate", *map(str, arguments), "--json"])
        out, err = capsys.readouterr()
        assert code in (0, 2), err
        return err if code else json.loads(out)

    return validate


@pytest.fixture(params=["jsonl", "csv", "parquet"])
def table(request, write, tmp_path):
    def table(rows, name="log"):
        if request.param == "jsonl":
            return write(f"{name}.jsonl", rows)
        getattr(pd.json_normalize(rows), f"to_{request.param}")(
            path := tmp_path / f"{name}.{request.param}", index=False
        )
        return path

    return table


def figures(found, side="logs"):
    """The rows, and each reward's count and mean."""
    (file,) = found[side]
    return file["rows"], {name: (own["count"], round(own.get("mean", 0), 3)) for name, own in file["rewards"].items()}


def marked(**fields):
    """The first four rows have these fields, and a score of 0."""
    return [row | fields | {"score": 0} if n < 4 else row for n, row in enumerate(ROWS)]


@pytest.mark.parametrize(
    "fields",
    [
        {"response": TIMEOUT, "error": TIMEOUT},
        {"response": f"[{TIMEOUT}]", "Error Message": TIMEOUT},
        {"response": "RateLimitError: slow down", "status": "error"},
        {"response": "", "exception": TIMEOUT},
        {"api_error": TIMEOUT},
        {"generationFailed": True},
        {"http_status": 503},
    ],
)
def test_a_failed_call_is_no_response(validate, table, fields):
    assert figures(validate(table(marked(**fields)))) == (6, {"score": (6, 0.833)})


@pytest.mark.parametrize(
    "fields", [{"scoring_failed": True}, {"judge_error": TIMEOUT}, {"grader_status": "failed"}, {"graded": False}]
)
def test_a_failed_grader_gives_no_score(validate, table, fields):
    assert figures(validate(table(marked(**fields)))) == (10, {"score": (6, 0.833)})


@pytest.mark.parametrize("fields", [{"error": "None"}, {"status": "failed"}, {"failed": True}, {"error": 0.25}])
def test_other_columns_mark_nothing(validate, table, fields):
    assert figures(validate(table(marked(**fields)))) == (10, {"score": (10, 0.5)})


def test_an_error_beside_an_answer_and_the_lowest_score_is_asked_about(validate, table):
    path = table(marked(error=TIMEOUT))
    assert "--error-means" in validate(path)
    for meaning, rows, scores in (("failed-call", 6, 6), ("failed-grader", 10, 6), ("nothing", 10, 10)):
        assert figures(validate(path, "--error-means", meaning)) == (rows, {"score": (scores, round(5 / scores, 3))})
    assert figures(validate(table([row | {"error": "retried once"} for row in ROWS]))) == (10, {"score": (10, 0.9)})


def test_a_nested_mark_is_about_the_score_beside_it(validate, write):
    rows = [row | {"metrics": {"tone": {"value": 0, "error": TIMEOUT}, "f1": {"value": 1}}} for row in ROWS]
    flags = "--reward", "metrics.tone.value", "--reward", "metrics.f1.value"
    expected = {"metrics.tone.value": (0, 0), "metrics.f1.value": (10, 1)}
    assert figures(validate(write("log.jsonl", rows), *flags)) == (10, expected)


def long(column, names=("correctness", "toxicity")):
    return [row | {column: name, "score": row["score"] * (name == names[0])} for row in ROWS for name in names]


def test_a_row_for_each_metric_is_a_reward_for_each(validate, table):
    rows = [row | {"id": n, "scoring_failed": n == 1} for n, row in enumerate(long("Metric Name"))]
    assert figures(validate(table(rows))) == (10, {"correctness": (10, 0.9), "toxicity": (9, 0)})
    found = validate(table(rows), table(rows, "new"), "--reward", "correctness")
    assert figures(found, "candidates") == (10, {"correctness": (10, 0.9)})
    assert validate(table(long("metric", ["toxicity"])))["logs"][0]["lower_is_better"] == {"toxicity": None}


def test_scores_under_an_unknown_name_are_asked_about_and_raters_are_averaged(validate, table):
    assert "Call that column `metric`" in validate(table(long("check")))
    assert figures(validate(table(long("rater", ["first", "second"])))) == (20, {"score": (20, 0.45)})


def test_an_answer_replaces_the_failures_of_its_call_unless_calls_are_repeated(table, capsys):
    def value(rows):
        log = table([row | {"response": "No.", "score": 0} for row in ROWS])
        main(["estimate", str(log), str(table(rows, "new")), "--fail-if-worse", "--json"])
        return json.loads(capsys.readouterr().out)["candidates"][0]["value"]

    failed = [row | {"response": "", "error": TIMEOUT, "score": None} for row in ROWS[:6]]
    assert value([*failed, *ROWS]) == pytest.approx(0.9) and value([*failed, *ROWS, *ROWS[6:]]) < 0.7


def test_second_answers_to_some_prompts_are_asked_about(validate, table):
    first, second = ([row | {"attempt": attempt} for row in ROWS] for attempt in (1, 2))
    assert "Keep the one that counts" in validate(table([*first, *second[:3]]))
    assert figures(validate(table([*first, *second])))[0] == 20


def inspect_log(created, failing=(), task_id="one run", **config):
    samples = [
        {"id": n, "epoch": 1, "input": row["prompt"], "output": {"completion": row["response"]}}
        | ({"error": {"message": TIMEOUT}} if n in failing else {"scores": {"sums": {"value": "IC"[row["score"]]}}})
        for n, row in enumerate(ROWS)
    ]
    header = {"task": "sums", "task_id": task_id, "created": created, "model": "m", "config": config}
    return {"eval": header, "samples": samples}


def test_a_retry_of_inspect_replaces_its_first_attempt_and_another_run_does_not(validate, write):
    write("logs/b.json", inspect_log("2027-01-01T10:00:00", failing=range(4)))
    folder = write("logs/a.json", inspect_log("2027-01-01T11:00:00")).parent
    assert figures(found := validate(folder)) == (10, {"sums": (10, 0.9)})
    assert found["logs"][0]["lower_is_better"] == {"sums": False}
    write("logs/c.json", inspect_log("2027-01-01T12:00:00", task_id="another"))
    assert figures(validate(folder))[0] == 20


@pytest.mark.parametrize(("reducer", "is_read"), [("at_least_4", False), ("max", False), ("mean", True)])
def test_epochs_are_averaged_only_where_the_log_does_so(validate, write, reducer, is_read):
    found = validate(write("log.json", inspect_log("2027", epochs=4, epochs_reducer=[reducer])))
    assert figures(found)[0] == 10 if is_read else f"by {reducer!r}" in found


def test_the_events_of_openai_evals_are_one_row_a_sample(validate, write):
    lines = [{"spec": {"eval_name": "sums"}}, {"final_report": {"accuracy": 0.9}}]
    for n, row in enumerate(ROWS):
        sampling = {"prompt": [{"role": "user", "content": row["prompt"]}], "sampled": [row["response"]]}
        events = {"sampling": sampling, "match": {"correct": bool(row["score"]), "sampled": row["response"]}}
        lines += [{"sample_id": f"sums.{n}", "type": kind, "data": data} for kind, data in events.items()]
    assert figures(validate(write("log.jsonl", lines))) == (10, {"correct": (10, 0.9)})


def test_ids_that_start_again_in_each_shard_name_no_prompt(validate, write):
    for folder in ("old", "new"):
        for shard, rows in (("a", ROWS[:7]), ("b", ROWS[7:])):
            path = write(f"{folder}/{shard}.jsonl", [row | {"index": n} for n, row in enumerate(rows)])
    old, new = path.parent.with_name("old"), path.parent
    assert validate(old, new, "--id-column", "index")["candidates"][0]["matched_prompts"] == 10
    only_ids = write("ids.jsonl", [{"index": n, "response": "No."} for n in range(7)])
    assert "stands for different prompts" in validate(old, only_ids, "--id-column", "index")


def test_an_encoding_belongs_to_one_file(validate, write):
    text = "prompt,response\nOù ?,Voilà\nQuand ?,Déjà\n"
    legacy, other, modern = (
        write("a.csv", text.encode("cp1252")),
        write("b.csv", text.encode("cp1252")),
        write("c.csv", text),
    )
    assert "--encoding-of" in validate(legacy, other, "--encoding", "cp1252")
    found = validate(legacy, other, modern, "--encoding", "cp1252", "--encoding-of", other, "cp1252")
    assert [file["first_row"]["response"] for file in (*found["logs"], *found["candidates"])] == ["'Voilà'"] * 3


RENAMED = [{"asked": row["prompt"], "said": row["response"], "score": row["score"]} for row in ROWS]


@pytest.mark.parametrize(
    "document",
    [
        dict(enumerate(RENAMED)),
        {f"sum-{n}": row for n, row in enumerate(RENAMED)},
        {"accuracy": 0.9, "details": dict(enumerate(RENAMED))},
        {"metadata": {"run": 1}, "models": [{"name": "m"}], "examples": RENAMED},
    ],
)
def test_rows_are_found_by_their_ids_or_beside_another_list(validate, write, document):
    path = write("log.json", document)
    assert "'asked', 'said', 'score'" in validate(path)
    assert figures(validate(path, "--prompt-column", "asked", "--response-column", "said")) == (
        10,
        {"score": (10, 0.9)},
    )


def test_validate_takes_and_refuses_what_decide_does(validate, write, capsys):
    unscored = write("old.jsonl", [{"prompt": row["prompt"], "response": "No."} for row in ROWS])
    coded = write("coded.jsonl", [row | {"score": 3 + n % 3 if n else -1} for n, row in enumerate(ROWS)])
    assert figures(validate(unscored)) == (10, {})
    for log, flags, code in ((unscored, [], 0), (coded, [], 2), (coded, ["--reward-range", "-1", "5"], 0)):
        arguments = [str(log), str(unscored), *flags]
        assert main(["validate", *arguments]) == main(["decide", *arguments, "--dry-run"]) == code


@pytest.mark.parametrize(
    ("name", "personas", "prompt"),
    [
        ("question", 10, "Be 0.\n\nTwice 0?"),
        ("sum", 2, "Be 0.\n\nTwice 0?"),
        ("topic", 10, "Be 0."),
        ("expected", 2, "Be 0."),
    ],
)
def test_a_prompt_of_promptfoo_holds_the_variables_that_its_provider_reads(validate, write, name, personas, prompt):
    results = [
        {"testIdx": n, "provider": {"id": "agent"}, "prompt": {"raw": f"Be {n % personas}."}, "score": 1}
        | {"vars": {"persona": n % personas, name: row["prompt"]}, "response": {"output": row["response"]}}
        for n, row in enumerate(ROWS)
    ]
    assert validate(write("log.jsonl", results))["logs"][0]["first_row"]["prompt"] == repr(prompt)
