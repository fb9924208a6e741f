"""What an estimate means for a release. Here higher is always better."""

import math

from .estimate import Estimate

BETTER, NO_WORSE, WORSE, UNSURE = "better", "no worse", "worse", "cannot tell"
GOOD_ENOUGH = (BETTER, NO_WORSE)
_OUT_OF_REACH = 100  # times the present number of prompts


def verdict(estimate: Estimate) -> str:
    low, high = estimate.difference_interval
    return BETTER if low > 0 and not estimate.seems_damaged else WORSE if high < 0 else UNSURE


def what_would_settle(estimate: Estimate) -> str:
    """For an interval that holds 0: what would narrow it enough, if the difference is as large as it now looks."""
    if verdict(estimate) != UNSURE:
        return "No label shows this: confirm it with `pfn-ope decide`." if estimate.predicted else ""
    if estimate.seems_damaged:
        return "Its responses seem damaged, so only labels can show it to be better: see `pfn-ope decide`."
    low, high = estimate.difference_interval
    width = 2 * abs(estimate.difference)
    if width * math.sqrt(_OUT_OF_REACH) <= high - low or width == 0:
        return "Nothing points either way. Give the largest loss that you can bear to `pfn-ope decide --margin`."
    labels = estimate.labels_needed(width)
    if labels is not None:
        fewest = estimate.label_forecast.fewest_to_ship * (estimate.difference > 0)
        more = max(max(labels, min(fewest, estimate.n)) - estimate.n_labelled, 1)
        return f"Labelling about {more:,} more of its responses may settle it: see `pfn-ope decide`."
    if estimate.n_labelled < estimate.n:
        return f"Labelling all {estimate.n:,} prompts may not settle it: it takes more prompts as well as labels."
    return f"About {math.ceil(estimate.n * ((high - low) / width) ** 2):,} labelled prompts in all may settle it."
