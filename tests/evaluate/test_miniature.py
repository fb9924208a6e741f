"""training/miniature.py, on a language model of random weights and rewards by rules."""

import importlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomlkit
import torch
from accelerate.state import AcceleratorState
from matplotlib.image import imread
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

from pfn_ope_hf.modeling.encoder import Encoder
from pfn_ope_hf.modeling.table import LOG
from pfn_ope_hf.train.config import RunConfig

TRAINING = Path(__file__).parents[2] / "training"
FULL = RunConfig.read(TRAINING / "configs" / "miniature.toml")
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
related_reward = "reward_secret_twice"
config = "network.toml"
columns.papers = { steps = [1, 2], other_learning_rates = [0.5], prior_steps = 2 }
columns.ours = { model = { attention = "least_squares" }, steps = [2], prior_steps = 2 }
prior_seeds = [0]
tasks = 3
rows = 16
row_counts = [8, 24]
baselines = ["dm_ridge"]
"""
REWARDS = """
def seen(prompt, response):
    return {"long": len(response), "e": response.count("e")}

def unseen(prompt, response):
    return {"vowels": sum(map(response.count, "aeiou")), "ink": sum(response.encode()) % 97, "twice": 2 * len(response)}
"""


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(TRAINING)
    return importlib.import_module


@pytest.fixture
def plan(module):
    return module("reproduction.plan").Plan.read(TRAINING / "configs" / "miniature-plan.toml")


@pytest.fixture
def contest(module, plan, estimator):
    return module("reproduction.contest").Contest(
        plan.model_copy(update={"tasks": 3}), Encoder(**estimator.processor.encoder)
    )


@pytest.fixture
def command(module, tmp_path, write, estimator):
    AcceleratorState._reset_state(reset_partial_state=True)
    small = FULL.changed(
        encoder=estimator.processor.encoder | {"dimensions": 16},
        data={"held_out_share": 0.3},
        model={"hidden_size": 8, "pair_size": 8, "num_hidden_layers": 1},
        prior={"max_rows": 16},
        training={"batch_size": 2},
        validation={"settings": [{"rows": 8}], "tasks": 1},
    )
    network = tomlkit.dumps(small.model_dump(exclude_none=True))
    for name, text in {"plan.toml": PLAN, "rewards.py": REWARDS, "network.toml": network}.items():
        (tmp_path / name).write_text(text)
    prompts = write("prompts.jsonl", [{"prompt": f"Name {count} animals."} for count in range(30)])
    places = [f"--plan={tmp_path / 'plan.toml'}", f"--folder={tmp_path / 'run'}"]
    return lambda *more: module("miniature").main([str(prompts), *places, *more])


@pytest.mark.slow
def test_the_command_goes_from_prompts_to_claims_and_resumes(module, command, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(module("reproduction.plane"), "ROWS", 16)
    monkeypatch.setattr(module("reproduction.plane"), "TIMES", 2)
    monkeypatch.setattr(module("reproduction.measure"), "HELD_OUT_TIMES", 2)
    monkeypatch.setattr(module("reproduction.experiments"), "FEWEST_IN_A_BIN", 1)
    torch.manual_seed(0)
    GPT2LMHeadModel(GPT2Config(n_embd=4, n_layer=1, n_head=1)).save_pretrained(tmp_path / "llm")
    AutoTokenizer.from_pretrained("distilbert/distilgpt2").save_pretrained(tmp_path / "llm")
    folder = tmp_path / "run"

    command("--train", "ours")
    states = list(folder.glob("networks/*/final.safetensors"))
    assert len(states) == 4 and not (folder / "miniature.json").exists()
    (folder / "training" / "miniature.parquet").unlink()  # as a kill between the split's two files leaves it
    times = {path: path.stat().st_mtime_ns for path in (*states, folder / "pool" / "miniature.parquet")}
    command()
    assert {path: path.stat().st_mtime_ns for path in times} == times

    results = json.loads((folder / "miniature.json").read_text(), parse_constant=pytest.fail)
    assert "| Claim | The paper | papers | ours |" in capsys.readouterr().out
    assert [claim["claim"] for claim in results["claims"] if list(claim["columns"]) != ["papers", "ours"]] == []
    assert len({network["sha256"] for network in results["networks"].values()}) == 10
    errors = {name: error for name, error in results["held_out_mse"].items() if name.startswith("papers")}
    tried = [(results["networks"][name]["steps"], results["networks"][name]["learning_rate"]) for name in errors]
    assert tried == [(1, 0.5), (1, FULL.training.learning_rate), (2, FULL.training.learning_rate)]
    assert results["chosen"]["papers"] == min(errors, key=errors.get)
    over_chosen, least = results["held_out_mse_over_chosen"], min(errors.values())[0]
    assert over_chosen[results["chosen"]["papers"]] == [1, 1, 1]
    assert [over_chosen[name][0] * least for name in errors] == pytest.approx([e[0] for e in errors.values()], rel=0.01)
    assert list(results["pairs"]) == ["calm to new", "wild to new"]
    seen = results["rewards"]["seen"]
    best = min(seen["mse"][name][0] for name in ("logged_mean", "dm_ridge"))
    assert seen["ratio"]["ours"][0] == pytest.approx(best / seen["mse"]["ours"][0], rel=0.01)
    assert "related_scorer" in results["rewards"] and results["relatedness"]["reward_secret_twice"]["within"][0] > 0.99
    assert imread(folder / "miniature.png").std() > 0

    training, evaluation = (pd.read_parquet(folder / part) for part in ("training", "evaluation"))
    assert (len(training), len(evaluation)) == (16 * 2 * 2, 8 * 3 * 2)
    assert not set(training["prompt"]) & set(evaluation["prompt"])
    assert set(training["system"]) == {"calm", "wild"}
    assert set(evaluation) - set(training) == {"reward_secret_vowels", "reward_secret_ink", "reward_secret_twice"}

    (tmp_path / "plan.toml").write_text(PLAN.replace("evaluation_prompts = 8", "evaluation_prompts = 9"))
    with pytest.raises(SystemExit, match="2"):
        command()
    assert "Give another --folder" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("plan.toml", PLAN.replace("prompts = 24", "prompts = 31"), "has 30 distinct prompts"),
        ("plan.toml", PLAN.replace("new =", "calm ="), "both seen and unseen"),
        ("plan.toml", PLAN.replace("dm_ridge", "oracle"), "no baseline is called"),
        ("plan.toml", PLAN.replace("least_squares", "linear"), "a column does not fit"),
        ("run/miniature.json", "my notes", "did not write it"),
    ],
    ids=["few prompts", "seen twice", "baseline", "column", "foreign file"],
)
def test_the_command_refuses_before_it_generates(command, tmp_path, capsys, file, text, message):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(text)
    with pytest.raises(SystemExit, match="2"):
        command()
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run" / "pool").exists()


def test_the_two_columns_share_their_embeddings_and_priors(plan):
    runs = {network: run for network, run in plan.runs(FULL).items() if network.column != "ours_wider"}
    assert {(one.column, run.model.attention) for one, run in runs.items()} == {
        ("papers", "softmax"),
        ("ours", "least_squares"),
    }
    assert {(run.encoder, run.model.tokens) for run in runs.values()} == {(FULL.encoder, "embeddings")}
    for network, run in runs.items():
        changed = {key for key, value in run.prior if value != getattr(FULL.prior, key)}
        assert ("combination" in changed) == network.prior.startswith("one")
        assert changed - {"combination"} == ({"tilt", "routing"} if network.prior.endswith("direct") else set())


def test_a_column_may_widen_its_prior_and_leave_out_the_experiments_on_priors(plan):
    (run,) = (run for network, run in plan.runs(FULL).items() if network.column == "ours_wider")
    assert run.prior.made_up > FULL.prior.made_up and run.prior.tilt == FULL.prior.tilt


def test_the_plan_that_release_0_3_stored_opens(module):
    configs = Path(__file__).parents[1] / "formats" / "0.3.0" / "configs"
    plan = module("reproduction.plan").Plan.read(configs / "miniature-plan.toml")
    runs = plan.runs(RunConfig.read(configs / plan.config))
    assert {network.column for network in runs} == plan.columns.keys()


def test_a_task_is_the_same_alone_or_picked_from_a_suite(module, contest, sums):
    pairs = [module("reproduction.contest").Pair(sums, "s0", target) for target in ("s1", "s2")]
    whole = contest.errors(pairs, 16, {"logged_mean": None})
    tasks = [task for pair in pairs for task in contest.tasks(pair, 16)]
    expected = [(task.table.scored_mean(LOG) - task.value) ** 2 for task in tasks]
    assert whole["logged_mean"].tolist() == pytest.approx(expected)
    assert len({tuple(task.table.prompts) for task in tasks}) == 6
    last = whole.index[4:].droplevel("correction")
    assert contest.errors(pairs, 16, {"logged_mean": None}, only=last).equals(whole.iloc[4:])


def test_resampling_keeps_each_pairs_share(contest):
    errors = pd.DataFrame({"steady": [1.0, 9, 1, 9], "varied": [1.0, 1, 9, 9]}, pd.Index(list("abab"), name="pair"))
    means = contest.means(errors)
    assert np.allclose(means["steady"], 5)
    assert means["varied"].std() > 1


def test_a_reward_can_be_explained_within_llms_and_not_between_them(module, sums):
    rng, authors = np.random.default_rng(0), np.zeros(len(sums.rewards))
    authors[sums.slots[sums.slots >= 0]] = np.nonzero(sums.slots >= 0)[1]
    own = rng.normal(size=len(authors))
    columns = {"seen": own + authors, "mix": 3 * (own + authors), "reversed": own - authors}
    pool = replace(sums, reward_names=list(columns), rewards=np.column_stack(list(columns.values())))
    found = module("reproduction.relatedness").relatedness(pool, ["seen"], 0)
    assert [found["mix"][name][0] for name in ("within", "between")] == pytest.approx([1, 1])
    assert found["reversed"]["within"][0] == pytest.approx(1) and found["reversed"]["between"][2] < -2


def test_two_ridges_find_a_seen_reward_that_is_linear_in_the_embedding(module, contest, sums):
    rewards = sums.records["embedding"][sums.responses, :1].astype(float)
    pool = replace(sums, reward_names=["linear"], rewards=rewards / rewards.std())
    estimate = module("reproduction.measure").two_ridges(pool).build()
    (task, *_) = contest.tasks(module("reproduction.contest").Pair(pool, "s0", "s4"), 32)
    answer = estimate(task.table, 0.9)
    assert answer.value == pytest.approx(task.true_rewards[:, 1].mean(), abs=0.02)


@pytest.mark.parametrize(
    ("figure", "verdict"),
    [
        ([4, 2, 5], "held"),
        ([3, 2, 5], "failed: smaller"),
        ([4, 0.9, 9], "failed: no clear effect"),
        ([0.5, 0.4, 0.9], "failed: reversed"),
    ],
)
def test_a_claim_holds_only_at_the_papers_size_and_beyond_chance(module, figure, verdict):
    assert module("reproduction.claims").CLAIMS[0].verdict(figure) == verdict
