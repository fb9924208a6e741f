"""The log's prompts that a candidate did not answer, whether its file marks a failed call or lacks the row."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from .join import KEYS, Join, unit_of
from .log import Row

_SHARE_REPEATED = 0.1  # of the log's repeated prompts. A candidate that repeats more of them is expected to repeat all.


class Absence(NamedTuple):
    segment: str
    share: float  # of the prompt's calls
    logged: list[Row]  # the log's rows, where the candidate has no answer at all


def absences(join: Join, is_random_subset: bool) -> list[Absence]:
    """With `is_random_subset`, only the calls that the file marks as failed count."""
    key, failed = KEYS[join.on], [row for row in join.candidate.left_out if row.is_failed_call]
    marked = Counter(map(key, failed))
    missing = defaultdict(list)
    for row in join.unmatched_logged:
        missing[key(row), unit_of(row, join.on)].append(row)
    answered_unscored = any(not pair.logged.rewards for pair in join.pairs)
    # A candidate that was run on just the scored part of a log was not asked the rest.
    was_asked_scored_only = not answered_unscored and not any(row.rewards for row in join.unmatched_logged)
    found = []
    for (name, _), rows in missing.items():
        mark = name if marked[name] else ""  # the last is a failed call whose prompt is not known
        if marked[mark] or not (is_random_subset or was_asked_scored_only):
            found.append(Absence(rows[0].segment, 1.0, rows))
            marked[mark] = max(marked[mark] - 1, 0)
    return [*found, *_partly_answered(join, marked, is_random_subset)]


def share_failed_in_log(join: Join) -> float:
    """Of the log's own calls, as far as the candidate may have answered those."""
    failed = sum(row.is_failed_call for row in join.logged.left_out)
    return min(failed / (failed + len(join.logged.rows)), len(join.unmatched_candidate) / len(join.candidate.rows))


def _partly_answered(join: Join, marked: Counter[str], is_random_subset: bool) -> Iterator[Absence]:
    """Prompts with several calls each, of which some are lost."""
    key = KEYS[join.on]
    asked, answered = (Counter(map(key, log.rows)) for log in (join.logged, join.candidate))
    asked.subtract(map(key, join.unmatched_logged))
    repeated = [name for name, count in asked.items() if count > 1]
    repeats_too = sum(answered[name] > 1 for name in repeated) > _SHARE_REPEATED * len(repeated)
    usual = max(answered.values()) if repeats_too and not is_random_subset else 1
    for row in {pair.key: pair.logged for pair in join.pairs}.values():
        name = key(row)
        expected = max(answered[name] + marked[name], min(asked[name], usual))
        if expected > answered[name]:
            yield Absence(row.segment, 1 - answered[name] / expected, [])
