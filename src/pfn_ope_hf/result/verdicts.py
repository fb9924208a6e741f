"""What an estimate means for a release. Here higher is always better."""

import math
from dataclasses import dataclass

import numpy as np

from ..stats.error_bars import at_levels
from .estimate import Estimate

BETTER, NO_WORSE, WORSE, UNSURE = "better", "no worse", "worse", "cannot tell"
GOOD_ENOUGH = (BETTER, NO_WORSE)
_OUT_OF_REACH = 100  # times the present number of prompts


def verdict(estimate: Estimate) -> str:
    found = verdict_on(*estimate.difference_interval)
    return UNSURE if found == BETTER and estimate.seems_damaged else found


def verdict_on(low: float, high: float, margin: float = 0.0) -> str:
    """From the ends of the difference's interval. With a margin, "worse" and "no worse" are by more than that."""
    if low > 0:
        return BETTER
    if high < -margin:
        return WORSE
    return NO_WORSE if margin and low >= -margin else UNSURE


def what_would_settle(estimate: Estimate) -> str:
    """For an interval that holds 0: what would narrow it enough, if the difference is as large as it now looks."""
    if verdict(estimate) != UNSURE:
        return "No label shows this: confirm it with `pfn-ope decide`." * estimate.predicted
    if estimate.seems_damaged:
        return "Its responses seem damaged, so only labels can show it to be better: see `pfn-ope decide`."
    low, high = estimate.difference_interval
    width = 2 * abs(estimate.difference)
    if width * math.sqrt(_OUT_OF_REACH) <= high - low or width == 0:
        return "Nothing points either way. Give the largest loss that you can bear to `pfn-ope decide --margin`."
    labels = estimate.labels_needed(width)
    if labels is not None:
        more = max(labels - estimate.n_labelled, 1)
        return f"Labelling about {more:,} more of its responses may settle it: see `pfn-ope decide`."
    if estimate.n_labelled < estimate.n:
        return f"Labelling all {estimate.n:,} prompts may not settle it: it takes more prompts as well as labels."
    return f"About {math.ceil(estimate.n * ((high - low) / width) ** 2):,} labelled prompts in all may settle it."


@dataclass(frozen=True)
class Gate:
    """Fails a candidate that is worse than the log by more than `margin`. Only sound labels pass one.

    It keeps its level over all that it checks, by Bonferroni's rule: any one of `checks` can fail it by chance, and any
    one of `candidates` can pass by chance. To pass, a candidate must pass each of its own checks, which needs no rule.
    """

    margin: float = 0.0
    fail_if_unsure: bool = True
    checks: int = 1
    candidates: int = 1

    def is_unsure(self, estimate: Estimate) -> bool:
        low, high = self._ends(estimate)
        return -self.margin <= high and (low < -self.margin or not estimate.rests_on_sound_labels)

    def passes(self, estimate: Estimate) -> bool:
        if self.is_unsure(estimate):
            return not self.fail_if_unsure
        return self._ends(estimate)[0] >= -self.margin

    def _ends(self, estimate: Estimate) -> tuple[float, float]:
        tail, errors = (1 - estimate.level) / 2, estimate.difference_quantiles - estimate.difference
        low, high = estimate.difference + at_levels(errors, np.array([tail / self.candidates, 1 - tail / self.checks]))
        own_low, own_high = estimate.difference_interval
        return (own_low if self.candidates == 1 else float(low)), (own_high if self.checks == 1 else float(high))
