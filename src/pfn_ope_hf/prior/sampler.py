"""Draws the tables of training: real responses, under real and made-up scorers, with any pattern of scored cells."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ..modeling.errors import InputError
from ..modeling.table import CANDIDATE, LOG, NO_RESPONSE, Floats, Indices, Table, is_flat
from ..pools.pool import Pool
from . import rewards
from .config import PriorConfig
from .damage import damage
from .knowledge import draw_gaps, draw_scored, draw_signals, draw_sweep, without_some_texts
from .policies import draw_policies
from .references import draw_references
from .style import restyle
from .task import Example, Task, normalised

ATTEMPTS = 200
MOST_COUNTED_SYSTEMS = 12  # a pool is drawn in proportion to its systems, up to this many
GROUP_DAMPING = 0.7  # and in inverse proportion to this power of the number of pools in its group
REFERENCE_CHANCE = 0.4  # of a made-up reward, where an author can be spared
WIDE_OFFSETS = 3
TOO_SMALL = 0.05  # multiplies the chance of a pool with fewer prompts or systems than the table wants


class Prior:
    def __init__(self, pools: Sequence[Pool], config: PriorConfig) -> None:
        self.pools, self.config = pools, config
        groups = [pool.info["group"] for pool in pools]
        sizes = Counter(groups)
        of_group = np.array([config.group_weights.get(group, 1) / sizes[group] ** GROUP_DAMPING for group in groups])
        self.weights = of_group * [min(len(pool.systems), MOST_COUNTED_SYSTEMS) for pool in pools]

    def sample_size(self, rng: Generator) -> tuple[int, int]:
        """Rows and systems."""
        c = self.config
        rows = np.clip(rng.lognormal(np.log(c.median_rows), c.rows_sigma), c.min_rows, c.max_rows)
        return int(rows), int(rng.choice(c.systems))

    def sample_example(self, rng: Generator, n: int, systems: int = 2) -> Example:
        """A table of up to n rows."""
        for _ in range(ATTEMPTS):
            if (drawn := self.sample_task(rng, n, systems)) is None:
                continue
            example = self._observe(*drawn, n, rng)
            if example.observation.scored.any() and not is_flat(
                example.observation.rewards
            ):  # the network has nothing to say of constant rewards
                return example
        raise InputError("No task can be drawn. A pool needs two systems that answer the same prompts, with rewards.")

    def sample_task(self, rng: Generator, n: int, systems: int) -> tuple[Task, list[int]] | None:
        """A task, and the pool's rewards that may serve as its signals. None if its authors share too little."""
        c = self.config
        fits = [(c.population or len(pool.prompts) >= n) and len(pool.systems) >= systems - 2 for pool in self.pools]
        pool = self.pools[rng.choice(len(self.pools), p=normalised(self.weights * np.where(fits, 1, TOO_SMALL)))]
        column = 0 if rng.random() < 0.5 else int(rng.integers(len(pool.reward_names)))
        authors = self._choose_authors(pool, column, rng)[: systems + 1]
        if len(authors) < 2:
            return None
        task = Task.direct(pool, rng.permutation(len(pool.prompts))[: c.population or n], authors, column)
        if len(task.prompts) < 2:
            return None

        is_made_up = rng.random() < c.made_up
        has_reference = is_made_up and len(authors) > min(systems, 5) and rng.random() < REFERENCE_CHANCE
        varied = self._vary_reward(task, column, is_made_up, has_reference, rng)
        policies = draw_policies(task, systems, len(authors) - has_reference, c, rng)
        task = replace(varied, policies=policies[:, self._order(replace(varied, policies=policies), rng)])
        is_asked = (task.policies[:, [LOG, CANDIDATE]].sum(2) > 0).all(1)
        hidden = task.rows.shape[1] - pool.slots.shape[2] if has_reference else None
        task = Task(pool, *(part[is_asked] for part in (task.prompts, task.rows, task.rewards, task.policies)))
        task = replace(task, hidden_reference=hidden)
        others = [] if is_made_up else [other for other in range(len(pool.reward_names)) if other != column]
        return (task, others) if len(task.prompts) >= 2 else None

    def _choose_authors(self, pool: Pool, column: int, rng: Generator) -> Indices:
        authors = rng.permutation(np.flatnonzero(pool.scored[:, column]))
        if len(authors) and rng.random() < self.config.relatives:
            distances = np.abs(pool.means[authors, column] - pool.means[authors[0], column])
            authors = authors[np.argsort(distances + 0.05 * rng.random(len(authors)))]
        return authors

    def _vary_reward(self, task: Task, column: int, is_made_up: bool, has_reference: bool, rng: Generator) -> Task:
        c = self.config

        def under(new: Floats) -> Task:
            return replace(task, rewards=new)

        if rng.random() < c.combination:
            base = np.eye(len(task.pool.reward_names))[column]
            task = under(rewards.combined(task, rewards.affine_weights(rng, base, rng.uniform(0, c.combination_sigma))))
        if is_made_up:
            last_author = task.rows.shape[1] - task.pool.slots.shape[2]
            task = under(rewards.made_up(task, rng, last_author if has_reference else None))
        is_graded = len(np.unique(task.rewards[task.rows >= 0])) > 2  # pass and fail have no room for a shift
        if is_graded and rng.random() < c.levelled:
            task = under(rewards.levelled(task, rng))
        if is_graded and rng.random() < c.offsets:
            task = under(rewards.with_offsets(task, rng, WIDE_OFFSETS if _happens(c.wide_offsets, rng) else 1))
        task = under(rewards.shared(task))
        return under(rewards.reshaped(task, rng)) if is_made_up and rng.random() < c.reshaped else task

    def _order(self, task: Task, rng: Generator) -> Indices:
        """The log stays first. Any other system may be the candidate."""
        order = np.concatenate([[LOG], 1 + rng.permutation(task.policies.shape[1] - 1)])
        if len(order) > 2 and rng.random() < self.config.best_candidate:
            best = task.values[order].argmax()
            order[[CANDIDATE, best]] = order[[best, CANDIDATE]]
        return order

    def _observe(self, task: Task, real_signals: list[int], n: int, rng: Generator) -> Example:
        c, size = self.config, len(task.prompts)
        table, rows = task.draw(drawn := rng.integers(size, size=n) if c.population else np.arange(size), rng)
        n, systems = rows.shape
        scored, candidates = draw_scored(n, systems, c, rng)

        def odd_one() -> int:
            return CANDIDATE if rng.random() < 0.7 else int(rng.integers(systems))

        if rng.random() < c.damaged:
            damage(table, task.pool, rows, odd_one(), rng)
            real_signals = []
        elif rng.random() < c.restyled:
            restyle(table, odd_one(), rng)
        elif _happens(c.restyled_winner, rng):
            restyle(table, int(task.values.argmax()), rng)
        if _happens(c.sweep, rng):
            scored, candidates = draw_sweep(table.rewards, rng), systems - 1
        if _happens(c.references, rng):
            table = replace(table, references=draw_references(task, drawn, rng))
        if rng.random() < c.signals:
            stored = task.pool.rewards[rows][..., real_signals]
            table = replace(table, signals=draw_signals(table, stored, scored, 1 + candidates, rng))
        if rng.random() < c.gaps:
            table.responses[draw_gaps(n, systems, 1 + candidates, rng)] = NO_RESPONSE
        if _happens(c.absent_texts, rng):
            table = without_some_texts(table, scored, 1 + candidates, rng)
        if rng.random() < c.known_range and not is_flat(table.rewards):
            table = replace(table, reward_range=(np.nanmin(table.rewards), np.nanmax(table.rewards)))
        return _hide_rewards(table, scored, task.values if c.population else None)


def _happens(chance: float, rng: Generator) -> bool:
    """A treatment that is off draws nothing, so it leaves a seed's other tasks as they are."""
    return chance > 0 and rng.random() < chance


def _hide_rewards(table: Table, scored: np.typing.NDArray[np.bool_], population_values: Floats | None) -> Example:
    true_rewards = np.where(table.present, table.rewards, 0)
    means = true_rewards.sum(0) / np.maximum(table.present.sum(0), 1)
    rewards = np.where(scored & table.present, true_rewards, np.nan)
    seen = replace(table, rewards=rewards, population=population_values is not None)
    return Example(seen, true_rewards, means if population_values is None else population_values)
