"""Reads `training.json`, which says how a checkpoint was made."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..modeling.errors import InputError

RECORD_VERSION = 2


def trained_pools(record: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Those of a checkpoint, and of each that it was fine-tuned or started from."""
    while record:
        yield from record.get("pools", {}).items()
        record = record.get("base") or record.get("started_from", {})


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
