"""Finds the past systems that would mislead: those that repeat another, and those scored on another scale."""

from dataclasses import dataclass

import numpy as np

from ..modeling.table import Floats
from .history import PastRows

FEWEST_REWARDS = 8  # of each side, to tell a scale
SIZE_FACTOR = 4.0  # between the largest rewards of two scales, such as 0 to 1 and 1 to 5
SHARE_BEYOND = 0.25  # of one side's rewards lie beyond all of the other's; fewer are outliers, not a scale
SHARE_AT_TOP = 0.1  # a largest reward that is this common is taken for the top of its scale
TOP_FACTOR = 1.9  # between the tops of two scales, such as 5 and 10


@dataclass(frozen=True)
class Unused:
    """A past system that is left out."""

    system: PastRows
    repeats: str | None = None  # the system that it is a copy of; None if it is on another scale


def screen_history(
    history: list[PastRows], logged: list[str], rewards: Floats, range_is_stated: bool
) -> tuple[list[PastRows], list[Unused]]:
    """The systems to use, and the others. Keeping a bad one can give a wrong verdict, so doubt leaves it out."""
    seen = {_content(logged, rewards): "the log"}
    kept, unused = [], []
    for past in history:
        if (content := _content(past.responses, past.rewards)) in seen:
            unused.append(Unused(past, repeats=seen[content]))
        elif _on_another_scale(past.rewards, rewards, range_is_stated):
            unused.append(Unused(past))
        else:
            seen[content] = repr(past.name)
            kept.append(past)
    return kept, unused


def _content(responses: list[str], rewards: Floats) -> tuple[tuple[int, str, float], ...]:
    return tuple((row, responses[row], rewards[row]) for row in np.flatnonzero(~np.isnan(rewards)).tolist())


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
