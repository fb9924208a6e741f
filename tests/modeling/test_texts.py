import numpy as np
import pytest

from pfn_ope_hf.modeling.encoder import Encoder
from pfn_ope_hf.modeling.features import FAULTS, find_faults
from pfn_ope_hf.modeling.likeness import same_answers
from pfn_ope_hf.modeling.texts import describe


@pytest.fixture
def encoder(estimator):
    return Encoder(**estimator.processor.encoder)


@pytest.mark.parametrize(
    ("one", "other", "agree"),
    [
        ("So the answer is $1,000.00.", '{"reasoning": "10 x 100", "answer": "1000"}', True),
        ("We get \\boxed{\\frac{1}{2}} after 3 steps.", "**Final answer:** 1/2", True),
        ("It takes 3 days.\n#### 72", "Answer: 72 hours", True),
        ("The answer is (B) Paris", "B", True),
        ("<answer>Paris</answer>", "paris", True),
        ("したがって、答えは42。", "42</s></s>", True),
        ("The answer is 12.", "The answer is -12.", False),
        ("The answer is 12.\nNo, wait. The answer is 13.", "12", False),
        ('{"answer": "aBc"}', '{"answer": "abc"}', False),
        ("The answer is C", "The answer is C++", False),
        ("Answer: B+", "Answer: B-", False),
        ("Answer: B", "Answer: B-", False),
        ("The answer is 5 million.", "The answer is 5 billion.", False),
        ('{"answer": "42"}', '{"answer": "42 billion"}', False),
        ("The answer is 5 million.", "The answer is 5,000,000.", True),
        ("The answer is 5 km.", "The answer is 5 mg.", False),
        ("The answer is 5 km.", "The answer is 5 kilometres.", True),
        ("Answer: 3 am", "Answer: 3 PM", False),
        ('Thought: it is D.\nAction: Answer("D")', "The answer is (D).", True),
        ("The answer is False. A code needs a prefix.", "false", True),
        ("The answer is St. Louis.", "The answer is St. Paul.", False),
    ],
)
def test_final_answers_agree_however_they_are_spelled(encoder, one, other, agree):
    same = same_answers(*describe([one, other], encoder)["answers"])
    assert same["same_stated"] == same["same_answer"] == (1 if agree else -1)


@pytest.mark.parametrize(
    ("kind", "one", "alike", "unlike"),
    [
        ("field", '{"label": "joy", "why": "It is glad."}', '```json\n{"label": "Joy"}\n```', '{"label": "anger"}'),
        ("verdict", "17 has no factor. So: [Yes]", "Yes, it is prime.", "Yes, it is odd, but prime? No."),
        ("all_words", "book(city='Rome', nights=2)", '{"book": {"nights": 2, "city": "Rome"}}', "book(city='Rome')"),
    ],
)
def test_other_kinds_of_answer_are_read(encoder, kind, one, alike, unlike):
    answers = describe([one, alike, unlike], encoder)["answers"]
    assert same_answers(answers[:1], answers[1:])[f"same_{kind}"].tolist() == [1, -1]


@pytest.mark.parametrize("static", [True, False])
def test_short_and_long_texts_embed_as_they_do_apart(encoder, static):
    encoder = Encoder(encoder.name, encoder.revision, 128, static=static)
    texts = ["Two words", "many other words " * 1700, "", "短い文章です。"]
    together = describe(texts, encoder)
    apart = np.concatenate([describe([text], encoder) for text in texts])
    assert np.isfinite(together["surface"]).all()
    np.testing.assert_allclose(together["embedding"], apart["embedding"], atol=1e-5, equal_nan=False)
    assert together["truncated"].tolist() == [False, True, False, False]


def test_texts_that_differ_after_the_last_token_are_not_identical(encoder):
    start = "word " * 5000
    records = describe([start + ending + " and so on" * 900 for ending in ("yes", "not", "yes")], encoder)
    assert (records["digest"][1:] == records["digest"][0]).tolist() == [False, True]


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda texts: [" " for _ in texts], "empty"),
        (lambda texts: ["I'm sorry, I can't do sums." for _ in texts], "refusing"),
        (lambda texts: [text + " Let me check that again." * 30 for text in texts], "looping"),
        (lambda texts: texts, None),
    ],
)
def test_broken_responses_are_found(estimator, example, spoil, fault):
    shares = find_faults(estimator.processor.describe(spoil(example["target_responses"]))).mean(0)
    assert [name for name, share in zip(FAULTS, shares, strict=True) if share > 0.5] == [fault] * bool(fault)
