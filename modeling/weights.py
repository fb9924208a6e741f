"""Notices that a checkpoint's weights are not those that were saved."""

import hashlib
from collections.abc import Mapping

import torch
from torch import Tensor

from .errors import InputError

# A model may be loaded in any of these, and each has its own digest. A wider one holds the same numbers as the first.
PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
DIGEST_CHARACTERS = 32

Weights = Mapping[str, Tensor]


def weight_digests(weights: Weights) -> dict[str, str]:
    """What saving records as `weight_digests` in config.json."""
    return {name: _digest(weights, dtype) for name, dtype in PRECISIONS.items()}


def check_weights(weights: Weights, recorded: Mapping[str, str] | None, checkpoint: object) -> None:
    """Refuse weights that differ from their recorded digest or, where none was recorded, that are not finite."""
    if recorded is None:
        fault = next((f"{name} holds numbers that are not finite" for name in _not_finite(weights)), None)
        advice = "Fetch or train it again."
    else:
        dtypes = {tensor.dtype for tensor in weights.values()}
        precision = next((name for name in ("bfloat16", "float16") if PRECISIONS[name] in dtypes), "float32")
        is_whole = isinstance(recorded, Mapping) and recorded.get(precision) == _digest(weights, PRECISIONS[precision])
        fault = None if is_whole else "its weights are not those that were saved with its config.json"
        advice = "Fetch or train it again. If you changed them yourself, remove weight_digests from config.json."
    if fault:
        raise InputError(f"The checkpoint {checkpoint} is damaged: {fault}. {advice}")


def _digest(weights: Weights, dtype: torch.dtype) -> str:
    digest = hashlib.sha256()
    for name in sorted(weights):
        rounded = weights[name].detach().cpu().to(dtype)
        digest.update(f"{name} {list(rounded.shape)} ".encode())
        digest.update(rounded.float().numpy().astype("<f4").tobytes())
    return digest.hexdigest()[:DIGEST_CHARACTERS]


def _not_finite(weights: Weights) -> list[str]:
    return [name for name, tensor in weights.items() if not tensor.isfinite().all()]
