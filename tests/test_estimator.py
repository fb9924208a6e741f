import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pfn_ope_hf import Estimator, InputError


def figures(result):
    return np.array([result.value, *result.interval, result.difference, *result.difference_interval])


def codes(result):
    return {warning.split(":")[0] for warning in result.warnings}


def width(interval):
    return interval[1] - interval[0]


def take(columns, rows):
    return {name: [column[row] for row in rows] for name, column in columns.items()}


def test_the_example_is_estimated_better_than_by_its_logged_mean(estimator, example, history, truth):
    result = estimator.estimate(**example, history=history)
    assert result.interval[0] < np.mean(truth) < result.interval[1]
    assert abs(result.value - np.mean(truth)) < abs(result.logged_mean - np.mean(truth))
    assert result.difference == pytest.approx(result.value - np.mean(example["rewards"]))
    assert (result.n, codes(result)) == (120, set())
    assert result.difference_interval[0] > 0


def test_an_ordinary_candidate_gets_no_warning(estimator, example, truth):
    answers = example["target_responses"]
    assert estimator.estimate(example["prompts"], answers, truth, [f"Well, {text}" for text in answers]).warnings == []


def test_row_order_changes_nothing(estimator, example, truth):
    columns = take(example | {"target_rewards": truth[:10] + [None] * 110}, [*range(120), *range(30)])
    order = np.random.default_rng(0).permutation(150)
    before, after = estimator.estimate(**columns), estimator.estimate(**take(columns, order))
    assert figures(after).tolist() == figures(before).tolist()
    assert after.row_differences == pytest.approx(before.row_differences[order])


@pytest.mark.parametrize(("a", "b"), [(3.0, -7.0), (200.0, 1e6 - 100), (1e-8, 0.0), (1e100, 0.0)])
@pytest.mark.parametrize("labels", [0, 15])
def test_rescaled_rewards_give_the_rescaled_answer(estimator, example, truth, a, b, labels):
    rewards = example["rewards"] + np.random.default_rng(0).random(120) / 5
    known = np.where(np.arange(120) < labels, truth, np.nan)
    plain = estimator.estimate(**example | {"rewards": rewards}, target_rewards=known)
    moved = estimator.estimate(**example | {"rewards": a * rewards + b}, target_rewards=a * known + b)
    assert (figures(moved) - [b, b, b, 0, 0, 0]) / a == pytest.approx(figures(plain), abs=1e-5)
    assert moved.prob_better == pytest.approx(plain.prob_better, abs=1e-5)


def test_columns_of_any_type_give_one_answer(estimator, example):
    expected = figures(estimator.estimate(**example))
    for convert in (np.array, pa.array, tuple, lambda column: pd.Series(column, index=range(500, 380, -1))):
        assert figures(estimator.estimate(**{k: convert(v) for k, v in example.items()})) == pytest.approx(expected)
    system = {"role": "system", "content": "Be brief."}
    chat = {
        "prompts": [[system, {"role": "user", "content": [{"type": "text", "text": p}]}] for p in example["prompts"]],
        "target_responses": [{"role": "assistant", "content": text} for text in example["target_responses"]],
    }
    assert figures(estimator.estimate(**example | chat)) == pytest.approx(expected)


def with_item(column, row, item):
    return [item if place == row else old for place, old in enumerate(column)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda e: {name: [] for name in e}, "empty. Pass at least 2 rows"),
        (lambda e: take(e, [0]), "share 1 prompt.* At least 2 are needed"),
        (lambda e: {"rewards": e["rewards"][:100]}, "rewards has 100 rows .* row 100 .* one length"),
        (lambda e: {"prompts": "one text"}, "prompts .* Pass a list"),
        (lambda e: {"target_responses": with_item(e["prompts"], 7, None)}, "target_responses, row 7: None .* Pass a"),
        (lambda e: {"prompts": with_item(e["prompts"], 3, 4.5)}, "prompts, row 3: 4.5 is not text. Pass a string"),
        (lambda e: {"rewards": with_item(e["rewards"], 5, np.inf)}, "rewards, row 5: inf .* Pass a finite"),
        (lambda e: {"rewards": with_item(e["rewards"], 5, "good")}, "rewards, row 5: 'good' .* Pass a number"),
        (lambda e: {"target_rewards": with_item([None] * 120, 9, -np.inf)}, "target_rewards, row 9"),
        (lambda e: {"rewards": [None, np.nan, pd.NA] * 40}, "share 0 prompt.* Score some logged"),
        (lambda e: {"prompt_ids": with_item(range(120), 4, None)}, "prompt_ids, row 4"),
        (lambda e: {"reward_range": (1, 0)}, "low < high"),
        (lambda e: {"reward_range": (0, 0.5)}, r"rewards, row \d+: 1 is outside"),
        (lambda e: {"logged_judge_scores": e["rewards"]}, "one side only"),
        *[
            (lambda e, level=level: {"level": level}, "level is .* such as 0.9")
            for level in (0, 1.0, 95, 0.999, np.nan)
        ],
    ],
)
def test_bad_input_names_the_row_and_the_remedy(estimator, example, change, message):
    with pytest.raises(InputError, match=message):
        estimator.estimate(**example | change(example))


