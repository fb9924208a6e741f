"""Columns that may be something else than they seem: a reference, a copy, or a metric that has turned round."""

from dataclasses import replace
from itertools import product
from statistics import fmean

from ..modeling.errors import InputError
from ..table.cases import value_text
from ..table.identity import has_text
from ..warning_codes import Code
from .aligning import pairs
from .columns import plain
from .log import Log
from .records import show, show_all

FEWEST_COPIED = 10  # rewards of changed responses that equal the log's, before that is taken for a copy
NEARLY_ALL = 0.98  # of the rows. A data set may have had a few references corrected.


def checked(logged: Log, candidate: Log, trust_labels: bool) -> Log:
    """For a candidate that is aligned with the log."""
    _refuse_references(logged, candidate)
    return candidate if trust_labels else _without_copied_rewards(logged, candidate)


def _refuse_references(logged: Log, candidate: Log) -> None:
    """A guessed column that is the same on both sides came with the data set, and not from a system."""
    if logged.path.samefile(candidate.path) and logged.name == candidate.name:
        return
    if "response" in candidate.doubtful:
        column = candidate.columns["response"]
        is_logged_response = logged.columns["response"] == column
        same = [
            value_text(new.response) == value_text(old.response if is_logged_response else old.case.fields.get(column))
            for old, new in pairs(logged, candidate)
        ]
        if fmean(same) >= NEARLY_ALL:
            flag = "--response-column" if is_logged_response else "--candidate-response-column"
            raise InputError(
                f"{show(column)} is the same in {logged.path} and {candidate.path} on nearly every row, so it looks "
                f"like a reference and not a response. Name the responses' column with {flag}, even if it is this one."
            )
    if "reward" in logged.doubtful:
        (reward,) = logged.rewards
        is_the_same = all(old.rewards.get(reward) == new.rewards.get(reward) for old, new in pairs(logged, candidate))
        if is_the_same and any(old.response != new.response for old, new in pairs(logged, candidate)):
            raise InputError(
                f"{show(reward)} is the same in {logged.path} and {candidate.path} on every row, so it looks like a "
                "reference and not a score. Name the rewards' column with --reward, even if it is this one."
            )


def _without_copied_rewards(logged: Log, candidate: Log) -> Log:
    """The candidate, less any reward that was left in its file when that was made from the log's."""
    changed = [(old, new) for old, new in pairs(logged, candidate) if old.response != new.response]
    changed = [(old, new) for old, new in changed if has_text(new.response)]  # a score alone cannot be bought again

    def is_copied(reward: str) -> bool:
        both = [(old.rewards.get(reward), new.rewards.get(reward)) for old, new in changed]
        given = [(old, new) for old, new in both if new is not None]
        is_whole_column = all(
            (reward in new.rewards) == (reward in old.rewards) for old, new in pairs(logged, candidate)
        )
        is_telling = len(given) >= FEWEST_COPIED and len(set(given)) > 1
        return bool(given) and (is_whole_column or is_telling) and all(old == new for old, new in given)

    if not (copied := list(filter(is_copied, candidate.rewards))):
        return candidate
    warning = Code.SUSPECT_SCORES.warning(
        f"every {show_all(copied)} in {candidate.path} equals the log's, though the responses differ, "
        "so it is not used. If these are the candidate's own scores, pass --trust-labels."
    )
    rows = [replace(row, rewards={k: v for k, v in row.rewards.items() if k not in copied}) for row in candidate.rows]
    return replace(candidate, rows=rows, warnings=[*candidate.warnings, warning])


def refuse_turned_metrics(logged: Log, others: list[Log]) -> None:
    """A tool may change a metric's direction from one version to the next."""
    for log, reward in product(others, logged.rewards):
        old, new = (side.lower_is_better.get(plain(reward)) for side in (logged, log))
        if None not in (old, new) and old != new:
            raise InputError(
                f"{show(reward)} is better when {'low' if old else 'high'} in {logged.path}, and when "
                f"{'low' if new else 'high'} in {log.path}. Score both with one version of the tool."
            )
