"""How two texts of one row relate. Generation 1's features are made of these.

`share` is each row's share of the total weight. A precision is the share of a text's words that the other has too, and
a recall the share of the other's words that it has.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..modeling.table import Floats, Records
from ..modeling.texts import SET_BITS, SETS, SURFACE, surface_columns
from .answers import ANSWER_KINDS

Columns = dict[str, NDArray[Any]]  # from a feature's name to its value on each row

RELEVANCE_SCALE = 3  # brings shares to the scale of the surface measures
SMOOTHING = 0.1  # added to the size of an intersection, so that two empty sets give no 0 / 0
LEAST_SIZES = 1e-4  # added to a product of squared lengths, so that constant embeddings have an alignment of 0
CUT_LOG_RATIO = 0.15  # a cut copy is at least this much shorter, as a log of the ratio: about 14%
FEWEST_CUT_WORDS = 4
_LENGTH, _STATED, _NUMBER = SURFACE.index("characters"), ANSWER_KINDS.index("stated"), ANSWER_KINDS.index("number")
_WORDS, _PAIRS, _NAMES = range(len(SETS))


def relevance(responses: Records, prompts: Records, share: Floats) -> Columns:
    """How closely each response follows its prompt. All are 0 where the prompt is empty."""
    shared, in_response, in_prompt = _overlap(responses["sets"], prompts["sets"])
    precision, recall = shared / (in_response + 1), shared / (in_prompt + 1)
    log_length_ratio = responses["surface"][:, _LENGTH] - prompts["surface"][:, _LENGTH]
    columns = {
        "prompt_alignment": alignment(responses, prompts, share),
        "prompt_words_precision": precision[:, _WORDS],
        "prompt_pairs_precision": precision[:, _PAIRS],
        "prompt_words_recall": recall[:, _WORDS],
        "prompt_pairs_recall": recall[:, _PAIRS],
        "prompt_length": np.exp(-2 * np.abs(log_length_ratio)),  # the shorter over the longer, squared
    }
    has_prompt = prompts["surface"][:, _LENGTH] > 0
    return {name: RELEVANCE_SCALE * column.astype(float) * has_prompt for name, column in columns.items()}


def similarity(logged: Records, target: Records, prompts: Records, share: Floats) -> Columns:
    """How like the logged response the target's is. Each is at most 1. "New" words are those that the prompt lacks."""
    shared, in_logged, in_target = _overlap(logged["sets"], target["sets"])
    dice = (2 * shared + SMOOTHING) / (in_logged + in_target + SMOOTHING)
    new = ~prompts["sets"]
    new_shared, new_in_logged, new_in_target = _overlap(logged["sets"] & new, target["sets"] & new)
    recall = (new_shared + SMOOTHING) / (new_in_logged + 2 * SMOOTHING)
    precision = (new_shared + SMOOTHING) / (new_in_target + 2 * SMOOTHING)
    same = (logged["answers"] == target["answers"]) & (logged["answers"] != 0)  # 0 stands for no answer
    both_state = (logged["answers"][:, _STATED] != 0) & (target["answers"][:, _STATED] != 0)
    return {
        "meaning": np.einsum("ij,ij->i", logged["embedding"], target["embedding"]),
        "alignment": alignment(logged, target, share),
        "words_dice": dice[:, _WORDS],
        "pairs_dice": dice[:, _PAIRS],
        "new_words_recall": recall[:, _WORDS],
        "new_pairs_recall": recall[:, _PAIRS],
        "new_names_recall": recall[:, _NAMES],
        "new_words_precision": precision[:, _WORDS],
        "new_names_precision": precision[:, _NAMES],
        "answers_differ": both_state & ~same[:, _STATED],
        "answers_agree": np.where(both_state, same[:, _STATED], same[:, _NUMBER]),
        **{f"same_{kind}": same[:, place] for place, kind in enumerate(ANSWER_KINDS)},
    }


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


def alignment(first: Records, second: Records, share: Floats) -> Floats:
    """The cosine of two embeddings, once each side's mean, its style and language, is removed. Near 0 if unrelated."""
    one, other = (side["embedding"] - share.astype(np.float32) @ side["embedding"] for side in (first, second))
    squared_lengths = np.einsum("ij,ij->i", one, one) * np.einsum("ij,ij->i", other, other)
    return np.einsum("ij,ij->i", one, other) / np.sqrt(squared_lengths + LEAST_SIZES)


def _overlap(first: NDArray[np.uint64], second: NDArray[np.uint64]) -> tuple[Floats, Floats, Floats]:
    """The sizes of the intersection and of each hashed set, corrected for collisions (Whang et al. 1990)."""
    bits = np.bitwise_count(np.stack([first, second, first | second])).sum(-1, dtype=np.int32)
    one, other, union = -SET_BITS * np.log1p(-bits / (SET_BITS + 1))
    return np.clip(one + other - union, 0, np.minimum(one, other)), one, other
