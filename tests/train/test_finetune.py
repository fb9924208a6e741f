import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from pfn_ope_hf import Estimator
from pfn_ope_hf.cli import main
from pfn_ope_hf.evaluate.holdout import divide
from pfn_ope_hf.hub.card import render_card
from pfn_ope_hf.pools.embed import load_pool_for
from pfn_ope_hf.train.before_after import whether_it_helped
from pfn_ope_hf.train.finetune import HOLD_OUT_SALT


@pytest.fixture
def finetune(finished, tmp_path, capsys):
    def finetune(pool, output="out", steps=2, tasks=10, code=0, checkpoint=finished / "checkpoint"):
        training = f"training = {{steps = {steps}, batch_size = 8, learning_rate = 0.01}}"
        prior = "prior = {max_rows = 16, systems = [2, 3]}"
        (tmp_path / "tune.toml").write_text(f"tasks = {tasks}\nrows = 16\n{prior}\n{training}")
        options = ["--checkpoint", checkpoint, "--config", tmp_path / "tune.toml"]
        found = main(["finetune", *map(str, [pool, *options, "--output", tmp_path / output])])
        out, err = capsys.readouterr()
        assert found == code, err
        return err if code else out

    return finetune


@pytest.mark.slow
def test_it_learns_what_only_the_teams_pool_teaches(finetune, finished, write_pool, tmp_path, example):
    out = finetune(write_pool(tmp_path / "team.parquet", systems=12, by_system=True), steps=30, tasks=20)
    assert "team: 12 prompts and 4 systems held out" in out
    assert "Fine-tuning helped" in out
    checkpoint = tmp_path / "out" / "checkpoint"
    before, after = Estimator.from_pretrained(finished / "checkpoint"), Estimator.from_pretrained(checkpoint)
    assert after.model.config.width_factor >= before.model.config.width_factor
    assert np.isfinite(after.estimate(**example).value)
    card = render_card(checkpoint, "team/tuned", [], "other")
    assert all(text in card for text in ("| team | not recorded | CC0-1.0", "| one |", "Fine-tuning helped"))
    assert before.checkpoint_sha256 in card


@pytest.mark.slow
def test_the_held_out_part_changes_neither_weights_nor_calibration(finetune, finished, write_pool, tmp_path):
    pool = write_pool(tmp_path / "team.parquet", systems=6)
    finetune(pool, "first")
    processor = Estimator.from_pretrained(finished / "checkpoint").processor
    kept, _ = divide(load_pool_for(processor, pool), 0.3, HOLD_OUT_SALT)
    table = pd.read_parquet(pool)
    table.loc[~(table["prompt_id"].isin(kept.prompt_ids) & table["system"].isin(kept.systems)), "response"] += " More."
    table.to_parquet(pool)
    assert "differs in pools.team.fingerprint" in finetune(pool, "first", code=2)
    finetune(pool, "second")
    runs = [tmp_path / name / "checkpoint" for name in ("first", "second")]
    np.testing.assert_equal(*(load_file(run / "model.safetensors") for run in runs))
    assert len({(run / "config.json").read_text() for run in runs}) == 1
    first, second = (json.loads((run / "training.json").read_text())["comparison"]["overall"] for run in runs)
    assert first["pfn_ope"]["mse"] != second["pfn_ope"]["mse"]


def test_two_systems_are_enough_and_the_output_says_what_that_leaves_untested(finetune, write_pool, tmp_path):
    out = finetune(write_pool(tmp_path / "team.parquet", systems=2))
    assert "0 systems held out" in out
    assert "Too few systems" in out


@pytest.mark.parametrize("size", [{"systems": 1}, {"prompts": 10}])
def test_a_pool_that_is_too_small_is_refused(finetune, write_pool, tmp_path, size):
    assert "too small" in finetune(write_pool(tmp_path / "team.parquet", **size), code=2)


def test_a_checkpoint_of_an_earlier_release_is_refused(finetune, pools, tmp_path):
    former = Path(__file__).parents[1] / "formats" / "0.2.0" / "pretrained"
    assert "no longer trained" in finetune(pools / "one.parquet", checkpoint=former, code=2)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("ratio", "words"),
    [([2, 1.2, 3], "helped:"), ([1.2, 0.9, 2], "did not clearly help"), ([0.8, 0.5, 1.1], "did not help")],
)
def test_the_verdict_follows_the_interval(ratio, words):
    assert words in whether_it_helped({"before": {"mse_ratio": ratio}})


def test_the_default_checkpoint_is_fine_tuned_and_still_reads_a_history(
    write_pool, tmp_path, example, history, estimator
):
    (tmp_path / "tune.toml").write_text(
        "tasks = 10\nrows = 8\nprior.max_rows = 16\ntraining = {steps = 2, batch_size = 2}"
    )
    pool, output = write_pool(tmp_path / "team.parquet", prompts=24), tmp_path / "out"
    assert main(["finetune", str(pool), "--config", str(tmp_path / "tune.toml"), "--output", str(output)]) == 0
    before, after = (
        one.estimate(**example, history=history)
        for one in (estimator, Estimator.from_pretrained(output / "checkpoint"))
    )
    assert after.interval != before.interval and after.value == pytest.approx(before.value, abs=0.15)
