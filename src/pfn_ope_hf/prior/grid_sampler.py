"""Draws the tasks of generation 2. With one scored system, a task is the paper's observation."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ..modeling.errors import InputError
from ..modeling.grid import Grid
from ..modeling.observation import Floats
from . import grid_rewards as rewards
from . import grid_systems as systems
from .grid_task import GridTask, mix_systems, route_to_log
from .sampler import ATTEMPTS, Prior

CANDIDATES = 3  # in a task: they share the work on its scored systems
MOST_PAIRS = 4500  # of a response and a scored one in a task, so that a long history gets fewer rows


@dataclass(frozen=True)
class GridExample:
    grid: Grid
    rewards: Floats  # [n, S]: of every cell, the candidates' included


class GridPrior(Prior):
    def sample_size(self, rng: Generator) -> tuple[int, int]:
        """The numbers of rows and of scored systems."""
        scored = int(rng.choice(self.config.scored_systems))
        most_rows = max(MOST_PAIRS // (scored * (scored + CANDIDATES)), self.config.min_rows)
        return min(self.sample_rows(rng), most_rows), scored

    def sample_grid(self, rng: Generator, n: int, scored: int) -> GridExample:
        """A pool with fewer prompts or systems gives as many as it has."""
        for _ in range(ATTEMPTS):
            if (task := self._sample_task(rng, n, scored)) is None:
                continue
            grid = task.observe(known_range=rng.random() < self.config.known_range)
            if np.nanstd(grid.rewards) > 1e-3:  # constant rewards never reach the network
                return GridExample(grid, task.rewards)
        raise InputError("No task can be drawn. A pool needs two systems that answer the same prompts, with rewards.")

    def _sample_task(self, rng: Generator, n: int, scored: int) -> GridTask | None:
        c = self.config
        pool = self.pools[rng.choice(len(self.pools), p=self.chances)]
        column = 0 if rng.random() < 0.5 else int(rng.integers(len(pool.reward_names)))
        order = rng.permutation(np.flatnonzero(pool.scored[:, column]))
        if len(order) < 2:
            return None
        scored = min(scored, len(order) - 1)
        prompts = rng.choice(len(pool.prompts), min(n, len(pool.prompts)), replace=False)
        table = pool.one_response_each(prompts, order, rng)
        rows, spare = np.split(table, [scored + CANDIDATES], axis=1)
        if rng.random() < c.bundle:
            rows = mix_systems(rows, spare if spare.size else rows, pool.rewards[:, column], rng)
        if rng.random() < c.routing:
            rows = route_to_log(rows, rng)
        task = GridTask.of(pool, prompts, rows, scored, column)
        if task.present[:, 0].sum() < 2:
            return None

        judged_on_style = pool.info["group"] in c.judged_on_style
        self._vary_grid_reward(task, rng, column, judged_on_style)
        with_damage = np.flatnonzero(pool.has_damaged[order]).tolist() or [0]
        for system in range(rows.shape[1]):
            if rng.random() < (c.damaged_logs if system < scored else c.damaged_target):
                systems.damage(task, rng, system, table[:, rng.choice(with_damage)])
            elif rng.random() < c.restyle and not judged_on_style:
                systems.restyle(task, rng, system)
        if rng.random() < c.judge:
            rewards.add_signal(task, rng, column)
        if rng.random() < c.gaps:
            systems.make_gaps(task, rng)
        return task

    def _vary_grid_reward(self, task: GridTask, rng: Generator, column: int, judged_on_style: bool) -> None:
        c = self.config
        if rng.random() < c.right_or_wrong:
            return rewards.right_or_wrong(task, rng)
        if rng.random() < c.unrelated and not judged_on_style:
            return rewards.unrelated(task, rng)
        if rng.random() < c.combination:
            rewards.combine(task, rng, column, c.combination_sigma)
        if rng.random() < c.text_reward:
            rewards.add_taste(task, rng)
        if rng.random() < c.amplify and not task.is_two_valued:
            rewards.amplify(task, rng)
        if rng.random() < c.offsets and not task.is_two_valued:
            rewards.add_offsets(task, rng)
        if rng.random() < c.noise:
            rewards.add_noise(task, rng)
        if rng.random() < c.relative and task.rows.shape[1] > CANDIDATES:
            rewards.make_relative(task)
        if rng.random() < c.reshape:
            rewards.reshape(task, rng)
        return None
