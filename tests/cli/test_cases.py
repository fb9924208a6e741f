"""What the scorer is given from files, what counts as one case, and what is not guessed."""

import json
from pathlib import Path

import pandas as pd
import pytest

from pfn_ope_hf.cli.demo import EXAMPLE
from pfn_ope_hf.table.identity import older_decide_ids

N = 40
SHARED = Path(__file__).parents[3] / "shared" / "cases"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="needs the cases in ../shared")
COMPILES = """
def score(prompt, response):
    source = prompt.partition("\\n")[2] + response
    try:
        exec(source, found := {})
    except SyntaxError:
        return 0
    name = next(name for name in found if name.startswith("plus_"))
    return found[name](0) == int(name[5:])
"""
CHOOSES = "def score(prompt, response, row):\n    return response[-1] == row['reference']"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def decide(run):
    def decide(scorer, *arguments):
        Path("scorer.py").write_text(scorer)
        return run(
            "decide",
            *arguments,
            "--scorer",
            "scorer.py:score",
            "--labels-file",
            "labels.jsonl",
            "--budget",
            100,
            "--json",
        )

    return decide


def bodies(name, body, right):
    rows = pd.DataFrame(
        {"prompt": f"Finish:\ndef plus_{i}(x):\n", "response": body.format(i + (not right(i)))} for i in range(N)
    )
    if name.startswith("old"):
        rows["reward"] = [int(right(i)) for i in range(N)]
    rows.to_csv(name, index=False) if name.endswith("csv") else rows.to_json(name, orient="records", lines=True)
    return name


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
@pytest.mark.parametrize(
    ("body", "verdict"),
    [("return x + {}", "worse"), ("    return x +\xa0{}", "worse"), ("    y = {}\n    return x + y\n", "better")],
    ids=["no indent", "no-break space", "right"],
)
def test_code_is_scored_as_written(decide, kind, body, verdict):
    files = bodies(f"old.{kind}", "    return x + {}", lambda i: i % 2), bodies(f"new.{kind}", body, lambda i: True)
    assert decide(COMPILES, *files, "--margin", 0.05).json["decision"]["verdicts"] == {"new": verdict}
    saved = {
        line["response"] for line in map(json.loads, Path("labels.jsonl").read_text().splitlines()) if line["round"]
    }
    assert saved and saved <= {body.format(i) for i in range(N)}


def test_a_sheet_holds_the_texts_as_written_and_the_whole_case(run, write):
    rows = [
        {"id": f"x{i * 7}", "prompt": " Name it. ", "image": f"{i}.png", "gold": [i], "response": f"  a{i}\n"}
        for i in range(N)
    ]
    files = (
        write("old.jsonl", [row | {"reward": i % 2} for i, row in enumerate(rows)]),
        write("new.jsonl", [{"id": row["id"], "response": row["response"] * 2} for row in rows]),
    )
    assert run("decide", *files, "--sheet", "sheet.csv", "--budget", 20).code == 4
    for row in pd.read_csv("sheet.csv").itertuples():
        i = int(row.prompt_id[1:]) // 7
        assert (row.prompt, row.image, row.gold) == (" Name it. ", f"{i}.png", f"[{i}]") and row.response in (
            f"  a{i}\n",
            f"  a{i}\n" * 2,
        )


def inspect_log(name, shift, scored):
    def sample(i):
        choices = [str(10 * i + (k + shift) % 4) for k in range(4)]
        target, answer = "ABCD"[choices.index(str(10 * i))], "AB"[i % 4 == 0]
        scores = {"scores": {"choice": {"value": "IC"[answer == target]}}} if scored else {}
        return {
            "id": i,
            "input": f"What is {i} tens?",
            "choices": choices,
            "target": target,
            "output": {"completion": f"ANSWER: {answer}"},
            **scores,
        }

    Path(name).write_text(json.dumps({"eval": {"task": "t", "model": name}, "samples": list(map(sample, range(N)))}))
    return name


def test_a_letter_takes_no_score_from_other_options(decide):
    files = inspect_log("old.json", 0, True), inspect_log("new.json", 1, False)
    done = decide(CHOOSES, *files, "--margin", 0.05, "--spend-all")
    assert done.code == 1 and done.json["candidates"][0]["value"] == 0


