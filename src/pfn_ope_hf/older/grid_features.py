"""The features of a grid's texts. They read which cells are scored, and never a reward's value."""

import numpy as np
from numpy.typing import NDArray

from ..modeling.features import FAULTS, Features, find_faults
from ..modeling.likeness import Beside, Measures, directions, overlap
from ..modeling.table import Records
from ..modeling.texts import SETS, SURFACE
from .answers import ANSWER_KINDS
from .grid import Grid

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
TRAITS = (*SURFACE, *RELEVANCE)  # what is measured of a single response
FLAGS = (*FAULTS, "echo")  # the traits that mean the same in every domain
MEANING_DIMENSIONS = 32  # the leading ones of the embedding
MAX_NEIGHBOURS = 16  # scored responses to its prompt that a response is compared with, which keeps time linear
RELEVANCE_SCALE = 3  # brings shares to the scale of the surface measures
ECHO_SHARPNESS = 8  # the power that leaves only near copies of a prompt with an `echo` well above 0
ORDER_PSEUDO_PAIRS = 2  # keeps `word_order` near 0 where two texts share hardly any pair of words
PAIRS_AT_ONCE = 8192  # keeps the intersections of their sets in the processor's cache


def text_features(grid: Grid) -> Features:
    n, systems = grid.rewards.shape
    neighbours = _neighbours(grid.scored)
    cell_weights = (grid.weights[:, None] * grid.present).astype(np.float32)
    usual = np.einsum("ns,nsd->sd", cell_weights / (cell_weights.sum(0) + 1e-9), grid.responses["embedding"])
    usual_prompt = np.average(grid.prompts["embedding"], axis=0, weights=grid.weights.astype(np.float32))

    alike = np.empty((n, systems, neighbours.shape[1], len(LIKENESS)), np.float32)
    follows = np.empty((n, systems, len(RELEVANCE)), np.float32)
    step = max(PAIRS_AT_ONCE // (systems * neighbours.shape[1]), 1)
    for rows in (slice(start, start + step) for start in range(0, n, step)):
        alike[rows] = _likeness(grid.prompts[rows], grid.responses[rows], neighbours[rows], usual)
        follows[rows] = np.dstack(
            list(_relevance(grid.prompts[rows], grid.responses[rows], usual, usual_prompt).values())
        )

    scored_share = (cell_weights * grid.scored / (cell_weights * grid.scored).sum()).ravel()

    def standardised(cells: NDArray[np.float32], least_deviation: float) -> tuple[NDArray[np.float32], ...]:
        """Centred on the scored cells; and that again in their standard deviations, with outliers clipped."""
        centred = cells - scored_share @ cells.reshape(n * systems, -1)
        variance = scored_share @ centred.reshape(n * systems, -1) ** 2
        return centred, np.clip(centred / np.sqrt(variance + least_deviation**2), -4, 4)

    traits, standard_traits = standardised(np.dstack([grid.responses["surface"], RELEVANCE_SCALE * follows]), 0.1)
    meaning = np.zeros((n, systems, MEANING_DIMENSIONS), np.float32)  # a narrower encoder leaves the rest at 0
    meaning[..., : usual.shape[1]] = grid.responses["embedding"][..., :MEANING_DIMENSIONS]
    return {
        "likeness": alike,
        "neighbours": neighbours,
        "traits": np.arcsinh(traits),  # centred, on their own scales
        "standard_traits": standard_traits,  # as z-scores
        "meaning": standardised(meaning, 0.001)[1],
        "flags": np.dstack([find_faults(grid.responses), follows[..., RELEVANCE.index("echo")]]).astype(np.float32),
        "cell_weights": cell_weights,
    }


def _neighbours(scored: NDArray[np.bool_]) -> NDArray[np.int64]:
    """[n, M]: each row's scored columns, then -1. Past `MAX_NEIGHBOURS` the log stays, and the others take turns."""
    n, systems = scored.shape
    turn = (np.arange(systems) + MAX_NEIGHBOURS * np.arange(n)[:, None]) % systems
    turn[:, 0] = -1
    count = int(np.clip(scored.sum(1).max(), 1, MAX_NEIGHBOURS))
    columns = np.where(scored, turn, systems).argsort(1)[:, :count]
    return np.where(np.take_along_axis(scored, columns, 1), columns, -1)


def _likeness(
    prompts: Records, responses: Records, neighbours: NDArray[np.int64], usual: NDArray[np.float32]
) -> NDArray[np.float32]:
    """[n, S, M, LIKENESS], each at most 1: every response beside each of the M `neighbours` of its row."""
    beside = Beside(neighbours)
    embeddings, sets = responses["embedding"], responses["sets"]
    found: Measures = {
        "meaning": beside.cosines(embeddings),
        "alignment": beside.cosines(directions(embeddings, usual)),
    }

    pairs = sets[:, :, SETS.index("pairs")]
    new = sets & ~prompts["sets"][:, None]  # what a response adds to its prompt
    overlaps = {"characters": beside.overlap(responses["characters"]), "pairs": beside.overlap(pairs)}
    overlaps |= {f"new_{kind}": beside.overlap(new[:, :, place]) for place, kind in enumerate(SETS)}
    for name, sizes in overlaps.items():
        found |= {f"{name}_precision": sizes.precision, f"{name}_recall": sizes.recall}
    found |= {name: beside.overlap(responses[name]).dice for name in ("opening", "ending", "shape")}

    # Fluent texts share pairs of words far more often than the same pairs read backwards. Shuffled words do not.
    forwards = overlaps["pairs"].shared
    backwards = overlap(responses["reversed_pairs"][:, :, None], beside.theirs(pairs)[:, None]).shared
    found["word_order"] = (forwards - backwards) / (forwards + backwards + ORDER_PSEUDO_PAIRS)

    answers = responses["answers"]
    own, other = answers[:, :, None], beside.theirs(answers)[:, None]
    same = {kind: (own[..., i] == other[..., i]) & (own[..., i] != 0) for i, kind in enumerate(ANSWER_KINDS)}
    stated = ANSWER_KINDS.index("stated")
    both_state = (own[..., stated] != 0) & (other[..., stated] != 0)
    found["answers_differ"] = both_state & ~same["stated"]
    found["answers_agree"] = np.where(both_state, same["stated"], same["number"])
    found |= {f"same_{kind}": agrees for kind, agrees in same.items()}
    return np.stack([found[name] for name in LIKENESS], -1, dtype=np.float32)


def _relevance(
    prompts: Records, responses: Records, usual: NDArray[np.float32], usual_prompt: NDArray[np.float32]
) -> Measures:
    """[n, S] for each of `RELEVANCE`, at most 1. All are 0 where the prompt's text is missing."""
    sets, length = responses["sets"], SURFACE.index("characters")
    asked = directions(prompts["embedding"], usual_prompt)
    found = {"prompt_alignment": np.einsum("nsd,nd->ns", directions(responses["embedding"], usual), asked)}
    overlaps = {kind: overlap(sets[:, :, i], prompts["sets"][:, None, i]) for i, kind in enumerate(SETS[:2])}
    overlaps["characters"] = overlap(responses["characters"], prompts["characters"][:, None])
    for name, sizes in overlaps.items():
        found |= {f"prompt_{name}_precision": sizes.precision, f"prompt_{name}_recall": sizes.recall}
    log_length_ratio = responses["surface"][..., length] - prompts["surface"][:, None, length]
    found["prompt_length"] = np.exp(-2 * np.abs(log_length_ratio))  # the shorter over the longer, squared
    found["echo"] = overlaps["characters"].dice ** ECHO_SHARPNESS
    return {name: found[name] * (prompts["surface"][:, None, length] > 0) for name in RELEVANCE}
