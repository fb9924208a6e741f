"""The log's prompts that a candidate did not answer, whether its file marks a failed call or lacks the row."""

from collections import Counter
from collections.abc import Iterator

from .aligning import KEYS, unanswered
from .log import Log

_SHARE_REPEATED = 0.1  # of the prompts. A candidate that repeats more of them is expected to repeat all.
_NEARLY_ALL = 0.97  # the quantile of its responses to a prompt that is taken for the number of its calls


def failed_shares(logged: Log, candidate: Log, is_random_subset: bool) -> list[float]:
    """For each of the log's rows, the share of the candidate's calls on its prompt that failed.

    With `is_random_subset`, only the calls that the file marks as failed count.
    """
    key = KEYS[candidate.joined_on]
    marked = Counter(key(row) for row in candidate.left_out if row.is_failed_call)
    rows, failed = list(zip(logged.rows, candidate.units, candidate.beside, strict=True)), {}
    for name, unit in dict.fromkeys((key(row), unit) for row, unit, places in rows if not places):
        mark = name if marked[name] else ""  # the last is a failed call whose prompt is not known
        failed[name, unit] = float(bool(marked[mark]) or not is_random_subset)
        marked[mark] = max(marked[mark] - 1, 0)
    partly = dict(_partly_answered(logged, candidate, marked, is_random_subset))
    return [partly.get(key(row), 0.0) if places else failed[key(row), unit] for row, unit, places in rows]


def _partly_answered(
    logged: Log, candidate: Log, marked: Counter[str], is_random_subset: bool
) -> Iterator[tuple[str, float]]:
    """Prompts with several calls each, of which some are lost."""
    key = KEYS[candidate.joined_on]
    asked, answered = (Counter(map(key, log.rows)) for log in (logged, candidate))
    asked -= Counter(map(key, unanswered(logged, candidate)))
    is_even = len(set(asked.values())) == 1  # so a candidate's own repeats are by design too
    counts = sorted(answered[name] for name, count in asked.items() if count > 1 or is_even)
    repeats_too = sum(count > 1 for count in counts) > _SHARE_REPEATED * len(counts)
    usual = counts[int(_NEARLY_ALL * (len(counts) - 1) + 0.5)] if repeats_too and not is_random_subset else 1
    for name, count in asked.items():
        if (expected := max(answered[name] + marked[name], usual if is_even else min(count, usual))) > answered[name]:
            yield name, 1 - answered[name] / expected
