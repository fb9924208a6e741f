"""The events that OpenAI Evals records. A sample has a line for each, and they become one row."""

from collections import defaultdict
from collections.abc import Iterator

from ..records import JsonObject, Record, dict_or_empty, dig
from .common import GRADER_FAILED, inside

_NO_CHOICE = "__invalid__"  # of a model grader, which Evals scores as the lowest choice


def recognises(fields: JsonObject) -> bool:
    return {"sample_id", "type", "data"} <= fields.keys() and isinstance(fields["data"], dict)


def convert(records: list[Record]) -> Iterator[Record]:
    """The lines of the run's settings and of its final report are no sample's."""
    samples = defaultdict(list)
    for record in (record for record in records if recognises(record.fields)):
        samples[inside(record, ""), str(record.fields.get("run_id")), str(record.fields["sample_id"])].append(record)
    return map(_row, samples.values())


def _row(events: list[Record]) -> Record:
    """The first sampling is the model's. A later one is a model grader's."""

    def data(*types: str) -> list[JsonObject]:
        return [dict_or_empty(event.fields["data"]) for event in events if event.fields["type"] in types]

    sampling, matches = next(iter(data("sampling")), {}), data("match")
    results = {name: value for one in data("metrics", "match") for name, value in one.items()}
    sampled = sampling.get("sampled", results.get("sampled"))
    response = dig(sampled, 0) if isinstance(sampled, list) else sampled
    scores: JsonObject = {
        name: value for one in data("metrics") for name, value in one.items() if isinstance(value, int | float)
    }
    if matches:
        scores = {"correct": [one.get("correct") for one in matches]}
    elif results.get("choice") == _NO_CHOICE:
        scores = {"score": GRADER_FAILED}
    fields = {
        "prompt_id": events[0].fields["sample_id"],
        "prompt": sampling.get("prompt", results.get("prompt")),
        "response": response,
        "expected": results.get("expected"),
        "sample_id": events[0].fields["sample_id"],
        "data": results | sampling | scores | {"sampled": response},
    }
    failure = "Evals recorded an error" if data("error") else ""
    return Record(events[0].place, fields | scores, tuple(scores), failure)
