"""Aligned logs as a `Table`."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..modeling.errors import InputError
from ..modeling.limits import MAX_CANDIDATES
from ..modeling.table import Floats
from ..table.cases import SYSTEM_PROMPT, Case, part_of
from ..table.checking import make_table
from ..table.direction import is_lower_better
from ..table.repeats import repeats_to_weigh_alike
from ..table.table import BASELINE, Draws, Reward, System, Table
from .absences import failed_shares
from .aligning import by_content, unit_of, unmatched
from .columns import plain
from .log import Log
from .rows import LogRow

MOST_FOUND_SIGNALS = 8  # unless the user names more
MOST_OTHER_PROMPTS = 1000  # that only past systems have, and that the network learns from

Column = list[LogRow | None]  # one system's rows, beside the table's


@dataclass(frozen=True)
class Options:
    """What the user has said of the rewards, and of what is absent."""

    rewards: Sequence[str]
    ranges: Mapping[str, tuple[float, float] | None] = field(default_factory=dict)  # by reward
    directions: Mapping[str, bool] = field(default_factory=dict)  # by a reward's plain name: whether lower is better
    needs_rewards: bool = False  # of the baseline, where none can be bought
    counts_failures: bool = True  # a candidate's failed calls and scores count against it
    random_subset: bool = False  # a prompt that a candidate's file lacks is no failed call
    void_scores: Sequence[float] = ()
    signals: Sequence[str] = ()
    add_signals: Callable[[Table], Table] | None = None  # those that scorers give
    # A project's columns are read when it decides, and not when they are added.
    by: str | None = None
    cluster: str | None = None
    word_scores: Mapping[str, float] = field(default_factory=dict)


def candidates_of(logs: Sequence[Log]) -> list[Log]:
    return [log for log in logs[1:] if not log.is_history]


def stated_directions(logs: Sequence[Log], options: Options) -> dict[str, bool]:
    """By a reward's plain name, whether lower is better: as the user says, or else the tool that wrote a file."""
    return {name: is_lower for log in reversed(logs) for name, is_lower in log.lower_is_better.items()} | {
        **options.directions
    }


def to_table(logs: Sequence[Log], options: Options, refuses_sentinels: bool = True) -> Table:
    """It has the baseline's rows that some candidate answers or fails on. Without a candidate, it has them all."""
    logged, candidates = logs[BASELINE], candidates_of(logs)
    if len(candidates) > MAX_CANDIDATES and not options.needs_rewards:
        raise InputError(f"decide takes up to {MAX_CANDIDATES} candidates. Screen them with `estimate` first.")
    shares = np.zeros((len(logged.rows), len(logs)))
    for column, log in enumerate(candidates if options.counts_failures else (), 1):
        shares[:, column] = failed_shares(logged, log, options.random_subset)
    places, units, columns = _rows_of_the_baseline(logs, shares.sum(1).tolist())
    cases = [_baseline_case(*rows) for rows in zip(*columns[: 1 + len(candidates)], strict=True)]
    prompts = [_prompt(rows) for rows in zip(*columns[: 1 + len(candidates)], strict=True)]
    for unit, by_column in _other_prompts(logs) if not options.needs_rewards else ():
        first = next(iter(by_column.values()))
        units.append(f"elsewhere: {unit}")
        cases.append(first.case)
        prompts.append(first.prompt)
        for column, own in enumerate(columns):
            own.append(by_column.get(column))
    systems = [
        System(
            name=log.name,
            responses=[row.response if row else None for row in own],
            cases=[row.case if row and log is not logged else case for row, case in zip(own, cases, strict=True)],
            path=log.path,
            source_rows=own,
        )
        for log, own in zip(logs, columns, strict=True)
    ]
    directions, of_the_baseline = stated_directions(logs, options), columns[BASELINE]
    clusters = [row.cluster if row else "" for row in of_the_baseline]
    table = make_table(
        systems,
        len(candidates),
        prompts,
        units,
        np.vstack([shares[places], np.zeros((len(units) - len(places), len(logs)))]),
        {
            name: _reward(name, columns, len(candidates), options, directions.get(plain(name)))
            for name in options.rewards
        },
        _signals(logged, columns, options),
        clusters if len(set(clusters[: len(places)])) > 1 else None,  # one cluster is asked about by itself
        [(row and row.segment) or "(blank)" for row in of_the_baseline] if "segment" in logged.columns else None,
        _draws(logs, columns),
        needs_rewards=options.needs_rewards,
        refuses_sentinels=refuses_sentinels,
    )
    return options.add_signals(table) if options.add_signals else table


