import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from pfn_ope_hf import DEFAULT_CHECKPOINT, baselines
from pfn_ope_hf.baselines import BASELINES, NotRun
from pfn_ope_hf.cli import main
from pfn_ope_hf.modeling.calibration import Calibration
from pfn_ope_hf.protocol.metrics import bootstrap, resample, task_scores, with_interval
from pfn_ope_hf.protocol.tasks import Setting, draw_cases
from pfn_ope_hf.storage.cache import cache_folder
from pfn_ope_hf.train.config import RunConfig
from pfn_ope_hf.train.validation import Trial, fit_calibration


def run(pool, output, *flags):
    assert main(["benchmark", str(pool), "--tasks", "30", "--rows", "32", "--output", str(output), *flags]) == 0
    return json.loads(output.read_text())


def test_the_command_scores_resumes_and_says_what_did_not_run(sums_pool, sums, estimator, tmp_path, capsys):
    flags = ["--baselines", "logged_mean", "dm_ridge", "boosting", "label_mean"]
    results = run(sums_pool, tmp_path / "first.json", *flags)
    assert (results["benchmark_version"], results["checkpoint_sha256"]) == (1, estimator.checkpoint_sha256)
    assert set(results["not_run"]) == {"boosting", "label_mean"}
    assert "not run: boosting: it needs --train-pools" in capsys.readouterr().out

    figures = results["pools"]["sums"]
    errors = [(case.observation.rewards.mean() - case.value) ** 2 for case in draw_cases(sums, Setting(32), 30, 0)]
    mse, low, high = figures["logged_mean"]["mse"]
    assert low < mse == pytest.approx(np.mean(errors), rel=1e-3)
    assert mse < high
    assert figures["logged_mean"]["mse_ratio"][0] == pytest.approx(mse / figures["pfn_ope"]["mse"][0], rel=1e-2)
    assert figures["logged_mean"]["mse_ratio"][0] > 1.2

    assert run(sums_pool, tmp_path / "resumed.json", *flags) == results  # times too: nothing was run again
    shutil.rmtree(cache_folder() / "benchmark")
    again, other = (run(sums_pool, tmp_path / "next.json", *flags, "--seed", seed)["pools"]["sums"] for seed in "01")
    assert again["pfn_ope"]["mse"] == figures["pfn_ope"]["mse"] != other["pfn_ope"]["mse"]


@pytest.mark.parametrize("flags", [["--baselines", "oracle"], ["--labels", "200"], ["--systems", "s1", "nobody"]])
def test_the_command_refuses_what_it_cannot_do(sums_pool, flags):
    assert main(["benchmark", str(sums_pool), *flags]) == 2


def test_a_split_is_the_one_that_the_checkpoint_held_out(sums_pool, sums, tmp_path):
    checkpoint = shutil.copytree(DEFAULT_CHECKPOINT, tmp_path / "checkpoint")
    record = json.loads((checkpoint / "training.json").read_text())
    for share in (0.2, 0.5):
        record["config"]["data"]["held_out_share"] = share
        (checkpoint / "training.json").write_text(json.dumps(record))
        flags = ["--checkpoint", str(checkpoint), "--split", "seen", "--baselines", "logged_mean"]
        mse = run(sums_pool, tmp_path / "seen.json", *flags)["overall"]["logged_mean"]["mse"][0]
        cases = draw_cases(sums.split("seen", share), Setting(32), 30, 0)
        assert mse == pytest.approx(np.mean([(c.observation.logged_mean - c.value) ** 2 for c in cases]), rel=1e-3)


def test_scenarios_have_the_truths_that_they_claim(sums):
    assert all(abs(case.difference) < 1e-12 for case in draw_cases(sums, Setting(scenario="null"), 5, 0))
    for case in draw_cases(sums, Setting(scenario="empty", labels=7), 5, 0):
        assert (case.pair, case.value) == ((4, 4), pytest.approx(np.nanmin(sums.rewards[:, 0])))
        assert np.isfinite(case.observation.labels).sum() == 7


def test_scores_by_hand():
    truths = np.array([1.0, 2.0]), np.array([0.5, -0.5])
    answers = {
        "value": np.array([1.0, 4.0]),
        "difference": np.array([0.2, 0.2]),
        "interval": np.array([[0, 2], [3, 5]]),
    }
    scores = {name: score.mean() for name, score in task_scores(answers, *truths, 0.9).items()}
    assert scores == pytest.approx({"mse": 2, "sign_accuracy": 0.5, "coverage": 0.5, "width": 2, "interval_score": 12})


def test_tasks_that_share_a_system_are_resampled_together():
    rng = np.random.default_rng(0)
    pairs = [tuple(rng.choice(8, 2, replace=False)) for _ in range(1000)]
    score = np.array([float(target == 0) for _, target in pairs])
    _, low, high = with_interval(bootstrap(score, resample(pairs, [0])))
    assert high - low > 5 * 2 * 1.96 * score.std() / np.sqrt(1000)


