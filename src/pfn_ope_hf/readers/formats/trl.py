"""TRL: prompt-completion data sets with a `label`, and the completions that GRPO logs."""

from collections.abc import Iterator

from ..columns import RANKED_NAMES
from ..records import JsonObject, Record

_NOT_REWARDS = ("step", "advantage", "prompt", "completion", "judge_score", *RANKED_NAMES["id"])


def recognises(fields: JsonObject) -> bool:
    return {"prompt", "completion"} <= fields.keys() and (
        "advantage" in fields or isinstance(fields.get("label"), bool)
    )


def convert(records: list[Record]) -> Iterator[Record]:
    for record in records:
        scores: tuple[str, ...] = ()
        if "advantage" in record.fields:  # GRPO: a column for each reward function, whose scores training raises
            # A tool that saves JSON again may write 1.0 as 1.
            numbers = (name for name, value in record.fields.items() if type(value) in (int, float))
            scores = tuple(name for name in numbers if name not in _NOT_REWARDS)
        yield Record(record.place, record.fields, scores, lower_is_better=tuple((name, False) for name in scores))
