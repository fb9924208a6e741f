"""The evaluation protocols: seeded tasks under a pool's main reward, each with a known truth.

The pairs protocol draws two systems, and asks for the candidate's mean over all of the pool's prompts. The history
protocol draws several, and asks for its mean on the task's own prompts.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from ..modeling.errors import InputError
from ..modeling.observation import Observation, PastSystem
from ..modeling.texts import take
from ..pools.pool import Pool
from ..prior import Task, policies, rewards

ATTEMPTS = 200

Pair = tuple[int, int]  # the logging system and the target


@dataclass(frozen=True)
class Setting:
    """`pairs` compares two systems. `null` swaps them at random within each prompt, so that neither is better.

    `off_topic` and `empty` compare the best system with a spoiled copy of itself. In `best`, which needs the history
    protocol, the candidate is the best of the task's systems.
    """

    rows: int = 96
    labels: int = 0  # true target rewards, on random rows
    judge: bool = False  # the pool's second reward is the cheap judge
    scenario: str = "pairs"
    systems: tuple[str, ...] | None = None  # the log, the target and any history, in place of random ones
    history: int = 0  # scored systems, the log among them, or as many as the pool has; 0 is the pairs protocol
    missing: float = 0.0  # the share of the past systems' cells that are left out


@dataclass(frozen=True)
class Case:
    observation: Observation
    value: float
    difference: float
    pair: Pair


def eligible_systems(pool: Pool, setting: Setting) -> list[int]:
    """The systems that have the rewards which the setting needs; none, unless they make a pair."""
    needed = 2 if setting.judge else 1
    systems = np.flatnonzero(pool.scored[:, :needed].sum(1) == needed).tolist()
    if setting.systems:
        systems = [system for name in setting.systems for system in systems if pool.systems[system] == name]
    return systems if len(systems) >= 2 else []


def draw_cases(pool: Pool, setting: Setting, count: int, seed: int, pairs: Sequence[Pair] = ()) -> Iterator[Case]:
    """Prompts are drawn with replacement, and the truth is the target's mean over all of the pool's prompts.

    The two systems are drawn from `pairs`, or else from all that are eligible.
    """
    systems = eligible_systems(pool, setting)
    if setting.scenario in ("off_topic", "empty"):
        main = np.where(pool.slots >= 0, pool.rewards[pool.slots, 0], np.nan)
        systems = [max(systems, key=lambda system: np.nanmean(main[:, system]))] * 2
    if setting.systems:
        pairs = [(systems[0], systems[1])]
    for index in range(count):
        rng = np.random.default_rng([seed, zlib.crc32(pool.name.encode()), index])
        if setting.history:
            yield _draw_history_case(pool, setting, systems, rng)
            continue
        task, pair = _draw_task(pool, setting, systems, pairs, rng)
        draws = task.draw(rng, setting.rows)
        labels = np.where(np.arange(setting.rows) < setting.labels, task.rewards[draws[0], draws[2]], np.nan)
        observation = replace(task.observe(draws), labels=labels)
        yield Case(observation, task.value, task.value - task.logged_value, pair)


def _draw_history_case(pool: Pool, setting: Setting, systems: list[int], rng: Generator) -> Case:
    """Up to `rows` distinct prompts that the log and the candidate both answer. The history keeps its own gaps."""
    for _ in range(ATTEMPTS):
        chosen = np.array(systems) if setting.systems else rng.permutation(systems)[: setting.history + 1]
        rows = pool.one_response_each(np.arange(len(pool.prompts)), chosen, rng)
        scores = np.where(rows >= 0, pool.rewards[rows, 0], np.nan)  # [prompts, systems]: the log, the candidate, ...
        if setting.scenario == "best":
            best = np.nanmean(scores, 0).argmax()
            order = np.insert(np.delete(np.arange(len(chosen)), best), 1, best)
            chosen, rows, scores = chosen[order], rows[:, order], scores[:, order]
        prompts = rng.permutation(np.flatnonzero(~np.isnan(scores[:, :2]).any(1)))[: setting.rows]
        if len(prompts) >= 2:
            break
    else:
        raise InputError(f"The systems of {pool.name} have too few prompts in common. Each pair needs at least 2.")
    rows, scores, n = rows[prompts], scores[prompts], len(prompts)
    scores[:, 2:][rng.random((n, len(chosen) - 2)) < setting.missing] = np.nan
    logged, target, *past = take(pool.records, pool.responses[rows].T)
    kept = [place for place in range(len(past)) if not np.isnan(scores[:, 2 + place]).all()]
    judge = pool.rewards[rows, 1].T if setting.judge else None
    observation = Observation(
        prompts=take(pool.records, pool.prompts[prompts]),
        logged=logged,
        target=target,
        rewards=scores[:, 0],
        weights=np.ones(n),
        groups=prompts,
        labels=np.where(np.arange(n) < setting.labels, scores[:, 1], np.nan),
        judge=None if judge is None else judge[:2],
        history=tuple(PastSystem(pool.systems[chosen[2 + k]], past[k], scores[:, 2 + k]) for k in kept),
        signals={} if judge is None else {"judge_score": judge[[0, 1, *(2 + k for k in kept)]]},
        scope="prompts",
    )
    return Case(observation, scores[:, 1].mean(), (scores[:, 1] - scores[:, 0]).mean(), (chosen[0], chosen[1]))


def _draw_task(
    pool: Pool, setting: Setting, systems: list[int], pairs: Sequence[Pair], rng: Generator
) -> tuple[Task, Pair]:
    for _ in range(ATTEMPTS):
        logged, target = (rng.choice(pairs) if pairs else rng.choice(systems, 2, replace=False)).tolist()
        task = Task.direct(pool, np.arange(len(pool.prompts)), [logged], [target], 0)
        if len(task.p) >= 2:
            break
    else:
        raise InputError(f"The systems of {pool.name} have too few prompts in common. Each pair needs at least 2.")
    if setting.judge:
        task = rewards.stored_judge(task, 1)
    if setting.scenario == "null":
        task = policies.exchange(task)
    elif setting.scenario != "pairs":
        task = policies.damage(task, rng, setting.scenario, 1.0, pool.floors[0])
    return task, (logged, target)
