"""What a run writes into `training.json`."""

from pathlib import Path
from typing import Any

from ..pools.table import pool_fingerprint, read_info
from ..storage.training_record import RECORD_VERSION
from .config import RunConfig


def new_record(run: RunConfig, pools: list[Path]) -> dict[str, Any]:
    """All that decides a run's weights."""
    return {"record_version": RECORD_VERSION, "config": run.model_dump(mode="json"), "pools": describe_pools(pools)}


def describe_pools(paths: list[Path]) -> dict[str, dict[str, Any]]:
    return {path.stem: read_info(path) | {"fingerprint": pool_fingerprint(path)} for path in paths}
