import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoProcessor, PreTrainedModel

from pfn_ope_hf import DEFAULT_CHECKPOINT, Estimator, InputError, PFNOPEConfig, PFNOPEModel, PFNOPEProcessor

PER_TASK = ("value", "correction", "difference", "quantiles", "difference_quantiles", "prob_better")


@pytest.fixture(scope="module")
def model():
    return AutoModel.from_pretrained(DEFAULT_CHECKPOINT)


@pytest.fixture(scope="module")
def processor():
    return AutoProcessor.from_pretrained(DEFAULT_CHECKPOINT)


def first(columns, n):
    return {name: column[:n] for name, column in columns.items()}


def test_auto_model_and_estimator_agree(model, processor, estimator, example, truth):
    assert isinstance(model, PreTrainedModel)
    assert isinstance(processor, PFNOPEProcessor)
    for extra in ({}, {"target_rewards": truth[:20] + [None] * 100, "reward_range": (0, 1)}):
        output, result = (
            model(**processor(**example, **extra, return_tensors="pt")),
            estimator.estimate(**example, **extra),
        )
        assert output.value.shape == (1,)
        assert output.value.item() == pytest.approx(result.value)
        assert output.correction.item() == pytest.approx(result.value - np.mean(example["rewards"]))
        levels = output.quantile_levels
        assert np.interp([0.05, 0.95], levels, output.quantiles[0]) == pytest.approx(result.interval)
        assert np.interp([0.05, 0.95], levels, output.difference_quantiles[0]) == pytest.approx(
            result.difference_interval
        )
        assert (output.quantiles.diff() >= 0).all()


@pytest.mark.parametrize("max_rows", [2048, 50])
def test_padding_and_batching_change_nothing(model, processor, example, monkeypatch, max_rows):
    monkeypatch.setattr(model.config, "max_rows", max_rows)
    tasks = [processor(**first(example, n)) for n in (120, 9, 47, 2)]
    together = model(**processor.pad(tasks))
    for index, task in enumerate(tasks):
        alone = model(**task)
        for name in PER_TASK:
            torch.testing.assert_close(together[name][index], alone[name][0], atol=1e-4, rtol=1e-4)


def test_saving_and_loading_change_nothing(model, processor, example, tmp_path):
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    before = model(**processor(**example))
    after = AutoModel.from_pretrained(tmp_path)(**AutoProcessor.from_pretrained(tmp_path)(**example))
    for name in before:
        assert torch.equal(before[name], after[name])


def test_the_papers_tokens_are_two_embeddings(processor, example):
    inputs = PFNOPEProcessor(processor.encoder, ["embeddings"])(**example)
    width = processor.encoder["dimensions"]
    assert inputs["logged_features"].shape == inputs["target_features"].shape == (1, 120, 2 * width)
    assert inputs["task_features"].shape == (1, 0)
    assert torch.equal(inputs["logged_features"][..., :width], inputs["target_features"][..., :width])
    output = PFNOPEModel(PFNOPEConfig(2 * width, 2 * width, 0))(**inputs)
    assert output.correction.item() == pytest.approx(0, abs=1e-6)  # an untrained network corrects nothing


def test_stored_reference_outputs_hold(estimator, example, truth):
    reference = json.loads(Path(__file__).with_name("reference.json").read_text())
    assert estimator.checkpoint_sha256 == reference["checkpoint_sha256"], "run scripts/make_reference.py"
    for case in reference["cases"]:
        columns = first(example, case["rows"]) | case["arguments"]
        result = estimator.estimate(**columns)
        assert result.quantiles[::9] == pytest.approx(case["quantiles"], abs=1e-3)
        assert result.difference_quantiles[::9] == pytest.approx(case["difference_quantiles"], abs=1e-3)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def drop_a_weight(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["network.quantile_head.weight"]
    save_file(weights, folder / "other")
    (folder / "other").replace(folder / "model.safetensors")


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (drop_a_weight, "quantile_head.weight"),
        (lambda folder: edit(folder / "config.json", format_version=99), "format version 99"),
        (lambda folder: edit(folder / "config.json", hidden_size=64), "damaged"),
        (lambda folder: edit(folder / "processor_config.json", features_version=99), "features version 99"),
        (lambda folder: edit(folder / "processor_config.json", encoder={"name": "other/encoder"}), "other/encoder"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "damaged"),
        (lambda folder: (folder / "model.safetensors").unlink(), "model.safetensors"),
    ],
)
def test_a_spoiled_checkpoint_is_refused_by_name(tmp_path, spoil, named):
    folder = Path(shutil.copytree(DEFAULT_CHECKPOINT, tmp_path / "checkpoint"))
    spoil(folder)
    with pytest.raises(InputError, match=named):
        Estimator.from_pretrained(folder)
