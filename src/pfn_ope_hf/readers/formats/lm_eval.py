"""lm-evaluation-harness samples (`--log_samples`). A document has a line for each filter; they become one row."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from ...modeling.errors import InputError
from ...warning_codes import Code
from ..records import Caveat, JsonObject, Record, dig, list_or_empty
from ..text import decoded, to_id

_SHARED_SCORE = Caveat(
    Code.SUSPECT_SCORES,
    "a repeat shares its document's score, which is that of a vote or a pick among the repeats and not its own",
)


def recognises(fields: JsonObject) -> bool:
    return {"doc_id", "resps", "arguments"} <= fields.keys()


def convert(records: list[Record]) -> Iterator[Record]:
    several_filters = len({str(record.fields.get("filter")) for record in records}) > 1
    documents: dict[tuple[str, str], tuple[Record, JsonObject]] = {}
    for record in records:
        sample = _sample(record)
        fields = {"prompt_id": sample.get("doc_id")} | (_generated(sample) or _chosen(sample, record.place))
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


def _sample(record: Record) -> JsonObject:
    """A table holds the nested fields as text."""
    return record.fields | {name: decoded(record.fields.get(name)) for name in ("doc", "arguments", "resps", "metrics")}


def _requests(sample: JsonObject) -> list[tuple[Any, Any]]:
    """Each request's context, and its continuation or settings."""
    if isinstance(requests := sample["arguments"], dict):
        requests = [requests.get(f"gen_args_{number}") for number in range(len(requests))]
        return [(dig(request, "arg_0"), dig(request, "arg_1")) for request in requests]
    return [(dig(request, 0), dig(request, 1)) for request in list_or_empty(requests)]


def _generated(sample: JsonObject) -> JsonObject | None:
    responses = list_or_empty(dig(sample, "resps", 0))
    if not responses or not all(isinstance(response, str) for response in responses):
        return None
    prompt = next((context for context, _ in _requests(sample)), None)
    prompt = dig(prompt, 0) if isinstance(dig(prompt, 0), str) else prompt  # a chat API's: ["<messages as JSON>"]
    return {"prompt": prompt, "response": responses}


def _chosen(sample: JsonObject, place: str) -> JsonObject:
    """The response is the likeliest choice, and then any other that one of the metrics takes for the answer."""
    requests, results = _requests(sample), list_or_empty(sample["resps"])
    if len(requests) < 2 or not all(isinstance(text, str) for request in requests for text in request):
        raise InputError(
            f"{place} holds neither generated text nor choices, as in a task that measures a text's likelihood. "
            "Use the samples of a generate_until or multiple_choice task."
        )
    try:
        likelihoods = [(request, float(dig(result, 0, 0))) for request, result in zip(requests, results, strict=True)]
    except (TypeError, ValueError):
        raise InputError(
            f"{place} lacks a log-likelihood in `resps` for one of its choices. Export it again."
        ) from None
    # For acc_mutual_info, each choice is asked again with no context.
    alone = {text: likelihood for (context, text), likelihood in likelihoods if not context}
    likelihoods = [(request, likelihood) for request, likelihood in likelihoods if request[0]] or likelihoods
    prompt, choices = _question([request for request, _ in likelihoods])
    by_metric: dict[str, list[float]] = defaultdict(list)
    for choice, ((_, text), likelihood) in zip(choices, likelihoods, strict=True):
        by_metric["acc"].append(likelihood)
        by_metric["acc_norm"].append(likelihood / max(len(choice), 1))
        by_metric["acc_bytes"].append(likelihood / max(len(choice.encode(errors="replace")), 1))
        by_metric["acc_mutual_info"].append(likelihood - alone.get(text, 0))
    picks = {metric: choices[values.index(max(values))] for metric, values in by_metric.items()}
    others = [f"{metric}: {pick}" for metric, pick in picks.items() if metric in sample and pick != picks["acc"]]
    return {"prompt": prompt, "choices": choices, "response": ["\n".join([picks["acc"], *others])]}


def _question(requests: list[tuple[str, str]]) -> tuple[str, list[str]]:
    """The prompt and the choices. In a task such as WinoGrande the choices end the contexts, and fill a gap."""
    contexts = [context for context, _ in requests]
    if len(set(contexts)) == 1:
        choices = [text.removeprefix(" ") for _, text in requests]
        return contexts[0] or "\n".join(choices), choices
    words = zip(*(context.split(" ") for context in contexts), strict=False)
    start = "".join(f"{same[0]} " for same in takewhile(lambda column: len(set(column)) == 1, words))
    return f"{start}_{requests[0][1]}", [context.removeprefix(start) for context in contexts]


def _metrics(sample: JsonObject) -> list[str]:
    """Older releases do not list their metrics."""
    numbers = [
        key for key, value in sample.items() if isinstance(value, int | float) and key not in ("doc_id", "target")
    ]
    return list(map(str, list_or_empty(sample.get("metrics")))) or numbers
