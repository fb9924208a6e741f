"""How alike the responses to one prompt are, and how closely each follows the prompt. No reward is read.

Shapes: n prompts, S systems, M neighbours of each response.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .answers import ANSWER_KINDS
from .table import Records
from .texts import SETS, SURFACE

Bits = NDArray[np.uint64]
Measures = dict[str, NDArray[Any]]

LIKENESS = (
    "meaning", "alignment", "characters_precision", "characters_recall", "pairs_precision", "pairs_recall",
    *(f"new_{kind}_{measure}" for kind in SETS for measure in ("precision", "recall")),
    "opening", "ending", "shape", "word_order", "same_answer",
    *(f"same_{kind}" for kind in ANSWER_KINDS if kind != "unit"),
)  # fmt: skip
RELEVANCE = (
    "prompt_alignment",
    *(f"prompt_{kind}_{measure}" for kind in (*SETS, "characters") for measure in ("precision", "recall")),
    "prompt_length", "echo",
)  # fmt: skip
RARITY = tuple(f"lone_{kind}_{measure}" for kind in ("words", "pairs", "characters") for measure in ("share", "count"))
SMOOTHING = 0.1  # added to the size of an intersection
LEAST_SQUARED_LENGTH = 0.01  # keeps the direction of a nearly usual embedding short
ECHO_SHARPNESS = 8  # the power that leaves only near copies of a prompt with an `echo` well above 0
ORDER_PSEUDO_PAIRS = 2  # keeps `word_order` near 0 where two texts share hardly any pair of words


class Style(NamedTuple):
    """What a system's responses have in common, whatever the prompt."""

    embedding: NDArray[np.float32]  # [S, dimensions]: their mean
    sets: Bits  # [S, SETS, bits]: the words, pairs and names that most of them hold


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
    own_bits, other_bits, shared_bits = _count(own), _count(other), _count(own & other)
    first, second, union = (
        -size * np.log1p(-bits / (size + 1)) for bits in (own_bits, other_bits, own_bits + other_bits - shared_bits)
    )
    return Overlap(np.minimum(np.maximum(first + second - union, 0), np.minimum(first, second)), first, second)


def directions(embeddings: NDArray[np.float32], usual: NDArray[np.float32]) -> NDArray[np.float32]:
    """Unit vectors of what is left once the `usual` embedding, a system's style and language, is removed."""
    centred = embeddings - usual
    return centred / np.sqrt(np.einsum("...d,...d->...", centred, centred) + LEAST_SQUARED_LENGTH)[..., None]


