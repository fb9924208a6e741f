"""Local models without a chat template. Those with one are in test_generate.py."""

from collections import Counter

import pandas as pd
import pytest
import torch
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from tokenizers.pre_tokenizers import WhitespaceSplit
from transformers import (
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    BartConfig,
    BertConfig,
    GPT2Config,
    PreTrainedTokenizerFast,
)

from pfn_ope_hf.pools.llm import LLM, GenerationRequest
from pfn_ope_hf.pools.local import LocalGenerator

GPT2, FLAN = "distilbert/distilgpt2", "google/flan-t5-small"
GREEDY = ["--temperature", "0", "--responses", "1"]


def alone(model, tokenizer, text, max_tokens):
    """The response to one prompt, with no padding."""
    inputs = tokenizer(text, return_tensors="pt")
    tokens = model.generate(**inputs, do_sample=False, max_new_tokens=max_tokens)[0]
    return tokenizer.decode(tokens, skip_special_tokens=True).removeprefix(text)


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


def responses(model, prompts, draws, share_prefixes, **settings):
    generator = LocalGenerator(LLM(str(model), **settings), False, share_prefixes)
    return generator([GenerationRequest(prompt, 0) for prompt in prompts for _ in range(draws)])


@pytest.mark.parametrize("model", [GPT2, FLAN])
def test_sharing_prefixes_changes_no_greedy_response(model):
    prompts = ["Is this review positive or negative? I loved it.", "Translate to German: The old house has a garden."]
    shared, plain = (responses(model, prompts, 2, share, temperature=0, max_tokens=5) for share in (True, False))
    assert shared == plain


def test_shared_prefixes_are_drawn_with_the_models_own_chances(tmp_path):
    """Three words and an end, so that responses branch, end and repeat, and each one's chance can be worked out."""
    words = Tokenizer(WordLevel({"<end>": 0, "a": 1, "b": 2, "c": 3}, "<end>"))
    words.pre_tokenizer = WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>")
    torch.manual_seed(0)
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 1, "bos_token_id": 0, "eos_token_id": 0}
    model = AutoModelForCausalLM.from_config(GPT2Config(vocab_size=4, initializer_range=0.6, **sizes)).eval()
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path)
    prompts, draws = ["a", "c b b"], 4000
    replies = responses(tmp_path, prompts, draws, True, temperature=1.5, max_tokens=3)
    for place, prompt in enumerate(prompts):
        counts = Counter(replies[place * draws : (place + 1) * draws])
        assert len(counts) > 20
        for reply, count in counts.items():
            tokens = torch.tensor(tokenizer(f"{prompt} {reply.response}")["input_ids"] + [0] * (not reply.cut))
            chances = (model(tokens[None, :-1]).logits[0] / 1.5).softmax(1).gather(1, tokens[1:, None])
            expected = draws * chances[len(prompt.split()) - 1 :].prod().item()
            assert abs(count - expected) < 4 * (expected + 1) ** 0.5


def test_sharing_prefixes_is_refused_with_a_server(run, prompts, server):
    assert "for a local model" in run("generate", "--prompts", prompts, *server.options, "--share-prefixes", code=2)
