import json
import signal
import socket

import numpy as np
import pandas as pd
import pytest
import torch
from sentence_transformers import CrossEncoder
from transformers import AutoModelForSequenceClassification, AutoTokenizer, LlamaForSequenceClassification

RULES = """
import os, pathlib, signal
folder = pathlib.Path(__file__).parent

def length(prompt, response):
    if (folder / "kill").exists() and prompt == "Question 300":
        os.kill(os.getpid(), signal.SIGKILL)
    with (folder / "calls").open("a") as calls:
        print(os.getpid(), file=calls)
    return len(response)

def several(prompt, response):
    return {"words": len(response.split()), "gaps": None if prompt.endswith("1") else True}

def broken(prompt, response):
    return {"Question 2": "good"}.get(prompt, 1)

def endless(prompt, response):
    return float("inf")
"""
# A model with ArmoRM's interface: what it asks of transformers, a flat `logits`, `rewards`, and the token before the
# first pad.
OWN_CODE = """
import pathlib
import torch
from transformers import LlamaModel, LlamaPreTrainedModel
from transformers.models.llama.modeling_llama import LLAMA_INPUTS_DOCSTRING
from transformers.utils import ModelOutput, add_start_docstrings_to_model_forward

pathlib.Path({mark!r}).touch()

class Objectives(LlamaPreTrainedModel):
    def __init__(self, config):
        super().__init__(config)
        self.model = LlamaModel(config)
        self.post_init()
        self.score = torch.nn.Linear(config.hidden_size, 2, bias=False)

    @add_start_docstrings_to_model_forward(LLAMA_INPUTS_DOCSTRING)
    def forward(self, input_ids, attention_mask):
        unset = dict.fromkeys(["past_key_values", "use_cache", "output_attentions", "output_hidden_states"])
        states = self.model(input_ids, attention_mask, return_dict=self.config.use_return_dict, **unset)[0]
        last = (input_ids == self.config.pad_token_id).int().argmax(1) - 1
        rewards = self.score(states[range(len(last)), last])
        return ModelOutput(rewards=rewards, logits=rewards.sum(1))
"""


@pytest.fixture
def rules(tmp_path):
    (tmp_path / "rules.py").write_text(RULES)
    return tmp_path / "rules.py"


def calls(rules):
    return (rules.parent / "calls").read_text().split()


def one_by_one(folder, table):
    model, tokenizer = AutoModelForSequenceClassification.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    chats = [
        [{"role": "user", "content": row.prompt}, {"role": "assistant", "content": row.response}]
        for row in table.itertuples()
    ]
    with torch.no_grad():
        return torch.cat([model(**tokenizer.apply_chat_template(c, return_tensors="pt")).logits for c in chats]).numpy()


def test_a_function_may_give_several_rewards_and_gaps(run, pool, fill, rules):
    fill(3)
    run("score", "--function", f"{rules}:several", "--name", "rule")
    table = pd.read_parquet(pool)
    assert table["reward_rule_words"].tolist() == [1, 6, 4]
    np.testing.assert_array_equal(table["reward_rule_gaps"], [1, np.nan, 1])


def test_only_new_rows_are_scored_again(run, pool, fill, rules, prompts, server):
    fill()
    run("score", "--function", f"{rules}:length")
    assert "already has" in run("score", "--function", f"{rules}:length")
    run("generate", "--prompts", prompts, *server.options)
    assert "Scored 18 rows" in run("score", "--function", f"{rules}:length")
    table = pd.read_parquet(pool)
    assert table["reward_length"].tolist() == table["response"].str.len().tolist()
    assert len(calls(rules)) == 24


def test_a_killed_run_resumes(run, start, pool, fill, rules):
    fill(600)
    (rules.parent / "kill").touch()
    process = start("score", "--function", f"{rules}:length")
    process.join()
    assert process.exitcode == -signal.SIGKILL
    (rules.parent / "kill").unlink()
    run("score", "--function", f"{rules}:length")
    table = pd.read_parquet(pool)
    assert table["reward_length"].tolist() == table["response"].str.len().tolist()
    assert len(calls(rules)) == 300 + 600 - 256  # only the shard that was cut off is done twice


