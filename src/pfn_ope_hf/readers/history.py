"""Past systems: read as candidates are, and matched to the log's rows by prompt."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..modeling.errors import InputError
from ..modeling.limits import MAX_HISTORY
from .checks import compare_prompts, left_out_warnings
from .join import Join, NothingInCommon, Pair, join, pair_up
from .log import Layout, Log, read_log
from .records import show, show_all
from .rows import LogRow
from .systems import as_one_system, compares_systems, named_apart, split_systems


@dataclass(frozen=True)
class Past:
    log: Log
    # By the identity of a logged row: its responses to that prompt, scored if any is.
    by_logged_row: dict[int, list[LogRow]]
    prompts: int  # that it shares with the log, and has a reward on
    unused_rows: int  # those of prompts that the log lacks, and those without a reward beside one with
    warnings: list[str]
    elsewhere: list[LogRow]  # its scored responses to prompts that the log lacks

    def beside(self, pairs: Sequence[Pair]) -> list[LogRow | None]:
        """One of its responses for each pair, or None for a gap. Several to one prompt take turns."""
        turns: Counter[int] = Counter()
        found: list[LogRow | None] = []
        for pair in pairs:
            rows = self.by_logged_row.get(key := id(pair.logged))
            found.append(rows[turns[key] % len(rows)] if rows else None)
            turns[key] += 1
        return found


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
                warnings.append(f"history_unscored: {show_all(unscored)} in {path} has no reward, and is left out.")
            found = list(filter(_has_rewards, found))
        systems += found
    if missing := [name for name in names if all(log.rows[0].system != name for log in systems)]:
        raise InputError(f"no file holds the past system {show(missing[0])}. See --system-column and --history.")
    if len(systems) > MAX_HISTORY:
        raise InputError(f"the history has {len(systems):,} systems, and the limit is {MAX_HISTORY}. Give the latest.")
    return named_apart(systems, "in the history"), warnings


def match(logged: Log, past: Log, on: str | None) -> Past:
    joined = join(logged, _scored_part(past), on)
    return _matched(past, joined, lambda: join(logged, past, joined.on))


def match_paired(logged: Log, past: Log) -> Past:
    """For rows whose ids and cases agree already."""
    try:
        joined = pair_up(logged, _scored_part(past), "id", [])
    except NothingInCommon:
        return on_other_prompts(past)
    return replace(_matched(past, joined, lambda: pair_up(logged, past, "id", [])), warnings=[])


def on_other_prompts(past: Log) -> Past:
    return Past(past, {}, 0, len(past.rows), [*past.warnings, *left_out_warnings(past)], _scored_part(past).rows)


def _scored_part(past: Log) -> Log:
    return replace(past, rows=[row for row in past.rows if row.rewards])


def _matched(past: Log, joined: Join, join_all: Callable[[], Join]) -> Past:
    """`joined` has its scored rows."""
    by_logged_row = defaultdict(list)
    for pair in joined.pairs:
        by_logged_row[id(pair.logged)].append(pair.target)
    if not all(row.rewards for row in past.rows):  # an unscored response still shows what systems agree on
        scored = set(by_logged_row)
        for pair in join_all().pairs:
            if id(pair.logged) not in scored:
                by_logged_row[id(pair.logged)].append(pair.target)
    matched = len({id(row) for rows in by_logged_row.values() for row in rows})
    warnings = [*past.warnings, *joined.notes, *left_out_warnings(past)]
    warnings += compare_prompts(joined) if joined.on == "id" else []
    return Past(
        past, dict(by_logged_row), joined.prompts, len(past.rows) - matched, warnings, joined.unmatched_candidate
    )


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
