"""Whether the scored responses give any support for a prediction about the candidate.

Each check measures one way in which the candidate may be unlike every scored system. The thresholds are set so that
real systems of the training pools seldom pass them; `benchmarks/candidates.py` measures both kinds of error.
"""

import numpy as np
from numpy.typing import NDArray

from .answers import ANSWER_KINDS
from .batching import Features
from .faults import FAULTS, ROW_FAULTS, is_cut_copy, row_faults
from .grid import CANDIDATE, LOG, Grid
from .likeness import LIKENESS, directions, overlap
from .observation import Floats
from .texts import SETS, SURFACE, Records

# A candidate with one of these is never called better without labels. The others only widen its interval.
SIGNS_OF_DAMAGE = (
    "broken_responses",
    "unrelated_responses",
    "scrambled_words",
    "echoed_prompts",
    "stock_text",
    "other_answers",
)
DOUBTS = (*SIGNS_OF_DAMAGE, "unusual_length", "other_language", "less_relevant")

FEWEST_PROMPTS = 16  # for the checks that rest on a mean over prompts
BROKEN_SHARE = 0.1  # of the responses, beyond that of the log
UNRELATED = 0.1  # responses are unrelated if their mean alignment with scored ones to the same prompt is under this
RELEVANT = 0.15  # they are relevant if their mean alignment with the prompts is over this
LESS_RELEVANT = 0.55  # they are less relevant if that is under this share of every scored system's
SCRAMBLED = 0.4  # they are scrambled if `_word_order` is under this
FEWEST_SHARED_PAIRS = 25  # of words, to judge their order
ECHO, ECHO_SHARE = 0.97, 0.5  # a copy's likeness to its prompt; the share of such beyond that of any scored system
STOCK_PAIRS = 6  # pairs of words that make a stock text
STOCK_SHARE, STOCK_RARE = 0.95, 0.6  # it is in this share of the candidate's responses, and under this of any other's
CONTAINS = 0.95  # the share of a scored response's pairs of words in one that holds it whole
COMPARED_SHARE = 0.5  # of the top-scored responses must state a number, beside a candidate that does too
CONTRADICTED_SHARE = 0.9  # of those numbers differ from the candidate's
LENGTH_FACTOR = 20
SCRIPT_CHANGE = 0.6  # in `non_ascii`, which runs from 0 to 2

_PAIRS = SETS.index("pairs")


def find_doubts(grid: Grid, features: Features) -> Floats:
    """For each of `DOUBTS`: 0 where it does not apply, and else the figure that its warning quotes."""
    scored = [system for system in range(grid.rewards.shape[1]) if grid.scored[:, system].any()]
    surface = grid.field("surface")

    def nearest_change(name: str) -> float:
        """The candidate's typical change in a surface measure, from the scored system that is most like it."""
        changes = surface[:, [CANDIDATE], SURFACE.index(name)] - surface[..., SURFACE.index(name)]
        return min((float(np.median(changes[grid.present[:, system], system])) for system in scored), key=abs)

    length_factor = np.exp(nearest_change("characters"))
    found = {
        "broken_responses": max(fault_shares(grid.responses[LOG], grid.responses[CANDIDATE], grid.weights).values()),
        "unusual_length": length_factor * (not 1 / LENGTH_FACTOR < length_factor < LENGTH_FACTOR),
        "other_language": abs(nearest_change("non_ascii")) > SCRIPT_CHANGE,
    }
    if len(np.unique(grid.cases)) >= FEWEST_PROMPTS:
        relevance = _relevance(grid)
        least_relevance = relevance[scored].min()
        unrelated = (
            np.nanmean(_beside_neighbours(features, "alignment")) < UNRELATED and relevance[CANDIDATE] < RELEVANT
        )
        less_relevant = least_relevance > RELEVANT and relevance[CANDIDATE] < LESS_RELEVANT * least_relevance
        found |= {
            "unrelated_responses": unrelated,
            "less_relevant": less_relevant,
            "scrambled_words": not unrelated and _word_order(grid, features["neighbours"][:, 0]) < SCRAMBLED,
            "echoed_prompts": _echo_share(grid, scored),
            "other_answers": _contradicted_share(grid),
            "stock_text": _adds_stock_text(grid, scored, features),
        }
    return np.array([found.get(name, 0) for name in DOUBTS], float)


