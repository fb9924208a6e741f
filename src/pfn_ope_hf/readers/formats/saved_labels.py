"""The labels file of `pfn-ope decide`, as a scored log."""

from collections.abc import Iterator

from ..records import RECHECK, JsonObject, Record


def recognises(fields: JsonObject) -> bool:
    return {"labels_version", "label_id"} <= fields.keys()


def convert(records: list[Record]) -> Iterator[Record]:
    for record in records:
        yield Record(record.place, record.fields, failure=RECHECK if record.fields.get("recheck") else "")
