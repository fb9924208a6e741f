"""Each candidate's comparisons with the baseline, counted."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from ..results.decision import Check, Preferences
from ..storage.labels import PREFERENCE, TIE
from .candidate import CANDIDATE
from .progress import Progress
from .sequential_test import SequentialTest


def win_rates_of(
    test: SequentialTest, checks: Mapping[str, Sequence[Check]], progress: Progress
) -> dict[str, Preferences]:
    reward, found = test.question.rewards.index(PREFERENCE), {}
    for candidate in test.candidates:
        check, is_apart = checks[candidate.name][reward], candidate.is_scored_apart[reward]
        results = np.where(candidate.failed < 1, candidate.rewards(reward)[:, CANDIDATE], 0)[is_apart]
        first_won = [
            (label.rewards[PREFERENCE] > TIE) != progress.was_shown_second[label.cell.id]
            for label in progress.labels
            if label.system == candidate.name and label.rewards.get(PREFERENCE, TIE) != TIE and not label.is_recheck
        ]
        low, rate, high = np.clip(TIE + np.array([*(check.interval or (-1, 1)), check.difference or 0]), 0, 1)[
            [0, 2, 1]
        ]
        found[candidate.name] = Preferences(
            win_rate=float(rate),
            interval=(float(low), float(high)),
            wins=int((results > TIE).sum()),
            ties=int((results == TIE).sum()),
            losses=int((results < TIE).sum()),
            identical=int((~is_apart).sum()),
            first_chosen=fmean(first_won) if first_won else None,
        )
    return found
