"""Local models generate and score on a GPU as they do on a CPU."""

import pandas as pd
import pytest
import torch
from accelerate import PartialState
from transformers import LlamaForCausalLM, LlamaForSequenceClassification

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture
def on_both(run, pool, monkeypatch):
    """Runs a stage under the names `cpu` and `gpu`, each on that device, and returns the pool."""

    def on_both(stage, *arguments):
        for device in ("cpu", "gpu"):
            monkeypatch.setenv("ACCELERATE_USE_CPU", str(device == "cpu"))
            PartialState._reset_state()
            torch.cuda.reset_peak_memory_stats()
            before = torch.cuda.memory_allocated()
            run(stage, *arguments, "--name", device)
            assert (torch.cuda.max_memory_allocated() > before) == (device == "gpu")
        return pd.read_parquet(pool)

    return on_both


@pytest.mark.parametrize("options", [[], ["--share-prefixes"]], ids=["plain", "shared prefixes"])
def test_greedy_responses_are_the_same(on_both, tiny_llama, prompts, options):
    greedy = ["--temperature", 0, "--max-tokens", 4, "--responses", 1]
    table = on_both("generate", "--model", tiny_llama(LlamaForCausalLM), "--prompts", prompts, *greedy, *options)
    responses = table.pivot(index="prompt", columns="system", values="response")
    assert responses["gpu"].tolist() == responses["cpu"].tolist()
    assert responses["gpu"].nunique() > 1


def test_sampled_responses_differ_where_prefixes_are_shared(run, pool, tiny_llama, prompts):
    sampling = ["--temperature", 1, "--max-tokens", 4, "--responses", 3, "--share-prefixes"]
    run("generate", "--model", tiny_llama(LlamaForCausalLM), "--prompts", prompts, *sampling)
    assert pd.read_parquet(pool).groupby("prompt")["response"].nunique().tolist() == [3] * 6


@pytest.mark.parametrize(
    ("kind", "options"),
    [(LlamaForSequenceClassification, []), (LlamaForCausalLM, ["--likelihood"])],
    ids=["reward model", "likelihood"],
)
def test_scores_are_the_same(on_both, fill, tiny_llama, kind, options):
    fill()
    table = on_both("score", "--model", tiny_llama(kind, num_labels=1, pad_token_id=2), *options)
    assert table["reward_gpu"].tolist() == pytest.approx(table["reward_cpu"].tolist(), abs=1e-3)
    assert table["reward_gpu"].std() > 0.01