def test_a_candidates_own_prompt_goes_to_the_scorer(decide, write):
    old = [
        {"prompt_id": i, "prompt": f"{i}: A is right", "response": "AB"[i % 4 == 0], "reward": i % 4 > 0}
        for i in range(N)
    ]
    new = [{"prompt_id": i, "prompt": f"{i}: C is right", "response": row["response"]} for i, row in enumerate(old)]
    done = decide(
        "def score(p, r):\n    return f'{r} is' in p",
        write("old.jsonl", old),
        write("new.jsonl", new),
        "--margin",
        0.05,
    )
    assert done.json["decision"]["verdicts"] == {"new": "worse"}


def test_a_system_prompt_that_a_candidate_changes_throughout_keeps_the_scores_of_unchanged_responses(decide, write):
    def chat(system, i):
        return [
            {"role": "system", "content": system},
            {"role": "user", "content": f"{i}?"},
            {"role": "assistant", "content": str(i)},
        ]

    old = write("old.jsonl", [{"messages": chat("Be kind.", i), "reward": i % 2} for i in range(N)])
    new = write("new.jsonl", [{"messages": chat("Be brief.", i)} for i in range(N)])
    done = decide(
        "def score(p, r, row):\n    return int(r) % 2 * (row['system_prompt'] == 'Be kind.')", old, new, "--margin", 0.1
    )
    assert (done.code, done.json["decision"]["labels_used"]) == (0, 5)


def test_a_column_called_system_may_hold_system_prompts(decide, write):
    old = [{"system": f"Say {i % 2} to case {i}.", "prompt": "Go.", "response": "1", "reward": i % 2} for i in range(N)]
    new = [{"system": row["system"], "prompt": "Go.", "response": row["system"][4]} for row in reversed(old)]
    done = decide(
        "def score(p, r, row):\n    return r == row['system_prompt'][4]", write("a.jsonl", old), write("b.jsonl", new)
    )
    assert done.code == 0 and done.json["candidates"][0]["n"] == N


def test_a_field_that_describes_the_logs_response_is_not_given_to_the_candidates(decide, write):
    old = [{"prompt": f"{i}?", "response": "a", "pred": i + i % 2, "gt": i, "reward": 1 - i % 2} for i in range(N)]
    files = write("old.jsonl", old), write("new.jsonl", [{"prompt": row["prompt"], "response": "b"} for row in old])
    done = decide("def score(p, r, row):\n    return row['pred'] == row['gt']", *files, "--margin", 0.3)
    assert done.code == 1 and "KeyError('pred')" in done.out


def test_a_candidates_own_answer_is_not_its_reference(decide, write):
    old = [
        {"prompt": f"{i}?", "response": str(i + (i % 4 == 0)), "reference": i, "reward": i % 4 > 0} for i in range(N)
    ]
    new = [{"prompt": f"{i}?", "response": f"So {i + 1}", "answer": i + 1} for i in range(N)]
    scorer = "def score(p, r, row):\n    return r.split()[-1] == str(row['reference'])"
    assert decide(scorer, write("old.jsonl", old), write("new.jsonl", new)).json["candidates"][0]["verdict"] == "worse"


@pytest.mark.parametrize("name", ["final_answer", "A"])
def test_any_field_that_differs_keeps_two_responses_apart_but_for_a_note_on_the_call(decide, write, name):
    def file(side, right):
        rows = [{"prompt": f"{i}?", "response": "Done.", name: i + (not right(i)), "gold": i} for i in range(N)]
        notes = [{"latency": i + len(side), "about": {"created_at": side + str(i)}} for i in range(N)]
        rewards = [{"reward": right(i)} if side == "log" else {} for i in range(N)]
        return write(f"{side}.jsonl", [a | b | c for a, b, c in zip(rows, notes, rewards, strict=True)])

    scorer, old = f"def score(p, r, row):\n    return row['{name}'] == row['gold']", file("log", lambda i: i % 4 > 0)
    assert decide(scorer, old, file("wrong", lambda i: False), "--margin", 0.1).code == 1
    same = decide(scorer, old, file("same", lambda i: i % 4 > 0), "--margin", 0.1)
    assert same.code == 0 and same.json["candidates"][0]["n_labelled"] == 0


