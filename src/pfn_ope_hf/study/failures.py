"""What is absent from a candidate's files, in the form in which it counts against the candidate."""

import math
from collections.abc import Sequence
from statistics import fmean

from ..readers.absences import Absence
from ..readers.join import Join, Pair
from ..result.failed_calls import FailedCalls, Unscored


def failed_calls(pairs: list[Pair], absent: Sequence[Absence], reward: str, sign: float) -> FailedCalls:
    """`pairs` and `absent` are all of a candidate's, or those of one segment."""
    scores = [[row.rewards[reward] for row in one.logged if reward in row.rewards] for one in absent if one.logged]
    prompts = len({pair.key for pair in pairs}) + len(scores)
    share = sum(one.share for one in absent) / prompts
    logged = tuple(sign * fmean(own) if own else math.nan for own in scores)
    return FailedCalls(share, prompts, logged)


def unscored_labels(join: Join, pairs: list[Pair], reward: str) -> Unscored:
    """The responses that a grader failed on or a rater skipped, among all that a label was sought for."""
    labelled = sum(reward in pair.target.rewards for pair in pairs)
    failed = sum(reward in pair.target.unscored for pair in pairs)
    failed += math.ceil(join.candidate.scorer_failures * len(pairs) / len(join.pairs))
    return Unscored(failed / (failed + labelled), failed + labelled, len(pairs)) if labelled else Unscored()
