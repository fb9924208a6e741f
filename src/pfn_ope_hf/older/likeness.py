"""How alike two responses to one prompt are, and how closely a response follows its prompt. No reward is read."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .answers import ANSWER_KINDS
from .grid import Grid
from .texts import SETS, SURFACE

Bits = NDArray[np.uint64]
Measures = dict[str, NDArray[Any]]

LIKENESS = (
    "meaning", "alignment", "characters_precision", "characters_recall", "pairs_precision", "pairs_recall",
    *(f"new_{kind}_{measure}" for kind in SETS for measure in ("precision", "recall")),
    "opening", "ending", "shape", "word_order", "answers_differ", "answers_agree",
    *(f"same_{kind}" for kind in ANSWER_KINDS),
)  # fmt: skip
RELEVANCE = (
    "prompt_alignment", "prompt_words_precision", "prompt_words_recall", "prompt_pairs_precision",
    "prompt_pairs_recall", "prompt_characters_precision", "prompt_characters_recall", "prompt_length", "echo",
)  # fmt: skip
SMOOTHING = 0.1  # added to the size of an intersection
LEAST_SQUARED_LENGTH = 0.01  # keeps the direction of a nearly usual embedding short
ECHO_SHARPNESS = 8  # the power that leaves only near copies of a prompt with an `echo` well above 0
ORDER_PSEUDO_PAIRS = 2  # keeps `word_order` near 0 where two texts share hardly any pair of words


class Overlap(NamedTuple):
    """Sizes of two sets and of their intersection. Two empty sets count as half alike."""

    shared: NDArray[np.float32]
    own: NDArray[np.float32]
    other: NDArray[np.float32]

    @property
    def precision(self) -> NDArray[np.float32]:
        return (self.shared + SMOOTHING) / (self.own + 2 * SMOOTHING)

    @property
    def recall(self) -> NDArray[np.float32]:
        return (self.shared + SMOOTHING) / (self.other + 2 * SMOOTHING)

    @property
    def dice(self) -> NDArray[np.float32]:
        return (2 * self.shared + SMOOTHING) / (self.own + self.other + 2 * SMOOTHING)


def overlap(own: Bits, other: Bits) -> Overlap:
    """Of hashed sets that broadcast, corrected for collisions by linear counting (Whang et al. 1990)."""
    size = np.float32(64 * own.shape[-1])
    ones = np.ones(own.shape[-1], np.float32)
    own_bits, other_bits, shared_bits = (np.bitwise_count(bits) @ ones for bits in (own, other, own & other))
    first, second, union = (
        -size * np.log1p(-bits / (size + 1)) for bits in (own_bits, other_bits, own_bits + other_bits - shared_bits)
    )
    return Overlap(np.clip(first + second - union, 0, np.minimum(first, second)), first, second)


def directions(embeddings: NDArray[np.float32], usual: NDArray[np.float32]) -> NDArray[np.float32]:
    """Unit vectors of what is left once a system's `usual` embedding, its style and language, is removed."""
    centred = embeddings - usual
    return centred / np.sqrt(np.einsum("...d,...d->...", centred, centred) + LEAST_SQUARED_LENGTH)[..., None]


def likeness(grid: Grid, rows: slice, neighbours: NDArray[np.int64], usual: NDArray[np.float32]) -> NDArray[np.float32]:
    """[rows, S, M, LIKENESS], each at most 1: every response beside each of the M `neighbours` of its row."""

    def of_neighbours(cells: NDArray[Any]) -> NDArray[Any]:
        return cells[np.arange(len(cells))[:, None], neighbours]

    def compare(bits: Bits) -> Overlap:
        return overlap(bits[:, :, None], of_neighbours(bits)[:, None])

    def cosines(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        return vectors @ of_neighbours(vectors).swapaxes(1, 2)

    embeddings, sets = grid.field("embedding", rows), grid.field("sets", rows)
    found: Measures = {"meaning": cosines(embeddings), "alignment": cosines(directions(embeddings, usual))}

    pairs = sets[:, :, SETS.index("pairs")]
    new = sets & ~grid.prompts["sets"][rows, None]  # what a response adds to its prompt
    overlaps = {"characters": compare(grid.field("characters", rows)), "pairs": compare(pairs)}
    overlaps |= {f"new_{kind}": compare(new[:, :, place]) for place, kind in enumerate(SETS)}
    for name, sizes in overlaps.items():
        found |= {f"{name}_precision": sizes.precision, f"{name}_recall": sizes.recall}
    found |= {name: compare(grid.field(name, rows)).dice for name in ("opening", "ending", "shape")}

    # Fluent texts share pairs of words far more often than the same pairs read backwards. Shuffled words do not.
    forwards = overlaps["pairs"].shared
    backwards = overlap(grid.field("reversed_pairs", rows)[:, :, None], of_neighbours(pairs)[:, None]).shared
    found["word_order"] = (forwards - backwards) / (forwards + backwards + ORDER_PSEUDO_PAIRS)

    answers = grid.field("answers", rows)
    own, other = answers[:, :, None], of_neighbours(answers)[:, None]
    same = {kind: (own[..., i] == other[..., i]) & (own[..., i] != 0) for i, kind in enumerate(ANSWER_KINDS)}
    stated = ANSWER_KINDS.index("stated")
    both_state = (own[..., stated] != 0) & (other[..., stated] != 0)
    found["answers_differ"] = both_state & ~same["stated"]
    found["answers_agree"] = np.where(both_state, same["stated"], same["number"])
    found |= {f"same_{kind}": agrees for kind, agrees in same.items()}
    return np.stack([found[name] for name in LIKENESS], -1, dtype=np.float32)


def relevance(grid: Grid, rows: slice, usual: NDArray[np.float32], usual_prompt: NDArray[np.float32]) -> Measures:
    """[rows, S] for each of `RELEVANCE`, at most 1. All are 0 where the prompt's text is missing."""
    prompts, sets, length = grid.prompts[rows], grid.field("sets", rows), SURFACE.index("characters")
    asked = directions(prompts["embedding"], usual_prompt)
    found = {"prompt_alignment": np.einsum("nsd,nd->ns", directions(grid.field("embedding", rows), usual), asked)}
    overlaps = {kind: overlap(sets[:, :, i], prompts["sets"][:, None, i]) for i, kind in enumerate(SETS[:2])}
    overlaps["characters"] = overlap(grid.field("characters", rows), prompts["characters"][:, None])
    for name, sizes in overlaps.items():
        found |= {f"prompt_{name}_precision": sizes.precision, f"prompt_{name}_recall": sizes.recall}
    log_length_ratio = grid.field("surface", rows)[..., length] - prompts["surface"][:, None, length]
    found["prompt_length"] = np.exp(-2 * np.abs(log_length_ratio))  # the shorter over the longer, squared
    found["echo"] = overlaps["characters"].dice ** ECHO_SHARPNESS
    return {name: found[name] * (prompts["surface"][:, None, length] > 0) for name in RELEVANCE}