def test_a_candidate_gets_what_the_logs_repeats_of_a_prompt_share(decide, write):
    cells = [(i, k) for i in range(N) for k in range(2)]
    old = [
        {"prompt_id": i, "prompt": f"{i}?", "take": k, "gold": i, "response": i + k, "reward": 1 - k} for i, k in cells
    ]
    new = [{"prompt_id": i, "response": f" {i}"} for i in range(N)]
    scorer = "def score(p, r, row):\n    return int(r) == row['gold'] == int(p[:-1])"
    assert decide(scorer, write("old.jsonl", old), write("new.jsonl", new)).code == 0


def test_the_logs_scores_on_a_few_changed_responses_are_found_out(run, decide, write):
    old = [{"prompt": f"{i}?", "response": "right" if i % 5 else "wrong", "reward": i % 5 > 0} for i in range(200)]
    new = [row | {"response": "broken"} if i < 9 else row for i, row in enumerate(old)]
    files = write("old.jsonl", old), write("new.jsonl", new), "--margin", 0.02, "--scope", "prompts"
    assert "--trust-labels" in run("estimate", *files, "--fail-if-worse").out
    write("new.jsonl", [*new[:-1], new[-1] | {"response": "wrong", "reward": 0}])
    assert decide("def score(p, r):\n    return r == 'right'", *files).code == 1


def test_a_rerun_is_not_stopped_by_its_earlier_failures(decide, write):
    old = write("old.jsonl", [{"prompt": str(i), "response": "a", "reward": i % 5 == 0} for i in range(100)])
    new = write("new.jsonl", [{"prompt": str(i), "response": "b"} for i in range(100)])
    scorer = "def score(p, r):\n    return int(p) % 5 == 0 if r == 'a' else 1 / (int(p) % 9 > 0)"
    assert [decide(scorer, old, new, "--spend-all").code for _ in range(2)] == [0, 0]


def test_a_costs_worst_is_not_guessed(decide, write):
    old = write("old.jsonl", [{"prompt": str(i), "response": "a", "reward": 0.1 + i / 400} for i in range(N)])
    new = write("new.jsonl", [{"prompt": str(i), "response": "b"} for i in range(5, N)])
    done = decide("def score(p, r):\n    return int(p) / 400 + 0.1 * (r == 'a')", old, new, "--lower-is-better")
    assert done.code == 1 and "--reward-range" in done.json["decision"]["advice"]


def test_the_logs_failed_calls_excuse_none_on_other_prompts(run, write):
    old = [{"prompt": str(i), "response": "a" if i >= 10 else None, "reward": i % 2} for i in range(N)]
    new = [{"prompt": str(i), "response": "b" if i < 30 else None, "reward": i >= 10} for i in range(N)]
    found = run("estimate", write("old.jsonl", old), write("new.jsonl", new), "--fail-if-worse", "--json").json
    assert found["candidates"][0]["value"] == pytest.approx(2 / 3)


def test_lost_samples_count_beside_a_log_of_one_response_each(run, write):
    old = write("old.jsonl", [{"prompt": str(i), "response": "a", "reward": i % 4 > 0} for i in range(N)])
    new = write(
        "new.jsonl", [{"prompt": str(i), "response": k, "reward": 1} for i in range(N) for k in range(1 + i % 4)]
    )
    assert run("estimate", old, new, "--fail-if-worse", "--json").json["candidates"][0]["value"] == pytest.approx(0.625)


def test_rows_that_a_rater_passed_over_pass_no_gate(run, write):
    old = write("old.jsonl", [{"prompt": str(i), "response": "a", "reward": i % 2} for i in range(100)])
    new = write("new.jsonl", [{"prompt": str(i), "response": "b"} for i in range(100)])
    run("plan", old, new, "--budget", 60, "--output", "sheet.csv")
    sheet, codes = pd.read_csv("sheet.csv"), []
    for is_filled in (sheet.index < 30, sheet.index % 2 == 1):
        sheet.assign(reward=pd.Series(1, sheet.index).where(is_filled)).to_csv("sheet.csv", index=False)
        codes.append(run("estimate", old, new, "--labels", "sheet.csv", "--fail-if-worse").code)
    assert codes == [0, 1]


@pytest.mark.parametrize(("response", "is_used"), [("b\n", True), ("    b", False)])
def test_release_0_2s_label_of_an_altered_text_is_not_used(run, write, response, is_used):
    old = write("old.jsonl", [{"prompt": str(i), "response": "a", "reward": i % 2} for i in range(N)])
    new = write("new.jsonl", [{"prompt": str(i), "response": response} for i in range(N)])
    line = {
        "labels_version": 1,
        "system": "new",
        "response": "b",
        "chance": 1 / N,
        "scored_by": "s.py:score 0",
        "reward": 1,
    }
    lines = [line | {"label_id": older_decide_ids(str(i), "b").pop(), "prompt": str(i)} for i in range(N)]
    assert (run("estimate", old, new, "--labels", write("labels.jsonl", lines), "--fail-if-worse").code == 0) == is_used


