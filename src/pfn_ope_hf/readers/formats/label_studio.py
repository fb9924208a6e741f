"""Label Studio's exports. JSON has a record for each task, and JSON-MIN and CSV have one for each annotation.

In those two, a single choice or a comment looks like any column of the task, and a skipped annotation is absent.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...table.cases import is_blank, value_text
from ..columns import RANKED_NAMES, USUAL_NAMES, plain
from ..records import JsonObject, Record, Void, dict_or_empty, dig, list_or_empty
from ..scores import is_score
from ..text import decoded, to_id
from . import openai_chat
from .common import pick, with_fields

_SKIPPED = Void("its annotators skipped the task")
_OF_AN_ANNOTATION = {"annotator", "annotation_id", "lead_time", "created_at", "updated_at", "agreement", "history"}
_KINDS_OF_ANSWER = ("rating", "number", "choices")
_OF_A_ROW = {*USUAL_NAMES["prompt"], *USUAL_NAMES["response"], *RANKED_NAMES["id"], *RANKED_NAMES["system"]}


class Annotation(NamedTuple):
    """A task that nobody has annotated has one, with no rater."""

    place: str
    task_id: str
    data: JsonObject
    answers: dict[str, list[Any]]  # the ratings, numbers and choices, by the name of their control
    comments: list[str]
    rater: str
    is_skipped: bool = False


def recognises(fields: JsonObject) -> bool:
    return is_task(fields) or {"annotator", "annotation_id", "lead_time"} <= set(map(plain, fields))


def is_task(fields: JsonObject) -> bool:
    return isinstance(fields.get("data"), dict) and isinstance(fields.get("annotations"), list)


def convert(records: list[Record]) -> Iterator[Record]:
    tasks = defaultdict(list)
    for record in records:
        for annotation in annotations(record):
            tasks[_task_key(record, annotation)].append(annotation)
    answered = [one.answers for task in tasks.values() for one in task]
    controls = list(dict.fromkeys(name for answers in answered for name in answers))
    numeric = {name for answers in answered for name, values in answers.items() if any(map(is_score, values))}
    scores = tuple(name for name in controls if name in numeric or not numeric)
    for task in tasks.values():
        fields = with_fields(_data(task), {name: _answers(task, name) for name in controls})
        row = Record(task[0].place, fields, scores)
        if openai_chat.recognises(fields):
            (chat,) = openai_chat.convert([row])
            row = Record(row.place, chat.fields, scores, chat.failure, chat.caveat)
        yield row


def annotations(record: Record) -> list[Annotation]:
    """Predictions and drafts are none."""
    if not is_task(record.fields):
        return [_from_a_row(record)]
    task = Annotation(record.place, to_id(record.fields.get("id")), record.fields["data"], {}, [], "")
    return [_from_a_task(task, dict_or_empty(annotation)) for annotation in record.fields["annotations"]] or [task]


def _from_a_task(task: Annotation, annotation: JsonObject) -> Annotation:
    is_skipped = bool(annotation.get("was_cancelled") or annotation.get("skipped"))
    answers: dict[str, list[Any]] = defaultdict(list)
    comments: list[str] = []
    for result in list_or_empty(annotation.get("result")):
        comments += map(str, list_or_empty(dig(result, "value", "text")))
        if not is_skipped and (values := _values(dig(result, "value"))):
            answers[str(result.get("from_name"))] += values
    rater = annotation.get("completed_by")
    rater = rater.get("email") or rater.get("id") if isinstance(rater, dict) else rater
    return task._replace(answers=dict(answers), comments=comments, rater=value_text(rater), is_skipped=is_skipped)


def _from_a_row(record: Record) -> Annotation:
    answers, data, comments = {}, {}, list[str]()
    for name, cell in record.fields.items():
        results, texts = list_or_empty(parsed := decoded(cell)), list_or_empty(dig(parsed, "text"))
        if results and all(
            len(dict_or_empty(result)) == 1 and result.keys() <= {"rating", "number"} for result in results
        ):
            answers[name] = [value for result in results for value in _values(result)]
        elif texts and plain(name) in ("comment", "comments", "note", "notes"):  # several, in one control
            comments += map(str, texts)
        elif plain(name) not in _OF_AN_ANNOTATION:
            data[name] = cell
    rater = to_id(pick(record.fields, "annotator") or None)
    return Annotation(record.place, to_id(pick(record.fields, "id")), data, answers, comments, rater)


def _values(result: Any) -> list[Any]:
    value: Any = next((found for kind in _KINDS_OF_ANSWER if (found := dig(result, kind)) is not None), [])
    return value if isinstance(value, list) else [value]


def _task_key(record: Record, annotation: Annotation) -> tuple[str, ...]:
    """In CSV, a column `id` of the task's own replaces Label Studio's, and several tasks may share it."""
    if is_task(record.fields) or not annotation.task_id:
        return (record.place,)
    texts = (value_text(value) for name, value in annotation.data.items() if plain(name) in _OF_A_ROW)
    return (annotation.task_id, *texts)


def _data(task: list[Annotation]) -> JsonObject:
    """A column in which the annotations differ holds their choices, and becomes a list."""
    fields: JsonObject = {}
    for name in dict.fromkeys(name for one in task for name in one.data):
        values = [one.data[name] for one in task if not is_blank(one.data.get(name))]
        if len(set(map(value_text, values))) > 1:
            fields[name] = values
        else:
            fields[name] = values[0] if values else task[0].data.get(name)
    return fields


def _answers(task: list[Annotation], control: str) -> Any:
    if all(one.is_skipped for one in task):
        return _SKIPPED
    return [value for one in task for value in one.answers.get(control, [])] or None
