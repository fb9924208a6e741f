"""The log's prompts that a candidate did not answer, whether its file marks a failed call or lacks the row."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from .join import KEYS, Join, unit_of
from .rows import LogRow

_SHARE_REPEATED = 0.1  # of the prompts. A candidate that repeats more of them is expected to repeat all.
_NEARLY_ALL = 0.97  # the quantile of its responses to a prompt that is taken for the number of its calls


class Absence(NamedTuple):
    key: str  # as in a `Pair`
    segment: str
    share: float  # of the prompt's calls
    logged: list[LogRow]  # the log's rows, where the candidate has no answer at all


def absences(join: Join, is_random_subset: bool) -> list[Absence]:
    """With `is_random_subset`, only the calls that the file marks as failed count."""
    key, failed = KEYS[join.on], [row for row in join.candidate.left_out if row.is_failed_call]
    marked = Counter(map(key, failed))
    missing = defaultdict(list)
    for row in join.unmatched_logged:
        missing[key(row), unit_of(row, join.on)].append(row)
    found = []
    for (name, unit), rows in missing.items():
        mark = name if marked[name] else ""  # the last is a failed call whose prompt is not known
        if marked[mark] or not is_random_subset:
            found.append(Absence(unit, rows[0].segment, 1.0, rows))
            marked[mark] = max(marked[mark] - 1, 0)
    return [*found, *_partly_answered(join, marked, is_random_subset)]


def _partly_answered(join: Join, marked: Counter[str], is_random_subset: bool) -> Iterator[Absence]:
    """Prompts with several calls each, of which some are lost."""
    key = KEYS[join.on]
    asked, answered = (Counter(map(key, log.rows)) for log in (join.logged, join.candidate))
    asked.subtract(map(key, join.unmatched_logged))
    is_even = len(set(asked.values()) - {0}) == 1  # so a candidate's own repeats are by design too
    counts = sorted(answered[name] for name, count in asked.items() if count > 1 or (count and is_even))
    repeats_too = sum(count > 1 for count in counts) > _SHARE_REPEATED * len(counts)
    usual = counts[int(_NEARLY_ALL * (len(counts) - 1) + 0.5)] if repeats_too and not is_random_subset else 1
    for unit, row in {pair.key: pair.logged for pair in join.pairs}.items():
        name = key(row)
        expected = max(answered[name] + marked[name], usual if is_even else min(asked[name], usual))
        if expected > answered[name]:
            yield Absence(unit, row.segment, 1 - answered[name] / expected, [])
