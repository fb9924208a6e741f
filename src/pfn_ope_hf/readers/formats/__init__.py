"""Each tool's records under the common names: prompt_id, prompt, response and system.

A format is a module with `recognises(fields)` and `convert(records)`, and a line in `FORMATS`.
"""

from collections.abc import Iterable
from typing import Protocol

from ...modeling.errors import InputError
from ..columns import FileColumns, plain
from ..records import JsonObject, Record
from . import (
    anthropic_batch,
    api_log,
    cje,
    deepeval,
    flat,
    inspect_ai,
    label_studio,
    langfuse,
    lm_eval,
    mlflow,
    mt_bench,
    openai_batch,
    openai_chat,
    openai_evals,
    otel,
    preference,
    promptfoo,
    promptfoo_csv,
    ragas,
    saved_labels,
    tau_bench,
    trl,
)


class Format(Protocol):
    def recognises(self, fields: JsonObject) -> bool: ...

    def convert(self, records: list[Record]) -> Iterable[Record]: ...


FORMATS: dict[str, Format] = {  # in the order in which they are tried
    "labels": saved_labels,
    "label-studio": label_studio,
    "promptfoo": promptfoo,
    "promptfoo-csv": promptfoo_csv,
    "inspect": inspect_ai,
    "lm-eval": lm_eval,
    "tau-bench": tau_bench,
    "openai-batch": openai_batch,
    "openai-evals": openai_evals,
    "anthropic-batch": anthropic_batch,
    "otel": otel,
    "mlflow": mlflow,
    "deepeval": deepeval,
    "langfuse": langfuse,
    "preference": preference,
    "openai-chat": openai_chat,
    "trl": trl,
    "cje": cje,
    "ragas": ragas,
    "api-log": api_log,
    "mt-bench": mt_bench,
    "flat": flat,
}
# These work out the response from fields that a user may as well name. Where one is named, the file is read as flat.
INFERRED = ("anthropic-batch", "otel", "mlflow", "deepeval", "langfuse", "preference", "ragas", "api-log", "tau-bench")
# Beside the parts of a case, the fields of these describe a run, and differ from one to the next.
HAVE_FIELDS_OF_THEIR_OWN = (
    *("promptfoo", "openai-batch", "anthropic-batch", "otel", "mlflow", "deepeval", "langfuse"),
    *("label-studio", "openai-evals"),
)
_DECIDING_RECORDS = 100


def convert(
    shards: list[list[Record]],
    name: str | None,
    known: frozenset[str],
    response_column: str | None,
    logged_format: str | None,
) -> tuple[str, list[Record]]:
    """The format's name and its records. With no `name`, the first records of each shard decide."""
    if all(len(shard) == 1 for shard in shards):
        is_wrapped = [_recognise(shard, response_column) == "flat" for shard in shards]
        shards = [flat.unwrap(s[0], known) if wrapped else s for s, wrapped in zip(shards, is_wrapped, strict=True)]
    records = [record for shard in shards for record in shard]
    if not name:
        name = _recognise_all(shards, response_column)
        # An export of a few columns is told by its scores, which a candidate's lacks.
        if name == "flat" and logged_format == "langfuse" and langfuse.could_read(records[0].fields):
            name = "langfuse"
    converted = list(FORMATS[name].convert(records))
    if not converted:
        raise InputError(f"read as {name}, the file holds no rows. Export it with its samples, or see --format.")
    return name, converted


def _recognise_all(shards: list[list[Record]], response_column: str | None) -> str:
    """A shard may look flat by chance, as where none of its rows has a score."""
    places = {_recognise(shard, response_column): shard[0].place for shard in shards if shard}
    tools = [name for name in places if name != "flat"]
    if len(tools) > 1:
        first, second = tools[:2]
        raise InputError(f"{places[first]} is {first}, but {places[second]} is {second}. Keep one log in a folder.")
    return next(iter(tools), "flat")


def _recognise(records: list[Record], response_column: str | None) -> str:
    first = records[:_DECIDING_RECORDS]
    column = FileColumns(first).find(response_column) if response_column else None
    is_named = column and plain(column.name) not in ("response", "output")
    names = (name for name in FORMATS if not (is_named and name in INFERRED))
    return next((name for name in names if any(FORMATS[name].recognises(record.fields) for record in first)), "flat")
