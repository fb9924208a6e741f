"""The ways in which generation 2 finds a candidate unlike every scored system. `unsupported.py` acts on them."""

import numpy as np
from numpy.typing import NDArray

from ..modeling.features import Features, find_faults
from ..modeling.likeness import directions, overlap
from ..modeling.table import CANDIDATE, LOG, Floats
from ..modeling.texts import SETS, SURFACE
from .answers import ANSWER_KINDS
from .grid import Grid
from .grid_features import LIKENESS
from .pair_likeness import is_cut_copy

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


def find_doubts(grid: Grid, features: Features) -> dict[str, float]:
    """Those that apply, each with its size."""
    scored = [system for system in range(grid.rewards.shape[1]) if grid.scored[:, system].any()]
    surface = grid.responses["surface"]

    def nearest_change(name: str) -> float:
        """The candidate's typical change in a surface measure, from the scored system that is most like it."""
        changes = surface[:, [CANDIDATE], SURFACE.index(name)] - surface[..., SURFACE.index(name)]
        return min((float(np.median(changes[grid.present[:, system], system])) for system in scored), key=abs)

    length_factor = np.exp(nearest_change("characters"))
    found = {
        "broken_responses": _broken_share(grid),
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
    return {name: float(size) for name, size in found.items() if size}


def _broken_share(grid: Grid) -> float:
    """The largest share of the candidate's responses with one fault, unless the log has nearly as many."""
    logged, target = grid.responses[:, LOG], grid.responses[:, CANDIDATE]
    in_log, in_target = (np.average(find_faults(side), 0, grid.weights) for side in (logged, target))
    cut_short = np.average(is_cut_copy(logged, target) & ~find_faults(target).any(1), weights=grid.weights)
    shares = np.append(in_target, cut_short)
    return float((shares * (shares - np.append(in_log, 0) >= BROKEN_SHARE)).max())


def _by_system(grid: Grid, cells: NDArray[np.number] | NDArray[np.bool_]) -> Floats:
    """[S]: each system's mean of `cells` [n, S]."""
    weights = grid.weights[:, None] * grid.present
    return (weights * cells).sum(0) / np.maximum(weights.sum(0), 1e-9)


def _beside_neighbours(features: Features, name: str) -> Floats:
    """[n, M]: one measure of the candidate's likeness to the scored responses; NaN past the last of them."""
    return np.where(features["neighbours"] >= 0, features["likeness"][:, CANDIDATE, :, LIKENESS.index(name)], np.nan)


def _relevance(grid: Grid) -> Floats:
    """[S]: how closely each system's responses follow their prompts. Near 0 for unrelated texts."""
    embeddings, asked = grid.responses["embedding"], grid.prompts["embedding"]
    usual = (embeddings * grid.present[..., None]).sum(0) / np.maximum(grid.present.sum(0), 1)[:, None]
    alignment = np.einsum("nsd,nd->ns", directions(embeddings, usual), directions(asked, asked.mean(0)))
    return _by_system(grid, alignment)


def _word_order(grid: Grid, first_scored: NDArray[np.int64]) -> float:
    """1 where the candidate shares word pairs with scored responses only forwards; 0 where as often backwards."""
    rows, candidate = np.flatnonzero(first_scored >= 0), grid.responses[:, CANDIDATE]
    theirs = grid.responses["sets"][rows, first_scored[rows], _PAIRS]
    forwards, backwards = (
        overlap(pairs[rows], theirs).shared.sum()
        for pairs in (candidate["sets"][:, _PAIRS], candidate["reversed_pairs"])
    )
    return (forwards - backwards) / (forwards + backwards) if forwards + backwards >= FEWEST_SHARED_PAIRS else 1.0


def _echo_share(grid: Grid, scored: list[int]) -> float:
    echoes = overlap(grid.responses["characters"], grid.prompts["characters"][:, None]).dice > ECHO
    shares = _by_system(grid, echoes & (grid.prompts["surface"][:, [SURFACE.index("empty")]] == 0))
    return float(shares[CANDIDATE] * (shares[CANDIDATE] - shares[scored].max() >= ECHO_SHARE))


def _contradicted_share(grid: Grid) -> float:
    """Under pass and fail: how often the candidate states another number than a response that passed, if mostly."""
    if len(np.unique(grid.rewards[grid.scored])) > 2:
        return 0.0
    stated, numbers = (grid.responses["answers"][..., ANSWER_KINDS.index(kind)] for kind in ("stated", "number"))
    passed, states_number = grid.rewards == np.nanmax(grid.rewards), (stated != 0) & (numbers != 0)
    compared = passed & states_number & states_number[:, [CANDIDATE]]
    if compared.sum() < max(COMPARED_SHARE * passed.sum(), FEWEST_PROMPTS):
        return 0.0
    share = float((numbers != numbers[:, [CANDIDATE]])[compared].mean())
    return share * (share >= CONTRADICTED_SHARE)


def _adds_stock_text(grid: Grid, scored: list[int], features: Features) -> bool:
    """Whether the responses are scored ones with one text added to them all, which no scored system writes."""

    def frequencies(system: int) -> Floats:
        pairs = np.ascontiguousarray(grid.responses["sets"][grid.present[:, system], system, _PAIRS])
        return np.unpackbits(pairs.view(np.uint8), axis=1).mean(0)

    contains_one = np.nan_to_num(_beside_neighbours(features, "pairs_recall")).max(1) > CONTAINS
    if contains_one[features["neighbours"][:, 0] >= 0].mean() < 0.5:
        return False
    elsewhere = np.max([frequencies(system) for system in scored], axis=0)
    return bool(((frequencies(CANDIDATE) >= STOCK_SHARE) & (elsewhere < STOCK_RARE)).sum() >= STOCK_PAIRS)
