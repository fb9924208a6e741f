"""How well the estimator predicted each of the user's scored systems from the others."""

import math
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..table.identity import LOG_NAME


@dataclass(frozen=True)
class PastPrediction:
    """Means over the prompts on which this system and another are scored, in the reward's units."""

    name: str
    true: float
    predicted: float  # with none of this system's rewards
    others: float  # the other systems' mean: what one would guess without reading a response


@dataclass(frozen=True)
class TrackRecord:
    systems: tuple[PastPrediction, ...]

    @property
    def error(self) -> float:
        """The root mean square of the misses."""
        return _root_mean_square([system.predicted - system.true for system in self.systems])

    @property
    def baseline_error(self) -> float:
        """The same, for guessing the other systems' mean."""
        return _root_mean_square([system.others - system.true for system in self.systems])

    def sentence(self) -> str:
        ending = "" if self.error < self.baseline_error else " Here the responses' text adds nothing: rely on labels."
        return (
            f"Predicting each of {len(self.systems)} scored systems from the others, it missed by {self.error:.2g}, "
            f"where their mean missed by {self.baseline_error:.2g} (root mean square).{ending}"
        )

    def negated(self) -> "TrackRecord":
        """For a reward that was negated on its way in. `0 - x`, because `-x` would print a zero as -0."""
        return TrackRecord(
            tuple(PastPrediction(s.name, 0 - s.true, 0 - s.predicted, 0 - s.others) for s in self.systems)
        )

    def to_dict(self) -> dict[str, Any]:
        systems = [asdict(system) for system in self.systems]
        return {"error": self.error, "baseline_error": self.baseline_error, "systems": systems}


def summarise_track_record(entries: NDArray[np.float64], past_names: list[str]) -> TrackRecord | None:
    """From the model's entries for the log and the history. The log comes first, and then the history by name."""
    logged, *past = entries.tolist()
    named = [(LOG_NAME, logged), *sorted(zip(past_names, past, strict=True))]
    systems = tuple(PastPrediction(name, *means) for name, means in named if not np.isnan(means).any())
    return TrackRecord(systems) if systems else None


def _root_mean_square(misses: list[float]) -> float:
    return math.sqrt(fmean(miss**2 for miss in misses))
