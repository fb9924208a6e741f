import runpy
from pathlib import Path

import pandas as pd
import pytest

from pfn_ope_hf import InputError
from pfn_ope_hf.train.config import RunConfig
from pfn_ope_hf.train.finetune_config import FinetuneConfig
from pfn_ope_hf.train.pretrain import pretrain

TRAINING = Path(__file__).parents[2] / "training"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"training": {"step": 5}}, "training.step: Extra inputs"),
        ({"training": {"steps": 0}}, "training.steps"),
        ({"training": {"learning_rate": float("inf")}}, "training.learning_rate"),
        ({"training": {"mixed_precision": "fp8"}}, "'no' or 'bf16'"),
        ({"model": {"channels": ["length"]}}, "choose one or more of"),
        ({"model": {"hidden_size": 15}}, "multiple of num_attention_heads"),
        ({"prior": {"tilt": 2}}, "prior.tilt"),
        ({"prior": {"min_rows": 64}}, "prior.min_rows"),
        ({"encoder": {"dimensions": 0}}, "encoder.dimensions"),
        ({"encoder": {"tokens": 8}}, "encoder.tokens"),
        ({"validation": {"rows": [1]}}, "validation.rows"),
    ],
)
def test_a_bad_setting_is_named_with_its_file(config, change, message):
    with pytest.raises(InputError, match=f"tiny.toml: .*{message}"):
        RunConfig.read(config(**change))


def test_a_file_that_is_missing_or_not_toml_is_refused(tmp_path):
    (tmp_path / "broken.toml").write_text("[training")
    for name in ("broken.toml", "absent.toml"):
        with pytest.raises(InputError, match=f"{name}: cannot be read"):
            RunConfig.read(tmp_path / name)


def test_finetune_toml_holds_the_defaults():
    assert FinetuneConfig.read(TRAINING / "configs" / "finetune.toml") == FinetuneConfig()


@pytest.mark.parametrize("name", ["paper", "paper-small"])
def test_the_papers_configs_have_its_tokens_and_only_its_prior(name):
    run = RunConfig.read(TRAINING / "configs" / f"{name}.toml")
    assert run.model.channels == ["embeddings"]
    used = {key for key, value in run.prior if isinstance(value, float) and value}
    assert used - {"amplify", "offsets", "relative", "gaps"} == {  # those four are read by generation 2 alone
        "combination",
        "combination_sigma",
        "tilt",
        "eta_mean",
        "routing",
        "rows_sigma",
    }


def test_the_papers_tokens_and_prior_train(config, pools, tmp_path):
    paper = RunConfig.read(TRAINING / "configs" / "paper-small.toml")
    run = RunConfig.read(config(model={"channels": ["embeddings"]}, training={"row_loss": 0, "steps": 2}))
    checkpoint = pretrain(run.model_copy(update={"prior": paper.prior}), pools, tmp_path)
    assert '"logged_size": 64' in (checkpoint / "config.json").read_text()  # two embeddings, and nothing else


def test_the_papers_split_keeps_unseen_prompts_systems_and_rewards_out_of_training():
    script = runpy.run_path(str(TRAINING / "split_paper_pool.py"))
    rows = [("1", "seen"), ("2", "seen"), *(("2", name) for name in script["UNSEEN_LLMS"])]
    rewards = {f"reward_armo_{head}": 2.0 for head in ["score", "coherence", *script["UNSEEN_HEADS"]]}
    table = pd.DataFrame(rows, columns=["prompt_id", "system"]).assign(prompt="", response="", reward_grm=5, **rewards)
    parts = script["split"](table)
    assert parts["train"][["prompt_id", "system"]].to_numpy().tolist() == [["1", "seen"]]
    assert list(parts["train"])[4:] == ["reward_armo_score", "reward_armo_coherence"]
    assert parts["concise"]["reward_main"].tolist() == [1, 1, 1]
