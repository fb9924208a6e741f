"""Divides a team's pool, which may be small, into two parts that share no prompt and, if it can, no system."""

import numpy as np
from numpy.typing import NDArray

from ..pools.pool import Pool
from ..pools.table import hashed
from .tasks import Setting, eligible_systems

FEWEST_SYSTEMS = 4  # that can be divided, since each part needs a pair


def divide(pool: Pool, share: float, salt: str) -> tuple[Pool, Pool]:
    """The rest, and a `share` of the prompts and of the systems that have the main reward. Chosen by hash."""
    pool = pool.select(
        np.ones(len(pool.prompts), bool), np.isin(np.arange(len(pool.systems)), eligible_systems(pool, Setting()))
    )
    prompts = _lowest(pool.prompt_ids, share, salt)
    if len(pool.systems) < FEWEST_SYSTEMS:
        everyone = np.ones(len(pool.systems), bool)
        return pool.select(~prompts, everyone), pool.select(prompts, everyone)
    systems = _lowest(pool.systems, share, salt)
    return pool.select(~prompts, ~systems), pool.select(prompts, systems)


def _lowest(names: NDArray[np.str_], share: float, salt: str) -> NDArray[np.bool_]:
    count = min(max(round(share * len(names)), 2), len(names) - 2)
    return hashed(salt, names).argsort().argsort() < count