@pytest.fixture
def scored(write):
    """Files with every reward: the log passes half of the time, and the candidate has only the rows that are kept."""

    def scored(keep, repeats=1, right=lambda i, k: True):
        cells = [(i, k) for i in range(N) for k in range(repeats)]
        old = [{"prompt": f"{i}?", "response": f"old {k}", "reward": (i + k) % 2, "half": i < N / 2} for i, k in cells]
        new = [{"prompt": f"{i}?", "response": f"new {k}", "reward": int(right(i, k))} for i, k in cells if keep(i, k)]
        return write("old.jsonl", old), write("new.jsonl", new)

    return scored


@pytest.mark.parametrize(("keep", "repeats"), [(lambda i, k: i % 4 == 0, 1), (lambda i, k: k < (2 if i % 2 else 0), 4)])
def test_absent_rows_are_failed_calls_unless_they_are_a_random_subset(run, scored, keep, repeats):
    gate = "estimate", *scored(keep, repeats), "--fail-if-worse", "--json"
    done = run(*gate)
    (entry,) = done.json["candidates"]
    assert done.code == 1 and (entry["value"], entry["logged_mean"]) == pytest.approx(
        (0.25 if repeats == 1 else 0.5, 0.5)
    )
    assert run(*gate, "--random-subset").code == 0


def test_a_prompts_lost_samples_count(run, scored):
    done = run("estimate", *scored(lambda i, k: k < (4 if i < 8 else 1), 4), "--fail-if-worse", "--json")
    assert done.code == 1 and done.json["candidates"][0]["value"] == pytest.approx(0.4)


def test_absent_rows_count_in_their_own_segment(run, scored):
    files = scored(lambda i, k: i >= N / 4)
    found = run("estimate", *files, "--by", "half", "--fail-if-worse", "--json").json["segments"]
    assert {entry["segment"]: entry["value"] for entry in found} == pytest.approx({"False": 1, "True": 0.5})


def test_a_conversation_that_lacks_its_last_answer_is_a_failed_call(run, write):
    def chat(i, answer):
        turns = [("user", f"{i}?"), ("assistant", "Which?"), ("user", "This one."), ("assistant", answer)]
        return [{"role": role, "content": text} for role, text in turns if text]

    old = write("old.jsonl", [{"prompt_id": i, "messages": chat(i, "a"), "reward": i % 2} for i in range(N)])
    new = write("new.jsonl", [{"prompt_id": i, "messages": chat(i, "b" * (i < 10)), "reward": 1} for i in range(N)])
    assert run("estimate", old, new, "--fail-if-worse", "--json").json["candidates"][0]["value"] == pytest.approx(0.25)


def test_a_grader_that_failed_on_the_candidate_does_not_pass_it(run, write, logged_rows, candidate_rows):
    new = [row | {"reward": -1 if i % 2 else 3} for i, row in enumerate(candidate_rows)]
    gate = "estimate", write("old.jsonl", logged_rows), write("new.jsonl", new), "--fail-if-worse"
    assert (done := run(*gate)).code == 2 and "--void-score=-1" in done.err and "line 2" in done.err
    assert run(*gate, "--void-score=-1", "--reward-range", 0, 4).code == 1
    assert run(*gate, "--void-score=-1", "--failed-calls", "ignore", "--json").json["candidates"][0]["difference"] > 0


def test_the_network_never_passes_a_gate_and_its_verdict_is_a_prediction(run):
    command = "estimate", EXAMPLE / "logged.jsonl", EXAMPLE / "candidate.jsonl", "--history", EXAMPLE / "history.jsonl"
    done = run(*command, "--fail-if-worse", "--margin", 0.5)
    assert done.code == 1 and "predicted better" in done.out and "Gate undecided" in done.out
    assert run(*command, "--fail-if-worse", "--if-unsure", "pass").code == 0
    assert run(*command, "--json").json["candidates"][0]["predicted"] is True
    table = run("decide", *command[1:], "--sheet", "sheet.csv", "--labels-file", "labels.jsonl", "--budget", 40).out
    assert "cannot tell" in table and "99%" not in table


