"""Ways in which a candidate may be unlike every scored system. They give warnings, and change no figure.

The thresholds are set so that real systems of the training pools seldom pass them; `benchmarks/candidates.py` measures
both kinds of error.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..modeling.answers import ANSWER_KINDS
from ..modeling.features import FAULTS, find_faults
from ..modeling.likeness import directions, overlap, same_answers
from ..modeling.table import CANDIDATE, LOG, Floats, Records, Table, take
from ..modeling.texts import SETS, SURFACE, surface_columns

# A candidate with one of these is not called better without labels.
SIGNS_OF_DAMAGE = (
    "broken_responses",
    "unrelated_responses",
    "scrambled_words",
    "echoed_prompts",
    "stock_text",
    "other_answers",
)
MILD_DOUBTS = ("unusual_length", "other_language", "less_relevant")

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
CUT_LOG_RATIO, FEWEST_CUT_WORDS = 0.15, 4  # a cut copy is about 14% shorter or more, and has this many words
MOST_ROWS, MOST_SYSTEMS = 2000, 12  # that are read, the log among the systems
SCRIPT_CHANGE = 0.6  # in `non_ascii`, which runs from 0 to 2

_PAIRS = SETS.index("pairs")


def find_doubts(table: Table, candidate: int = CANDIDATE) -> dict[str, float]:
    """Those that apply, each with the figure that its warning quotes. No candidate may have a reward."""
    beside = _Beside(table, candidate)
    length_factor = np.exp(beside.nearest_change("characters"))
    found = {
        "broken_responses": max(fault_shares(table, candidate).values()),
        "unusual_length": length_factor * (not 1 / LENGTH_FACTOR < length_factor < LENGTH_FACTOR),
        "other_language": abs(beside.nearest_change("non_ascii")) > SCRIPT_CHANGE,
    }
    if len(np.unique(table.cases[:, LOG])) >= FEWEST_PROMPTS:
        own, least = beside.relevance()
        unrelated = beside.alignment() < UNRELATED and own < RELEVANT
        found |= {
            "unrelated_responses": unrelated,
            "less_relevant": not unrelated and least > RELEVANT and own < LESS_RELEVANT * least,
            "scrambled_words": not unrelated and beside.word_order() < SCRAMBLED,
            "echoed_prompts": beside.echo_share(),
            "other_answers": beside.contradicted_share(),
            "stock_text": beside.adds_stock_text(),
        }
    return {name: float(found[name]) for name in (*SIGNS_OF_DAMAGE, *MILD_DOUBTS) if found.get(name)}


def fault_shares(table: Table, candidate: int) -> dict[str, float]:
    """The share of the candidate's responses with each fault, or 0 where the log has nearly as many."""
    logged, target = table.response_records(LOG), table.response_records(candidate)
    in_log, in_target = (table.share @ find_faults(side) for side in (logged, target))
    cut_short = table.share @ (_is_cut_copy(logged, target) & ~find_faults(target).any(1))
    shares = zip((*FAULTS, "cut short"), [*in_target, cut_short], [*in_log, 0], strict=True)
    return {fault: float(share * (share - usual >= BROKEN_SHARE)) for fault, share, usual in shares}


def _is_cut_copy(logged_records: Records, target_records: Records) -> NDArray[np.bool_]:
    """Whether the target starts as the logged response does, adds nothing to it, and stops in mid-sentence."""
    logged, target = (surface_columns(side) for side in (logged_records, target_records))
    is_shorter = target["characters"] < logged["characters"] - CUT_LOG_RATIO
    stops = is_shorter & (target["unfinished"] > logged["unfinished"])
    first_word = ANSWER_KINDS.index("first_word")
    same_start = logged_records["answers"][:, first_word] == target_records["answers"][:, first_word]
    new_pairs = np.bitwise_count(target_records["sets"][:, _PAIRS] & ~logged_records["sets"][:, _PAIRS]).sum(1)
    adds_nothing = new_pairs <= 1  # a word that is cut in two makes one
    return stops & same_start & adds_nothing & (target["words"] > np.log1p(FEWEST_CUT_WORDS - 0.5))


