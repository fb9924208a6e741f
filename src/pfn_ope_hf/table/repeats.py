"""How several responses to one prompt line up with another system's."""

import math
from collections.abc import Collection

_MAX_REPEATS = 16  # of one row, to weigh the responses to a prompt exactly alike


def repeats_to_weigh_alike(counts: Collection[int]) -> int:
    """The rows over which so many responses of each system all weigh the same, unless that takes too many."""
    exact, most = math.lcm(*counts), max(counts)
    return exact if exact <= _MAX_REPEATS * most else most
