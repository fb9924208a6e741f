"""Finds the past systems that would mislead: those that repeat another, and those scored on another scale."""

from dataclasses import replace

import numpy as np

from ..modeling.table import Floats
from ..warning_codes import Code
from .table import BASELINE, Reward, Table

FEWEST_REWARDS = 8  # of each side, to tell a scale
SIZE_FACTOR = 4.0  # between the largest rewards of two scales, such as 0 to 1 and 1 to 5
SHARE_BEYOND = 0.25  # of one side's rewards lie beyond all of the other's; fewer are outliers, not a scale
SHARE_AT_TOP = 0.1  # a largest reward that is this common is taken for the top of its scale
TOP_FACTOR = 1.9  # between the tops of two scales, such as 5 and 10


def without_misleading_history(table: Table, name: str) -> Reward:
    """Keeping a bad past system can give a wrong verdict, so one in doubt loses its scores."""
    reward = table.rewards[name]
    scores, warnings = reward.scores.copy(), list(reward.warnings)

    def content(column: int) -> tuple[tuple[int, str | None, float], ...]:
        rows = np.flatnonzero(~np.isnan(scores[:, column])).tolist()
        responses = map(table.systems[column].responses.__getitem__, rows)
        return tuple(zip(rows, responses, scores[rows, column].tolist(), strict=True))

    def span(column: int) -> str:
        return f"{np.nanmin(scores[:, column]):zg} to {np.nanmax(scores[:, column]):zg}"

    seen = {content(BASELINE): "the log"} if table.history(name) else {}
    for past in table.history(name):
        if (own := content(past)) in seen:
            reason = f"is a copy of {seen[own]}, and is counted once."
        elif _on_another_scale(scores[:, past], scores[:, BASELINE], range_is_stated=bool(reward.range)):
            reason = (
                f"has rewards from {span(past)} and the log from {span(BASELINE)}, so it is left out. Convert it to "
                "the log's scale or, if one scorer gave both, state the reward's range."
            )
        else:
            seen[own] = repr(table.systems[past].name)
            continue
        warnings.append(Code.HISTORY_LEFT_OUT.warning(f"the past system {table.systems[past].name!r} {reason}"))
        scores[:, past] = np.nan
    return replace(reward, scores=scores, warnings=warnings)


def _on_another_scale(past: Floats, logged: Floats, range_is_stated: bool) -> bool:
    """Inside a stated range, a past system may dwarf the log: the log is then a weak system."""
    past, logged = (side[~np.isnan(side)] for side in (past, logged))
    if min(len(past), len(logged)) < FEWEST_REWARDS:
        return False
    if len(np.unique(past)) == len(np.unique(logged)) == 2:  # pass and fail, with steps of other sizes
        return not np.allclose(np.unique(past), np.unique(logged), atol=0) and np.ptp(past) != np.ptp(logged)
    return _dwarfs(np.abs(logged), np.abs(past)) or (not range_is_stated and _dwarfs(np.abs(past), np.abs(logged)))


def _dwarfs(large: Floats, small: Floats) -> bool:
    if np.ptp(small) == 0 or np.mean(large > small.max()) < SHARE_BEYOND:
        return False
    both_have_tops = all(np.mean(side == side.max()) >= SHARE_AT_TOP for side in (large, small))
    return bool(large.max() >= (TOP_FACTOR if both_have_tops else SIZE_FACTOR) * small.max())
