"""Seeded tasks under a pool's main reward, each with a known truth. They depend on no checkpoint.

The screening protocol (`history` of 1 or more) draws distinct prompts, and asks for the candidate's mean on them. The
pairs protocol, the paper's, draws prompts with replacement, and asks for its mean over all of the pool's prompts.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ..modeling.errors import InputError
from ..modeling.table import CANDIDATE, LOG, NO_RESPONSE, Floats, Indices, Table
from ..pools.damage import STOCK_TEXTS
from ..pools.pool import Pool

ATTEMPTS = 200
SPOILED = ("off_topic", "empty")


@dataclass(frozen=True)
class Setting:
    """Scenarios: `pairs` compares two systems. `null` swaps them at random on each row, so that neither is better.

    `off_topic` and `empty` compare the best system with a spoiled copy of itself. In `best`, the candidate is the best
    of the task's systems.
    """

    rows: int = 96
    labels: int = 0  # true rewards of the candidate, on random rows
    judge: bool = False  # the pool's second reward is a signal
    scenario: str = "pairs"
    systems: tuple[str, ...] | None = None  # the log, the candidate and any history, in place of random ones
    history: int = 0  # scored systems, the log among them, or as many as the pool has; 0 is the pairs protocol
    missing: float = 0.0  # the share of the history's responses that are left out
    scored_each: int | None = None  # rewards of each scored system; its other responses are present but unscored
    candidates: int = 1  # they follow the log, and a task's truth is the first one's


@dataclass(frozen=True)
class BenchmarkTask:
    table: Table  # its records are the pool's own, which must not be changed
    value: float
    difference: float
    systems: Indices  # [S] -> the pool's
    true_rewards: Floats  # [n, S]: of every response, scored or not

    @property
    def pair(self) -> tuple[int, int]:
        return int(self.systems[LOG]), int(self.systems[CANDIDATE])


def eligible_systems(pool: Pool, setting: Setting) -> list[int]:
    """The systems that have the rewards which the setting needs; none, unless they are enough for a task.

    Constant ones are left out, unless they are named or too few would be left.
    """
    needed, fewest = 2 if setting.judge else 1, 1 + setting.candidates
    systems = np.flatnonzero(pool.scored[:, :needed].sum(1) == needed).tolist()
    if setting.systems:
        systems = [system for name in setting.systems for system in systems if pool.systems[system] == name]
    elif len(varied := [system for system in systems if not _is_constant(pool, system)]) >= fewest:
        systems = varied
    return systems if len(systems) >= fewest else []


def draw_tasks(pool: Pool, setting: Setting, count: int, seed: int) -> Iterator[BenchmarkTask]:
    """The eligible systems take turns as the candidate. The log and the history are random others."""
    systems, seeds = np.array(eligible_systems(pool, setting)), [seed, zlib.crc32(pool.name.encode())]
    slots = np.where(np.isnan(pool.rewards[pool.slots, 0]), -1, pool.slots)  # only responses with a reward
    turns = np.random.default_rng(seeds).permutation(systems)
    for index in range(count):
        rng = np.random.default_rng([*seeds, index + 1])
        for attempt in range(ATTEMPTS):
            chosen = _choose_systems(pool, setting, systems, turns[(index + attempt) % len(turns)], rng)
            prompts = np.flatnonzero((slots[:, chosen[: 1 + setting.candidates]].max(2) >= 0).all(1))
            if len(prompts) >= 2:
                break
        else:
            raise InputError(f"The systems of {pool.name} have too few prompts in common. Each pair needs at least 2.")
        yield _draw_task(pool, setting, slots[:, chosen], prompts, chosen, rng)


def _is_constant(pool: Pool, system: int) -> bool:
    """Whether it always gets one reward, as a judge's reference does, or always gives one response."""
    rows = pool.slots[:, system][pool.slots[:, system] >= 0]
    rewards = pool.rewards[rows, 0]
    return bool(np.nanmin(rewards) == np.nanmax(rewards) or np.ptp(pool.responses[rows]) == 0)


