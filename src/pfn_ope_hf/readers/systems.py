"""A file that holds several systems, as a log for each."""

from collections import Counter, defaultdict
from dataclasses import replace

from ..modeling.errors import InputError
from ..warning_codes import Code
from . import limits
from .log import Log, log_name
from .records import show

_CHANCE_OVERLAP = 0.1  # the share of prompts that users may ask twice, and two models then answer


def split_systems(log: Log) -> dict[str, Log]:
    """By the column of systems; empty where there is none."""
    if "system" not in log.columns:
        return {}
    rows, left_out = defaultdict(list), defaultdict(list)
    for row in log.rows:
        rows[row.system].append(row)
    if len(rows) > limits.MAX_SYSTEMS:
        raise InputError(
            f"{log.path}: column {show(log.columns['system'])} has over {limits.MAX_SYSTEMS:,} values, which is the "
            "limit of systems. Name another with --system-column, or pass --one-system."
        )
    for entry in log.left_out:
        left_out[entry.system if entry.system in rows else None].append(entry)
    return {
        name: replace(log, name=name or "(blank)", rows=rows[name], left_out=left_out[name] + left_out[None])
        for name in sorted(rows)
    }


def compares_systems(log: Log) -> bool:
    """Whether the systems answer the same prompts. Where they do not, it is one policy that mixes models."""
    if len({row.system for row in log.rows}) == 1:
        return False
    answers = {(kind, key, row.system) for row in log.rows for kind, key in enumerate([row.id, row.prompt]) if key}
    answered_by = Counter((kind, key) for kind, key, _ in answers)
    total = Counter(kind for kind, _ in answered_by)
    shared = Counter(kind for (kind, _), count in answered_by.items() if count > 1)
    return any(shared[kind] > _CHANCE_OVERLAP * total[kind] for kind in total)


def as_one_system(log: Log) -> Log:
    if (count := len({row.system for row in log.rows})) == 1:
        return log
    warning = Code.CHECK_READING.warning(
        f"column {show(log.columns['system'])} of {log.path} has {count:,} values that answer different "
        "prompts, and they are read as one policy. Confirm it with --one-system, or choose with --logged-system or "
        "--candidate-system."
    )
    return replace(log, warnings=[*log.warnings, warning])


def named_apart(logs: list[Log], role: str) -> list[Log]:
    """Logs with one name get their paths in it."""
    counts = Counter(log.name for log in logs)
    named: dict[str, Log] = {}
    for log in logs:
        name = log.name
        if counts[name] > 1:
            name = str(log.path) if name == log_name(log.path) else f"{name} ({log.path})"
        if name in named:
            raise InputError(f"{log.path} is given twice {role}. Give it once.")
        named[name] = replace(log, name=name)
    return list(named.values())
