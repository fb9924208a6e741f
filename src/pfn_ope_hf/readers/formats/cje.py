"""CJE: `oracle_label` is the reward, and often missing. Any field may sit in `metadata`."""

from collections.abc import Iterator

from ..records import JsonObject, Record, dict_or_empty, dig

_OWN = ("oracle_label", "target_policy", "draw_idx")


def recognises(fields: JsonObject) -> bool:
    return "reward" not in fields and any(
        name in fields or name in dict_or_empty(fields.get("metadata")) for name in _OWN
    )


def convert(records: list[Record]) -> Iterator[Record]:
    for record in records:
        fields = dict(record.fields)
        for name in ("prompt_id", "prompt", "response", "judge_score", *_OWN):
            if fields.get(name) is None and (value := dig(fields, "metadata", name)) is not None:
                fields[name] = value
        yield Record(record.place, fields, scores=("oracle_label",))
