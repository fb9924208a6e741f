"""`pool score --likelihood` and `--response-only`."""

import pandas as pd
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer, T5Config

GPT2 = "distilbert/distilgpt2"
TEXTS = [("The capital of France is", "Paris, of course."), ("Say nothing.", ""), ("Count.", "One")]


@pytest.fixture(autouse=True)
def _rows(pool):
    pool.parent.mkdir()
    pd.DataFrame(TEXTS, columns=["prompt", "response"]).assign(prompt_id=list("abc"), system="s").to_parquet(pool)


@pytest.mark.slow
def test_a_likelihood_is_the_models_own_loss_on_the_response(run, pool):
    run("score", "--model", GPT2, "--likelihood", "--name", "given")
    run("score", "--model", GPT2, "--likelihood", "--name", "alone", "--response-only")
    assert "1 were cut" in run("score", "--model", GPT2, "--likelihood", "--name", "cut", "--max-tokens", 5)
    model, tokenizer = AutoModelForCausalLM.from_pretrained(GPT2), AutoTokenizer.from_pretrained(GPT2)
    for row in pd.read_parquet(pool).itertuples():
        for found, prompt, limit in (
            (row.reward_given, row.prompt, 99),
            (row.reward_alone, "", 99),
            (row.reward_cut, row.prompt, 5),
        ):
            context, response = (tokenizer(f"{text}\n")["input_ids"] for text in (prompt, row.response))
            tokens, labels = torch.tensor([[context + response], [[-100] * len(context) + response]])[..., -limit:]
            assert found == pytest.approx(-model(tokens, labels=labels).loss.item(), abs=1e-3)


def test_a_classifier_may_read_the_response_alone(run, pool):
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    run("score", "--model", name, "--name", "tone", "--response-only")
    model, tokenizer = AutoModelForSequenceClassification.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    for row in pd.read_parquet(pool).itertuples():
        logits = model(**tokenizer(row.response, return_tensors="pt")).logits
        assert row.reward_tone_positive == pytest.approx(logits[0, 1].item(), abs=1e-3)
    assert "other settings" in run("score", "--model", name, "--name", "tone", code=2)


def test_options_that_do_not_fit_are_refused(run, tmp_path):
    T5Config().save_pretrained(tmp_path / "t5")
    assert "needs a decoder" in run("score", "--model", tmp_path / "t5", "--likelihood", code=2)
    assert "takes no --heads" in run("score", "--model", GPT2, "--likelihood", "--heads", "a", code=2)
    assert "are for a --model" in run("score", "--function", "rules.py:f", "--response-only", code=2)
