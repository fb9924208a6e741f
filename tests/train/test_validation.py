import json

import numpy as np
import pytest
from accelerate import Accelerator

from pfn_ope_hf import Estimator
from pfn_ope_hf.evaluate.answers import answer_with
from pfn_ope_hf.evaluate.tasks import Setting, draw_tasks
from pfn_ope_hf.pools.embed import load_pool_for
from pfn_ope_hf.train import validation
from pfn_ope_hf.train.config import ValidationConfig
from pfn_ope_hf.train.validation import FACTOR_LIMITS, LEVEL, Trial, fit_width_factor, run_trials


def trial(factors):
    return Trial("pool", Setting(), np.zeros(len(factors)), np.ones(len(factors)), np.array(factors))


def test_the_factor_is_the_least_that_holds_nine_in_ten_over_all_trials():
    factors = np.linspace(1, 2, 101)
    assert fit_width_factor([trial(factors[:20]), trial(factors[20:])]) == pytest.approx(1.9, abs=0.002)


def test_the_factor_has_limits_and_is_1_without_trials():
    assert (fit_width_factor([trial([0.0])]), fit_width_factor([trial([1e12])])) == FACTOR_LIMITS
    assert fit_width_factor([]) == 1


@pytest.mark.parametrize("history", [2, 0], ids=["these prompts", "population"])
def test_intervals_of_the_fitted_width_hold_nine_in_ten(finished, write_pool, tmp_path, monkeypatch, history):
    monkeypatch.setattr(validation, "FACTOR_LIMITS", (0.001, 1000))
    estimator = Estimator.from_pretrained(finished / "checkpoint")
    model, processor = estimator.model, estimator.processor
    pool = load_pool_for(processor, write_pool(tmp_path / "new.parquet", by_system=True))
    config = ValidationConfig(settings=[{"rows": 16, "history": history}], tasks=40)
    model.config.width_factor = 3.0  # the fit must not depend on where it starts
    (found,) = run_trials(model, processor, [pool], config, 0, Accelerator())
    model.config.width_factor = factor = fit_width_factor([found])

    answer, tasks = answer_with(model, processor, doubts=False), list(draw_tasks(pool, found.setting, 40, 0))
    low, high = np.array([answer(task.table, LEVEL).interval for task in tasks]).T
    truths = np.array([task.value for task in tasks])
    assert np.mean((low <= truths) & (truths <= high)) == pytest.approx(found.scores(factor)["coverage"], abs=0.03)
    assert 0.9 <= found.scores(factor)["coverage"] <= 0.95


def test_a_checkpoint_records_the_coverage_at_its_own_width(finished):
    (found,) = json.loads((finished / "checkpoint" / "training.json").read_bytes())["validation"]["held_out_groups"]
    assert (found["rows"], found["systems"], found["coverage"]) == (16, 2, 1)
    assert json.loads((finished / "checkpoint" / "config.json").read_bytes())["width_factor"] != 1