@pytest.mark.parametrize(
    ("change", "code", "least_width"),
    [
        (lambda e: {"rewards": [None, pd.NA, *e["rewards"][2:]]}, "missing_rewards", 0.1),
        (lambda e: {"rewards": [0.5] * 120}, "constant_rewards", 1.8),
        (lambda e: {"rewards": 0.5 + 1e-9 * np.arange(120)}, "constant_rewards", 1.8),
        (lambda e: {"rewards": [0] + [1] * 119}, "constant_rewards", 0.2),
        (lambda e: {"rewards": [1e6, *e["rewards"][1:]]}, "suspect_scores", 1e4),
        (lambda e: {"target_responses": [""] * 120}, "failed_calls", 0.1),
        (lambda e: {"target_responses": ["long " * 3000] * 60 + e["target_responses"][60:]}, "truncated_texts", 0.1),
        (lambda e: take(e, [e["rewards"].index(0), e["rewards"].index(1)]), "few_rows", 1),
    ],
)
def test_awkward_input_gets_a_warning_and_no_narrow_interval(estimator, example, change, code, least_width):
    result = estimator.estimate(**example | change(example))
    assert code in codes(result)
    assert np.isfinite(figures(result)).all()
    assert width(result.interval) >= least_width - 1e-9


def test_constant_logs_give_the_constant_and_the_widest_interval(estimator, example):
    changed = [f"So: {text}" for text in example["target_responses"]]  # or some would share the log's score
    constant = example | {"rewards": np.full(120, 5000, np.float32), "target_responses": changed}
    result = estimator.estimate(**constant)
    assert (result.value, result.interval, result.prob_better) == (5000, (0, 10000), 0.5)
    assert estimator.estimate(**constant, reward_range=(4000, 5500)).interval == pytest.approx((4000, 5500))
    labelled = estimator.estimate(**constant, target_rewards=[5001, 5003] * 10 + [None] * 100)
    assert labelled.value == pytest.approx(5002, abs=0.01)
    assert 0.3 < width(labelled.interval) < 2


def test_repeated_rows_add_no_evidence(estimator, example):
    once, twice = estimator.estimate(**example), estimator.estimate(**take(example, [*range(120)] * 2))
    assert figures(twice) == pytest.approx(figures(once), abs=1e-5)
    assert (twice.n, codes(twice)) == (120, codes(once) | {"allowed_for"})


def test_rows_with_one_id_are_one_unit(estimator, example, truth):
    example["target_rewards"] = np.repeat(truth[:40], 3)  # alike within a unit, and all known, so only sampling is left
    ids = [(row // 3, str(row // 3), float(row // 3))[row % 3] for row in range(120)]
    grouped = estimator.estimate(**example, prompt_ids=ids)
    assert grouped.n == 40
    assert width(grouped.interval) > 1.5 * width(estimator.estimate(**example).interval)


def test_a_copy_of_the_log_is_no_different(estimator, example):
    result = estimator.estimate(**example | {"target_responses": example["logged_responses"]})
    assert (result.difference, result.prob_better, result.value) == (0, 0.5, result.logged_mean)
    assert result.difference_interval[0] == pytest.approx(-result.difference_interval[1])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda texts: [""] * len(texts),
        lambda texts: texts[31:] + texts[:31],
        lambda texts: ["Sorry, but I cannot do sums."] * len(texts),
    ],
)
def test_a_broken_candidate_is_predicted_to_be_worse_and_warned_of(estimator, example, truth, spoil):
    good = example["target_responses"]
    result = estimator.estimate(example["prompts"], good, truth, spoil(good))
    assert result.difference < -0.15 and result.prob_better < 0.25
    assert result.seems_damaged


def test_responses_that_drift_from_their_prompts_are_warned_of(estimator, example, truth):
    good = example["target_responses"]
    half_lost = good[:60] + good[91:] + good[60:91]
    assert codes(estimator.estimate(example["prompts"], good, truth, half_lost)) == {"unlike_history"}


def test_labels_move_the_estimate_to_their_mean(estimator, example, truth):
    results = [
        estimator.estimate(**example, target_rewards=truth[:m] + [None] * (120 - m)) for m in (0, 1, 30, 119, 120)
    ]
    assert results[1].value == pytest.approx(results[0].value, abs=width(results[0].interval) / 4)
    assert results[3].value == pytest.approx(np.mean(truth), abs=0.01)
    assert results[4].value == pytest.approx(np.mean(truth), abs=1e-12)
    assert results[4].difference == pytest.approx(np.mean(np.subtract(truth, example["rewards"])), abs=1e-12)
    assert width(results[0].interval) > width(results[2].interval) > width(results[4].interval) > 0


