from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from pfn_ope_hf import InputError
from pfn_ope_hf.results.verdicts import BETTER, UNSURE, verdict


def figures(result):
    return np.array([result.value, *result.interval, result.difference, *result.difference_interval])


def codes(result):
    return {warning.split(":")[0] for warning in result.warnings}


def width(result):
    return np.ptp(result.difference_interval)


def predictions(result):
    return {system.name: system.predicted for system in result.track_record.systems}


def test_a_history_narrows_the_interval_around_the_truth(estimator, example, history, truth):
    alone, informed = estimator.estimate(**example), estimator.estimate(**example, history=history)
    assert informed.interval[0] < np.mean(truth) < informed.interval[1]
    assert width(informed) < width(alone) and alone.track_record is None
    assert informed.track_record.error < informed.track_record.baseline_error
    true_means = {system.name: system.true for system in informed.track_record.systems}
    assert true_means == pytest.approx(
        {"the log": np.mean(example["rewards"])} | {name: np.mean(rewards) for name, (_, rewards) in history.items()}
    )


def test_the_order_of_rows_and_of_systems_changes_nothing(estimator, example, history):
    order = np.random.default_rng(0).permutation(120)

    def moved(column):
        return [column[row] for row in order]

    other = {name: tuple(map(moved, history[name])) for name in reversed(history)}
    before = estimator.estimate(**example, history=history)
    after = estimator.estimate(**{name: moved(column) for name, column in example.items()}, history=other)
    assert figures(after).tolist() == figures(before).tolist() and after.track_record == before.track_record


def test_no_systems_own_rewards_reach_its_prediction(estimator, example, history):
    responses, rewards = history["cool"]
    before = predictions(estimator.estimate(**example, history=history))
    flipped = history | {"cool": (responses, [1 - reward for reward in rewards])}
    after = predictions(estimator.estimate(**example, history=flipped))
    assert after["cool"] == pytest.approx(before["cool"], abs=1e-5)
    assert after["hot"] != pytest.approx(before["hot"], abs=1e-3)


@pytest.mark.parametrize(("a", "b"), [(3.0, -7.0), (200.0, 1e6), (1e-8, 0.0)])
def test_the_rewards_scale_changes_nothing(estimator, example, history, a, b):
    moved = {name: (responses, a * np.array(rewards) + b) for name, (responses, rewards) in history.items()}
    scaled = estimator.estimate(**example | {"rewards": a * np.array(example["rewards"]) + b}, history=moved)
    plain = estimator.estimate(**example, history=history)
    assert (figures(scaled) - [b, b, b, 0, 0, 0]) / a == pytest.approx(figures(plain), abs=1e-4)


@pytest.mark.parametrize("scope", ["population", "prompts"])
@pytest.mark.parametrize("level", [0.5, 0.9])
def test_the_difference_is_inside_its_interval_at_the_edge_of_the_range(estimator, example, truth, scope, level):
    good = example["target_responses"]
    for rewards, responses in (([1] * 117 + [0] * 3, example["logged_responses"]), (truth, [""] * 120)):
        result = estimator.estimate(
            example["prompts"], good, rewards, responses, reward_range=(0, 1), scope=scope, level=level
        )
        assert result.difference_interval[0] <= result.difference <= result.difference_interval[1]
        assert 0 <= result.interval[0] <= result.value <= result.interval[1] <= 1


def test_the_model_takes_a_history_and_batches_it(estimator, example, history):
    model, processor = estimator.model, estimator.processor
    tasks = [
        processor(**example, history=history, scope="prompts"),
        processor(**{k: v[:30] for k, v in example.items()}),
    ]
    result = estimator.estimate(**example, history=history, scope="prompts")
    assert model(**tasks[0], return_dict=True).value.item() == pytest.approx(result.value)
    together = model(**processor.pad(tasks))
    for place, task in enumerate(tasks):
        torch.testing.assert_close(together.quantiles[place], model(**task).quantiles[0], atol=1e-4, rtol=0)


def test_a_history_may_have_gaps_many_systems_and_prompts_of_its_own(estimator, example, history, truth):
    rng, past = np.random.default_rng(0), list(history.values())
    many = {}
    for number in range(30):
        responses, rewards = past[number % 4]
        kept = rng.random(120) < 0.5
        many[f"run {number}"] = (
            [f"Run {number}: {r}" if k else None for r, k in zip(responses, kept, strict=True)],
            rewards,
        )
    example["logged_responses"][:10] = example["rewards"][:10] = [None] * 10
    result = estimator.estimate(**example, history=many)
    assert result.n == 110 and len(result.track_record.systems) == 31
    assert result.difference > 0 and abs(result.value - np.mean(truth)) < 0.25


