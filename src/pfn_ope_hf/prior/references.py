"""The references that a table shows: real or made-up ones, which may be useless, several, or missing on some rows."""

import numpy as np
from numpy.random import Generator

from ..modeling.table import Indices, Records, take
from ..pools.damage import STOCK_TEXTS
from .task import Task

USELESS, SEVERAL, PARTLY_MISSING = 0.1, 0.1, 0.15  # shares of the tables with references
WITHOUT_A_SOURCE = 0.25  # of those whose pool has none, an ordinary response stands for one


def draw_references(task: Task, rows: Indices, rng: Generator) -> Records | None:
    """[n, R] for the task's `rows`."""
    pool, prompts, blank = task.pool, task.prompts[rows], STOCK_TEXTS.index("")

    def responses(of_pool: Indices) -> Records:
        return take(pool.records, np.where(of_pool >= 0, pool.responses[of_pool], blank))

    def of_an_outsider() -> Records:
        """A system that is not in the task, where there is one."""
        is_inside = np.isin(pool.slots[prompts[0], :, 0], task.rows[rows[0]])
        outsiders = np.flatnonzero(~is_inside)
        return responses(pool.slots[prompts, rng.choice(outsiders), 0] if len(outsiders) else np.full(len(rows), -1))

    if task.hidden_reference is not None:
        found = [responses(task.rows[rows, task.hidden_reference])]
    elif pool.references is not None:
        found = [take(pool.references, prompts)]
    elif rng.random() < WITHOUT_A_SOURCE:
        found = [of_an_outsider()]
    else:
        return None
    if rng.random() < USELESS:
        found = [of_an_outsider() if rng.random() < 0.5 else take(found[0], rng.permutation(len(rows)))]
    found += [of_an_outsider()] if rng.random() < SEVERAL else []
    references = np.empty((len(rows), len(found)), pool.records.dtype)
    for place, own in enumerate(found):
        references[:, place] = own
    if rng.random() < PARTLY_MISSING:
        references[rng.random(len(rows)) < rng.uniform(0, 0.9)] = pool.records[blank]
    return references
