"""training/miniature.py, on language models of random weights and rewards by rules."""

import io
import json
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.image import imread
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

from pfn_ope_hf.experiments.reproduction import diagnosis, experiments, plane
from pfn_ope_hf.experiments.reproduction.bench import TASK
from pfn_ope_hf.experiments.reproduction.claims import CLAIMS
from pfn_ope_hf.experiments.reproduction.diagnosis import gains
from pfn_ope_hf.experiments.reproduction.miniature_plan import MiniaturePlan
from pfn_ope_hf.experiments.reproduction.pair_bench import PairBench
from pfn_ope_hf.experiments.reproduction.papers_network import PapersNetwork
from pfn_ope_hf.experiments.reproduction.suites import Source
from pfn_ope_hf.modeling.features import featurise
from pfn_ope_hf.prior import Prior
from pfn_ope_hf.protocol.tasks import Setting
from pfn_ope_hf.train.batches import tokens
from pfn_ope_hf.train.config import RunConfig
from pfn_ope_hf.train.muon import Float32Muon

TRAINING = Path(__file__).parents[2] / "training"
FULL = RunConfig.read(TRAINING / "configs" / "miniature.toml")
GENERATION_2 = {"amplify", "offsets", "relative", "gaps"}  # chances that these networks' prior does not read
PLAN = """
prompts = 24
evaluation_prompts = 8
sampling = "--responses 2 --max-tokens 3 --share-prefixes --model {plans}/llm"
seen_llms = { calm = "--temperature 0.5", wild = "--max-tokens 5" }
unseen_llms = { new = "--max-tokens 4" }
seen_scorers = { rules = "--function {plans}/rewards.py:seen" }
unseen_scorers = { secret = "--function {plans}/rewards.py:unseen" }
held_out_reward = "reward_secret_vowels"
other_reward = "reward_secret_ink"
network = "network.toml"
training_seeds = [0]
larger = { hidden_size = 16 }
tasks = 3
baselines = []
"""
REWARDS = """
def seen(prompt, response):
    return {"long": len(response), "e": response.count("e")}

def unseen(prompt, response):
    return {"vowels": sum(map(response.count, "aeiou")), "ink": sum(response.encode()) % 97}
"""


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(TRAINING)
    return runpy.run_path(str(TRAINING / "miniature.py"))


@pytest.fixture
def command(script, tmp_path, write, first_generation):
    small = FULL.changed(
        encoder=first_generation.processor.encoder,
        data={"held_out_share": 0.3},
        model={"hidden_size": 8, "num_hidden_layers": 1},
        training={"steps": 3, "batch_size": 2},
        validation={"rows": [8], "tasks": 2},
    )
    for name, text in {"plan.toml": PLAN, "rewards.py": REWARDS, "network.toml": script["_as_toml"](small)}.items():
        (tmp_path / name).write_text(text)
    assert RunConfig.read(tmp_path / "network.toml") == small
    prompts = write("prompts.jsonl", [{"prompt": f"Name {count} animals."} for count in range(30)])
    places = {"--plan": "plan.toml", "--folder": "run", "--output": "card"}
    return lambda: script["main"]([str(prompts), *(f"{flag}={tmp_path / name}" for flag, name in places.items())])


@pytest.mark.slow
def test_the_command_goes_from_prompts_to_claims_and_resumes(script, command, tmp_path, monkeypatch, capsys, estimator):
    monkeypatch.setattr(experiments, "ROWS", (16, 32))
    monkeypatch.setattr(experiments, "PAPER", Setting(32))
    monkeypatch.setattr(plane, "ROWS", 16)
    monkeypatch.setattr(plane, "TIMES", 2)
    monkeypatch.setattr(diagnosis, "LOSS_TASKS", 2)
    torch.manual_seed(0)
    GPT2LMHeadModel(GPT2Config(n_embd=4, n_layer=1, n_head=1)).save_pretrained(tmp_path / "llm")
    AutoTokenizer.from_pretrained("distilbert/distilgpt2").save_pretrained(tmp_path / "llm")
    command()
    path = tmp_path / "card" / "results" / "miniature.json"
    results = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert CLAIMS[0].words in capsys.readouterr().out
    assert results["checkpoint_sha256"] == estimator.checkpoint_sha256
    assert len({network["sha256"] for network in results["networks"].values()}) == 5
    assert results["networks"][f"{results['chosen']}/0"]["loss_over_best"] == [1, 1, 1]
    pairs = {(pair["logged"], pair["target"]) for pair in results["papers"]["pairs"]}
    assert pairs == {("calm", "new"), ("wild", "new")}
    ours, default = (results[side]["reward_shift"]["seen"]["mse"] for side in ("papers", "default"))
    assert ours["default_checkpoint"] == default["pfn_ope"] != ours["pfn_ope"]
    figures = list((tmp_path / "card" / "figures").iterdir())
    assert len(figures) == 7
    assert all(imread(io.BytesIO(figure.read_bytes())).std() > 0 for figure in figures)

    training, evaluation = (pd.read_parquet(tmp_path / "run" / part) for part in ("training", "evaluation"))
    assert (len(training), len(evaluation)) == (16 * 2 * 2, 8 * 3 * 2)
    assert not set(training["prompt"]) & set(evaluation["prompt"])
    assert set(training["system"]) == {"calm", "wild"}
    assert set(evaluation) - set(training) == {"reward_secret_vowels", "reward_secret_ink"}

    lost = tmp_path / "run" / "training" / "miniature.parquet"  # as a kill between the split's two files leaves it
    lost.unlink()
    kept = [*(tmp_path / "run").glob("networks/*/final.safetensors"), tmp_path / "run" / "pool" / lost.name]
    times = [file.stat().st_mtime_ns for file in kept]
    again = script["Miniature"](tmp_path / "plan.toml", tmp_path / "prompts.jsonl", None, tmp_path / "run")
    again.build_pool()
    assert PapersNetwork(again.train("larger", 0)).method.identity == results["networks"]["larger/0"]["sha256"]
    assert again.seconds["measure"] == results["seconds"]["measure"]
    assert [file.stat().st_mtime_ns for file in kept] == times

    (tmp_path / "plan.toml").write_text(PLAN.replace("evaluation_prompts = 8", "evaluation_prompts = 9"))
    with pytest.raises(SystemExit, match="2"):
        command()
    assert "Give another --folder" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("plan.toml", PLAN.replace("prompts = 24", "prompts = 31"), "has 30 distinct prompts"),
        ("plan.toml", PLAN.replace("new =", "calm ="), "both seen and unseen"),
        ("plan.toml", PLAN.replace("[]", '["oracle"]'), "no baseline is called"),
        ("card/results/miniature.json", "my notes", "did not write it"),
    ],
    ids=["few prompts", "seen twice", "baseline", "foreign file"],
)
def test_the_command_refuses_before_it_generates(command, tmp_path, capsys, file, text, message):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(text)
    with pytest.raises(SystemExit, match="2"):
        command()
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_the_shipped_plan_has_the_papers_tokens_and_only_its_priors():
    runs = MiniaturePlan.read(TRAINING / "configs" / "miniature-plan.toml").runs(FULL)

    def used(name):
        assert (runs[name][0].model.channels, runs[name][0].training.row_loss) == (["embeddings"], 0)
        return {key for key, value in runs[name][0].prior if isinstance(value, float) and value} - GENERATION_2

    assert used("one_direct") == {"combination_sigma", "eta_mean", "rows_sigma", "same_llm"}
    assert used("combined_direct") - used("one_direct") == {"combination"}
    assert used("one_shifted") - used("one_direct") == {"tilt", "routing"}
    assert used("larger") == used("combined_shifted") == used("one_shifted") | {"combination"}


