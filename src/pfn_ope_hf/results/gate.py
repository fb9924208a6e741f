"""The gate of `estimate`. It passes what `decide --margin` would ship on the same labels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..warning_codes import Code
from .decision import Check
from .estimate import Estimate
from .verdicts import WORSE

PASSED, FAILED, UNDECIDED = "passed", "failed", "undecided"
UNSOUND_LABELS = (Code.LABELS_NOT_RANDOM, Code.SCORER_CHANGED)  # `decide` draws its own labels, and rechecks the log


class GateCheck(NamedTuple):
    candidate: str
    reward: str
    segment: str | None
    outcome: str
    predicted: bool
    lacks_labels: bool  # enough of them, at random and by the log's own scorer


@dataclass(frozen=True)
class Gate:
    """Fails a candidate that is worse than the log by more than the margin."""

    margin: float = 0.0
    fail_if_unsure: bool = True
    margins: Mapping[str, float] = field(default_factory=dict)  # by reward, where it has its own

    def margin_of(self, reward: str) -> float:
        return self.margins.get(reward, self.margin)

    def passes(self, check: GateCheck) -> bool:
        return check.outcome == PASSED or (check.outcome == UNDECIDED and not self.fail_if_unsure)

    def checks(
        self, reward: str, sign: float, estimates: Mapping[str, Estimate], checks: Sequence[Check]
    ) -> Iterator[GateCheck]:
        """A prediction can fail a candidate, and never pass one."""
        for name, estimate in estimates.items():
            is_sound = not (estimate.predicted or any(code.is_among(estimate.warnings) for code in UNSOUND_LABELS))
            lacks_labels = not is_sound or Code.TOO_FEW_LABELS.is_among(estimate.warnings)
            if estimate.predicted:
                is_worse = max(sign * end for end in estimate.difference_interval) < -self.margin_of(reward)
                yield GateCheck(name, reward, None, FAILED if is_worse else UNDECIDED, True, True)
                continue
            for check in (check for check in checks if check.candidate == name):
                outcome = FAILED if check.verdict == WORSE else PASSED if check.passed and is_sound else UNDECIDED
                yield GateCheck(name, reward, check.segment, outcome, False, lacks_labels)
