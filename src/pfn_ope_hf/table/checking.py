"""Makes a `Table`, and makes all the checks of the whole. Whatever gave its parts has checked each value already."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..amounts import counted
from ..modeling.errors import InputError
from ..modeling.limits import MAX_HISTORY, MAX_ROWS, MAX_SIGNALS, is_outside
from ..modeling.table import Floats, Indices
from .history import without_misleading_history
from .sentinels import likely_sentinel
from .table import BASELINE, NO_CELL, Draws, Reward, System, Table


def make_table(
    systems: Sequence[System],
    candidate_count: int,
    prompts: Sequence[str],
    units: Sequence[str],
    failed: Floats,
    rewards: Mapping[str, Reward],
    signals: Mapping[str, Floats],
    clusters: Sequence[str] | None = None,
    segments: Sequence[str] | None = None,
    draws: Draws | None = None,
    *,
    needs_rewards: bool,
    refuses_sentinels: bool = True,
) -> Table:
    """Without `needs_rewards`, the baseline may have no scores, since they can be bought."""
    _check_size(len(prompts), len(systems) - 1 - candidate_count)
    check_signals(signals)
    cells, rows = _numbered_cells(systems), np.arange(len(prompts))
    table = Table(
        systems, candidate_count, prompts, units, cells, rows, failed, rewards, signals, clusters, segments, draws
    )
    history = sorted(range(1 + candidate_count, len(systems)), key=lambda past: _content(systems[past], prompts))
    table = table.of_systems([BASELINE, *table.candidates, *history])
    numbers = [*(reward.gains for reward in table.rewards.values()), *table.signals.values()]
    table = replace(table, order=_in_order(prompts, table.systems, numbers))
    for name, reward in rewards.items():
        if reward.range:
            _check_range(table, name, *reward.range)
        elif refuses_sentinels:
            _refuse_sentinels(table, name)
        for column in table.candidates:
            _check_evidence(table, name, column, needs_rewards)
    return replace(table, rewards={name: without_misleading_history(table, name) for name in rewards})


def _check_size(rows: int, past_systems: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"The systems pair up as {rows:,} rows, and the limit is {MAX_ROWS:,}. Pass a sample.")
    if past_systems > MAX_HISTORY:
        raise InputError(f"The history has {past_systems:,} systems, and the limit is {MAX_HISTORY}. Give the latest.")


def check_signals(signals: Mapping[str, Floats]) -> None:
    if len(signals) > MAX_SIGNALS:
        raise InputError(f"There are {len(signals)} signals, and the limit is {MAX_SIGNALS}. Pass the best ones.")


def _content(system: System, prompts: Sequence[str]) -> tuple[int, str]:
    """Orders the history by its texts: neither by the caller's order, nor by any reward."""
    rows = zip(prompts, system.responses, strict=True)
    return sum(zlib.crc32(f"{prompt}\0{response or ''}".encode()) for prompt, response in rows), system.name


def _numbered_cells(systems: Sequence[System]) -> Indices:
    cases, cells = dict[object, int](), dict[tuple[int, str], int]()
    by_identity = {id(case): case for system in systems for case in system.cases}  # most are shared, and slow to hash
    numbers = {key: cases.setdefault(case, len(cases)) for key, case in by_identity.items()}
    columns = [
        [
            NO_CELL if response is None else cells.setdefault((numbers[id(case)], response), len(cells))
            for case, response in zip(system.cases, system.responses, strict=True)
        ]
        for system in systems
    ]
    return np.array(columns, np.int64).T


def _in_order(prompts: Sequence[str], systems: Sequence[System], numbers: Sequence[Floats]) -> Indices:
    """By a hash of the prompt first, so that any stretch of rows is a random sample."""
    by_numbers = np.argsort(np.lexsort(np.nan_to_num(np.hstack(numbers).T[::-1], nan=-np.inf))).tolist()
    hashes = [zlib.crc32(prompt.encode()) for prompt in prompts]
    responses = ([response or "" for response in system.responses] for system in systems)
    keys = list(zip(hashes, prompts, *responses, by_numbers, strict=True))
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)


def _place(table: Table, reward: str, row: int, column: int) -> str:
    system = table.systems[column]
    return f"{system.place(row)}, column {reward!r}" if system.path or len(table.rewards) > 1 else system.place(row)


def _check_range(table: Table, reward: str, low: float, high: float) -> None:
    for column, scores in enumerate(table.rewards[reward].scores.T):
        for row in np.flatnonzero((scores < low) | (scores > high)).tolist():
            if is_outside(scores[row], low, high):
                raise InputError(
                    f"{_place(table, reward, row, column)}: {scores[row]:g} is outside the reward's range, {low:g} to "
                    f"{high:g}. Correct the value or the range."
                )


def _refuse_sentinels(table: Table, reward: str) -> None:
    by_system = [scores[~np.isnan(scores)].tolist() for scores in table.rewards[reward].scores.T]
    for column, scores in enumerate(by_system):
        if (sentinel := likely_sentinel(scores, by_system[BASELINE] if column else [])) is not None:
            row = int((table.rewards[reward].scores[:, column] == sentinel).argmax())
            void, stated = (f"--void-score={sentinel:g}", "--reward-range")
            if not table.systems[column].path:
                void, stated = "None in its place", "reward_range"
            raise InputError(
                f"{_place(table, reward, row, column)}: {sentinel:g} stands in "
                f"{counted(scores.count(sentinel), 'row')}, and is unlike every other score. If it marks a failed "
                f"grader, pass {void}. If it is a score, give a {stated} that holds it."
            )


def _check_evidence(table: Table, reward: str, column: int, needs_rewards: bool) -> None:
    is_scored = ~np.isnan(table.rewards[reward].scores[:, BASELINE])
    rows = table.answered(column) & (is_scored | (not needs_rewards))
    if (count := table.count_prompts(rows)) < 2:
        advice = "If rows with one prompt text are separate cases, give each its own id."
        advice = "Score some logged responses." if needs_rewards and not rows.any() else advice
        baseline, candidate = (
            system.path or system.name for system in (table.systems[BASELINE], table.systems[column])
        )
        scored = f" with a logged {reward!r}" if needs_rewards else ""
        raise InputError(
            f"{baseline} and {candidate} share {counted(count, 'prompt')}{scored}. At least 2 are needed, and a useful "
            f"answer takes dozens. {advice}"
        )
    if table.clusters and len(names := {table.clusters[row] for row in np.flatnonzero(rows).tolist()}) < 2:
        raise InputError(
            f"Every scored row is of the cluster {min(names)!r}, and one cluster says nothing of others. Leave the "
            'clusters out, or ask about these prompts alone, with the scope "prompts".'
        )
