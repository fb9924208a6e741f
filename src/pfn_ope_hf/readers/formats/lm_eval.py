"""lm-evaluation-harness samples (`--log_samples`). A document has a line for each filter; they become one row."""

from collections.abc import Iterator

from ...modeling.errors import InputError
from ..records import Caveat, Fields, Record, as_list, dig
from ..text import to_id

_SHARED_SCORE = Caveat(
    "shared_score",
    "are repeats that share their document's score, which is that of a vote or a pick among them and not their own",
)


def recognises(fields: Fields) -> bool:
    return {"doc_id", "resps", "arguments"} <= fields.keys()


def convert(records: list[Record]) -> Iterator[Record]:
    several_filters = len({str(record.fields.get("filter")) for record in records}) > 1
    documents: dict[tuple[str, str], tuple[Record, Fields]] = {}
    for record in records:
        sample = record.fields
        prompt = dig(sample, "arguments", "gen_args_0", "arg_0") or dig(sample, "arguments", 0, 0)
        prompt = dig(prompt, 0) if isinstance(dig(prompt, 0), str) else prompt  # a chat API's: ["<messages as JSON>"]
        responses = as_list(dig(sample, "resps", 0))
        if not responses or not all(isinstance(response, str) for response in responses):
            raise InputError(
                f"{record.place} holds no generated text in `resps`, as in a multiple-choice or log-likelihood task. "
                "Use the samples of a generate_until task."
            )
        fields = {"prompt_id": sample.get("doc_id"), "prompt": prompt, "response": responses}
        row = Record(record.place, fields | {"doc": sample.get("doc"), "target": sample.get("target")})
        _, scores = documents.setdefault((to_id(sample.get("doc_id")), str(sample.get("doc_hash"))), (row, {}))
        for metric in _metrics(sample):
            if isinstance(sample.get(metric), int | float | str):  # corpus metrics such as BLEU store lists instead
                scores[f"{metric},{sample.get('filter')}" if several_filters else metric] = sample[metric]
    for row, scores in documents.values():
        responses = row.fields["response"]
        caveat = _SHARED_SCORE if len(responses) > 1 and scores else None
        for number, response in enumerate(responses, 1):
            place = f"{row.place}, repeat {number}" if number > 1 else row.place
            yield Record(place, scores | row.fields | {"response": response}, tuple(scores), caveat=caveat)


def _metrics(sample: Fields) -> list[str]:
    """Older releases do not list their metrics."""
    numbers = [
        key for key, value in sample.items() if isinstance(value, int | float) and key not in ("doc_id", "target")
    ]
    return list(map(str, as_list(sample.get("metrics")))) or numbers
