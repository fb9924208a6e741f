import pandas as pd
import pytest

CONTRACT = {
    "name",
    "value",
    "interval",
    "difference",
    "difference_interval",
    "prob_better",
    "logged_mean",
    "n",
    "warnings",
}


@pytest.fixture
def estimate(run):
    def estimate(*arguments):
        done = run("estimate", *arguments, "--json")
        assert done.code == 0, done.err
        return done.json["candidates"][0]

    return estimate


def warning(entry, code):
    (found,) = [text for text in entry["warnings"] if text.startswith(f"{code}: ")]
    return found


def test_the_json_keeps_the_contract_and_equals_the_estimators_answer(
    run, estimator, logged, candidate, logged_rows, candidate_rows
):
    result = run("estimate", logged, "--json", candidate).json
    assert (result["schema_version"], result["level"]) == (1, 0.9)
    assert result["checkpoint_sha256"] == estimator.checkpoint_sha256
    (entry,) = result["candidates"]
    assert entry.keys() >= CONTRACT and entry["name"] == "candidate"
    log, new = pd.DataFrame(logged_rows), pd.DataFrame(candidate_rows)
    direct = estimator.estimate(log.prompt, log.response, log.reward, new.response).to_dict()
    for key in CONTRACT - {"name", "warnings"}:
        assert entry[key] == pytest.approx(direct[key], abs=1e-4)


def test_the_container_and_the_order_of_rows_change_nothing(estimate, tmp_path, logged, candidate, candidate_rows):
    pd.read_json(logged, lines=True).to_csv(tmp_path / "logged.csv", sep=";", index=False)
    pd.DataFrame(candidate_rows[::-1]).astype({"prompt_id": float}).to_parquet(tmp_path / "candidate.parquet")
    assert estimate(tmp_path / "logged.csv", tmp_path / "candidate.parquet") == estimate(logged, candidate)


def test_the_log_against_itself(estimate, logged):
    for flags in ([], ["--ignore-labels"]):
        entry = estimate(logged, logged, "--fail-if-worse", "--margin", 0.5, *flags)
        assert (entry["difference"], entry["prob_better"]) == (0, 0.5) and "the log's own" in entry["advice"]


def test_every_row_twice_is_no_more_evidence(estimate, write, logged, candidate, logged_rows):
    once, twice = estimate(logged, candidate), estimate(write("twice.jsonl", logged_rows * 2), candidate)
    assert twice["n"] == once["n"] and warning(twice, "allowed_for")
    assert twice["interval"][1] - twice["interval"][0] >= 0.999 * (once["interval"][1] - once["interval"][0])


@pytest.mark.parametrize(("scale", "shift"), [(50, 1e6), (1e-8, 0)])
def test_rewards_of_any_size(run, estimate, write, logged, candidate, logged_rows, scale, shift):
    scaled = write("scaled.jsonl", [row | {"reward": scale * row["reward"] + shift} for row in logged_rows])
    value = estimate(logged, candidate)["value"]
    assert (estimate(scaled, candidate)["value"] - shift) / scale == pytest.approx(value, abs=1e-4)
    assert ("1000100" if shift else "e-08") in run("estimate", scaled, candidate).out


@pytest.mark.parametrize("flags", [[], ["--lower-is-better"]])
def test_warnings_name_the_file_the_line_and_the_value_as_written(estimate, write, candidate, logged_rows, flags):
    logged_rows[11]["reward"], logged_rows[2]["reward"] = 5e6, None
    entry = estimate(write("odd.jsonl", logged_rows), candidate, *flags)
    assert "odd.jsonl, line 12 " in warning(entry, "suspect_scores") and " 5e+06" in warning(entry, "suspect_scores")
    assert "odd.jsonl, line 3)" in warning(entry, "missing_rewards") and entry["n"] == 39
    entry = estimate(write("flat.jsonl", [row | {"reward": 5000} for row in logged_rows]), candidate, *flags)
    assert entry["value"] == 5000 and " 5000" in warning(entry, "constant_rewards")


