"""Ragas' results as `to_pandas` gives them, and its data sets. Each column of numbers is a reward."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..columns import RANKED_NAMES, USUAL_NAMES, plain
from ..conversations import is_conversation
from ..records import JsonObject, Record, Void, list_or_empty
from ..scores import is_score
from ..text import decoded, is_null
from .common import default_scores, has, higher_is_better, pick, with_fields
from .openai_chat import split_conversation

_NOT_COMPUTED = Void("Ragas leaves a metric blank where it failed")
_LOWER_IS_BETTER = "noise_sensitivity"
_HIGHER_IS_BETTER = (  # how the names of Ragas' other metrics start. A user's own may go either way.
    *("context_", "llm_context_", "non_llm_", "nv_", "answer_", "faithful", "factual_", "semantic_", "string_"),
    *("tool_call_", "agent_goal_", "topic_adherence", "summary_score", "rouge_score"),
)
_OLD_COLUMNS = ("question", "answer", "contexts")  # before Ragas 0.2
_NOT_METRICS = {
    *("user_input", "response", "reference", "ground_truth", "persona_name", "query_style", "query_length", "index"),
    *("error", *_OLD_COLUMNS),
    *(name for names in RANKED_NAMES.values() for name in names),
}


def recognises(fields: JsonObject) -> bool:
    if all(has(fields, name) for name in _OLD_COLUMNS):
        return bool(default_scores(fields, _metrics(fields)))
    if not has(fields, "user_input") or has(fields, *USUAL_NAMES["prompt"]):
        return False
    return has(fields, "response") or is_conversation(decoded(pick(fields, "user_input")))


def convert(records: list[Record]) -> Iterator[Record]:
    metrics = list(dict.fromkeys(name for record in records for name in _metrics(record.fields)))
    for record in records:
        scores = default_scores(record.fields, metrics)
        failed = {name: _NOT_COMPUTED for name in scores if _is_blank(record.fields.get(name))}
        costs = tuple((name, True) for name in scores if plain(name).startswith(_LOWER_IS_BETTER))
        gains = higher_is_better(name for name in scores if plain(name).startswith(_HIGHER_IS_BETTER))
        record = Record(record.place, record.fields | failed, scores, lower_is_better=costs + gains)
        given = pick(record.fields, "user_input", "question")
        if not has(record.fields, *USUAL_NAMES["response"]) and (messages := list_or_empty(decoded(given))):
            yield split_conversation(record, messages, "user_input")
        else:
            yield replace(record, fields=with_fields(record.fields, {"prompt": given}))


def _is_blank(value: Any) -> bool:
    return is_null(value) or value == ""


def _metrics(fields: JsonObject) -> list[str]:
    names = [name for name in fields if plain(name) not in _NOT_METRICS and not plain(name).startswith("unnamed:")]
    return [name for name in names if is_score(fields[name])]
