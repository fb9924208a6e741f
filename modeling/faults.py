"""Responses that are plainly broken.

These are found by rule. Left to infer them from length and likeness, the network takes any unfamiliar style, such as
a terse right answer, for a broken one.
"""

import numpy as np
from numpy.typing import NDArray

from .answers import ANSWER_KINDS
from .comparisons import alignment
from .observation import Observation
from .texts import SETS, Records, surface_columns

ROW_FAULTS = ("empty", "refusing", "looping")  # seen in a response by itself
FAULTS = (*ROW_FAULTS, "cut short", "off topic")


def find_faults(o: Observation) -> NDArray[np.bool_]:
    """[2, n, FAULTS], for the logged responses and then the target's. The last two are found in the target only."""
    found = np.stack([row_faults(o.logged), row_faults(o.target)])
    open_to_more = ~found.any(2) & np.array([[False], [True]])
    return np.dstack([found, open_to_more & is_cut_copy(o.logged, o.target), open_to_more & _is_off_topic(o)])


def row_faults(records: Records) -> NDArray[np.bool_]:
    column = surface_columns(records)
    refusing = (column["refusal"] > 0) & (column["characters"] < np.log(250))
    looping = column["repeated_pairs"] > np.clip(0.4 + 0.27 * column["words"], 1.3, 2.5)  # long texts do repeat
    return np.column_stack([column["empty"] > 0, refusing, looping])


def is_cut_copy(logged_records: Records, target_records: Records) -> NDArray[np.bool_]:
    """Whether the target starts as the logged response does, adds nothing to it, and stops in mid-sentence."""
    logged, target = (surface_columns(side) for side in (logged_records, target_records))
    stops = (target["unfinished"] > logged["unfinished"]) & (target["characters"] < logged["characters"] - 0.15)
    first_word, pairs = ANSWER_KINDS.index("first_word"), SETS.index("pairs")
    same_start = logged_records["answers"][:, first_word] == target_records["answers"][:, first_word]
    added = np.bitwise_count(target_records["sets"][:, pairs] & ~logged_records["sets"][:, pairs]).sum(1)
    return stops & same_start & (added <= 1) & (target["words"] > np.log1p(3.5))


def _is_off_topic(o: Observation) -> bool:
    """Whether the target's responses follow neither the prompts nor the logged responses, though those do."""
    share = o.share
    chance = 0.07 + 0.5 / np.sqrt(len(np.unique(o.groups)))
    if share @ alignment(o.logged, o.target, share) > chance:
        return False
    logged, target = (share @ alignment(side, o.prompts, share) for side in (o.logged, o.target))
    if not o.prompts["surface"][:, 0].any():  # no prompt text: long answers to one prompt would have been alike
        return bool(np.median(o.logged["surface"][:, 0]) > np.log(200))
    return bool(logged > chance and target < logged / 3)
