"""How well raters agree."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ..amounts import counted
from ..storage.lines import Line
from ..table.identity import first_id


@dataclass(frozen=True)
class Agreement:
    """On the items that two or more named raters have rated."""

    reward: str
    items: int
    same: float  # the share of the pairs of ratings that are equal
    mean_gap: float  # between two ratings of one item
    alpha: float | None  # Krippendorff's, for an interval scale: 1 is perfect, 0 is chance. None if all are equal.

    def __str__(self) -> str:
        alpha = "" if self.alpha is None else f"; Krippendorff's alpha is {self.alpha:.2f}"
        return (
            f"On {counted(self.items, 'item')} with a second rater, {self.same:.0%} of the ratings of "
            f"{self.reward} were the same, and they differed by {self.mean_gap:.2g} on average{alpha}."
        )


def agreement_of(lines: Iterable[Line], reward: str) -> Agreement | None:
    """From the lines of a labels file. A rater's last rating of an item counts."""
    by_item: dict[str, dict[str, float]] = defaultdict(dict)
    for line in lines:
        for rating in line.get("ratings") or [line]:
            if rating.get("rater") and isinstance(rating.get(reward), int | float):
                by_item[first_id(line["label_id"])][rating["rater"]] = rating[reward]
    if not (items := [list(own.values()) for own in by_item.values() if len(own) > 1]):
        return None
    gaps, ratings = np.abs([a - b for own in items for a, b in combinations(own, 2)]), np.concatenate(items)
    within = sum(len(own) * np.var(own, ddof=1) for own in items) / len(ratings)
    alpha = float(1 - within / ratings.var(ddof=1)) if np.ptp(ratings) else None
    return Agreement(reward, len(items), float(np.mean(gaps == 0)), float(gaps.mean()), alpha)
