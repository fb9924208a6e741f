import runpy
from pathlib import Path

import pandas as pd
import pytest

from pfn_ope_hf import InputError
from pfn_ope_hf.train.config import RunConfig
from pfn_ope_hf.train.finetune_config import FinetuneConfig

TRAINING = Path(__file__).parents[2] / "training"
FORMER_CONFIGS = Path(__file__).parents[1] / "formats" / "0.2.0" / "configs"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"training": {"step": 5}}, "training.step: Extra inputs"),
        ({"training": {"steps": 0}}, "training.steps"),
        ({"training": {"learning_rate": float("inf")}}, "training.learning_rate"),
        ({"training": {"mixed_precision": "fp8"}}, "'no' or 'bf16'"),
        ({"model": {"tokens": "words"}}, "'features' or 'embeddings'"),
        ({"model": {"attention": "softmax", "hidden_size": 16}}, "multiple of num_attention_heads"),
        ({"prior": {"tilt": 2}}, "prior.tilt"),
        ({"prior": {"min_rows": 64}}, "prior: .*min_rows"),
        ({"prior": {"population": 100}}, "only if damaged is 0"),
        ({"data": {"without_prompts": {"one": "("}}}, "data.without_prompts.one"),
        ({"encoder": {"dimensions": 0}}, "encoder.dimensions"),
        ({"encoder": {"tokens": 8}}, "encoder.tokens"),
        ({"validation": {"settings": [{"rows": 1}]}}, "validation.settings.0.rows"),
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


@pytest.mark.parametrize("name", ["default", "paper", "paper-small", "miniature"])
def test_the_projects_configs_are_read(name):
    RunConfig.read(TRAINING / "configs" / f"{name}.toml")


@pytest.mark.parametrize("name", ["default", "finetune", "paper"])
def test_a_config_of_the_former_trainer_gets_one_message(name):
    with pytest.raises(InputError, match=r"is a config of release 0\.2 or earlier.* Take out \w+\.\w+") as refusal:
        (FinetuneConfig if name == "finetune" else RunConfig).read(FORMER_CONFIGS / f"{name}.toml")
    assert "Extra inputs" not in str(refusal.value)


def test_the_papers_split_keeps_unseen_prompts_systems_and_rewards_out_of_training():
    script = runpy.run_path(str(TRAINING / "split_paper_pool.py"))
    rows = [("1", "seen"), ("2", "seen"), *(("2", name) for name in script["UNSEEN_LLMS"])]
    rewards = {f"reward_armo_{head}": 2.0 for head in ["score", "coherence", *script["UNSEEN_HEADS"]]}
    table = pd.DataFrame(rows, columns=["prompt_id", "system"]).assign(prompt="", response="", reward_grm=5, **rewards)
    parts = script["split"](table)
    assert parts["train"][["prompt_id", "system"]].to_numpy().tolist() == [["1", "seen"]]
    assert list(parts["train"])[4:] == ["reward_armo_score", "reward_armo_coherence"]
    assert parts["concise"]["reward_main"].tolist() == [1, 1, 1]
