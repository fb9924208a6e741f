"""Local models without a chat template. Those with one are in test_generate.py."""

import pandas as pd
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer, BartConfig, BertConfig

GPT2, FLAN = "distilbert/distilgpt2", "google/flan-t5-small"
GREEDY = ["--temperature", "0", "--responses", "1"]


def alone(model, tokenizer, text, max_tokens):
    """The response to one prompt, with no padding."""
    inputs = tokenizer(text, return_tensors="pt")
    tokens = model.generate(**inputs, do_sample=False, max_new_tokens=max_tokens)[0]
    return tokenizer.decode(tokens, skip_special_tokens=True).removeprefix(text).strip()


def test_gpt2_continues_each_prompt_after_the_system_prompt(run, pool, write):
    texts = ["My dog is", "When the rain stopped and the sun came out, we walked to the"]
    file = write("prompts.jsonl", [{"prompt": text} for text in texts])
    out = run("generate", "--prompts", file, "--model", GPT2, *GREEDY, "--max-tokens", 4, "--system-prompt", "A tale.")
    assert "2 were cut at 4 tokens, and 0 are empty" in out
    model, tokenizer = AutoModelForCausalLM.from_pretrained(GPT2), AutoTokenizer.from_pretrained(GPT2)
    for row in pd.read_parquet(pool).itertuples():
        assert row.response == alone(model, tokenizer, f"A tale.\n\n{row.prompt}", 4)


def test_flan_t5_answers_each_prompt_and_only_the_long_answer_is_cut(run, pool, write):
    short = "Is this review positive or negative? I loved it."
    long = "Translate to German: The old house at the end of the street has a large garden with many trees."
    file = write("prompts.jsonl", [{"prompt": short}, {"prompt": long}])
    assert "1 were cut at 6 tokens" in run("generate", "--prompts", file, "--model", FLAN, *GREEDY, "--max-tokens", 6)
    responses = pd.read_parquet(pool).set_index("prompt")["response"]
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(FLAN), AutoTokenizer.from_pretrained(FLAN)
    assert responses[short] == "positive"
    assert responses[long] == alone(model, tokenizer, long, 6)


@pytest.fixture(scope="module")
def bart(tmp_path_factory):
    """Random weights, 16 absolute positions, and a decoder that starts with the token that also ends a text."""
    folder, tokenizer = tmp_path_factory.mktemp("bart"), AutoTokenizer.from_pretrained(FLAN)
    sizes = {f"{part}_{size}": 1 for part in ("encoder", "decoder") for size in ("layers", "attention_heads")}
    tokens = {"pad_token_id": 0, "eos_token_id": 1, "decoder_start_token_id": 1, "forced_eos_token_id": None}
    config = BartConfig(
        vocab_size=len(tokenizer), d_model=16, max_position_embeddings=16, init_std=1.0, **sizes, **tokens
    )
    torch.manual_seed(0)
    AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def test_an_encoder_and_a_decoder_each_have_all_the_positions(run, pool, write, bart):
    file = write("prompts.jsonl", [{"prompt": "one"}, {"prompt": "one " * 14 + "two"}])
    options = ["--prompts", file, "--model", bart, *GREEDY]
    assert "no room for 16" in run("generate", *options, "--max-tokens", 16, code=2)
    assert "2 were cut at 15 tokens" in run("generate", *options, "--max-tokens", 15)
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(bart), AutoTokenizer.from_pretrained(bart)
    for row in pd.read_parquet(pool).itertuples():
        assert row.response == alone(model, tokenizer, row.prompt, 15)


def test_a_prompt_that_the_encoder_cannot_hold_is_named(run, write, bart):
    file = write("prompts.jsonl", [{"prompt": "one " * 15 + "two"}])
    assert "has 17 tokens" in run("generate", "--prompts", file, "--model", bart, "--max-tokens", 2, code=2)


def test_an_encoder_alone_is_refused(run, prompts, tmp_path):
    BertConfig().save_pretrained(tmp_path / "bert")
    assert "writes no text" in run("generate", "--prompts", prompts, "--model", tmp_path / "bert", code=2)


def test_a_folder_without_a_model_is_refused(run, prompts, tmp_path):
    assert "cannot be loaded" in run("generate", "--prompts", prompts, "--model", tmp_path, code=2)
