"""What a team knows of a table: which cells are scored, which are missing, and any cheap signals."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ..modeling.table import CANDIDATE, LOG, NO_RESPONSE, Floats, Table
from ..modeling.texts import SURFACE
from .config import PriorConfig

FEWEST_LOGGED = 4
MOST_CANDIDATES = 4
MOST_MISSING = 0.8
SWEEP_LABELS, SWEEP_WITH_HISTORY = 40, 0.35  # the median of all systems' labels after the first stage; a chance


def draw_scored(n: int, systems: int, config: PriorConfig, rng: Generator) -> tuple[NDArray[np.bool_], int]:
    """Which cells [n, S] have a reward, and the number of candidates. Those follow the log."""
    candidates = 1
    if rng.random() < config.more_candidates:
        candidates = int(rng.integers(1, 1 + min(MOST_CANDIDATES, systems // 2)))
    shares = np.ones(systems)
    if rng.random() < config.sparse:
        shares = rng.lognormal(rng.normal(-1.4, 0.6), rng.uniform(0, 0.9), systems)
        shares[LOG] = 1 if rng.random() < 0.4 else max(shares[LOG], 10 / n)
    labelled = rng.random(candidates) < config.labelled
    shares[CANDIDATE : CANDIDATE + candidates] = rng.lognormal(-2, 0.8, candidates).clip(max=0.7) * labelled

    draws = rng.random((n, systems))
    if rng.random() < 0.4:  # the same prompts tend to be labelled
        draws = np.where(rng.random((n, systems)) < 0.7, draws[:, :1], draws)
    scored = draws < shares
    scored[:FEWEST_LOGGED, LOG] = True
    return scored, candidates


def draw_sweep(rewards: Floats, rng: Generator) -> NDArray[np.bool_]:
    """Which cells [n, S] have a reward, as after some stages of sequential halving. A few systems may have them all."""
    (n, systems), rows = rewards.shape, rng.permutation(len(rewards))
    counts = np.full(systems, np.clip(round(rng.lognormal(np.log(SWEEP_LABELS / systems), 0.7)), 2, max(n // 2, 2)))
    alive = rng.permutation(systems)
    if rng.random() < SWEEP_WITH_HISTORY:
        past, alive = np.split(alive, [rng.integers(1, 1 + max(systems // 3, 1))])
        counts[past] = n
    for _ in range(rng.integers(4)):
        means = np.nan_to_num(rewards[rows[: counts[alive[0]]]][:, alive]).mean(0)
        alive = alive[np.argsort(-means, kind="stable")[: max(len(alive) // 2, 2)]]
        counts[alive] = np.minimum(counts[alive] * rng.uniform(1.5, 3), max(0.7 * n, 2))
    return rows.argsort()[:, None] < counts


def without_some_texts(table: Table, scored: NDArray[np.bool_], first_past: int, rng: Generator) -> Table:
    """As where systems are run on demand, or a leaderboard gives the scores. A past system has only what was scored."""
    is_past, kind = np.broadcast_to(np.arange(scored.shape[1]) >= first_past, scored.shape), rng.random()
    lacks_text = np.ones_like(scored) if kind < 0.5 else ~scored if kind < 0.85 else is_past.copy()
    responses = np.where(is_past & ~scored, NO_RESPONSE, table.responses)
    signals = table.signals[..., :0] if kind < 0.85 else table.signals
    return replace(table, responses=responses, lacks_text=lacks_text, signals=signals)


def draw_gaps(n: int, systems: int, first_past: int, rng: Generator) -> NDArray[np.bool_]:
    """[n, S]: the responses that the history lacks."""
    return rng.random((n, systems)) < rng.uniform(0, MOST_MISSING, systems) * (np.arange(systems) >= first_past)


def draw_signals(table: Table, stored: Floats, scored: NDArray[np.bool_], first_past: int, rng: Generator) -> Floats:
    """[n, S, J]. `table` is scored in full, and `stored` [n, S, _] holds other real scores of its responses."""
    signals = []
    for _ in range(rng.choice([1, 2, 4], p=[0.75, 0.15, 0.1])):
        is_real = stored.shape[-1] and rng.random() < 0.7
        signal = stored[..., rng.integers(stored.shape[-1])].copy() if is_real else _made_up_judge(table, rng)
        kind = rng.random()
        if kind < 0.15:  # a second reward, which only scored responses have
            signal[~scored] = np.nan
        elif kind < 0.45:  # the history is older than the judge
            signal[:, first_past:] = np.nan
        elif kind < 0.52:
            signal[rng.random(len(signal)) < rng.uniform(0, 0.9)] = np.nan
        signals.append(signal * rng.choice([-1, 1]))
    return np.dstack(signals)


def _made_up_judge(table: Table, rng: Generator) -> Floats:
    """From useless to exact, with a liking for length and for some systems."""
    (n, systems), rewards = table.rewards.shape, table.rewards
    quality = np.clip(rng.uniform(-0.2, 1.08), 0, 1)
    length = table.records["surface"][table.responses, SURFACE.index("characters")]
    error = rng.normal(size=(n, systems)) * rng.uniform(0.5, 1) + rng.normal(size=(n, 1)) * rng.uniform(0, 0.8)
    error += rng.normal(0, 0.2) * np.clip(length - length.mean(), -2, 2) + 0.08 * rng.standard_t(4, systems)
    standard = (rewards - np.nanmean(rewards)) / (np.nanstd(rewards) + 1e-9)
    return np.round((quality * standard + np.sqrt(1 - quality**2) * error) * rng.choice([0.7, 1.5, 100, 100]))
