"""The ways in which a scorer and the known scores cannot be compared, each in the words that the user gets."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..results.decision import Label
from ..table.cases import is_note
from ..table.direction import doubt_of_a_cost
from ..table.identity import LOG_NAME
from .known_rewards import KnownRewards
from .recheck import RecheckResult


def scorer_fault(known: KnownRewards, labels: Sequence[Label], failures: Sequence[str], is_down: bool) -> str:
    """Empty if there is none."""
    name, of_the_log = known.reward, known.finding(LOG_NAME)
    if of_the_log is RecheckResult.UNRELATED:
        return (
            f"the scorer does not give the log's rewards, or anything like them ({known.example(LOG_NAME)}). "
            "Mend it, or check the reward's column and direction. For a new scorer, give the log its scores"
        )
    by_system = defaultdict(list)
    for label in (label for label in labels if name in label.rewards):
        by_system[label.system].append(label.rewards[name])
    if (of_the_log is RecheckResult.NOT_SCORED and not failures) or (not by_system and _would_borrow_a_cost(known)):
        return (
            f"the scorer gives no {name!r}, and some responses lack it. Give every system's file that column, or have "
            "the scorer return it"
        )
    fails_on_saved_labels = known.saved and known.saved.finding is RecheckResult.NOT_SCORED
    if failures and ((is_down and known.is_open) or of_the_log is RecheckResult.NOT_SCORED or fails_on_saved_labels):
        return (
            f"the scorer keeps failing on responses whose reward is known (first: {failures[0]}). Mend it or, if it "
            "cannot score those, pass --no-recheck (in Python, recheck=False)"
        )
    reward = known.table.rewards[name]
    return (
        doubt_of_a_cost(name, by_system.values()) if reward.lower_is_better and not reward.is_direction_stated else ""
    )


def _would_borrow_a_cost(known: KnownRewards) -> bool:
    """A cost is a call's, so an identical response shares it only where rechecks show that the scorer gives it."""
    table, reward = known.table, known.table.rewards[known.reward]
    if known.is_rechecked or not (reward.lower_is_better and is_note(known.reward)):
        return False
    lacking = (column for column in table.candidates if np.isnan(reward.scores[:, column]).all())
    return any((table.is_unchanged(column) == table.answered(column)).all() for column in lacking)
