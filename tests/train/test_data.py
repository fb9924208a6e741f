"""What is held out or left out must not reach the weights."""

import json
import shutil

import pandas as pd
import pytest

from pfn_ope_hf import InputError
from pfn_ope_hf.cli import main
from pfn_ope_hf.modeling.encoder import Encoder
from pfn_ope_hf.train.config import RunConfig
from pfn_ope_hf.train.data import choose_pools, open_pools
from pfn_ope_hf.train.pretrain import pretrain


@pytest.fixture
def copied(pools, tmp_path):
    return shutil.copytree(pools, tmp_path / "pools")


def test_a_validation_pool_sets_the_width_and_no_weight(finished, config, copied, write_pool, tmp_path):
    write_pool(copied / "three.parquet", seed=9, by_system=True)
    checkpoints = pretrain(RunConfig.read(config()), copied, tmp_path / "run"), finished / "checkpoint"
    assert len({(folder / "model.safetensors").read_bytes() for folder in checkpoints}) == 1
    assert len({json.loads((folder / "config.json").read_bytes())["width_factor"] for folder in checkpoints}) == 2


def test_a_validation_pool_may_not_share_a_group_with_a_training_pool(config, copied):
    for name in ("two", "three"):
        (copied / f"{name}.json").write_text('{"group": "stories"}')
    with pytest.raises(InputError, match=r"\['three'\], whose groups are trained on"):
        choose_pools(RunConfig.read(config()), copied)


@pytest.mark.parametrize("pattern", [r"^p\d$", r"story \d\."], ids=["by id", "by text"])
def test_prompts_are_left_out_of_the_named_pool_alone(config, pools, pattern):
    run = RunConfig.read(config(data={"without_prompts": {"one": pattern}}))
    one, two = open_pools(run, choose_pools(run, pools)[0])
    assert sorted(one.prompt_ids) == [f"p{number}" for number in range(10, 40)]
    assert len(two.prompt_ids) == 40


def test_a_pattern_that_leaves_nothing_out_is_refused(config, pools, tmp_path):
    with pytest.raises(InputError, match=r"without_prompts\.one matches no prompt"):
        pretrain(RunConfig.read(config(data={"without_prompts": {"one": "STORY"}})), pools, tmp_path)


def test_the_texts_of_prompts_that_are_left_out_or_held_out_change_no_weight(config, copied, tmp_path):
    run = RunConfig.read(config(data={"include": ["one"], "without_prompts": {"one": r"^p\d$"}, "held_out_share": 0.2}))
    first = pretrain(run, copied, tmp_path / "first")
    (pool,), table = open_pools(run, [copied / "one.parquet"]), pd.read_parquet(copied / "one.parquet")
    unused = ~table["prompt_id"].isin(pool.split("train", 0.2).prompt_ids)
    assert table["prompt_id"][unused].nunique() > 10
    table.loc[unused, ["prompt", "response"]] = "Other."
    table.to_parquet(copied / "one.parquet")
    second = pretrain(run, copied, tmp_path / "second")
    assert (first / "model.safetensors").read_bytes() == (second / "model.safetensors").read_bytes()


def test_pool_embed_leaves_training_nothing_to_embed(config, write_pool, tmp_path, capsys, monkeypatch):
    path, file = write_pool(tmp_path / "new.parquet", seed=7), config(data={"max_prompts": 10})
    assert main(["pool", "embed", str(path), "--config", str(file)]) == 0
    assert "texts are embedded with" in capsys.readouterr().out
    monkeypatch.delattr(Encoder, "embed")
    assert len(open_pools(RunConfig.read(file), [path])[0].prompts) == 10
