"""The files of one command, as logs: the baseline's, and then the candidates' and the history's, aligned with it."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

from ..modeling.errors import InputError
from ..storage.labels import PREFERENCE
from ..table.identity import LOG_NAME, has_text
from ..warning_codes import Code
from . import limits
from .aligning import NothingInCommon, align, align_matched, choose_key
from .cases import with_cases, with_prompts
from .checks import compare_prompts, left_out_warnings
from .history import load_history, on_other_prompts
from .labels import add_labels
from .log import Layout, Log, read_log
from .lookalikes import checked, refuse_turned_metrics
from .records import show, show_all
from .systems import as_one_system, compares_systems, named_apart, split_systems
from .without_texts import rows_to_run


@dataclass(frozen=True)
class Sources:
    logged: Path
    candidates: Sequence[Path] = ()  # none: the other systems of the logged file
    logged_layout: Layout = field(default_factory=Layout)
    candidate_layout: Layout = field(default_factory=Layout)
    logged_system: str | None = None
    candidate_systems: Sequence[str] = ()
    join_on: str | None = None
    labels: Sequence[Path] = ()
    ignore_labels: bool = False
    history: Sequence[Path] = ()
    history_systems: Sequence[str] = ()  # of those files, or of the logged one
    versions: Mapping[str, str] = field(default_factory=dict)  # of each system that can be run; the log's is `LOG_NAME`
    repeats: int = 1  # their runs of each prompt


def read_sources(sources: Sources) -> tuple[list[Log], list[str]]:
    """The logs, and the warnings that concern no single candidate."""
    file = read_log(sources.logged, sources.logged_layout)
    logged = _logging_system(file, sources)
    if needs_rewards := sources.logged_layout.needs_rewards:
        _check_scored(logged)
    to_run = [name for name in sources.versions if name != LOG_NAME]
    candidates = _candidates(logged, sources) if sources.candidates or sources.candidate_systems or not to_run else []
    logged, is_trusted = with_prompts(with_cases(logged), candidates), sources.candidate_layout.trust_labels
    logged = _to_run(logged, LOG_NAME, sources) if LOG_NAME in sources.versions else logged
    candidates = [checked(logged, align(logged, log, sources.join_on), is_trusted) for log in candidates]
    for name in to_run:
        if name in (log.name for log in candidates):
            raise InputError(f"{show(name)} names both a file and a system to run. Give each its own name.")
        asked = replace(logged, name=name, left_out=[], warnings=[])
        on = candidates[0].joined_on if candidates else sources.join_on or choose_key(logged, logged)[0]
        candidates.append(align_matched(logged, _to_run(asked, name, sources), on))
    for path in sources.labels:
        logged, *candidates = add_labels(logged, candidates, path, sources.logged_layout)
    if (segments := len({row.segment for row in logged.rows})) > limits.MAX_SEGMENTS:
        raise InputError(
            f"{file.path}: column {show(logged.columns['segment'])} has {segments:,} values, and --by takes up to "
            f"{limits.MAX_SEGMENTS}. Choose a coarser column."
        )
    if "cluster" in logged.columns and (blank := next((row for row in logged.rows if not row.cluster), None)):
        raise InputError(
            f"{file.path}: {blank.place}, column {show(logged.columns['cluster'])} is blank. Name its cluster."
        )
    for log, name in product([logged, *candidates], sources.logged_layout.signals):
        if not any(name in dict(row.signals) for row in log.rows):
            raise InputError(f"{log.path}: {show(log.name)} has no score in a column {show(name)}. Check --signal.")
    layout = replace(sources.candidate_layout, format=None, columns={}, trust_labels=True)
    past, warnings = load_history(sources.history, sources.history_systems, layout, logged, candidates)
    refuse_turned_metrics(logged, [*candidates, *past])
    history = []
    for system in past:
        try:
            history.append(align(logged, system, sources.join_on))
        except NothingInCommon:
            if needs_rewards:
                words = f"the past system {show(system.name)} in {system.path} shares no prompt with {logged.path}."
                warnings.append(Code.HISTORY_LEFT_OUT.warning(words))
            else:
                history.append(on_other_prompts(logged, system))
    is_scored = any(row.rewards or not has_text(row.response) for row in logged.rows)
    if not (is_scored or PREFERENCE in logged.rewards):
        warnings.append(
            Code.MISSING_REWARDS.warning(
                f"{logged.path} has no {show_all(list(logged.rewards))}, so its responses are scored too. If a column "
                "holds their scores, name it with --reward."
            )
        )
    for system in history:
        warnings += [*system.warnings, *left_out_warnings(system), *compare_prompts(logged, system)]
    return [logged, *candidates, *history], list(dict.fromkeys(warnings))


def _to_run(log: Log, name: str, sources: Sources) -> Log:
    """With a placeholder for each run that a case lacks. Only the baseline keeps the rows of the `log`."""
    by_case = defaultdict(list)
    for row in log.rows:
        by_case[replace(row.case, state="")].append(row)
    rows = (
        rows_to_run(own if name == LOG_NAME else [], own[0], name, sources.versions[name], sources.repeats)
        for own in by_case.values()
    )
    return replace(log, rows=[row for own in rows for row in own])


def read_systems(sources: Sources) -> list[Log]:
    """The logged file alone, as each of the systems in it."""
    file = read_log(sources.logged, sources.logged_layout)
    return list(_systems(file, asked=False).values()) or [as_one_system(file)]


def _check_scored(log: Log) -> None:
    for reward in log.rewards:
        if not any(reward in row.rewards for row in log.rows):
            raise InputError(
                f"{log.path}: column {show(reward)} is blank in every row. Score the log, or see --reward."
            )


def _systems(file: Log, asked: bool) -> dict[str, Log]:
    return split_systems(file) if asked or compares_systems(file) else {}


def _logging_system(file: Log, sources: Sources) -> Log:
    systems = _systems(file, asked=bool(sources.logged_system))
    if sources.logged_system in systems:
        return systems[sources.logged_system]
    if systems:
        raise InputError(
            f"{file.path} holds the systems {show_all(list(systems))}. Name the logged one with --logged-system, "
            "or pass --one-system if they are one policy."
        )
    if sources.logged_system:
        raise InputError(f"{file.path} has no column of systems. Name it with --system-column.")
    return as_one_system(file)


def _candidates(logged: Log, sources: Sources) -> list[Log]:
    scored = replace(logged, rewards={}, synonyms=()) if sources.ignore_labels else logged
    asked = bool(sources.candidate_systems or not sources.candidates or "system" in sources.candidate_layout.preferred)
    candidates, seen = [], []
    for path in sources.candidates or [sources.logged]:
        file, is_log = read_log(path, sources.candidate_layout, scored), path.samefile(logged.path)
        systems = _systems(file, asked)
        seen += list(systems)
        if is_log and file.columns["response"] != logged.columns["response"]:
            # Two response columns side by side: the scores in those rows are the logged response's.
            rows = [replace(row, rewards={}, judge=math.nan, signals=()) for row in file.rows]
            candidates.append(replace(file, name=file.columns["response"], rows=rows, rewards={}))
        elif not systems:
            candidates += [as_one_system(file)] if sources.candidates else []
        elif sources.candidate_systems:
            candidates += [log for name, log in systems.items() if name in sources.candidate_systems]
        else:
            if is_log and (len(systems) > 1 or not sources.candidates):  # else the log is compared with itself
                systems.pop(logged.rows[0].system, None)
            candidates += [log for name, log in systems.items() if name not in sources.history_systems]
    for name in sources.candidate_systems:
        if name not in seen:
            raise InputError(f"no file holds the system {show(name)}. They hold: {show_all(seen) or 'no systems'}.")
    if not candidates:
        raise InputError(f"{logged.path} holds one system only. Name a file of the candidate's responses after it.")
    return named_apart(candidates, "as a candidate")
