"""What raters are asked to do."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...storage.labels import PREFERENCE


class RatingTask(NamedTuple):
    instructions: str  # the user's own; may be empty
    ranges: Mapping[str, tuple[float, float] | None]  # of each required reward
    pairwise: bool

    def is_preference(self, reward: str) -> bool:
        return self.pairwise and reward == PREFERENCE

    def in_words(self, rewards: Sequence[str]) -> str:
        """For a sheet's rows."""
        return "\n".join(filter(None, [self.instructions, *map(self._scale, rewards)]))

    def _scale(self, reward: str) -> str:
        if self.is_preference(reward):
            return f"{reward}: write A if response_a is better, B if response_b is, or else tie or skip."
        ends = self.ranges[reward]
        return f"{reward}: write a number from {ends[0]:g} to {ends[1]:g}, or skip." if ends else ""
