"""What a command's options say of the rewards, the intervals and the gate."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from ..readers.columns import plain
from ..result.verdicts import Gate


@dataclass(frozen=True)
class StudySettings:
    level: float = 0.9
    reward_range: tuple[float, float] | None = None
    lower_is_better: bool = False
    gate: Gate | None = None
    scope: str = "population"
    count_failed_calls: bool = False
    random_subset: bool = False  # a prompt that a candidate's file lacks is no failed call
    # What differs for single rewards, by their plain names.
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    minimised: Collection[str] = ()
    margins: Mapping[str, float] = field(default_factory=dict)

    def of(self, reward: str) -> "StudySettings":
        name = plain(reward)
        return replace(
            self,
            reward_range=self.ranges.get(name, self.reward_range),
            lower_is_better=self.lower_is_better or name in self.minimised,
            gate=self.gate and replace(self.gate, margin=self.margins.get(name, self.gate.margin)),
        )

    @property
    def sign(self) -> float:
        return -1.0 if self.lower_is_better else 1.0

    @property
    def signed_range(self) -> tuple[float, float] | None:
        """The range of the reward as the model takes it."""
        if self.reward_range and self.lower_is_better:
            return -self.reward_range[1], -self.reward_range[0]
        return self.reward_range