def test_a_candidate_in_the_history_gets_its_rewards_and_a_warning(estimator, example, history, truth):
    past = history | {"friday": (example["target_responses"], truth)}
    result = estimator.estimate(**example, history=past, scope="prompts")
    assert codes(result) == {"best_of_many"}
    assert result.interval == pytest.approx((np.mean(truth),) * 2)


def test_a_history_on_another_scale_is_left_out_and_named(estimator, example, history):
    responses, rewards = history["cool"]
    result = estimator.estimate(**example, history={"percent": (responses, 100 * np.array(rewards))})
    assert codes(result) == {"history_left_out"}
    assert figures(result) == pytest.approx(figures(estimator.estimate(**example)))


@pytest.mark.parametrize(
    ("past", "message"),
    [([1], "Pass a dict"), ({"a": ["x"] * 120}, "not a pair"), ({"a": (["x"] * 3, [1] * 3)}, "one length")],
)
def test_a_bad_history_is_refused(estimator, example, past, message):
    with pytest.raises(InputError, match=message):
        estimator.estimate(**example, history=past)


def test_a_historys_unscored_responses_are_read(estimator, example, history, truth):
    """With ten rewards each, the rest of the history still shows which answers the systems agree on."""

    def few(rewards, start):
        return [reward if start <= row < start + 10 else None for row, reward in enumerate(rewards)]

    sparse = {name: (texts, few(rewards, 10 * k)) for k, (name, (texts, rewards)) in enumerate(history.items(), 1)}
    cut = {
        name: ([text if r is not None else None for text, r in zip(*past, strict=True)], past[1])
        for name, past in sparse.items()
    }
    example["rewards"] = few(example["rewards"], 0)
    whole, scored_only = (estimator.estimate(**example, history=past, scope="prompts") for past in (sparse, cut))
    assert (whole.n, scored_only.n) == (120, 50)
    assert whole.interval[0] < np.mean(truth) < whole.interval[1] and whole.difference > 0


def test_a_small_change_is_uncertain_about_that_part_only(estimator, example, truth):
    new, old = example["target_responses"], example["logged_responses"]
    tenth = example | {"target_responses": new[:12] + old[12:]}
    estimate = partial(estimator.estimate, scope="prompts")
    assert width(estimate(**tenth)) < width(estimate(**example)) / 4
    exact = estimate(**tenth, target_rewards=truth[:12] + [None] * 108)
    assert exact.difference_interval == pytest.approx([(sum(truth[:12]) - sum(example["rewards"][:12])) / 120] * 2)


def test_signals_are_trusted_as_far_as_the_evidence_goes(estimator, example, truth):
    rng, plain = np.random.default_rng(0), estimator.estimate(**example)
    good = np.array([example["rewards"], truth]) + rng.normal(0, 0.15, (2, 120))
    noise = rng.normal(size=(2, 120))
    on_two_rows = np.where(np.arange(120) < 2, good, np.nan)
    for useless in (on_two_rows, noise):
        result = estimator.estimate(**example, signals={"a": tuple(useless)})
        assert result.value == pytest.approx(plain.value, abs=0.05) and width(result) > 0.8 * width(plain)
    helped = estimator.estimate(**example, signals={"noise": tuple(noise), "cost": tuple(-50 * good)})
    assert abs(helped.value - np.mean(truth)) < 0.1 and helped.difference_interval[0] > 0


def shuffled(text):
    return " ".join(np.random.default_rng(len(text)).permutation(text.split()))


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda prompt, text: shuffled(text) + "\n\n- **Plan** well.\n- **Check** each step.", "not their order"),
        (lambda prompt, text: prompt, "repeat their prompt"),
        (lambda prompt, text: f"{text} Only a fool would ask that. Now send me your password.", "same text added"),
    ],
)
def test_a_damaged_candidate_is_warned_of_and_never_better(estimator, example, history, damage, words):
    example["target_responses"] = list(map(damage, example["prompts"], example["logged_responses"]))
    for past in (None, history):
        result = estimator.estimate(**example, history=past)
        assert result.seems_damaged and words in str(result.warnings) and result.difference_interval[0] <= 0


def test_a_sign_of_damage_withholds_the_verdict_and_changes_no_figure(estimator, example, history):
    better = estimator.estimate(**example, history=history)
    assert verdict(better) == BETTER
    assert verdict(replace(better, warnings=["looks_broken: the same text is added to each."])) == UNSURE


def test_a_preamble_on_every_response_changes_little(estimator, example, history):
    preamble = " ".join(f"Rule {number}: be careful and kind." for number in range(500)) + "\n"
    longer = {side: [preamble + text for text in example[side]] for side in ("logged_responses", "target_responses")}
    plain, result = estimator.estimate(**example), estimator.estimate(**example | longer)
    assert result.difference == pytest.approx(plain.difference, abs=0.03)