def _choose_systems(pool: Pool, setting: Setting, systems: Indices, candidate: int, rng: Generator) -> Indices:
    """The log, the candidates and the history."""
    if setting.scenario in SPOILED:
        return np.full(2, systems[0] if setting.systems else systems[pool.means[systems, 0].argmax()])
    chosen = systems.copy()
    if not setting.systems:
        others = rng.permutation(systems[systems != candidate])[: max(setting.history, 1) + setting.candidates - 1]
        chosen = np.insert(others, CANDIDATE, candidate)
    if setting.scenario == "best":
        best = pool.means[chosen, 0].argmax()
        chosen[[CANDIDATE, best]] = chosen[[best, CANDIDATE]]
    return chosen


def _draw_task(
    pool: Pool, setting: Setting, slots: Indices, asked: Indices, systems: Indices, rng: Generator
) -> BenchmarkTask:
    """`slots` [P, S, K] are those of `systems`, and `asked` are the prompts that the log and each candidate answer."""
    prompts = rng.permutation(asked)[: setting.rows] if setting.history else rng.choice(asked, setting.rows)
    cells, n = _one_of(slots[prompts], rng), len(prompts)  # [n, S] -> the pool's rows
    history = cells[:, 1 + setting.candidates :]
    history[rng.random(history.shape) < setting.missing] = -1
    if setting.scenario == "null":
        cells[:, :2] = rng.permuted(cells[:, :2], axis=1)
    has_any = (cells >= 0).any(0)
    cells, systems = cells[:, has_any], systems[has_any]
    responses = np.where(cells >= 0, pool.responses[cells], NO_RESPONSE)
    scores = np.where(cells[..., None] >= 0, pool.rewards[cells], np.nan)
    rewards = scores[..., 0]

    if setting.history:
        logged, value = rewards[:, :2].mean(0)
    else:
        logged, value = pool.rewards[slots[asked, :2], 0].mean(2, where=slots[asked, :2] >= 0).mean(0)
    if setting.scenario == "null":
        logged = value = (logged + value) / 2
    if setting.scenario in SPOILED:
        others = asked[(np.searchsorted(asked, prompts) + rng.integers(1, len(asked))) % len(asked)]
        off_topic = pool.responses[_one_of(slots[others], rng)[:, CANDIDATE]]
        responses[:, CANDIDATE] = off_topic if setting.scenario == "off_topic" else STOCK_TEXTS.index("")
        scores[:, CANDIDATE], value = pool.floors, pool.floors[0]

    table = Table(
        records=pool.records,
        prompts=pool.prompts[prompts],
        responses=responses,
        rewards=np.where(_draw_scored(cells >= 0, setting, rng), rewards, np.nan),
        signals=scores[..., 1 : 1 + setting.judge].copy(),
        cases=np.broadcast_to(prompts[:, None], cells.shape),
        weights=np.ones(n),
        population=not setting.history or setting.scenario == "null",
        references=None if pool.references is None else pool.references[prompts, None],
    )
    return BenchmarkTask(table, float(value), float(value - logged), systems, rewards.copy())


def _one_of(slots: Indices, rng: Generator) -> Indices:
    """A random one of each cell's responses, or -1."""
    choices = (rng.random(slots.shape) + (slots >= 0)).argmax(2)
    return np.take_along_axis(slots, choices[..., None], 2)[..., 0]


def _draw_scored(present: NDArray[np.bool_], setting: Setting, rng: Generator) -> NDArray[np.bool_]:
    counts = np.full(present.shape[1], setting.scored_each or len(present))
    counts[CANDIDATE : CANDIDATE + setting.candidates] = setting.labels
    ranks = (rng.random(present.shape) + ~present).argsort(0).argsort(0)
    return present & (ranks < counts)
