"""The TOML file that describes a reproduction."""

from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field

from ...modeling.errors import InputError
from ...pools.pool import Pool
from ...protocol.results import PAPERS_BASELINES
from ...train.config import ConfigFile

Rewards = dict[str, Annotated[list[str], Field(min_length=1)]]  # by pool. All are withheld; the first is measured.


class ReproductionConfig(ConfigFile):
    seed: int = Field(default=0, ge=0)  # of the tasks
    training_seeds: list[Annotated[int, Field(ge=0)]] = Field(default=[0, 1], min_length=1)
    steps: int = Field(default=2500, ge=1)
    tasks: int = Field(default=100, ge=6)  # for each pool and setting
    baselines: list[str] = Field(default=list(PAPERS_BASELINES))
    held_out_rewards: Rewards = Field(default={})  # new criteria, from a scorer that training sees
    other_scorers: Rewards = Field(default={})  # the rewards of a scorer that it never sees

    def for_pools(self, pools: Sequence[Pool]) -> Self:
        """Checked against the pools. If it names no reward, each pool's last one is taken for another scorer's."""
        spare = {pool.name: pool.reward_names[1:] for pool in pools if len(pool.reward_names) > 1}
        for pool, rewards in (*self.held_out_rewards.items(), *self.other_scorers.items()):
            if not set(rewards) <= set(spare.get(pool, [])):
                raise InputError(
                    f"The config withholds {rewards} of the pool {pool}. A pool's first reward is needed for "
                    f"training, so choose from {spare}."
                )
        if self.held_out_rewards or self.other_scorers:
            return self
        return self.model_copy(update={"other_scorers": {pool: rewards[-1:] for pool, rewards in spare.items()}})

    def withheld(self, pool: str) -> list[str]:
        return self.held_out_rewards.get(pool, []) + self.other_scorers.get(pool, [])
