import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from pfn_ope_hf import Estimator
from pfn_ope_hf.modeling.encoder import Encoder
from pfn_ope_hf.train.config import RunConfig
from pfn_ope_hf.train.pretrain import pretrain

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
PAPERS = {"tokens": "embeddings", "attention": "softmax", "num_attention_heads": 2}


def test_a_gpu_gives_the_answer_of_a_cpu(example):
    on_cpu, on_gpu = (Estimator.from_pretrained(device=device, cache=False) for device in ("cpu", "cuda"))
    on_gpu.model.to("cuda")
    expected, found = on_cpu.estimate(**example), on_gpu.estimate(**example)
    assert found.quantiles == pytest.approx(expected.quantiles, abs=1e-4)
    inputs = on_gpu.processor(**example).to("cuda")
    value = on_cpu.model(**on_cpu.processor(**example)).value.item()
    assert on_gpu.model(**inputs).value.item() == pytest.approx(value, abs=1e-4)


def test_an_encoders_layers_run_on_a_gpu(estimator, example):
    encoder = replace(Encoder(**estimator.processor.encoder), static=False, max_tokens=128)
    on_cpu, on_gpu = (encoder.embed(example["logged_responses"], device)[0] for device in ("cpu", "cuda"))
    assert np.allclose(on_cpu, on_gpu, atol=1e-4)


@pytest.mark.parametrize("model", [{}, PAPERS], ids=["ours", "papers"])
@pytest.mark.parametrize("precision", ["no", "bf16"])
def test_training_on_a_gpu_gives_a_checkpoint_for_a_cpu(config, pools, tmp_path, example, precision, model):
    run = RunConfig.read(config(model=model, training={"mixed_precision": precision, "workers": 2}))
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    checkpoint = pretrain(run, pools, tmp_path)
    assert torch.cuda.max_memory_allocated() > before
    result = Estimator.from_pretrained(checkpoint, device="cpu").estimate(**example)
    assert result.interval[0] < result.value < result.interval[1]
    assert result.difference != 0


def test_a_run_on_a_gpu_resumes_from_its_state(config, pools, tmp_path):
    run = RunConfig.read(config())
    saved = (pretrain(run, pools, tmp_path) / "model.safetensors").read_bytes()
    shutil.rmtree(tmp_path / "checkpoint")
    assert (pretrain(run, pools, tmp_path) / "model.safetensors").read_bytes() == saved
