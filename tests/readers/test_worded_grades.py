import json

import pytest

from pfn_ope_hf.cli import main
from pfn_ope_hf.readers.log import Layout, read_log


@pytest.fixture
def graded(write):
    def graded(*grades):
        return write("log.jsonl", [{"prompt": f"q{n}", "response": "a", "score": g} for n, g in enumerate(grades)])

    return graded


def flags(scores):
    return [str(word) for pair in scores.items() for word in ("--score-of", *pair)]


@pytest.mark.parametrize(
    ("grades", "scores", "mean"),
    [
        (["Fully Right", " fully_right", "WRONG", None], {"fully right": 1, "Wrong": 0}, 2 / 3),
        (["B", "B-", "B+"], {"B": 3, "B-": 2, "B+": 7}, 4),
        (["good", "superb", "n/a", 2], {"good": 3, "superb": 5, "N/A": -2}, 2),
        ([["fine", "poor"], "fine"], {"fine": 1, "poor": 0}, 0.75),
    ],
)
def test_words_take_the_scores_that_the_user_gives(capsys, graded, grades, scores, mean):
    assert main(["validate", str(graded(*grades)), *flags(scores), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["logs"][0]["rewards"]["score"]["mean"] == pytest.approx(mean)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ([], "--score-of WORDS N: 'superb', 'good', 'so-so'."),
        (flags({"superb": 5, "so-so": 3}), "'good'. Write every value on one scale, or give each word its score"),
        (flags({"superb": 5, "Superb": 4}), "gives 'Superb' two scores"),
        (flags({1: "superb"}), "Give the words, then their score"),
        (flags({"superb": "nan"}), "'nan' is not a finite number"),
    ],
)
def test_words_without_one_score_are_refused(capsys, graded, more, message):
    assert main(["validate", str(graded("superb", "good", "so-so", "superb ")), *more]) == 2
    assert message in capsys.readouterr().err


def test_a_project_takes_worded_grades(capsys, graded, tmp_path):
    assert main(["project", "add", str(tmp_path / "p"), str(graded("hit", "miss")), *flags({"hit": 1, "miss": 0})]) == 0
    assert "with score on 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    "record",
    [
        {"request": "q", "response": "a", "assessments": [{"name": "tone", "feedback": {"value": "Warm"}}]},
        {"id": "1", "input": "q", "output": "a", "htmlPath": "", "projectId": "p", "name": "chat", "timestamp": "t"}
        | {"scores": [{"name": "tone", "dataType": "CATEGORICAL", "value": 0, "stringValue": "Warm"}]},
    ],
)
def test_a_tools_worded_score_is_read_where_it_is_named(write, record):
    log = read_log(write("traces.jsonl", [record]), Layout(rewards=("tone",), word_scores={"warm": 2}))
    assert log.format in ("mlflow", "langfuse") and log.rows[0].rewards == {"tone": 2}