def test_two_ranks_divide_the_work(start, port, pool, fill, rules):
    """They get the variables of `accelerate launch`, which test_generate.py runs itself."""
    fill(600)
    shared = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    shared |= {"ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    ranks = [start("score", "--function", f"{rules}:length", RANK=rank, LOCAL_RANK=rank, **shared) for rank in "01"]
    for process in ranks:
        process.join()
        assert process.exitcode == 0
    table = pd.read_parquet(pool)
    assert table["reward_length"].tolist() == table["response"].str.len().tolist()
    assert (len(calls(rules)), len(set(calls(rules)))) == (600, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["broken"], "row 3: broken gave no number"),
        (["endless"], "row 1: endless gave inf"),
        (["absent"], "has no function 'absent'"),
        (["several", "--name", "length"], "Give another --name"),
    ],
)
def test_a_bad_function_leaves_the_pool_as_it_was(run, pool, fill, rules, options, message):
    fill()
    run("score", "--function", f"{rules}:length")
    before = pool.read_bytes()
    assert message in run("score", "--function", f"{rules}:{options[0]}", *options[1:], code=2)
    assert pool.read_bytes() == before


def test_a_cross_encoder_scores_as_its_own_library_does(run, pool, fill):
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    fill()
    run("score", "--model", name, "--batch-size", "4")
    table = pd.read_parquet(pool)
    expected = CrossEncoder(name).predict(table[["prompt", "response"]].to_numpy().tolist())
    np.testing.assert_allclose(table["reward_ms_marco_minilm_l6_v2"], expected, atol=1e-4)
    assert "2 were cut" in run("score", "--model", name, "--name", "short", "--max-tokens", "11")


@pytest.mark.parametrize("pad_token_id", [None, 2])
def test_a_chat_model_scores_in_batches_as_it_does_one_by_one(run, pool, fill, tiny_llama, pad_token_id):
    model = tiny_llama(LlamaForSequenceClassification, id2label={0: "Kind", 1: "True"}, pad_token_id=pad_token_id)
    fill()
    run("score", "--model", model)
    table = pd.read_parquet(pool)
    np.testing.assert_allclose(table[["reward_tiny_kind", "reward_tiny_true"]], one_by_one(model, table), atol=1e-4)


def test_a_chat_that_is_too_long_loses_its_start_and_keeps_the_template(run, pool, fill, tiny_llama):
    model = tiny_llama(LlamaForSequenceClassification, num_labels=1)
    empty = [{"role": role, "content": ""} for role in ("user", "assistant")]
    limit = len(AutoTokenizer.from_pretrained(model).apply_chat_template(empty)["input_ids"]) + 4
    fill(3)
    pd.read_parquet(pool).assign(prompt="a,b,c", response=["!", "1234", "123456"]).to_parquet(pool)
    assert "3 were cut" in run("score", "--model", model, "--max-tokens", limit)
    kept = pd.DataFrame({"prompt": ["b,c", "", ""], "response": ["!", "1234", "3456"]})
    np.testing.assert_allclose(pd.read_parquet(pool)[["reward_tiny"]], one_by_one(model, kept), atol=1e-4)


def test_a_models_own_code_runs_only_when_asked_and_gives_every_head(run, pool, fill, tiny_llama, tmp_path):
    model, mark = tiny_llama(LlamaForSequenceClassification, pad_token_id=0), tmp_path / "ran"
    tokenizer = AutoTokenizer.from_pretrained(model, pad_token="<|endoftext|>", padding_side="left")
    tokenizer.save_pretrained(model)
    fill()
    expected = one_by_one(model, pd.read_parquet(pool))
    (model / "own.py").write_text(OWN_CODE.format(mark=str(mark)))
    auto_map = {"auto_map": {"AutoModelForSequenceClassification": "own.Objectives"}}
    (model / "config.json").write_text(json.dumps(json.loads((model / "config.json").read_text()) | auto_map))

    assert "--trust-remote-code" in run("score", "--model", model, code=2)
    assert not mark.exists()
    assert "has 3 heads" in run("score", "--model", model, "--trust-remote-code", "--heads", "all", code=2)
    run("score", "--model", model, "--trust-remote-code", "--heads", "all", "a", "b")
    scores = pd.read_parquet(pool)[["reward_tiny_all", "reward_tiny_a", "reward_tiny_b"]]
    np.testing.assert_allclose(scores, np.column_stack([expected.sum(1), expected]), atol=1e-4)


def test_a_model_without_a_trained_head_is_refused(run, fill):
    fill()
    assert "would be random" in run("score", "--model", "sentence-transformers/all-MiniLM-L6-v2", code=2)


def test_pickled_weights_are_not_read(run, fill, tiny_llama):
    model = tiny_llama(LlamaForSequenceClassification)
    (model / "model.safetensors").rename(model / "pytorch_model.bin")
    fill()
    assert "needs safetensors" in run("score", "--model", model, code=2)
