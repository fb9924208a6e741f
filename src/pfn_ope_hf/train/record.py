"""`training.json`: how a checkpoint was made."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..modeling.errors import InputError
from ..pools.pool import HELD_OUT_SHARE
from ..pools.table import pool_fingerprint, read_info
from .config import RunConfig

RECORD_VERSION = 2


def new_record(run: RunConfig, pools: list[Path]) -> dict[str, Any]:
    """All that decides a run's weights."""
    return {"record_version": RECORD_VERSION, "config": run.model_dump(mode="json"), "pools": describe_pools(pools)}


def describe_pools(paths: list[Path]) -> dict[str, dict[str, Any]]:
    return {path.stem: read_info(path) | {"fingerprint": pool_fingerprint(path)} for path in paths}


def trained_pools(record: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Those of a checkpoint, and of each that it was fine-tuned or started from."""
    while record:
        yield from record.get("pools", {}).items()
        record = record.get("base") or record.get("started_from", {})


def held_out_share(record: dict[str, Any]) -> float:
    """Of `Pool.split`, in pretraining. Fine-tuning holds out by another hash."""
    if "base" in record:
        return held_out_share(record["base"])
    return record["config"]["data"]["held_out_share"] if "config" in record else HELD_OUT_SHARE


def read_record(checkpoint: Path) -> dict[str, Any]:
    """Empty for a checkpoint that has none, such as one from `save_pretrained`."""
    path = checkpoint / "training.json"
    return read_versioned(path, {"record_version": RECORD_VERSION}) if path.exists() else {}


def read_versioned(path: Path, versions: dict[str, int]) -> dict[str, Any]:
    """A JSON object that has one of these keys, at no later version."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as JSON ({error}). Check the path, or write it again.") from error
    if not isinstance(content, dict) or not any(content.get(key) in range(1, v + 1) for key, v in versions.items()):
        known = " or ".join(f"{key} {version}" for key, version in versions.items())
        raise InputError(f"{path}: this release reads files with {known}. Check the path, or upgrade pfn-ope-hf.")
    return content