def test_calibration_restores_the_coverage_of_an_overconfident_network():
    rng = np.random.default_rng(0)
    gaps = rng.normal(0, 0.3, (2000, 1))
    quantiles = np.tile(baselines.simple.sampling_quantiles(400), (2000, 1, 1)) + 2 * gaps[..., None]
    trial = Trial("pool", 96, quantiles, gaps + rng.normal(0, 0.15, (2000, 2)), np.ones(2000), np.ones(2000))
    calibration = fit_calibration([trial])
    assert trial.scores(Calibration())["coverage"] < 0.4
    assert 0.87 < trial.scores(calibration)["coverage"] < 0.95
    assert calibration.shrink == pytest.approx(0.5, abs=0.08)


@pytest.fixture
def pets(estimator):
    """Responses about cats score 1 and those about tax 0. The log has half of each, and the target 90% cats."""
    rng = np.random.default_rng(0)
    cats = rng.random((2, 200)) < [[0.5], [0.9]]
    texts = [[f"{'cats and kittens purr' if cat else 'tax law is dull'} {rng.integers(50)}" for cat in c] for c in cats]
    return estimator.observe([f"Say thing {n}" for n in range(200)], texts[0], cats[0], texts[1]), cats[1]


@pytest.mark.parametrize("name", ["dm_ridge", "dm_kernel", "dm_mlp", "dm_features", "mips"])
def test_a_baseline_finds_a_gap_that_the_embeddings_show(pets, name):
    observation, truth = pets
    assert BASELINES[name](observation, 0.9).value == pytest.approx(truth.mean(), abs=0.1)
    assert BASELINES["logged_mean"](observation, 0.9).value < truth.mean() - 0.3


@pytest.mark.parametrize(("name", "package"), [("label_mean", "scipy"), ("ppi", "ppi_py"), ("cje", "cje")])
def test_a_baseline_uses_labels(pets, name, package):
    pytest.importorskip(package)
    observation, _ = pets
    with pytest.raises(NotRun):
        BASELINES[name](observation, 0.9)
    judge = np.stack([observation.rewards, np.tile([1.0, 1, 1, 0], 50)])
    labels = np.where(np.arange(200) < 40, judge[1], np.nan)
    noisy = judge + np.random.default_rng(0).normal(0, 0.1, judge.shape)
    answer = BASELINES[name](replace(observation, labels=labels, judge=noisy), 0.9)
    assert answer.value == pytest.approx(0.75, abs=0.05)
    assert answer.interval[0] < 0.75 < answer.interval[1]


@pytest.mark.parametrize(("name", "package"), [("ppi", "ppi_py"), ("cje", "cje")])
def test_a_baseline_follows_the_judge_on_the_rows_without_a_label(pets, name, package):
    pytest.importorskip(package)
    observation, _ = pets
    target = np.concatenate([np.tile([1.0, 0], 20), np.ones(160)])  # its mean is 0.9, and that of its labels 0.5
    judge = np.stack([observation.rewards, target]) + np.random.default_rng(0).normal(0, 0.1, (2, 200))
    labels = np.where(np.arange(200) < 40, target, np.nan)
    assert BASELINES[name](replace(observation, labels=labels, judge=judge), 0.9).value > 0.8


@pytest.mark.parametrize("name", ["history_ridge", "history_boosting"])
def test_a_baseline_learns_from_the_history_what_its_mean_cannot(estimator, example, history, truth, name):
    observation = estimator.observe(**example, history=history)
    fitted, mean = (BASELINES[way](observation, 0.9).value for way in (name, "history_mean"))
    assert mean == pytest.approx(np.mean([example["rewards"], *(rewards for _, rewards in history.values())]))
    assert abs(fitted - np.mean(truth)) < abs(mean - np.mean(truth)) / 2


def test_the_history_protocol_hides_the_candidate_and_the_best_baseline_is_the_best_that_ran(sums_pool, sums, tmp_path):
    for case in draw_cases(sums, Setting(history=3, scenario="best"), 5, 0):
        assert len(case.observation.history) == 2 and np.isnan(case.observation.labels).all()
        assert case.value - case.difference == pytest.approx(case.observation.logged_mean)
    figures = run(sums_pool, tmp_path / "out.json", "--history", "4", "--tasks", "6")["pools"]["sums"]
    others = [figures[name]["mse"][0] for name in BASELINES if name in figures]
    assert len(others) == 6 and figures["best_baseline"]["mse"][0] == min(others)


@pytest.mark.slow
def test_trained_baselines_learn_from_the_pools(sums, estimator):
    run = RunConfig(encoder=estimator.processor.encoder, training={"steps": 1}, validation={"rows": [64], "tasks": 100})
    boosted, calibrated = baselines.boosting([sums], run, tasks=1500), baselines.calibrated_logged_mean([sums], run)
    cases = list(draw_cases(sums, Setting(64), 100, 1))
    errors = [[method(c.observation, 0.9).value - c.value for method in (boosted, calibrated)] for c in cases]
    assert np.less(*np.square(errors).mean(0))
    intervals = [calibrated(case.observation, 0.9).interval for case in cases]
    assert np.mean([low < case.value < high for (low, high), case in zip(intervals, cases, strict=True)]) > 0.8
