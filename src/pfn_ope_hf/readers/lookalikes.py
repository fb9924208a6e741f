"""Columns and values that may be something else than they seem: a reference, a copy, or the mark of a failure."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from statistics import fmean

from ..modeling.errors import InputError
from ..table.cases import value_text
from ..table.sentinels import likely_sentinel
from .columns import plain
from .join import Join
from .log import Log
from .records import show, show_all
from .rows import LogRow

FEWEST_COPIED = 10  # rewards of changed responses that equal the log's, before that is taken for a copy
NEARLY_ALL = 0.98  # of the rows. A data set may have had a few references corrected.


def refuse_references(join: Join) -> None:
    """A guessed column that is the same on both sides came with the data set, and not from a system."""
    logged, candidate = join.logged, join.candidate
    if logged.path.samefile(candidate.path) and logged.name == candidate.name:
        return
    if "response" in candidate.doubtful:
        column = candidate.columns["response"]
        is_logged_response = logged.columns["response"] == column
        theirs = (p.logged.response if is_logged_response else p.logged.case.fields.get(column) for p in join.pairs)
        same = [value_text(p.target.response) == value_text(text) for p, text in zip(join.pairs, theirs, strict=True)]
        if fmean(same) >= NEARLY_ALL:
            flag = "--response-column" if is_logged_response else "--candidate-response-column"
            raise InputError(
                f"{show(column)} is the same in {logged.path} and {candidate.path} on nearly every row, so it looks "
                f"like a reference and not a response. Name the responses' column with {flag}, even if it is this one."
            )
    if "reward" in logged.doubtful:
        (reward,) = logged.rewards
        both = [(pair.logged.rewards.get(reward), pair.target.rewards.get(reward)) for pair in join.pairs]
        if all(old == new for old, new in both) and any(p.logged.response != p.target.response for p in join.pairs):
            raise InputError(
                f"{show(reward)} is the same in {logged.path} and {candidate.path} on every row, so it looks like a "
                "reference and not a score. Name the rewards' column with --reward, even if it is this one."
            )


def without_copied_rewards(join: Join) -> Log:
    """The candidate, less any reward that was left in its file when that was made from the log's."""
    candidate, changed = join.candidate, [p for p in join.pairs if p.logged.response != p.target.response]

    def is_copied(reward: str) -> bool:
        both = [(pair.logged.rewards.get(reward), pair.target.rewards.get(reward)) for pair in changed]
        given = [(old, new) for old, new in both if new is not None]
        is_whole_column = all((reward in p.target.rewards) == (reward in p.logged.rewards) for p in join.pairs)
        is_telling = len(given) >= FEWEST_COPIED and len(set(given)) > 1
        return bool(given) and (is_whole_column or is_telling) and all(old == new for old, new in given)

    if not (copied := list(filter(is_copied, candidate.rewards))):
        return candidate
    warning = (
        f"copied_labels: every {show_all(copied)} in {candidate.path} equals the log's, though the responses differ, "
        "so it is not used. If these are the candidate's own scores, pass --trust-labels."
    )
    rows = [replace(row, rewards={k: v for k, v in row.rewards.items() if k not in copied}) for row in candidate.rows]
    return replace(candidate, rows=rows, warnings=[*candidate.warnings, warning])


def refuse_sentinels(logged: Log, others: list[Log], ranges: Mapping[str, object]) -> None:
    """For each reward that has no stated range."""
    for log, reward in product([logged, *others], [name for name in logged.rewards if not ranges.get(name)]):
        rows: list[LogRow] = [row for row in log.rows if reward in row.rewards]
        scores = [row.rewards[reward] for row in rows]
        beside = [] if log is logged else [row.rewards[reward] for row in logged.rows if reward in row.rewards]
        if (sentinel := likely_sentinel(scores, beside)) is not None:
            raise InputError(
                f"{log.path}: {rows[scores.index(sentinel)].place}, column {show(reward)}: {sentinel:g} stands in "
                f"{scores.count(sentinel):,} row(s), and is unlike every other score. If it marks a failed grader, "
                f"pass --void-score={sentinel:g}. If it is a score, give a --reward-range that holds it."
            )


def refuse_turned_metrics(logged: Log, others: list[Log]) -> None:
    """A tool may change a metric's direction from one version to the next."""
    for log, reward in product(others, logged.rewards):
        old, new = (side.lower_is_better.get(plain(reward)) for side in (logged, log))
        if None not in (old, new) and old != new:
            raise InputError(
                f"{show(reward)} is better when {'low' if old else 'high'} in {logged.path}, and when "
                f"{'low' if new else 'high'} in {log.path}. Score both with one version of the tool."
            )
