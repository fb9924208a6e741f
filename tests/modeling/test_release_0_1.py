"""The checkpoints of release 0.1 give the features and the answers that they gave. No script writes these files."""

import json
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file

from pfn_ope_hf import Estimator

STORED = Path(__file__).with_name("release-0.1")
CASES = json.loads((STORED / "cases.json").read_bytes())


@pytest.mark.parametrize(("checkpoint", "file"), [("0.1", "default"), ("permissive", "permissive")])
def test_features_and_answers_are_those_of_the_release(checkpoint, file):
    estimator, path = Estimator.from_pretrained(checkpoint), STORED / f"{file}.safetensors"
    with safe_open(path, "pt") as opened:
        assert estimator.checkpoint_sha256 == opened.metadata()["checkpoint_sha256"]
    found = {}
    for case, arguments in CASES.items():
        inputs = estimator.processor(**arguments)
        found |= {f"{case}/inputs/{name}": tensor for name, tensor in inputs.items()}
        found |= {f"{case}/outputs/{name}": tensor for name, tensor in estimator.model(**inputs).items()}
    stored = load_file(path)
    torch.testing.assert_close({name: found[name] for name in stored}, stored, atol=2e-4, rtol=2e-4, equal_nan=True)
