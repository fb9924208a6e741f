"""The part of a pool that a checkpoint never trained on."""

from typing import Any

import numpy as np

from ..modeling.errors import InputError
from ..pools.pool import HELD_OUT_SHARE, Pool
from .holdout import divide


def split_for(pool: Pool, part: str, record: dict[str, Any]) -> Pool:
    """`seen`: held-out prompts; `unseen`: held-out prompts and systems; or `all`. `record` is the checkpoint's.

    Pretraining and each round of fine-tuning hold out by hashes of their own, so a prompt must have escaped them all.
    """
    if part == "all":
        return pool
    new_prompts, new_systems = np.ones(len(pool.prompts), bool), np.ones(len(pool.systems), bool)
    fine_tuned = False
    while "base" in record:
        if _trained_on(pool, record):
            trained, _ = divide(pool, record["config"]["data"]["held_out_share"], "finetune")
            new_prompts &= ~np.isin(pool.prompt_ids, trained.prompt_ids)
            new_systems &= ~np.isin(pool.systems, trained.systems)
            fine_tuned = True
        record = record["base"]
    groups = {info["group"] for info in record.get("pools", {}).values()}
    if not fine_tuned or pool.info["group"] in groups:
        prompts, systems = pool.held_out(_held_out_share(record))
        new_prompts, new_systems = new_prompts & prompts, new_systems & systems
    return pool.select(new_prompts, new_systems if part == "unseen" else ~new_systems)


def _held_out_share(record: dict[str, Any]) -> float:
    """Of `Pool.split`, in pretraining. Fine-tuning holds out by another hash."""
    if "base" in record:
        return _held_out_share(record["base"])
    return record["config"]["data"]["held_out_share"] if "config" in record else HELD_OUT_SHARE


def _trained_on(pool: Pool, record: dict[str, Any]) -> bool:
    if any(info["fingerprint"] == pool.info["fingerprint"] for info in record["pools"].values()):
        return True
    if any(info["group"] == pool.info["group"] for info in record["pools"].values()):
        raise InputError(
            f"The checkpoint was fine-tuned on another version of the pool {pool.name}, or on one of its group, so "
            "the prompts that it held out are not known. Measure on the pool as it was, or on new prompts with "
            "--split all."
        )
    return False