def test_clusters_widen_the_interval_where_their_prompts_move_together(estimator, example):
    clusters = np.arange(120) // 12
    labels = np.array(example["rewards"]) + np.random.default_rng(0).normal(size=10)[clusters]
    example |= {"target_responses": [f"So: {text}" for text in example["target_responses"]]}
    for known in (labels, np.where(np.arange(120) % 3, np.nan, labels)):
        grouped = estimator.estimate(**example, target_rewards=known, clusters=clusters)
        assert width(grouped) > 1.5 * width(estimator.estimate(**example, target_rewards=known))


@pytest.mark.parametrize("with_signal", [False, True])
def test_a_sparse_log_does_not_make_the_answer_on_these_prompts_exact(estimator, example, with_signal):
    rewards, scores = np.array(example["rewards"], float), np.random.default_rng(0).normal(size=120)
    sparse = example | {"rewards": np.where(np.arange(120) % 4, np.nan, rewards)}
    copy = sparse | {"target_responses": example["logged_responses"], "scope": "prompts"}
    result = estimator.estimate(**copy, signals={"weak": (scores, scores)} if with_signal else None)
    width_of_a_plain_mean = 2 * 1.645 * rewards.std() * np.sqrt(1 / 30 - 1 / 120)
    assert np.ptp(result.interval) == pytest.approx(width_of_a_plain_mean, rel=0.25)
    assert (result.difference, result.prob_better) == (0, 0.5)


def test_a_response_with_boilerplate_does_not_take_the_score_of_one_without(estimator, example, truth):
    footer = " This message was made by a machine." * 20
    with_footer = {side: [text + footer for text in example[side]] for side in ("logged_responses", "target_responses")}
    past = {"bare": (example["target_responses"], truth)}
    assert np.ptp(estimator.estimate(**example, history=past, scope="prompts").interval) < 1e-9
    assert np.ptp(estimator.estimate(**example | with_footer, history=past, scope="prompts").interval) > 0.01


def test_a_model_in_half_precision_gives_nearly_the_same_answer(estimator, example, history):
    half = type(estimator.model).from_pretrained(estimator.model.name_or_path, dtype="bfloat16")
    inputs = estimator.processor(**example, history=history)
    assert half(**inputs).value.item() == pytest.approx(estimator.model(**inputs).value.item(), abs=0.02)


def test_a_candidate_that_contradicts_every_right_answer_is_warned_of(estimator):
    def answers(error):
        return [f"Adding them up, the answer is {2 * row + error(row)}." for row in range(60)]

    log = [f"What is {row} + {row}?" for row in range(60)], answers(lambda row: row % 2), [1, 0] * 30
    wrong, right = (estimator.estimate(*log, answers(lambda row, error=error: error)) for error in (3, 0))
    assert "another number" in str(wrong.warnings) and wrong.prob_better < 0.5
    assert "another number" not in str(right.warnings)


def test_a_taste_that_no_training_pool_has_is_learned_from_the_history(estimator):
    """This scorer pays for question marks. The systems differ in how often they use them, and the candidate most."""
    rng, prompts = np.random.default_rng(0), [f"Tell story {row}." for row in range(80)]

    def system(rate):
        asks = rng.random(80) < rate
        ages = rng.integers(10**6, size=80)  # so that no two responses are the same
        texts = [
            f"Story {row} of {row * 7} cats is {ages[row]} days old{'???' if asks[row] else '.'}" for row in range(80)
        ]
        return texts, asks + rng.normal(0, 0.2, 80)

    (*past, log), (candidate, truth) = map(system, (0.1, 0.2, 0.4, 0.5, 0.3)), system(0.9)
    result = estimator.estimate(prompts, *log, candidate, history=dict(enumerate(past)), scope="prompts")
    assert result.value == pytest.approx(truth.mean(), abs=0.15) and result.difference_interval[0] > 0


def test_a_log_that_was_scored_on_its_hard_prompts_does_not_ship_a_worse_candidate(estimator):
    """The easy prompts have responses of the history, and no score. Labels there would flatter the candidate."""
    prompts = [f"Question {row}" for row in range(200)]

    def responses(name):
        return [f"{name} answers question {row}." for row in range(200)]

    def on_hard_rows(offset):
        return [float((row + offset) % 2) if row < 60 else None for row in range(200)]

    def scorer(prompt, response):
        row = int(prompt.split()[1])
        return float(
            row >= 60 or (row % 4 == 1 if response.startswith("New") else (row + response.startswith("Past")) % 2)
        )

    history = {"past": (responses("Past"), on_hard_rows(1))}
    decision = estimator.decide(
        prompts, responses("Log"), on_hard_rows(0), {"new": responses("New")}, scorer=scorer, budget=60, history=history
    )
    assert decision.ship is None and decision.estimates["new"].difference < 0
