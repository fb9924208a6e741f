"""The kinds of shift that the experiments measure, each as the pools and pairs of systems that its tasks come from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations, product

import numpy as np

from ...modeling.texts import surface_columns
from ...pools.pool import Pool
from ...pools.table import hashed
from ...protocol.tasks import Pair
from .config import ReproductionConfig

FEWEST_PROMPTS = 15  # held out of a pool that is measured
LENGTH_PENALTY = 0.5


@dataclass(frozen=True)
class Source:
    pool: Pool  # its main reward is the one measured
    pairs: list[Pair]

    def single_pairs(self, loggers: int = 3, targets: int = 2) -> Iterator["Source"]:
        """Each pair of a few of its logging systems and targets, which are chosen by hash."""
        order = np.argsort(hashed("pairs", self.pool.systems)).tolist()
        logging, targeted = (sorted(set(side), key=order.index) for side in zip(*self.pairs, strict=True))
        pairs = product(logging[:loggers], targeted[:targets])
        return (replace(self, pairs=[pair]) for pair in pairs if pair in self.pairs)


Suites = dict[str, list[Source]]


def make_suites(pools: Sequence[Pool], new_pools: Sequence[Pool], config: ReproductionConfig, share: float) -> Suites:
    """All but `new` are on the held-out prompts of the training pools, and only `shift` has held-out systems."""
    suites: Suites = {name: [] for name in ("seen", "held_out", "penalised", "other_scorer", "shift", "new")}

    def add(suite: str, pool: Pool, loggers: list[int], targets: list[int] | None = None) -> None:
        answered = ((pool.slots >= 0) & ~np.isnan(pool.rewards[pool.slots, 0])).any(2) & pool.scored[:, 0]  # [P, S]
        pairs = product(loggers, targets) if targets is not None else permutations(loggers, 2)
        if chosen := [(a, b) for a, b in pairs if (answered[:, a] & answered[:, b]).sum() >= 2]:
            suites[suite].append(Source(pool, chosen))

    for whole in pools:
        prompts, systems = whole.held_out(share)
        if prompts.sum() < FEWEST_PROMPTS:
            continue
        pool = whole.select(prompts, np.ones_like(systems))
        seen, unseen = np.flatnonzero(~systems & pool.scored[:, 0]).tolist(), np.flatnonzero(systems).tolist()
        add("seen", pool, seen)
        if criteria := config.held_out_rewards.get(pool.name):
            add("held_out", pool.with_rewards(criteria[:1]), seen)
            add("penalised", penalise_length(pool.with_rewards(criteria[:1])), seen)
        if scorers := config.other_scorers.get(pool.name):
            add("other_scorer", pool.with_rewards(scorers[:1]), seen)
            add("shift", pool.with_rewards(scorers[:1]), seen, unseen)
    for pool in new_pools:
        add("new", pool, list(range(len(pool.systems))))
    return suites


def penalise_length(pool: Pool) -> Pool:
    """The paper's helpfulness minus half of verbosity, with log length for the latter."""
    length = surface_columns(pool.records)["characters"][pool.responses, None]
    rewards = pool.rewards - LENGTH_PENALTY * (length - length.mean()) / (length.std() or 1)
    return replace(pool, reward_names=[f"{pool.reward_names[0]} less length"], rewards=rewards / np.nanstd(rewards))
