"""Judgments in the manner of MT-Bench, where a score of -1 says that the judge gave no rating."""

import math
from collections.abc import Iterator

from ..columns import plain
from ..records import JsonObject, Record, Void
from ..scores import is_number, read_scores
from .common import has, pick

_NO_RATING = Void("-1 is MT-Bench's mark for a judge that gave no rating")


def recognises(fields: JsonObject) -> bool:
    return all(has(fields, name) for name in ("question_id", "turn", "score"))


def convert(records: list[Record]) -> Iterator[Record]:
    cells = ((record.place, pick(record.fields, "score")) for record in records)
    scores = read_scores([(place, value if is_number(str(value)) else None) for place, value in cells], "score")
    is_rating = any(score not in (-1, 0, 1) and not math.isnan(score) for score in scores)  # else -1 is a thumb down
    for record, score in zip(records, scores, strict=True):
        if is_rating and score == -1:
            void = {name: _NO_RATING for name in record.fields if plain(name) == "score"}
            record = Record(record.place, record.fields | void)
        yield record