def test_levels_are_nested_or_refused(run, estimate, logged, candidate):
    narrow, wide = (estimate(logged, candidate, "--level", level)["interval"] for level in (0.8, 0.95))
    assert wide[0] < narrow[0] < narrow[1] < wide[1]
    refused = run("estimate", logged, candidate, "--level", 95)
    assert refused.code == 2 and "0.95" in refused.err
    extreme = run("estimate", logged, candidate, "--level", 0.999)
    assert extreme.code == 2 and "at most 0.99" in extreme.err


def test_the_reward_range_bounds_the_answer_and_checks_the_files(run, estimate, logged, candidate):
    low, high = estimate(logged, candidate, "--reward-range", 0, 4, "--lower-is-better")["interval"]
    assert 0 <= low < high <= 4
    refused = run("estimate", logged, candidate, "--reward-range", 0, 3)
    assert refused.code == 2 and "line" in refused.err and "4 is outside the reward's range, 0 to 3" in refused.err


def test_judge_scores_count_only_when_both_sides_have_them(
    estimate, write, logged, candidate, logged_rows, candidate_rows
):
    judged_log = write("judged_log.jsonl", [row | {"judge_score": row["reward"] / 10} for row in logged_rows])
    judged = write("judged.jsonl", [row | {"judge_score": 0.4} for row in candidate_rows])
    plain = estimate(logged, candidate)["value"]
    assert estimate(judged_log, candidate)["value"] == plain
    assert estimate(judged_log, judged)["value"] != plain


def test_candidates_are_ranked_and_judged(run, logged, labelled):
    files = [labelled("level", 0.1), labelled("bad", -2), labelled("good", 2)]
    result = run("estimate", logged, *files, "--json").json
    assert [(c["name"], c["rank"], c["verdict"]) for c in result["candidates"]] == [
        ("level", 2, "cannot tell"),
        ("bad", 3, "worse"),
        ("good", 1, "better"),
    ]
    assert [bool(c["advice"]) for c in result["candidates"]] == [True, False, False]
    text = run("estimate", logged, *files).out
    assert text.index("good") < text.index("level") < text.index("bad") and "flattered" in text


def test_lower_is_better_turns_the_verdict_and_keeps_the_units(run, estimate, logged, labelled):
    entry = estimate(logged, labelled("cheap", -2), "--lower-is-better", "--fail-if-worse")
    assert (entry["value"], entry["difference"], entry["logged_mean"]) == pytest.approx((0, -2, 2))
    assert entry["difference_interval"][0] < -2 < entry["difference_interval"][1] < 0
    assert entry["verdict"] == "better" and entry["prob_better"] > 0.9
    assert run("estimate", logged, labelled("dear", 2), "--lower-is-better", "--fail-if-worse").code == 1


@pytest.mark.parametrize(
    ("shift", "flags", "code", "outcome"),
    [
        (2, ["--if-unsure", "fail"], 0, "passed"),
        (-2, [], 1, "failed"),
        (0, [], 1, "undecided"),
        (0, ["--if-unsure", "pass"], 0, "undecided"),
        (0, ["--margin", 1, "--if-unsure", "fail"], 0, "passed"),
        (-2, ["--margin", 1], 1, "failed"),
        (-2, ["--margin", 2, "--if-unsure", "pass"], 0, "undecided"),
        (-2, ["--margin", 2, "--if-unsure", "fail"], 1, "undecided"),
    ],
)
def test_the_gate(run, logged, labelled, shift, flags, code, outcome):
    command = "estimate", logged, labelled("new", shift), "--fail-if-worse", *flags
    done = run(*command)
    assert done.code == code and f"Gate {outcome}" in done.out
    assert ("passed" in done.out) == (outcome == "passed")
    assert run(*command, "--json").json["gate"]["outcome"] == outcome


def test_without_a_gate_a_worse_candidate_is_no_failure(run, logged, labelled):
    assert run("estimate", logged, labelled("new", -2)).code == 0


def test_several_rewards_equal_a_run_for_each(run, estimate, write, candidate, logged_rows):
    logged = write("two.jsonl", [row | {"tone": row["prompt_id"] % 2} for row in logged_rows])
    both = run("estimate", logged, candidate, "--reward", "reward", "--reward", "tone", "--json").json["candidates"]
    assert both == [estimate(logged, candidate, "--reward", name) for name in ("reward", "tone")]


