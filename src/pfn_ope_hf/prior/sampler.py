"""Draws tasks, and observations of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from ..modeling.errors import InputError
from ..modeling.observation import Floats, Observation
from ..pools.pool import Pool
from . import policies, rewards
from .config import PriorConfig
from .style import restyle
from .task import Task, normalised

ATTEMPTS = 200
FLOOR_DEVIATIONS = 2.5  # a useless response is at most this far under the mean, or a mere hint of one would rule


@dataclass(frozen=True)
class Example:
    """An observation, with the truths that training needs."""

    observation: Observation
    value: float
    logged_value: float
    target_rewards: Floats
    group: str = ""


class Prior:
    def __init__(self, pools: Sequence[Pool], config: PriorConfig) -> None:
        self.pools, self.config = pools, config
        groups = [pool.info["group"] for pool in pools]
        sizes = Counter(groups)
        self.chances = normalised(np.array([config.group_weights.get(group, 1) / sizes[group] for group in groups]))

    def sample_rows(self, rng: Generator) -> int:
        c = self.config
        return int(np.clip(rng.lognormal(np.log(c.median_rows), c.rows_sigma), c.min_rows, c.max_rows))

    def sample_example(self, rng: Generator, n: int) -> Example:
        """Observe n draws of a new task. Repeated draws become one row of a greater weight, which saves tokens."""
        for _ in range(ATTEMPTS):
            if (task := self.sample_task(rng)) is None:
                continue
            draws = task.draw(rng, n)
            _, first, counts = np.unique(draws.T @ [1 << 40, 1 << 20, 1], return_index=True, return_counts=True)
            draws = draws[:, first]
            observation = task.observe(draws, counts.astype(float))
            if task.restyled:
                restyle(observation.target if rng.random() < 0.5 else observation.logged, rng)
            observation.rewards[4:][rng.random(len(first))[4:] < task.unscored] = np.nan
            if not observation.is_flat:  # constant logs never reach the network
                truths = task.rewards[draws[0], draws[2]]
                return Example(observation, task.value, task.logged_value, truths, task.pool.info["group"])
        raise InputError("No task can be drawn. A pool needs two systems that answer the same prompts, with rewards.")

    def sample_task(self, rng: Generator) -> Task | None:
        """A task, or None if the systems that were drawn have too little in common."""
        c = self.config
        pool = self.pools[rng.choice(len(self.pools), p=self.chances)]
        column = 0 if rng.random() < 0.5 else int(rng.integers(len(pool.reward_names)))
        systems = rng.permutation(np.flatnonzero(pool.scored[:, column]))
        spoiled = rng.random() < c.damaged_target + c.damaged_logs
        if spoiled:  # the target is then one whose responses have broken versions
            systems = systems[np.argsort(~pool.has_damaged[systems], kind="stable")]
            systems[1:] = rng.permutation(systems[1:])
        if len(systems) < 2:
            return None
        sizes = rng.integers(1, min(4, len(systems) // 2) + 1, 2) if rng.random() < c.bundle else (1, 1)
        target, logged = systems[: sizes[0]], systems[-sizes[1] :]
        if (spoiled and rng.random() < 0.65) or (c.same_llm and rng.random() < c.same_llm):
            logged = target
        prompts = rng.choice(len(pool.prompts), min(c.support, len(pool.prompts)), replace=False)
        task = Task.direct(pool, prompts, logged.tolist(), target.tolist(), column)
        if len(task.p) < 2:
            return None

        columns = np.flatnonzero(pool.scored[[*logged, *target]].all(0)).tolist()
        if rng.random() < c.difficulty:
            task = policies.lean_to_difficulty(task, rng.normal(0, 3))
        task = self._vary_reward(task, rng, columns, column, spoiled)
        task = self._vary_policies(task, rng)
        if spoiled:
            floor = max(task.rewards.min(), task.rewards.mean() - FLOOR_DEVIATIONS * task.rewards.std())
            kind = rng.choice(policies.DAMAGE, p=[0.25, 0.2, 0.2, 0.35])
            share = 1.0 if kind == "off_topic" or rng.random() < 0.5 else rng.uniform(0.05, 1)
            task = policies.damage(task, rng, kind, share, floor)
            if kind != "off_topic" and rng.random() * (c.damaged_target + c.damaged_logs) < c.damaged_logs:
                task = policies.route(task, rng.uniform(0.1, 0.9)).reversed()
        if rng.random() < c.judge:
            others = [other for other in columns if other != column and not spoiled and task.answers is None]
            real = others and rng.random() < 0.5
            task = rewards.stored_judge(task, rng.choice(others)) if real else rewards.noisy_judge(task, rng)
            task = replace(task, unscored=rng.uniform(0, 0.8) if rng.random() < c.unscored_logs else 0.0)
        restyled = rng.random() < c.restyle and not spoiled and pool.info["group"] not in c.judged_on_style
        return replace(task, restyled=restyled, known_range=rng.random() < c.known_range)

    def _vary_reward(self, task: Task, rng: Generator, columns: list[int], column: int, spoiled: bool) -> Task:
        c = self.config
        if rng.random() < c.right_or_wrong and not spoiled:
            return rewards.right_or_wrong(task, rng)
        if rng.random() < c.unrelated and task.pool.info["group"] not in c.judged_on_style:
            return rewards.unrelated(task, rng)
        if rng.random() < c.combination and len(columns) > 1:
            base = np.equal(columns, column).astype(float)
            task = rewards.combine(
                task, columns, rewards.affine_weights(rng, base, rng.uniform(0, c.combination_sigma))
            )
        if rng.random() < c.text_reward:
            task = rewards.add_text_reward(task, rng)
        if rng.random() < c.noise:
            task = rewards.add_noise(task, rng)
        if rng.random() < c.reshape:
            return rewards.reshape(task, rng)
        return task

    def _vary_policies(self, task: Task, rng: Generator) -> Task:
        """An offset comes only where no target response is ever logged, since it would show in the logs' ties."""
        c = self.config
        if rng.random() < c.tilt:
            omega = rng.dirichlet(np.ones(len(task.pool.reward_names)))
            task = policies.tilt(task, omega, rng.exponential(c.eta_mean))
        if rng.random() < c.swap:
            task = policies.swap(task, rng, rng.uniform(0.2, 0.5))
        else:
            task = rewards.add_offset(task, rng.normal(0, c.offset_sigma) * task.rewards.std())
        return policies.route(task, rng.random() ** 1.5) if rng.random() < c.routing else task
