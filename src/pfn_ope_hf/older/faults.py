"""Responses that are plainly broken.

These are found by rule. Left to infer them from length and likeness, the network takes any unfamiliar style, such as
a terse right answer, for a broken one.
"""

import numpy as np
from numpy.typing import NDArray

from .answers import ANSWER_KINDS
from .observation import Observation
from .pair_likeness import alignment
from .texts import SETS, Records, surface_columns

ROW_FAULTS = ("empty", "refusing", "looping")  # seen in a response by itself
FAULTS = (*ROW_FAULTS, "cut short", "off topic")

# Release 0.1's checkpoints were trained with these thresholds, so they may not change.
SHORT_REFUSAL_BYTES = 250  # a longer response that starts with an apology often goes on to answer
# A response loops if its `repeated_pairs`, which runs from 0 to 3, passes a limit that grows with the log of its words.
LOOP_BASE, LOOP_GROWTH, LOOP_LIMITS = 0.4, 0.27, (1.3, 2.5)
CUT_LOG_RATIO = 0.15  # a cut copy is at least this much shorter, as a log of the ratio: about 14%
FEWEST_CUT_WORDS = 4
CHANCE_ALIGNMENT, CHANCE_NOISE = 0.07, 0.5  # unrelated texts may reach the first, plus the second / sqrt(prompts)
OFF_TOPIC_FACTOR = 3  # by which the log must follow its prompts more closely than the target does
LONG_ANSWER_BYTES = 200  # two responses of this length to one prompt would be alike


def find_faults(o: Observation) -> NDArray[np.bool_]:
    """[2, n, FAULTS], for the logged responses and then the target's. The last two are found in the target only."""
    found = np.stack([row_faults(o.logged), row_faults(o.target)])
    is_sound_target = ~found.any(2) & np.array([[False], [True]])
    return np.dstack([found, is_sound_target & is_cut_copy(o.logged, o.target), is_sound_target & _is_off_topic(o)])


def row_faults(records: Records) -> NDArray[np.bool_]:
    """[n, ROW_FAULTS]. The surface measures `characters` and `words` are logarithms."""
    column = surface_columns(records)
    refusing = (column["refusal"] > 0) & (column["characters"] < np.log(SHORT_REFUSAL_BYTES))
    looping = column["repeated_pairs"] > np.clip(LOOP_BASE + LOOP_GROWTH * column["words"], *LOOP_LIMITS)
    return np.column_stack([column["empty"] > 0, refusing, looping])


def is_cut_copy(logged_records: Records, target_records: Records) -> NDArray[np.bool_]:
    """Whether the target starts as the logged response does, adds nothing to it, and stops in mid-sentence."""
    logged, target = (surface_columns(side) for side in (logged_records, target_records))
    is_shorter = target["characters"] < logged["characters"] - CUT_LOG_RATIO
    stops = is_shorter & (target["unfinished"] > logged["unfinished"])
    first_word, pairs = ANSWER_KINDS.index("first_word"), SETS.index("pairs")
    same_start = logged_records["answers"][:, first_word] == target_records["answers"][:, first_word]
    new_pairs = np.bitwise_count(target_records["sets"][:, pairs] & ~logged_records["sets"][:, pairs]).sum(1)
    adds_nothing = new_pairs <= 1  # a word that is cut in two makes one
    return stops & same_start & adds_nothing & (target["words"] > np.log1p(FEWEST_CUT_WORDS - 0.5))


def _is_off_topic(o: Observation) -> bool:
    """Whether the target's responses follow neither the prompts nor the logged responses, though those do."""
    share = o.share
    by_chance = CHANCE_ALIGNMENT + CHANCE_NOISE / np.sqrt(len(np.unique(o.groups)))
    if share @ alignment(o.logged, o.target, share) > by_chance:
        return False
    if not surface_columns(o.prompts)["characters"].any():  # the prompts' text was withheld
        return bool(np.median(surface_columns(o.logged)["characters"]) > np.log(LONG_ANSWER_BYTES))
    logged, target = (share @ alignment(side, o.prompts, share) for side in (o.logged, o.target))
    return bool(logged > by_chance and target < logged / OFF_TOPIC_FACTOR)