class Beside(NamedTuple):
    """Compares each cell [n, S, ...] with the cells of its row that lie in `columns` [n, M]."""

    columns: NDArray[np.int64]

    def theirs(self, cells: NDArray[Any]) -> NDArray[Any]:
        return cells[np.arange(len(cells))[:, None], self.columns]

    def overlap(self, bits: Bits) -> Overlap:
        return overlap(bits[:, :, None], self.theirs(bits)[:, None])

    def cosines(self, vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        return vectors @ self.theirs(vectors).swapaxes(1, 2)


def likeness(prompts: Records, responses: Records, neighbours: NDArray[np.int64], style: Style) -> NDArray[np.float32]:
    """[n, S, M, LIKENESS], from -1 to 1: each of `responses` [n, S] beside the columns `neighbours` [n, M]."""
    beside = Beside(neighbours)
    pairs = responses["sets"][:, :, SETS.index("pairs")]
    new = responses["sets"] & ~prompts["sets"][:, None] & ~style.sets  # neither asked nor always said
    overlaps = {"characters": beside.overlap(responses["characters"]), "pairs": beside.overlap(pairs)}
    overlaps |= {f"new_{kind}": beside.overlap(new[:, :, place]) for place, kind in enumerate(SETS)}
    shares = {name: beside.overlap(responses[name]).dice for name in ("opening", "ending", "shape")}
    for name, sizes in overlaps.items():
        shares |= {f"{name}_precision": sizes.precision, f"{name}_recall": sizes.recall}
    shares["meaning"] = beside.cosines(responses["embedding"])
    shares["alignment"] = beside.cosines(directions(responses["embedding"], style.embedding))

    # Fluent texts share pairs of words far more often than the same pairs read backwards. Shuffled words do not.
    forwards = overlaps["pairs"].shared
    backwards = overlap(responses["reversed_pairs"][:, :, None], beside.theirs(pairs)[:, None]).shared
    shares["word_order"] = (forwards - backwards) / (forwards + backwards + ORDER_PSEUDO_PAIRS)

    found = {name: 2 * share - 1 for name, share in shares.items()}
    found |= same_answers(responses["answers"][:, :, None], beside.theirs(responses["answers"])[:, None])
    return np.moveaxis(np.stack([found[name] for name in LIKENESS], dtype=np.float32), 0, -1)


def same_answers(own: NDArray[np.uint32], other: NDArray[np.uint32]) -> Measures:
    """For each kind of answer: 1 where two agree, -1 where they differ, and 0 where either text has none."""
    same = {}
    for place, kind in enumerate(ANSWER_KINDS):
        first, second = own[..., place], other[..., place]
        same[kind] = (2 * (first == second).astype(np.int8) - 1) * ((first != 0) & (second != 0))
    units_differ = same.pop("unit") < 0  # 5 km is not 5 mg, though either may be 5
    for kind in ("stated", "number"):
        same[kind] = np.where(units_differ, np.int8(-1), same[kind])
    same["answer"] = np.where(same["stated"] != 0, same["stated"], same["number"])
    return {f"same_{kind}": agreement for kind, agreement in same.items()}


def relevance(prompts: Records, responses: Records, style: Style, usual_prompt: NDArray[np.float32]) -> Measures:
    """[n, S] for each of `RELEVANCE`, at most 1. All are 0 where the prompt's text is missing."""
    asked, length = directions(prompts["embedding"], usual_prompt), SURFACE.index("characters")
    found = {"prompt_alignment": np.einsum("nsd,nd->ns", directions(responses["embedding"], style.embedding), asked)}
    overlaps = {kind: overlap(responses["sets"][:, :, i], prompts["sets"][:, None, i]) for i, kind in enumerate(SETS)}
    overlaps["characters"] = overlap(responses["characters"], prompts["characters"][:, None])
    for name, sizes in overlaps.items():
        found |= {f"prompt_{name}_precision": sizes.precision, f"prompt_{name}_recall": sizes.recall}
    log_length_ratio = responses["surface"][..., length] - prompts["surface"][:, None, length]
    found["prompt_length"] = np.exp(-2 * np.abs(log_length_ratio))  # the shorter over the longer, squared
    found["echo"] = overlaps["characters"].dice ** ECHO_SHARPNESS
    return {name: found[name] * (prompts["surface"][:, None, length] > 0) for name in RELEVANCE}


def rarity(responses: Records, present: NDArray[np.bool_]) -> Measures:
    """[n, S] for each of `RARITY`: how much of a response no other one to its prompt holds, such as a mistake."""
    sets = {kind: responses["sets"][:, :, SETS.index(kind)] for kind in ("words", "pairs")}
    found: Measures = {}
    for kind, every in (sets | {"characters": responses["characters"]}).items():
        bits = every * present[..., None]
        seen_twice = np.bitwise_or.reduce(np.bitwise_or.accumulate(bits, 1)[:, :-1] & bits[:, 1:], 1, keepdims=True)
        lone = _count(bits & ~seen_twice)
        found |= {f"lone_{kind}_share": np.sqrt(lone / (_count(bits) + 1)), f"lone_{kind}_count": np.log1p(lone) / 5}
    return found


def _count(bits: Bits) -> NDArray[np.float32]:
    counts = np.bitwise_count(bits).reshape(-1, bits.shape[-1]).astype(np.float32)
    return (counts @ np.ones(bits.shape[-1], np.float32)).reshape(bits.shape[:-1])  # many times faster than `sum`