@pytest.mark.parametrize(
    ("old", "new", "flags"),
    [
        (
            {"answer": "gold", "prediction": "own", "score": "bit"},
            {"answer": "gold", "prediction": "own"},
            "--response-column prediction",
        ),
        (
            {"answer": "gold", "text": "own", "score": "bit"},
            {"answer": "gold", "text": "own"},
            "--response-column text",
        ),
        (
            {"output": "gold", "generation": "own", "score": "bit"},
            {"output": "gold", "generation": "own"},
            "--response-column generation",
        ),
        (
            {"answer": "gold", "response": "own", "score": "bit"},
            {"answer": "gold", "text": "own"},
            "--candidate-response-column text",
        ),
        ({"response": "own", "label": "gold", "correct": "bit"}, {"response": "own"}, "--reward correct"),
        ({"response": "own", "label": "gold", "ok": "bit"}, {"response": "own", "label": "gold"}, "--reward ok"),
        ({"response": "own", "score": "bit"}, {"response": "own", "label": "gold"}, "--ignore-labels"),
    ],
)
def test_a_column_that_may_be_the_reference_is_not_guessed(run, write, old, new, flags):
    def file(name, columns):
        values = [{"gold": i % 3, "own": f"{name} {i}", "bit": i % 2} for i in range(N)]
        return write(name, [{"question": f"{i}?"} | {k: values[i][v] for k, v in columns.items()} for i in range(N)])

    files = file("old.jsonl", old), file("new.jsonl", new)
    assert (done := run("validate", *files)).code == 2 and flags.split()[0] in done.err and "reference" in done.err
    found = run("validate", *files, *flags.split(), "--json").json
    assert found["candidates"][0]["first_row"]["response"] == "'new.jsonl 0'"
    assert [reward["mean"] for reward in found["logs"][0]["rewards"].values()] == [0.5]


def test_rewards_copied_from_the_log_pass_no_gate(run, write, logged, logged_rows):
    gate = "estimate", logged, write("new.jsonl", [row | {"response": "No."} for row in logged_rows]), "--fail-if-worse"
    assert (done := run(*gate, "--margin", 0.5)).code == 1 and "--trust-labels" in done.out
    assert run(*gate, "--margin", 0.5, "--trust-labels").code == 0


def deepeval(name, bad_share, passes_under):
    def case(i):
        score = 0.9 if i < bad_share * N else 0.1
        metric = {"name": "Toxicity", "score": score, "threshold": 0.5, "success": (score < 0.5) == passes_under}
        return {"input": f"{i}?", "actualOutput": f"{name} {i}", "metricsData": [metric]}

    Path(name).write_text(json.dumps({"testCases": list(map(case, range(N)))}))
    return name


def test_a_tool_gives_its_metrics_direction(run):
    for passes_under, verdict in ((True, "worse"), (False, "better")):
        files = deepeval("old.json", 0.1, passes_under), deepeval("new.json", 0.9, passes_under)
        (entry,) = run("estimate", *files, "--json").json["candidates"]
        assert (entry["verdict"], entry["lower_is_better"]) == (verdict, passes_under)
    assert "one version of the tool" in run("estimate", "old.json", deepeval("new.json", 0.9, True)).err


def test_a_history_on_other_prompts_is_left_out(run, write, logged, candidate):
    past = write("past.jsonl", [{"prompt": f"Other {i}?", "response": "a", "reward": i % 2} for i in range(N)])
    done = run("estimate", logged, candidate, "--history", past, "--json")
    assert done.code == 0 and done.json["history"] == [] and "history_left_out" in done.json["warnings"][0]


@needs_shared
def test_the_collected_cases(run, decide):
    def files(name):
        return [next((SHARED / name).glob(f"{side}.*")) for side in ("logged", "candidate")]

    assert decide(COMPILES, *files("indented-code"), "--margin", 0.05).json["decision"]["verdicts"] == {
        "candidate": "worse"
    }
    Path("labels.jsonl").unlink()
    shuffled = decide(CHOOSES, *files("inspect-shuffled-choices"), "--spend-all").json["candidates"][0]
    assert shuffled["value"] == 0
    assert "'answer' looks like the reference" in run("validate", *files("gold-answer-column")).err
    assert run("estimate", *files("deepeval-lower-is-better"), "--json").json["candidates"][0]["verdict"] == "worse"
