"""The files of one command as a log and its candidates, joined."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

from ..modeling.errors import InputError
from ..modeling.limits import is_outside
from . import limits
from .cases import with_cases, with_prompts
from .history import Past, load_history, match, on_other_prompts
from .join import Join, NothingInCommon, join, pair_up, scored_prompts
from .labels import add_labels
from .log import Layout, Log, read_log
from .lookalikes import refuse_references, refuse_turned_metrics, without_copied_rewards
from .records import show, show_all
from .rows import LogRow
from .systems import as_one_system, compares_systems, named_apart, split_systems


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


@dataclass(frozen=True)
class Study:
    logged: Log
    joins: list[Join]  # one for each candidate
    history: list[Past] = field(default_factory=list)
    signals: tuple[str, ...] = ()
    warnings: list[str] = field(default_factory=list)  # about the history
    # From (prompt, response) pairs to further signals by name, such as a local reward model's scores.
    compute_signals: Callable[[Sequence[tuple[str, str]]], Mapping[str, Sequence[float]]] | None = None

    @property
    def rewards(self) -> list[str]:
        return list(self.logged.rewards)

    @property
    def lower_is_better(self) -> dict[str, bool]:
        """By a reward's plain name, where the tool that wrote one of the files says."""
        logs = [*(past.log for past in self.history), *(one.candidate for one in self.joins), self.logged]
        return {name: is_lower for log in logs for name, is_lower in log.lower_is_better.items()}

    def known_rewards(self, reward: str) -> Iterator[list[float]]:
        """Those of the log, and of each candidate."""
        for log in (self.logged, *(one.candidate for one in self.joins)):
            yield [row.rewards[reward] for row in log.rows if reward in row.rewards]


def load_study(sources: Sources) -> Study:
    file = read_log(sources.logged, sources.logged_layout)
    logged = _logging_system(file, sources)
    if needs_rewards := sources.logged_layout.needs_rewards:
        _check_scored(logged)
    candidates = _candidates(logged, sources)
    logged = with_prompts(with_cases(logged), candidates)
    joins = [
        checked(join(logged, candidate, sources.join_on), sources.candidate_layout.trust_labels)
        for candidate in candidates
    ]
    for path in sources.labels:
        logged, *labelled = add_labels(joins, path, sources.logged_layout)
        joins = [pair_up(logged, log, old.on, old.notes) for log, old in zip(labelled, joins, strict=True)]
    if (segments := len({row.segment for row in logged.rows})) > limits.MAX_SEGMENTS:
        raise InputError(
            f"{file.path}: column {show(logged.columns['segment'])} has {segments:,} values, and --by takes up to "
            f"{limits.MAX_SEGMENTS}. Choose a coarser column."
        )
    if "cluster" in logged.columns and (blank := next((row for row in logged.rows if not row.cluster), None)):
        raise InputError(
            f"{file.path}: {blank.place}, column {show(logged.columns['cluster'])} is blank. Name its cluster."
        )
    signals = sources.logged_layout.signals
    for log, name in product([logged, *candidates], signals):
        if not any(name in dict(row.signals) for row in log.rows):
            raise InputError(f"{log.path}: {show(log.name)} has no score in a column {show(name)}. Check --signal.")
    layout = replace(sources.candidate_layout, format=None, columns={}, trust_labels=True)
    past, warnings = load_history(sources.history, sources.history_systems, layout, logged, candidates)
    refuse_turned_metrics(logged, [*candidates, *past])
    history = []
    for system in past:
        try:
            history.append(match(logged, system, sources.join_on))
        except NothingInCommon:
            if not needs_rewards:
                history.append(on_other_prompts(system))
                continue
            warnings.append(
                f"history_on_other_prompts: the past system {show(system.name)} in {system.path} shares no prompt "
                f"with {logged.path}, and is left out."
            )
    if not any(row.rewards for row in logged.rows):
        warnings.append(
            f"no_logged_rewards: {logged.path} has no {show_all(list(logged.rewards))}, so its responses are scored "
            "too. If a column holds their scores, name it with --reward."
        )
    warnings = list(dict.fromkeys([*warnings, *(warning for system in history for warning in system.warnings)]))
    return Study(logged, joins, history, signals, warnings)


def checked(joined: Join, trust_labels: bool) -> Join:
    refuse_references(joined)
    if trust_labels or (own := without_copied_rewards(joined)) is joined.candidate:
        return joined
    return pair_up(joined.logged, own, joined.on, joined.notes)


def load_systems(sources: Sources) -> list[Log]:
    """The logged file alone, as each of the systems in it."""
    file = read_log(sources.logged, sources.logged_layout)
    return list(_systems(file, asked=False).values()) or [as_one_system(file)]


def check_estimable(
    study: Study, ranges: Mapping[str, tuple[float, float] | None] = {}, needs_rewards: bool = True
) -> None:
    """Refuses, before a model is loaded and in the files' own terms, what the estimator could not use."""
    for joined, reward in product(study.joins, study.rewards):
        if (count := scored_prompts(joined.pairs, reward) if needs_rewards else joined.prompts) < 2:
            scored = f" with a logged {show(reward)}" * needs_rewards
            raise InputError(
                f"{study.logged.path} and {joined.candidate.path} share {count} prompt(s)"
                f"{scored}. At least 2 are needed, and a useful estimate takes dozens."
            )
        if bounds := ranges.get(reward):
            rows = [(joined.logged, pair.logged) for pair in joined.pairs]
            rows += [(joined.candidate, pair.target) for pair in joined.pairs]
            rows += [(past.log, row) for past in study.history for row in past.log.rows]
            _check_range(rows, reward, *bounds)


def _check_range(rows: list[tuple[Log, LogRow]], reward: str, low: float, high: float) -> None:
    for log, row in rows:
        if reward in row.rewards and is_outside(row.rewards[reward], low, high):
            raise InputError(
                f"{log.path}: {row.place}, column {show(reward)}: {row.rewards[reward]:g} is outside "
                f"--reward-range {low:g} {high:g}. Correct the value or the range."
            )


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