class _Beside:
    """A candidate's responses [n, 1] beside the scored systems' [n, S]."""

    def __init__(self, table: Table, candidate: int) -> None:
        rows = slice(MOST_ROWS)
        systems = np.flatnonzero(table.scored[rows].any(0))[:MOST_SYSTEMS]
        self.prompts = take(table.records, table.prompts[rows])[:, None]
        self.own = take(table.records, table.responses[rows, [candidate]])
        self.theirs = take(table.records, table.responses[rows, systems])
        self.present, self.rewards = table.present[rows, systems], table.rewards[rows, systems]
        self.share = table.weights[rows] / table.weights[rows].sum()

    def by_system(self, cells: NDArray[np.number] | NDArray[np.bool_]) -> Floats:
        """[S]: each scored system's mean of `cells` [n, S]."""
        return self.share @ (cells * self.present) / (self.share @ self.present)

    def nearest_change(self, name: str) -> float:
        """The candidate's typical change in a surface measure, from the scored system that is most like it."""
        changes = (self.own["surface"] - self.theirs["surface"])[..., SURFACE.index(name)]
        return float(min(np.nanmedian(np.where(self.present, changes, np.nan), 0), key=abs))

    @cached_property
    def directions(self) -> list[NDArray[np.float32]]:
        """Of the prompts, the candidate's responses and theirs, each without what is usual of its kind."""
        usual = (self.theirs["embedding"] * self.present[..., None]).sum(0) / self.present.sum(0)[:, None]
        ours = [directions(side["embedding"], side["embedding"].mean(0)) for side in (self.prompts, self.own)]
        return [*ours, directions(self.theirs["embedding"], usual)]

    def relevance(self) -> tuple[float, float]:
        """How closely the candidate's responses follow their prompts, and the least of any scored system."""
        asked, own, theirs = self.directions
        return float(self.share @ (asked * own).sum((1, 2))), float(self.by_system((asked * theirs).sum(2)).min())

    def alignment(self) -> float:
        _, own, theirs = self.directions
        return float((own * theirs).sum(2)[self.present].mean())

    def word_order(self) -> float:
        """1 where the candidate shares word pairs with the log only forwards; 0 where as often backwards."""
        forwards, backwards = (
            overlap(pairs, self.theirs["sets"][:, :1, _PAIRS]).shared.sum()
            for pairs in (self.own["sets"][:, :, _PAIRS], self.own["reversed_pairs"])
        )
        return (forwards - backwards) / (forwards + backwards) if forwards + backwards >= FEWEST_SHARED_PAIRS else 1.0

    def echo_share(self) -> float:
        has_text = self.prompts["surface"][..., SURFACE.index("empty")] == 0
        own, theirs = (
            has_text & (overlap(side["characters"], self.prompts["characters"]).dice > ECHO)
            for side in (self.own, self.theirs)
        )
        share = float(self.share @ own[:, 0])
        return share * (share - self.by_system(theirs).max() >= ECHO_SHARE)

    def contradicted_share(self) -> float:
        """Under pass and fail: how often the candidate states another number than a response that passed, if mostly."""
        if len(np.unique(self.rewards[~np.isnan(self.rewards)])) > 2:
            return 0.0
        same = same_answers(self.own["answers"], self.theirs["answers"])
        passed = self.rewards == np.nanmax(self.rewards)
        compared = passed & (same["same_stated"] != 0) & (same["same_number"] != 0)
        if compared.sum() < max(COMPARED_SHARE * passed.sum(), FEWEST_PROMPTS):
            return 0.0
        share = float((same["same_number"] < 0)[compared].mean())
        return share * (share >= CONTRADICTED_SHARE)

    def adds_stock_text(self) -> bool:
        """Whether the responses are scored ones with one text added to them all, which no scored system writes."""
        own, theirs = (np.ascontiguousarray(side["sets"][:, :, _PAIRS]) for side in (self.own, self.theirs))
        if ((overlap(own, theirs).recall > CONTAINS) & self.present).any(1).mean() < 0.5:
            return False
        own_bits, their_bits = (np.unpackbits(pairs.view(np.uint8), axis=-1) for pairs in (own, theirs))
        elsewhere = (their_bits.sum(0, where=self.present[..., None]) / self.present.sum(0)[:, None]).max(0)
        return bool(((own_bits[:, 0].mean(0) >= STOCK_SHARE) & (elsewhere < STOCK_RARE)).sum() >= STOCK_PAIRS)
