"""A broken system."""

import numpy as np
from numpy.random import Generator

from ..modeling.table import Indices, Table, take
from ..pools.damage import STOCK_TEXTS
from ..pools.pool import Pool

KINDS = {"off_topic": 0.3, "empty": 0.1, "refusal": 0.1, "echo": 0.1, "broken": 0.4}  # broken: cut, looping or shuffled
FLOOR_DEVIATIONS = 2.5  # a useless response is at most this far under the mean, or a mere hint of one would rule


def damage(table: Table, pool: Pool, rows: Indices, system: int, rng: Generator) -> None:
    """Spoil all or some of a system's responses, in place. `rows` [n, S] are the pool's, behind the cells."""
    n, rewards = len(rows), table.rewards
    kind, kept = rng.choice(list(KINDS), p=list(KINDS.values())), np.zeros(n)
    spoiled = table.present[:, system] & (rng.random(n) < (1 if rng.random() < 0.55 else rng.uniform(0.05, 1)))
    is_two_valued = len(np.unique(rewards[table.scored])) <= 2
    if kind == "off_topic":
        records = np.roll(table.response_records(system), 1)
    elif kind == "echo":
        records = table.prompt_records()
    elif kind == "broken":  # only a few of a pool's systems have such versions
        source = rows[:, rng.permutation(rows.shape[1])]
        source = source[:, (pool.damaged[source] >= 0).mean(0).argmax()]
        records, spoiled = take(pool.records, pool.damaged[source]), spoiled & (pool.damaged[source] >= 0)
        kept = pool.kept[source] ** rng.uniform(0.7, 3) * (not is_two_valued)  # a right answer cut short is a wrong one
    else:
        stock = [0] if kind == "empty" else rng.integers(1, len(STOCK_TEXTS), 3)
        records = take(pool.records, rng.choice(stock, n))
    floor = np.nanmin(rewards)
    if not is_two_valued:
        floor = max(floor, np.nanmean(rewards) - FLOOR_DEVIATIONS * np.nanstd(rewards))
    rewards[spoiled, system] = np.minimum(rewards[:, system], floor + kept * (rewards[:, system] - floor))[spoiled]
    table.records[table.responses[spoiled, system]] = records[spoiled]
