"""Files shaped as in public bug reports, which are kept outside the repository."""

import json
from pathlib import Path

import pytest

from pfn_ope_hf.cli import main

CASES = Path(__file__).parents[3] / "shared/cases"
FLAGS = {
    "mt-bench": ["--id-column", "question_id", "--candidate-response-column", "choices.0.turns.0"],
    "ids-restart-per-shard": ["--id-column", "index"],
    "one-encoding-for-all": ["--encoding", "cp1252"],
    "one-row-a-metric": ["--reward", "correctness"],
    "rows-beside-another-list": ["--prompt-column", "input_text", "--response-column", "output_text"],
    "rows-keyed-by-id": ["--prompt-column", "origin_prompt", "--response-column", "prediction", "--reward", "correct"],
    "worded-grades": [
        *("--response-column", "model_answer", "--score-of", "correct answer", "1"),
        *("--score-of", "incorrect answer", "0", "--score-of", "refusal", "0"),
    ],
}

pytestmark = pytest.mark.skipif(not CASES.exists(), reason="needs the cases in ../shared")


@pytest.mark.parametrize(
    ("case", "scored", "mean", "matched", "empty", "warnings"),
    [
        ("anthropic-tool-use", 8, 0.75, 8, 0, set()),
        ("arena-hard-answers", 8, 0.75, 8, 0, set()),
        ("deepeval-test-run", 8, 0.75, 8, 0, set()),
        ("error-text-as-response", 6, 5 / 6, 6, 0, {"rows_left_out", "unmatched_prompts"}),
        ("grader-failure-flag", 6, 5 / 6, 10, 0, {"scorer_failed"}),
        ("ids-restart-per-shard", 10, 0.6, 10, 0, {"check_reading"}),
        ("one-encoding-for-all", 10, 0.6, 10, 0, set()),
        ("one-row-a-metric", 5, 0.8, 5, 0, set()),
        ("one-sample-several-lines", 10, 0.6, 10, 0, set()),
        ("rows-beside-another-list", 10, 0.6, 10, 0, set()),
        ("rows-keyed-by-id", 10, 0.6, 10, 0, set()),
        ("superseded-attempts", 10, 0.6, 10, 0, {"rows_left_out"}),
        ("inspect-shuffled-ids", 8, 0.75, 8, 0, {"check_reading"}),
        ("langfuse-csv", 8, 0.7, 8, 0, set()),
        ("lm-eval-multiple-choice", 12, 0.75, 12, 0, set()),
        ("lm-eval-repeats", 24, 0.75, 8, 0, {"suspect_scores"}),
        ("mt-bench", 7, 51 / 7, 7, 0, {"rows_left_out", "unmatched_prompts", "scorer_failed"}),
        ("openai-batch-out-of-tokens", 8, 0.75, 8, 2, set()),
        ("openai-chat-agent", 8, 0.75, 8, 0, set()),
        ("otel-genai-parts", 8, 0.75, 8, 0, set()),
        ("promptfoo-constant-prompt", 8, 0.75, 8, 0, set()),
        ("promptfoo-csv", 8, 0.75, 8, 0, set()),
        ("promptfoo-grader-error", 6, 4 / 6, 8, 0, {"scorer_failed"}),
        ("tau-bench-trajectory", 11, 7 / 11, 11, 0, {"rows_left_out", "unmatched_prompts"}),
        ("worded-grades", 12, 0.5, 12, 0, set()),
    ],
)
def test_a_case_gives_its_right_result(capsys, case, scored, mean, matched, empty, warnings):
    files = [*(CASES / case).glob("logged*"), *(CASES / case).glob("candidate*")]
    assert main(["validate", *map(str, files), *FLAGS.get(case, []), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    (log,) = found["logs"]
    (reward,) = log["rewards"].values()
    assert (reward["count"], reward["mean"], log["empty_responses"]) == (scored, pytest.approx(mean), 0)
    assert log["first_row"]["prompt"].rstrip("'")[-1] in "?.:"
    for candidate in found["candidates"]:
        assert (candidate["matched_prompts"], candidate["empty_responses"]) == (matched, empty)
        assert {warning.split(":")[0] for warning in candidate["warnings"]} == warnings
        assert not candidate["first_row"]["response"].lstrip("'\"").startswith(("{", "["))
