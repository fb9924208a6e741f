"""Warnings about what was read and joined."""

import math
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean, pstdev

from .join import Join
from .log import Log
from .records import RECHECK, show, show_all, show_places
from .rows import LogRow
from .text import prompt_key


def join_warnings(join: Join) -> list[str]:
    warnings = [*join.logged.warnings, *join.candidate.warnings, *join.notes]
    warnings += left_out_warnings(join.logged) + left_out_warnings(join.candidate)
    sides = [(join.logged, join.unmatched_logged, "logged"), (join.candidate, join.unmatched_candidate, "candidate")]
    for log, rows, side in sides:
        if rows:
            warnings.append(
                f"unmatched_prompts: {len(rows):,} of the {len(log.rows):,} {side} rows have no match on the other "
                f"side (first: {log.path}, {rows[0].place}). {join.prompts:,} prompts are matched."
            )
    warnings += _new_tools(join)
    if join.on == "id":
        warnings += compare_prompts(join)
    return list(dict.fromkeys(warnings))


def left_out_warnings(log: Log) -> list[str]:
    places = defaultdict(list)
    for row in (row for row in log.left_out if row.reason != RECHECK):
        places[row.reason].append(row.place)
    return [left_out_warning(log.path, reason, at) for reason, at in places.items()]


def left_out_warning(path: Path, reason: str, places: list[str]) -> str:
    return f"rows_left_out: {len(places):,} row(s) of {path} are left out: {reason} ({show_places(places)})."


def compare_prompts(join: Join) -> list[str]:
    if not any(pair.prompt for pair in join.pairs):
        return ["no_prompts: neither file gives the prompts' text. If a column holds it, name it with --prompt-column."]
    both = (pair for pair in join.pairs if pair.logged.prompt and pair.target.prompt not in ("", pair.logged.prompt))
    differing = [pair for pair in both if prompt_key(pair.logged.prompt) != prompt_key(pair.target.prompt)]
    if not differing:
        return []
    pair = differing[0]
    return [
        f"prompts_differ: {len({pair.key for pair in differing}):,} id(s) have another prompt in the candidate than in "
        f"the log (first: {join.candidate.path}, {pair.target.place}). That is right for a new prompt template. "
        "If the ids are only line numbers, pass --join-on prompt."
    ]


def _new_tools(join: Join) -> list[str]:
    known = {tool for row in join.logged.rows for tool in row.tools}
    using = [pair for pair in join.pairs if not known.issuperset(pair.target.tools)]
    if not using:
        return []
    new = sorted({tool for pair in using for tool in pair.target.tools} - known)
    return [
        f"new_tools: on {len({pair.key for pair in using}):,} prompt(s) the candidate calls {show_all(new, 5)}, which "
        f"the log never does (first: {join.candidate.path}, {using[0].target.place}). The logged rewards cannot say "
        "whether such calls are good: read a few, and add labels."
    ]


def _prompt_means(rows: Iterable[LogRow], reward: str) -> list[float]:
    scores = defaultdict(list)
    for row in rows:
        if reward in row.rewards:
            scores[row.id, row.prompt].append(row.rewards[reward])
    return [fmean(values) for values in scores.values()]


def reward_warnings(join: Join, reward: str) -> list[str]:
    """A two-sided test, at about 5%, that the matched prompts are a random part of the log."""
    if not (rest := _prompt_means(join.unmatched_logged, reward)):
        return []
    if not (used := _prompt_means((pair.logged for pair in join.pairs), reward)):
        return []
    used_mean, rest_mean = fmean(used), fmean(rest)
    error = pstdev(used + rest) * math.sqrt(1 / len(used) + 1 / len(rest))
    if not error or abs(used_mean - rest_mean) <= 2 * error:
        return []
    return [
        f"unmatched_differ: the logged {show(reward)} averages {used_mean:.4g} on the matched prompts and "
        f"{rest_mean:.4g} on the rest, so the matched ones are no random sample. Have the candidate answer all."
    ]
