"""Past systems, read as candidates are."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..modeling.errors import InputError
from ..warning_codes import Code
from .log import Layout, Log, read_log
from .records import show, show_all
from .systems import as_one_system, compares_systems, named_apart, split_systems


def load_history(
    paths: Sequence[Path], names: Sequence[str], layout: Layout, logged: Log, candidates: Sequence[Log]
) -> tuple[list[Log], list[str]]:
    """The past systems in `paths`, or only those of `names`, which may be in the log's file too; and warnings."""
    systems, warnings = [], []
    places = [*paths, *([logged.path] if names and not any(map(logged.path.samefile, _existing(paths))) else [])]
    for number, path in enumerate(places):
        is_log = path.exists() and path.samefile(logged.path)
        file = read_log(path, replace(layout, format=logged.format) if is_log else layout, logged)
        several = split_systems(file) if names or is_log or compares_systems(file) else {}
        if number < len(paths) and len(several) < 2 and not (names and several.keys() & set(names)):
            found = [_scored(as_one_system(file), logged)]
        elif names:
            found = [_scored(several[name], logged) for name in names if name in several]
        else:
            taken = [log for log in (logged, *candidates) if log.path.samefile(path)]
            found = [log for name, log in several.items() if all(name != other.rows[0].system for other in taken)]
            if unscored := [log.name for log in found if not _has_rewards(log)]:
                warnings.append(Code.HISTORY_LEFT_OUT.warning(f"{show_all(unscored)} in {path} has no reward."))
            found = list(filter(_has_rewards, found))
        systems += found
    if missing := [name for name in names if all(log.rows[0].system != name for log in systems)]:
        raise InputError(f"no file holds the past system {show(missing[0])}. See --system-column and --history.")
    return [replace(log, is_history=True) for log in named_apart(systems, "in the history")], warnings


def on_other_prompts(logged: Log, past: Log) -> Log:
    """A past system that shares no prompt with the log, as if it were aligned."""
    return replace(past, joined_on="prompt", beside=[()] * len(logged.rows), units=[""] * len(logged.rows))


def _existing(paths: Sequence[Path]) -> list[Path]:
    return [path for path in paths if path.exists()]


def _has_rewards(log: Log) -> bool:
    return any(row.rewards for row in log.rows)


def _scored(log: Log, logged: Log) -> Log:
    if not _has_rewards(log):
        raise InputError(
            f"{log.path}: the past system {show(log.name)} has no {show_all(list(logged.rewards))}. A history must be "
            "scored, in a column of the same name as the log's. If this is a candidate, name it before --history."
        )
    return log