def test_a_label_is_used_where_the_logged_reward_is_missing(estimator, example):
    columns = example | {"rewards": [None] * 40 + example["rewards"][40:]}
    low, high = (estimator.estimate(**columns, target_rewards=[label] * 40 + [None] * 80) for label in (0, 1))
    assert high.value - low.value > 0.7
    assert (low.n, estimator.estimate(**columns).n) == (120, 80)


def test_labels_on_chosen_rows_are_warned_of(estimator, example, truth):
    longest = np.argsort([len(text) for text in example["target_responses"]])[-20:]
    for rows, warned in ((longest, True), (range(20), False)):
        labels = [label if row in rows else None for row, label in enumerate(truth)]
        assert ("labels_not_random" in codes(estimator.estimate(**example, target_rewards=labels))) == warned


def test_the_planned_number_of_labels_gives_about_the_width(estimator, example, truth):
    start = estimator.estimate(**example)
    full = estimator.estimate(**example, target_rewards=truth)
    wanted = (width(start.difference_interval) + width(full.difference_interval)) / 2
    count = start.labels_needed(wanted)
    planned = estimator.estimate(**example, target_rewards=truth[:count] + [None] * (120 - count))
    assert 2 / 3 * wanted < width(planned.difference_interval) < 1.1 * wanted  # it varies less than was expected
    assert (start.labels_needed(10), start.labels_needed(0.001)) == (0, None)


def test_a_good_judge_helps_and_a_useless_one_does_little(estimator, example):
    """The candidate is worse in a way that its text does not show."""
    rng = np.random.default_rng(0)
    logged, target = rng.normal(0, 1, 120), rng.normal(-0.8, 1, 120)
    columns = example | {"rewards": logged}
    plain = estimator.estimate(**columns)
    good, useless = (
        estimator.estimate(**columns, logged_judge_scores=scores[0], target_judge_scores=scores[1])
        for scores in (np.stack([logged, target]) + rng.normal(0, 0.3, (2, 120)), rng.normal(size=(2, 120)))
    )
    assert abs(good.value + 0.8) < abs(plain.value + 0.8) / 2
    assert useless.value == pytest.approx(plain.value, abs=0.15)


def test_intervals_nest_and_stay_in_the_range(estimator, example):
    narrow, wide = (estimator.estimate(**example, level=level) for level in (0.2, 0.4))
    assert wide.interval[0] < narrow.interval[0] < narrow.interval[1] < wide.interval[1]
    few = take(example, range(6))
    assert width(estimator.estimate(**few, level=0.99).interval) > 1
    bounded = estimator.estimate(**few, level=0.99, reward_range=(0, 1))
    assert 0 <= bounded.interval[0] <= bounded.value <= bounded.interval[1] <= 1


def test_rows_past_the_trained_range_all_count(estimator, example, truth):
    rows = np.arange(5000) % 120
    columns = take(example, rows) | {"prompt_ids": range(5000)}
    result = estimator.estimate(**columns)
    assert result.n == 5000
    assert np.isfinite(result.row_differences).all()
    assert result.interval[0] < estimator.estimate(**example).value < result.interval[1]
    last = with_item(columns["target_responses"], 4999, "")
    assert estimator.estimate(**columns | {"target_responses": last}).value != result.value


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(
            st.text(max_size=8),
            st.text(st.characters(exclude_categories=[]), max_size=30),
            st.none() | st.floats(-1e30, 1e30),
            st.text(max_size=30),
            st.none() | st.floats(-1e30, 1e30),
        ),
        min_size=1,
        max_size=12,
    )
)
def test_any_rows_give_a_finite_answer_or_an_input_error(estimator, rows):
    *columns, labels = zip(*rows, strict=True)
    try:
        result = estimator.estimate(*columns, target_rewards=labels)
    except InputError:
        return
    assert np.isfinite(figures(result)).all()
    assert result.interval[0] <= result.interval[1]
    assert 0 <= result.prob_better <= 1


def test_each_text_is_embedded_once(example, embedded):
    estimator = Estimator.from_pretrained(cache=False)
    estimator.estimate(**example)
    estimator.estimate(**example | {"target_responses": example["logged_responses"][::-1]})
    texts = {*example["prompts"], *example["logged_responses"], *example["target_responses"]}
    assert sorted(embedded) == sorted(texts)


def test_a_result_prints_and_converts(estimator, example):
    result = estimator.estimate(**example)
    assert f"{result.value:.3f}" in str(result)
    assert f"{result.value:.3f}" in result._repr_html_()
    assert result.to_frame().loc[0, "difference_interval_low"] == result.to_dict()["difference_interval"][0]
