"""Scores of a text against references, from 0 to 1, for sources that publish none for each response."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

CHRF_ORDER, SARI_ORDER = 6, 4  # the longest n-grams


def token_f1(found: Sequence[str], gold: Sequence[str]) -> float:
    return _count_f1(Counter(found), Counter(gold))


def rouge_l(found: Sequence[str], gold: Sequence[str]) -> float:
    """The F1 of the longest common subsequence, which is found bit-parallel: a zero in `row` is one token of it."""
    places: dict[str, int] = {}
    for place, token in enumerate(gold):
        places[token] = places.get(token, 0) | 1 << place
    row = all_ones = (1 << len(gold)) - 1
    for token in found:
        matches = row & places.get(token, 0)
        row = ((row + matches) | (row - matches)) & all_ones
    return 2 * (len(gold) - row.bit_count()) / max(len(found) + len(gold), 1)


def chrf(found: str, gold: str) -> float:
    """chrF2 of one sentence: the F2 of its n-grams of characters, without spaces."""
    found, gold = "".join(found.split()), "".join(gold.split())
    precisions, recalls = [], []
    for n in range(1, min(CHRF_ORDER, len(found), len(gold)) + 1):
        ours, theirs = _ngrams(found, n), _ngrams(gold, n)
        shared = (ours & theirs).total()
        precisions.append(shared / ours.total())
        recalls.append(shared / theirs.total())
    if not any(precisions):
        return 0.0
    precision, recall = fmean(precisions), fmean(recalls)
    return 5 * precision * recall / (4 * precision + recall)


def sari(original: str, simplified: str, references: Sequence[str]) -> float:
    """SARI of one sentence: the mean F1 of the n-grams that were added, kept and deleted."""
    texts = [tuple(re.findall(r"\w+|[^\w\s]", text.lower())) for text in (original, simplified, *references)]
    scores = []
    for n in range(1, SARI_ORDER + 1):
        before, after, *golds = (_ngrams(text, n) for text in texts)
        gold = sum(golds[1:], golds[0])
        # The references' counts are summed, so the other texts count once for each reference.
        before, after = (Counter([*counts.elements()] * len(golds)) for counts in (before, after))
        scores.append(_count_f1(Counter(after.keys() - before.keys()), Counter(gold.keys() - before.keys())))
        scores.append(_count_f1(before & after, before & gold))
        scores.append(_count_f1(before - after, before - gold))
    return fmean(scores)


def _ngrams(tokens: str | tuple[str, ...], n: int) -> Counter[object]:
    return Counter(tokens[start : start + n] for start in range(len(tokens) - n + 1))


def _count_f1(found: Counter[object], gold: Counter[object]) -> float:
    return 2 * (found & gold).total() / max(found.total() + gold.total(), 1)
