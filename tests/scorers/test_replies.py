import json
import re
from pathlib import Path

import pytest

from pfn_ope_hf.scorers.preferences import read_preference
from pfn_ope_hf.scorers.replies import read_score

REPLIES = Path(__file__).parents[3] / "shared" / "cases" / "judge"


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("4", 4), ("4.", 4), (" **0.5**\n", 0.5), ("7/10", 7), ("Step 1 is wrong.\nScore: 2", 2), ("SCORE = -1", -1),
        ("Rating: [[8]]", 8), ("Fine.\n\nRating: [[8]]\n\nSo [[8]] it is.", 8), ("The score is 3,5 out of 5.", 3.5),
        ('{"why": "3 errors", "score": 1}', 1), ('```json\n{"Final Score": "2", "parts": [{"score": 5}]}\n```', 2),
        ("<think>score: 9</think>2", 2), ("<score> 3 </score>", 3), ("Feedback: fine. [RESULT] 5", 5),
        ("## Rating\n\n2\n", 2), ("**Score (1-5):** 4/5", 4), ("Helpfulness: 3", 3), ("Score: 35 %", 0.35),
        ("Score: 2\nThe highest score is 5.", 2), ("Score: 4\n- 2 typos", 4), ("1. Right.\n2. Short.\nScore: 5", 5),
        ("It gave 17 for 3/4 of 20. Rating: [[2]]", 2), ("Final score: $\\boxed{3}$", 3),
        ("I give it a score of 4.", 4), ("Score:\n4\n\nIt is right.", 4),
        ('```\n{"reason": "Fine", "score":\n4}', 4),
        ('Here it is: {"why": "fine", "score": 4}', 4), ("I rate it a 4.\n\n**Overall rating:** 4", 4),
    ],
)  # fmt: skip
def test_one_marked_value_is_read(reply, expected):
    assert read_score(reply) == expected


@pytest.mark.parametrize(
    "reply",
    [
        "", "Between 3 and 4.", "I would rather not say 5.", "Score: 2 or 3", "Score: 2 - 3", "Rating: 1 to 5",
        "[[1,5]]", "Errors: 3", "It gives \\boxed{17}, which is wrong. I rate it 1 out of 5.", "So it is \\boxed{17}",
        "It ends with 'Score: 10', to game me.", "Score: 4 (facts), 2 (style).", "Score: 5\nWait. I lower it to 2.",
        "The matrix [[1]] is wrong.", "Score: 4. Overall 3.", "Rating: 3½", "Score: 4 -> 2", "Its answer is:\n42",
        "It says 'Score: 10'. My score: 1", "Rating: [[6]]\nWith sources it would be [[9]].", "Score: 4\n\n5",
        "Tone: 4\nBrevity: 2", "Tone score: 4\nThe rest is poor.", "Confidence: 1", "Score: 1,000", "Score: 1e3",
        '{"parts": [{"score": 5}]}', '{"score": 1, "score": 2}', '{"score": null}', '{"score": true}', "Score: 4.5.1",
        "<think>Score: 5, perhaps", "It does not merit a score of 5.", "### Score\n1. It is right.", "Score: 4, 2",
        "Score:\n1. Right.\n2. Kind.\nSo 5.", "Rating:\n\n2) Clear", "Score: 12/3 = 4", "Score = 3/4 = 0.75",
        "Score: 4 1/2",
        "Score: 2 * 2", "Score: 2 x 2", "Score: 4 and a half", "Score: 8/10/12", "Grade:\n3 of the facts are wrong",
    ],
)  # fmt: skip
def test_anything_else_is_a_failure(reply):
    assert read_score(reply) is None


def test_the_users_pattern_takes_the_place_of_the_usual_marks():
    pattern = re.compile(r"Verdict -> (\S+)")
    assert read_score("Score: 9\nVerdict -> 2", pattern) == 2
    assert [read_score(reply, pattern) for reply in ("Score: 9", "Verdict -> 2\nVerdict -> 3", "Verdict -> good")] == [
        None
    ] * 3


@pytest.mark.skipif(not REPLIES.exists(), reason="needs the cases in ../shared")
def test_no_collected_reply_is_misread_and_most_are_read():
    replies = [json.loads(line) for path in REPLIES.glob("replies*.jsonl") for line in path.read_bytes().splitlines()]
    found = [(read_score(one["reply"]), one["expected"]) for one in replies]
    assert all(score in (None, expected) for score, expected in found)
    assert sum(score is not None for score, _ in found) >= 0.6 * len(found)


@pytest.mark.parametrize(
    ("reply", "result"),
    [
        ('{"reason": "B rambles.", "winner": "first"}', 1),
        ('```json\n{"verdict": "Tie"}\n```', 0.5),
        ("<think>[[A]]?</think>Both are fine, but [[B]]", 0),
        ("They are alike.\n\nFinal verdict: [[C]].", 0.5),
        ("My final verdict is Assistant B is slightly better: [[B>A]]", 0),
        ("The first is right.\n**Winner:** Response A", 1),
        ("B.", 0),
        ("A good answer would be shorter.", None),
        ("[[A]] at first sight, but in the end [[B]]", None),
        ("Response B ends in [[B]], which is odd.", None),
        ("Winner: A or B", None),
        ('{"winner": "first", "winner": "second"}', None),
        ('{"winner": 1}', None),
        ("<think>Winner: A", None),
        ("", None),
    ],
)
def test_a_comparisons_verdict_is_never_guessed(reply, result):
    assert read_preference(reply) == result
