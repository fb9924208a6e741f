"""Which promotions hold. Each names the one that it followed, so no clock decides between two git branches."""

import math
from collections import defaultdict
from collections.abc import Sequence

from .journal import Event


def holding(promotions: Sequence[Event]) -> list[Event]:
    """From the earliest on. Where several follow the same one, the line with the largest measured gain holds.

    A promotion that no decision backs is the user's own word, and outweighs any gain.
    """
    followers: dict[str, list[Event]] = defaultdict(list)
    for previous, event in zip([{"id": ""}, *promotions], promotions, strict=False):
        followers[event.get("after", previous["id"])].append(event)  # those of release 0.3 follow the clock
    gains: dict[str, tuple[float, str]] = {}  # of the best line that starts at an event, and its name for a tie
    for event in reversed(promotions):
        later = max((gains[one["id"]] for one in followers[event["id"]] if one["id"] in gains), default=(0.0, ""))
        gains[event["id"]] = event.get("gain", math.inf) + later[0], event["system"]
    line: list[Event] = []
    while choices := followers[line[-1]["id"] if line else ""]:
        line.append(max(choices, key=lambda event: gains[event["id"]]))
    return line