def test_the_papers_tokens_are_those_of_featurise(sums):
    observation = Prior([sums], FULL.prior).sample_example(np.random.default_rng(0), 200).observation
    assert observation.weights.max() > 1
    direct, expected = tokens(observation, ["embeddings"]), featurise(observation, ["embeddings"])
    assert direct.keys() == expected.keys()
    for key in expected:
        np.testing.assert_array_equal(direct[key], expected[key], strict=True)


@pytest.mark.parametrize("chance", [0, 1])
def test_a_target_may_start_from_the_logging_llm(sums, chance):
    prior = Prior([sums], FULL.changed(prior={"same_llm": chance, "tilt": 0, "routing": 0}).prior)
    task = prior.sample_task(np.random.default_rng(0))
    assert (set(task.rows[task.mu > 0]) == set(task.rows[task.pi > 0])) == chance


def test_float32_muon_steps_as_pytorchs_does():
    torch.manual_seed(0)
    start, gradients = torch.randn(12, 8), torch.randn(3, 12, 8)
    ours, theirs = start.clone().requires_grad_(), start.clone().requires_grad_()
    optimizers = Float32Muon([ours], 0.1, 0.1), torch.optim.Muon([theirs], 0.1, 0.1, adjust_lr_fn="match_rms_adamw")
    for gradient in gradients:
        ours.grad, theirs.grad = gradient.clone(), gradient.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()


def test_a_pairs_tasks_are_the_same_alone_or_picked_from_a_suite(sums):
    bench, source = PairBench(0, 3, {}, own_records=sums.records), Source(sums, [(0, 1), (0, 2)])
    whole = bench.scores(source, Setting(16), {"logged_mean": None})
    cases = bench.cases(source, Setting(16))
    assert whole["logged_mean"].tolist() == pytest.approx(
        [(c.observation.rewards.mean() - c.value) ** 2 for c in cases]
    )
    assert len({tuple(case.observation.groups) for case in cases}) == 6
    assert bench.scores(source, Setting(16), {"logged_mean": None}, only=[4, 5]).equals(whole.iloc[4:])
    assert bench.scores(replace(source, pairs=[(0, 2)]), Setting(16), {"logged_mean": None}).equals(whole.iloc[3:])


def test_resampling_keeps_each_pairs_share(sums):
    index = pd.MultiIndex.from_tuples([("x", "a", target, 0.0) for target in "bcbc"], names=TASK)
    table = pd.DataFrame({"steady": [1, 9, 1, 9], "varied": [1, 1, 9, 9]}, index, dtype=float)
    means = PairBench(0, 2, {}, own_records=sums.records).means(table)
    assert np.allclose(means["steady"], 5)
    assert means["varied"].std() > 1


def test_an_oracle_that_is_told_the_reward_among_the_seen_ones_errs_only_by_sampling(sums):
    bench, source = PairBench(0, 3, {}, own_records=sums.records), Source(sums, [(1, 4)])
    told, other = (gains(bench, source, {}, ["logged_mean"], sums.with_rewards([name])) for name in sums.reward_names)
    assert told["told_seen_rewards"] == pytest.approx(told["told_target_rewards"], rel=0.01)
    assert told["told_seen_rewards"][0] > 10 > other["told_seen_rewards"][0]
