"""What a command's options say of the rewards, the intervals and the gate."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..readers.columns import plain
from ..readers.study import Study
from ..result.verdicts import Gate
from ..table.direction import is_lower_better


@dataclass(frozen=True)
class StudySettings:
    level: float = 0.9
    reward_range: tuple[float, float] | None = None
    gate: Gate | None = None
    scope: str = "population"
    count_failed_calls: bool = False
    random_subset: bool = False  # a prompt that a candidate's file lacks is no failed call
    # What differs for single rewards, by their plain names.
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    margins: Mapping[str, float] = field(default_factory=dict)
    stated_directions: Mapping[str, bool] = field(default_factory=dict)  # whether lower is better
    # `of` sets these two.
    lower_is_better: bool = False
    is_direction_stated: bool = True

    def of(self, study: Study, reward: str) -> "StudySettings":
        """Those of one reward. It is refused if its direction is in doubt."""
        name = plain(reward)
        stated = self.stated_directions.get(name, study.lower_is_better.get(name))
        return replace(
            self,
            reward_range=self.range_of(reward),
            gate=self.gate and replace(self.gate, margin=self.margins.get(name, self.gate.margin)),
            lower_is_better=is_lower_better(reward, stated, study.known_rewards(reward)),
            is_direction_stated=stated is not None,
        )

    def range_of(self, reward: str) -> tuple[float, float] | None:
        return self.ranges.get(plain(reward), self.reward_range)

    @property
    def sign(self) -> float:
        return -1.0 if self.lower_is_better else 1.0

    @property
    def signed_range(self) -> tuple[float, float] | None:
        """The range of the reward as the model takes it."""
        if self.reward_range and self.lower_is_better:
            return -self.reward_range[1], -self.reward_range[0]
        return self.reward_range
