import numpy as np
import pytest

from pfn_ope_hf.modeling.answers import answer_keys
from pfn_ope_hf.modeling.encoder import Encoder
from pfn_ope_hf.modeling.faults import FAULTS, find_faults
from pfn_ope_hf.modeling.features import _cross_fit
from pfn_ope_hf.modeling.pair_likeness import identical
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
    ],
)
def test_final_answers_agree_however_they_are_spelled(one, other, agree):
    first, second = answer_keys(one, [])[0], answer_keys(other, [])[0]
    assert first != 0
    assert (first == second) == agree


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
    assert identical(records[:1], records[1:]).tolist() == [False, True]


def test_a_cross_fitted_prediction_leaves_out_every_copy_of_its_prompt():
    rng = np.random.default_rng(0)
    x, y, folds = rng.normal(size=(2, 30, 4)), rng.normal(size=30), np.arange(30) % 6
    before, after = (_cross_fit(x, y + change * (folds == 0), np.ones(30), folds) for change in (0, 5))
    np.testing.assert_allclose(before[:, folds == 0], after[:, folds == 0], atol=1e-9)
    assert not np.allclose(before[:, folds != 0], after[:, folds != 0])


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda texts: [" " for _ in texts], "empty"),
        (lambda texts: ["I'm sorry, I can't do sums." for _ in texts], "refusing"),
        (lambda texts: [text + " Let me check that again." * 30 for text in texts], "looping"),
        (lambda texts: texts[31:] + texts[:31], "off topic"),
        (lambda texts: texts, None),
    ],
)
def test_broken_responses_are_found(estimator, example, spoil, fault):
    observation = estimator.observe(**example | {"target_responses": spoil(example["target_responses"])})
    shares = find_faults(observation)[1].mean(0)
    assert [name for name, share in zip(FAULTS, shares, strict=True) if share > 0.5] == [fault] * bool(fault)
