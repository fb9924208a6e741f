"""Joins the scores of several judges, for sources that keep one file for each judge."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

from ..rows import Row


def join_verdicts(verdicts: Iterable[Row]) -> list[Row]:
    """One row for each prompt and system, with the response of its first verdict.

    A verdict on another text is left out, and a judge's repeated scores are averaged.
    """
    grouped: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for verdict in verdicts:
        grouped[verdict.prompt_id, verdict.system].append(verdict)
    return [_join(group) for group in grouped.values()]


def _join(verdicts: list[Row]) -> Row:
    first = verdicts[0]
    scores: dict[str, list[float]] = defaultdict(list)
    for verdict in verdicts:
        for judge, score in verdict.rewards.items():
            if score is not None and verdict.response == first.response:
                scores[judge].append(score)
    return first._replace(rewards={judge: fmean(given) for judge, given in scores.items()})
