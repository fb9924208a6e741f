"""TRL: prompt-completion data sets with a `label`, and the completions that GRPO logs."""

from collections.abc import Iterator

from ..records import JsonObject, Record

_NOT_REWARDS = ("step", "advantage", "prompt", "completion", "prompt_id", "judge_score")


def recognises(fields: JsonObject) -> bool:
    return {"prompt", "completion"} <= fields.keys() and (
        "advantage" in fields or isinstance(fields.get("label"), bool)
    )


def convert(records: list[Record]) -> Iterator[Record]:
    for record in records:
        scores: tuple[str, ...] = ()
        if "advantage" in record.fields:  # GRPO: a column for each reward function, named after it
            scores = tuple(k for k, v in record.fields.items() if isinstance(v, float) and k not in _NOT_REWARDS)
        yield Record(record.place, record.fields, scores)
