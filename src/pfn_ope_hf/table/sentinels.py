"""Values that stand in a column of scores for "the grader failed"."""

import math
from collections.abc import Sequence

NEGATIVE_SENTINELS, POSITIVE_SENTINELS = (-1, -9, -99, -100, -999, -9999), (99, 999, 9999)
MOST_FAILURES = 0.15  # the share of -1 among 0 and 1 above which it is taken for a third grade
FAR_ABOVE = 9  # times every other score


def likely_sentinel(scores: Sequence[float], logged: Sequence[float] = ()) -> float | None:
    """A value such as -1 that is a column's only negative one, or such as 999 that is far above all others.

    Another system's scores are read beside the `logged` ones. A step past those at each end is a wider scale.
    """
    sentinel = _odd_value([*scores, *logged])
    top = max((score for score in logged if not math.isnan(score)), default=math.inf)
    is_wider_scale = sentinel == -1 and 0 in scores and top + 1 in scores
    return sentinel if sentinel in scores and not is_wider_scale else None


def _odd_value(scores: list[float]) -> float | None:
    values = sorted({score for score in scores if not math.isnan(score)})
    if len(values) < 2:
        return None
    if values[-1] in POSITIVE_SENTINELS and 0 < FAR_ABOVE * values[-2] < values[-1]:
        return values[-1]
    lowest, others = values[0], set(values[1:])
    if lowest not in NEGATIVE_SENTINELS or values[1] < 0 or others == {0}:  # the last may be a cost, negated
        return None
    if lowest == -1 and others <= {0, 1}:  # thumbs are often -1 and 1, with 0 for neither
        given = sum(not math.isnan(score) for score in scores)
        return lowest if others == {0, 1} and scores.count(lowest) < MOST_FAILURES * given else None
    return lowest
