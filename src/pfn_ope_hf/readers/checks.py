"""Warnings about what was read and joined."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import fmean, pstdev

from ..amounts import counted
from ..warning_codes import Code
from .aligning import matched_prompts, pairs, unanswered, unmatched
from .log import Log
from .records import RECHECK, show, show_all, show_places
from .rows import LogRow
from .text import prompt_key


def candidate_warnings(logged: Log, candidate: Log, rewards: Iterable[str]) -> list[str]:
    warnings = [*logged.warnings, *candidate.warnings, *left_out_warnings(logged), *left_out_warnings(candidate)]
    for log, rows, side in (
        (logged, unanswered(logged, candidate), "logged"),
        (candidate, unmatched(candidate), "candidate"),
    ):
        if rows:
            warnings.append(
                Code.UNMATCHED_PROMPTS.warning(
                    f"{len(rows):,} of the {len(log.rows):,} {side} rows have no match on the other side (first: "
                    f"{log.path}, {rows[0].place}). {matched_prompts(candidate):,} prompts are matched."
                )
            )
    warnings += [*_new_tools(logged, candidate), *compare_prompts(logged, candidate)]
    warnings += [warning for reward in rewards for warning in _unlike_the_rest(logged, candidate, reward)]
    return list(dict.fromkeys(warnings))


def different_prompts(candidates: Iterable[Log]) -> list[str]:
    if len({tuple(map(bool, log.beside)) for log in candidates}) == 1:
        return []
    words = "the candidates answer different prompts, so compare their differences from the log, and not their values."
    return [Code.UNMATCHED_PROMPTS.warning(words)]


def left_out_warnings(log: Log) -> list[str]:
    places = defaultdict(list)
    for row in (row for row in log.left_out if row.reason != RECHECK):
        places[row.reason].append(row.place)
    return [left_out_warning(log.path, reason, at) for reason, at in places.items()]


def left_out_warning(path: Path, reason: str, places: list[str]) -> str:
    return Code.ROWS_LEFT_OUT.warning(
        f"{counted(len(places), 'row is', 'rows are')} left out of {path}: {reason} ({show_places(places)})."
    )


def compare_prompts(logged: Log, other: Log) -> Iterator[str]:
    if other.joined_on != "id":
        return
    if not any(old.prompt or new.prompt for old, new in pairs(logged, other)):
        yield Code.CHECK_READING.warning(
            "neither file gives the prompts' text. If a column holds it, name it with --prompt-column."
        )
    both = ((old, new) for old, new in pairs(logged, other) if old.prompt and new.prompt not in ("", old.prompt))
    if differing := [new for old, new in both if prompt_key(old.prompt) != prompt_key(new.prompt)]:
        yield Code.CHECK_READING.warning(
            f"{counted(len({row.id for row in differing}), 'id has', 'ids have')} another prompt in the candidate than "
            f"in the log (first: {other.path}, {differing[0].place}). That is right for a new prompt template. If the "
            "ids are only line numbers, pass --join-on prompt."
        )


def _new_tools(logged: Log, candidate: Log) -> Iterator[str]:
    known = {tool for row in logged.rows for tool in row.tools}
    rows = (
        (unit, candidate.rows[place])
        for unit, own in zip(candidate.units, candidate.beside, strict=True)
        for place in own
    )
    if using := [(unit, row) for unit, row in rows if not known.issuperset(row.tools)]:
        new = sorted({tool for _, row in using for tool in row.tools} - known)
        yield Code.UNLIKE_HISTORY.warning(
            f"on {counted(len(dict(using)), 'prompt')} the candidate calls {show_all(new, 5)}, which the log never "
            f"does (first: {candidate.path}, {using[0][1].place}). The logged rewards cannot say whether such calls "
            "are good: read a few, and add labels."
        )


def _prompt_means(rows: Iterable[LogRow], reward: str) -> list[float]:
    scores = defaultdict(list)
    for row in rows:
        if reward in row.rewards:
            scores[row.id, row.prompt].append(row.rewards[reward])
    return [fmean(values) for values in scores.values()]


def _unlike_the_rest(logged: Log, candidate: Log, reward: str) -> Iterator[str]:
    """A two-sided test, at about 5%, that the matched prompts are a random part of the log."""
    rest = _prompt_means(unanswered(logged, candidate), reward)
    if rest and (used := _prompt_means((row for row, _ in pairs(logged, candidate)), reward)):
        error = pstdev(used + rest) * math.sqrt(1 / len(used) + 1 / len(rest))
        if error and abs(fmean(used) - fmean(rest)) > 2 * error:
            yield Code.UNMATCHED_PROMPTS.warning(
                f"the logged {show(reward)} averages {fmean(used):.4g} on the matched prompts and {fmean(rest):.4g} "
                "on the rest, so the matched ones are no random sample. Have the candidate answer all."
            )
