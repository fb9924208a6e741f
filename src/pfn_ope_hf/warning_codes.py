"""Every warning's code. A warning is the text `code: explanation`, and docs/usage.md says what to do about each."""

from collections.abc import Iterable
from enum import StrEnum, auto


class Code(StrEnum):
    # The responses.
    LOOKS_BROKEN = auto()
    UNLIKE_HISTORY = auto()
    TRUNCATED_TEXTS = auto()
    FAILED_CALLS = auto()
    # The scores.
    CONSTANT_REWARDS = auto()
    MISSING_REWARDS = auto()
    SUSPECT_SCORES = auto()
    LABELS_NOT_RANDOM = auto()
    SCORER_CHANGED = auto()
    SCORER_FAILED = auto()
    NOISY_SCORER = auto()
    # The files.
    CHECK_READING = auto()
    ROWS_LEFT_OUT = auto()
    UNMATCHED_PROMPTS = auto()
    HISTORY_LEFT_OUT = auto()
    PROJECT_INCOMPLETE = auto()
    # The evidence.
    FEW_ROWS = auto()
    TOO_FEW_LABELS = auto()
    BEST_OF_MANY = auto()
    ALLOWED_FOR = auto()

    def warning(self, explanation: str) -> str:
        return f"{self}: {explanation}"

    def is_among(self, warnings: Iterable[str]) -> bool:
        return any(warning.startswith(self.warning("")) for warning in warnings)