def _rows_of_the_baseline(logs: Sequence[Log], failures: list[float]) -> tuple[list[int], list[str], list[Column]]:
    """Each table row's place in the baseline's log, its unit, and every system's row. Several responses take turns."""
    logged, candidates = logs[BASELINE], candidates_of(logs)
    coarsest = min(candidates, key=lambda log: log.joined_on != "prompt", default=None)
    by_unit = defaultdict(list)
    for place, unit in enumerate(coarsest.units if coarsest else (row.place for row in logged.rows)):
        by_unit[unit].append(place)
    places, turns, units = list[int](), list[int](), list[str]()
    for unit in sorted(by_unit):
        for place in by_content(logged, by_unit[unit]):
            counts = {len(log.beside[place]) for log in candidates} - {0}
            repeats = repeats_to_weigh_alike(counts) if counts else int(failures[place] > 0 or not candidates)
            places += [place] * repeats
            turns += range(repeats)
            units += [unit] * repeats
    columns: list[Column] = [[logged.rows[place] for place in places]]
    for log in logs[1:]:
        beside = zip(map(log.beside.__getitem__, places), turns, strict=True)
        columns.append([log.rows[own[turn % len(own)]] if own else None for own, turn in beside])
    return places, units, columns


def _prompt(rows: Sequence[LogRow | None]) -> str:
    return next((row.prompt for row in rows if row and row.prompt), "")


def _baseline_case(logged: LogRow | None, *answers: LogRow | None) -> Case:
    """With the parts that only a candidate's file gives, such as a reference, which the scorer may need."""
    assert logged
    case = logged.case
    for answer in (row for row in answers if row and row.case.fields and row.case == case):
        given = {SYSTEM_PROMPT, *map(part_of, case.parts)}
        if lacking := {name: value for name, value in answer.case.parts.items() if part_of(name) not in given}:
            case = replace(case, fields={**case.fields, **lacking})
    return case


def _other_prompts(logs: Sequence[Log]) -> list[tuple[str, dict[int, LogRow]]]:
    """Those that only past systems have scored, each with their rows by column. The most shared come first."""
    by_prompt: dict[str, dict[int, LogRow]] = defaultdict(dict)
    for column, log in enumerate(logs):
        for row in scored_elsewhere(log) if log.is_history else ():
            by_prompt[unit_of(row, "prompt")].setdefault(column, row)
    by_prompt.pop("", None)
    return sorted(by_prompt.items(), key=lambda entry: (-len(entry[1]), entry[0]))[:MOST_OTHER_PROMPTS]


def scored_elsewhere(past: Log) -> list[LogRow]:
    return [row for row in unmatched(past) if row.rewards]


def _each_cell(
    columns: Sequence[Column], value: Callable[[LogRow], Any], absent: Any = math.nan, kind: Any = float
) -> Any:
    """[n, S]."""
    return np.array([[value(row) if row else absent for row in own] for own in columns], kind).T


def _reward(name: str, columns: Sequence[Column], candidates: int, options: Options, stated: bool | None) -> Reward:
    scores = _each_cell(columns, lambda row: row.rewards.get(name, math.nan))
    return Reward(
        scores,
        is_lower_better(name, stated, scores.T[: 1 + candidates]),
        stated is not None,
        options.ranges.get(name),
        _each_cell(columns, lambda row: row.scored_by, "", object),
        _each_cell(columns, lambda row: name in row.unscored, False, bool) if options.counts_failures else None,
    )


def _signals(logged: Log, columns: Sequence[Column], options: Options) -> dict[str, Floats]:
    def named(name: str) -> Floats:
        return _each_cell(columns, lambda row: dict(row.signals).get(name, math.nan))

    found = (name for own in columns for row in own if row for name, _ in row.signals)  # a project has more
    signals = {
        name: named(name)
        for name in list(dict.fromkeys([*options.signals, *found]))[: max(len(options.signals), MOST_FOUND_SIGNALS)]
    }
    judged = _each_cell(columns, lambda row: row.judge)
    if not np.isnan(judged).all() and logged.columns.get("judge", "judge_score") not in options.rewards:
        signals["judge_score"] = judged
    return signals


def _draws(logs: Sequence[Log], columns: Sequence[Column]) -> Draws | None:
    if not any(row.round for log in logs for row in log.rows):
        return None
    for log in logs:
        if wrong := next((row for row in log.rows if row.chance <= 0 or row.chance > 1), None):
            raise InputError(
                f"the label of {log.path}, {wrong.place} has the chance {wrong.chance:g}, which is not above 0 and at "
                "most 1. Restore the file of labels."
            )
    rounds, chances = _each_cell(columns, lambda row: row.round, 0, int), _each_cell(columns, lambda row: row.chance)
    return Draws(rounds, chances, [log.scorer_failures for log in logs])
