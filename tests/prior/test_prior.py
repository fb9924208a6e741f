from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pfn_ope_hf.modeling.table import CANDIDATE, LOG
from pfn_ope_hf.prior import Prior, PriorConfig, Task, policies, rewards

SELECTION = np.array([0.3, 0.7])
OFF = dict.fromkeys([name for name, field in PriorConfig.model_fields.items() if "le=1" in str(field.metadata)], 0)
PAPERS = PriorConfig(**OFF | {"population": 40, "systems": [2], "combination": 1, "tilt": 1, "routing": 1})


@pytest.fixture
def task(sums):
    """The systems s1 and s4, under a combination of the rewards. The second is tilted, and routed to the first."""
    task = Task.direct(sums, np.arange(40), np.array([1, 4]), 0)
    task = replace(task, rewards=rewards.combined(task, np.array([1.4, -0.4])))
    logging, target = task.policies.swapaxes(0, 1)
    target = policies.routed(policies.tilted(task, target, SELECTION, 0.8), logging, 0.6)
    return replace(task, policies=np.stack([logging, target], 1))


def examples(sums, count, n=30, columns=5, **settings):
    prior, rng = Prior([sums], PriorConfig(**settings)), np.random.default_rng(0)
    return [prior.sample_example(rng, n, columns) for _ in range(count)]


def test_true_values_equal_a_brute_force_mean(sums, sums_pool, task):
    stored, names, values = pd.read_parquet(sums_pool), ["reward_right", "reward_taste"], []
    stored[names] = (stored[names] - stored[names].mean()) / stored[names].std(ddof=0)
    for prompt in sums.prompt_ids[task.prompts]:
        logged, target = (
            stored.query(f"prompt_id == {prompt} and system == '{s}'")[names].to_numpy() for s in ("s1", "s4")
        )
        of_log = np.mean(logged @ [1.4, -0.4])
        values.append(
            [of_log, 0.6 * np.average(target @ [1.4, -0.4], weights=np.exp(0.8 * target @ SELECTION)) + 0.4 * of_log]
        )
    assert task.values == pytest.approx(np.mean(values, 0))


def test_drawn_rows_average_to_the_true_values(task):
    rng = np.random.default_rng(0)
    table, _ = task.draw(rng.integers(len(task.prompts), size=8000), rng)
    assert table.rewards.mean(0) == pytest.approx(task.values, abs=4 * table.rewards.std() / 8000**0.5)


def test_the_papers_prior_is_a_log_and_a_candidate_with_population_values(sums):
    drawn = examples(sums, 150, n=50, columns=2, **PAPERS.model_dump())
    for one in drawn:
        assert (
            one.observation.population
            and one.observation.scored[:, LOG].all()
            and not one.observation.scored[:, CANDIDATE].any()
        )
    errors = np.array([(one.true_rewards.mean(0) - one.true_values) / one.true_rewards.std() for one in drawn])
    assert np.abs(errors.mean(0)).max() < 4 * (50 * 150) ** -0.5
    assert errors.std() == pytest.approx(50**-0.5, rel=0.2)  # the noise of drawing 50 rows, and no more


def test_the_truths_are_those_of_the_tables_own_cells(sums):
    everything = dict.fromkeys(["damaged", "restyled", "gaps", "signals", "sparse", "offsets", "known_range"], 0.5)
    for one in examples(sums, 80, **everything):
        table = one.observation
        assert not (table.scored & ~table.present).any() and table.present[:, [LOG, CANDIDATE]].all()
        assert table.rewards[table.scored].tolist() == one.true_rewards[table.scored].tolist()
        assert one.true_values * table.present.sum(0) == pytest.approx((one.true_rewards * table.present).sum(0))
        assert np.isfinite(one.true_rewards).all() and np.nanstd(table.rewards) > 0


def test_identical_responses_to_a_prompt_have_one_reward(sums):
    for one in examples(sums, 30, damaged=0):
        cells = pd.DataFrame({"id": one.observation.duplicates()[0].ravel(), "reward": one.true_rewards.ravel()})
        by_response = cells[one.observation.present.ravel()].groupby("id")["reward"]
        assert (by_response.max() - by_response.min()).max() < 1e-9


def test_damage_lowers_a_system_and_a_new_style_does_not(sums):
    def lead(**chances):
        drawn = examples(sums, 120, **OFF | chances)
        return np.mean([one.true_values[CANDIDATE] - one.true_values[2:].mean() for one in drawn])

    assert lead(damaged=1) < -0.3
    assert abs(lead(restyled=1)) < 0.15


def test_offsets_move_systems_and_keep_the_scorers_grades(sums):
    task = Task.direct(sums, np.arange(40), np.arange(1, 5), 1)
    moved, usable = rewards.with_offsets(task, np.random.default_rng(0)), task.rows >= 0
    assert np.sort(moved[usable]).tolist() == np.sort(task.rewards[usable]).tolist()
    assert not np.allclose(replace(task, rewards=moved).values, task.values, atol=0.01)


def test_drawing_changes_nothing_of_the_pool(sums):
    before = sums.records.tobytes(), sums.rewards.tobytes()
    examples(sums, 20, damaged=0.5, restyled=1)
    assert (sums.records.tobytes(), sums.rewards.tobytes()) == before


def test_a_population_cannot_be_damaged():
    with pytest.raises(ValueError, match="damaged is 0"):
        PriorConfig(population=100)


def test_references_are_of_the_tables_rows_and_a_sweep_has_no_scored_log(sums):
    drawn = examples(sums, 60, references=1, sweep=1, gaps=0)
    shown = [one.observation for one in drawn if one.observation.references is not None]
    assert len(shown) > 10 and all(len(table.references) == len(table.weights) for table in shown)
    assert {table.references.shape[1] for table in shown} <= {1, 2}
    assert np.mean([one.observation.scored[:, LOG].all() for one in drawn]) < 0.5


def test_absent_texts_leave_the_rewards_and_the_truths_as_they_are(sums):
    for one in examples(sums, 30, absent_texts=1):
        table = one.observation
        assert table.rewards[table.scored].tolist() == one.true_rewards[table.scored].tolist()
        assert table.present[:, [LOG, CANDIDATE]].all() and table.lacks_text.any()