def fault_shares(logged: Records, target: Records, weights: Floats) -> dict[str, float]:
    """The share of the candidate's responses with each fault, or 0 where the log has nearly as many."""
    in_log, in_target = (np.average(row_faults(side), 0, weights) for side in (logged, target))
    cut_short = np.average(is_cut_copy(logged, target) & ~row_faults(target).any(1), weights=weights)
    shares = zip(FAULTS[: len(ROW_FAULTS) + 1], [*in_target, cut_short], [*in_log, 0], strict=True)
    return {fault: float(share * (share - usual >= BROKEN_SHARE)) for fault, share, usual in shares}


def _by_system(grid: Grid, cells: NDArray[np.number] | NDArray[np.bool_]) -> Floats:
    """[S]: each system's mean of `cells` [n, S]."""
    weights = grid.weights[:, None] * grid.present
    return (weights * cells).sum(0) / np.maximum(weights.sum(0), 1e-9)


def _beside_neighbours(features: Features, name: str) -> Floats:
    """[n, M]: one measure of the candidate's likeness to the scored responses; NaN past the last of them."""
    return np.where(features["neighbours"] >= 0, features["likeness"][:, CANDIDATE, :, LIKENESS.index(name)], np.nan)


def _relevance(grid: Grid) -> Floats:
    """[S]: how closely each system's responses follow their prompts. Near 0 for unrelated texts."""
    embeddings, asked = grid.field("embedding"), grid.prompts["embedding"]
    usual = (embeddings * grid.present[..., None]).sum(0) / np.maximum(grid.present.sum(0), 1)[:, None]
    alignment = np.einsum("nsd,nd->ns", directions(embeddings, usual), directions(asked, asked.mean(0)))
    return _by_system(grid, alignment)


def _word_order(grid: Grid, first_scored: NDArray[np.int64]) -> float:
    """1 where the candidate shares word pairs with scored responses only forwards; 0 where as often backwards."""
    rows, candidate = np.flatnonzero(first_scored >= 0), grid.responses[CANDIDATE]
    theirs = np.stack([records["sets"][:, _PAIRS] for records in grid.responses], 1)[rows, first_scored[rows]]
    forwards, backwards = (
        overlap(pairs[rows], theirs).shared.sum()
        for pairs in (candidate["sets"][:, _PAIRS], candidate["reversed_pairs"])
    )
    return (forwards - backwards) / (forwards + backwards) if forwards + backwards >= FEWEST_SHARED_PAIRS else 1.0


def _echo_share(grid: Grid, scored: list[int]) -> float:
    asked = grid.prompts["characters"]
    echoes = np.stack([overlap(records["characters"], asked).dice > ECHO for records in grid.responses], 1)
    shares = _by_system(grid, echoes & (grid.prompts["surface"][:, [SURFACE.index("empty")]] == 0))
    return float(shares[CANDIDATE] * (shares[CANDIDATE] - shares[scored].max() >= ECHO_SHARE))


def _contradicted_share(grid: Grid) -> float:
    """Under pass and fail: how often the candidate states another number than a response that passed, if mostly."""
    if len(np.unique(grid.rewards[grid.scored])) > 2:
        return 0.0
    stated, numbers = (grid.field("answers")[..., ANSWER_KINDS.index(kind)] for kind in ("stated", "number"))
    passed, states_number = grid.rewards == np.nanmax(grid.rewards), (stated != 0) & (numbers != 0)
    compared = passed & states_number & states_number[:, [CANDIDATE]]
    if compared.sum() < max(COMPARED_SHARE * passed.sum(), FEWEST_PROMPTS):
        return 0.0
    share = float((numbers != numbers[:, [CANDIDATE]])[compared].mean())
    return share * (share >= CONTRADICTED_SHARE)


def _adds_stock_text(grid: Grid, scored: list[int], features: Features) -> bool:
    """Whether the responses are scored ones with one text added to them all, which no scored system writes."""

    def frequencies(system: int) -> Floats:
        pairs = np.ascontiguousarray(grid.responses[system]["sets"][grid.present[:, system], _PAIRS])
        return np.unpackbits(pairs.view(np.uint8), axis=1).mean(0)

    contains_one = np.nan_to_num(_beside_neighbours(features, "pairs_recall")).max(1) > CONTAINS
    if contains_one[features["neighbours"][:, 0] >= 0].mean() < 0.5:
        return False
    elsewhere = np.max([frequencies(system) for system in scored], axis=0)
    return bool(((frequencies(CANDIDATE) >= STOCK_SHARE) & (elsewhere < STOCK_RARE)).sum() >= STOCK_PAIRS)