@pytest.fixture
def with_tone(write, logged_rows):
    """A log whose second reward tells much of its first."""
    return write("two.jsonl", [row | {"tone": row["reward"] + row["prompt_id"] % 2} for row in logged_rows])


BOTH_REWARDS = ("--reward", "reward", "--reward", "tone")


def test_another_reward_that_the_candidate_has_is_a_signal(estimate, write, with_tone, candidate_rows):
    values = []
    for tone in (0, 4):
        candidate = write("toned.jsonl", [row | {"tone": tone + row["prompt_id"] % 2} for row in candidate_rows])
        entry = estimate(with_tone, candidate, *BOTH_REWARDS)
        assert entry == estimate(with_tone, candidate, "--reward", "reward", "--signal", "tone")
        values.append(entry["value"])
    assert values[0] < 1 and values[1] > 3


def test_rewards_on_the_labelled_rows_alone_are_no_signals(run, estimate, write, with_tone, candidate_rows):
    """On 30 rows of 40, the network would take one reward for the other, and the labels could not check it."""
    labelled = [row | {"reward": i % 5, "tone": i % 5} for i, row in enumerate(candidate_rows[:30])]
    candidate = write("rated.jsonl", [*labelled, *candidate_rows[30:]])
    both = run("estimate", with_tone, candidate, *BOTH_REWARDS, "--json").json["candidates"]
    assert both == [estimate(with_tone, candidate, "--reward", name) for name in ("reward", "tone")]


def test_the_judges_column_is_no_signal_of_itself(estimate, write, logged_rows, candidate_rows):
    entries = []
    for name in ("reward", "judge_score"):
        logged = [{**row, "reward": None, name: row["reward"]} for row in logged_rows]
        rated = [row | {name: i % 5 if i < 30 else None} for i, row in enumerate(candidate_rows)]
        entries.append(estimate(write("log.jsonl", logged), write("rated.jsonl", rated), "--reward", name))
    assert entries[0]["interval"] == entries[1]["interval"]


def test_a_segment_equals_a_run_on_its_rows(run, estimate, write, candidate, logged_rows):
    rows = [
        row | {"meta": {"topic": "small" if i < 20 else "large" if i < 39 else None}}
        for i, row in enumerate(logged_rows)
    ]
    result = run("estimate", write("topics.jsonl", rows), candidate, "--by", "meta.topic", "--json").json
    assert [(entry["segment"], entry["n"]) for entry in result["segments"]] == [("large", 19), ("small", 20)]
    assert result["segments"][1]["value"] == estimate(write("small.jsonl", rows[:20]), candidate)["value"]
    assert result["candidates"][0]["n"] == 40 and "'(blank)'" in warning(result, "few_rows")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--margin", "1"], "--fail-if-worse"),
        (["--fail-if-worse", "--margin", "-1"], "minus sign"),
        (["--fail-if-worse", "--margin", "nan"], "finite"),
        (["--reward-range", "5", "1"], "lowest reward first"),
        (["--by", "topic"], "no column 'topic'"),
        (["--reward", "tone"], "no column 'tone'"),
        (["--encoding", "hex"], "not an encoding"),
        (["--report", "no/such/folder/out.html"], "no folder"),
        (["--checkpoint", "."], "not a checkpoint"),
        (["--device", "cuda:99"], "not available"),
        (["--colour"], "unrecognized"),
    ],
)
def test_a_bad_option_gets_one_message(run, logged, candidate, flags, message):
    done = run("estimate", logged, candidate, "--json", *flags)
    assert (done.code, done.out) == (2, "") and message in done.err and len(done.err.splitlines()) == 1


@pytest.mark.parametrize(("shift", "alone"), [(0.34, "Gate passed"), (-0.34, "Gate failed")])
def test_a_gate_asks_more_of_each_of_many_candidates(run, logged, labelled, shift, alone):
    """The shift is two standard errors: enough for one candidate at 90%, and what one of eight may show by chance."""
    candidates = [labelled(f"candidate-{number}", shift) for number in range(8)]
    assert alone in run("estimate", logged, candidates[0], "--fail-if-worse").out
    assert "Gate undecided" in run("estimate", logged, *candidates, "--fail-if-worse").out
