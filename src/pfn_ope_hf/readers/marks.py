"""What a row says of itself in a column such as `error` or `scoring_failed`: that its call or its grader failed."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Any, NamedTuple

from ..amounts import counted
from ..modeling.errors import InputError
from ..table.cases import snake_case, value_text
from .columns import Column, FileColumns
from .records import Record, Void, dig, show
from .scores import WordScores, is_number, read_scores
from .text import to_id

# The model ended these replies itself, so even a blank one is its answer.
OWN_FINISHES = ("length", "max_tokens", "max_output_tokens", "content_filter", "refusal", "safety", "recitation")

_MARK = re.compile(
    r"(?:(?:is|has)_)?(?:(?P<of>.+?)_)?"
    r"(?P<kind>err|errors?|errored|exception|failed|failure|status|scored|graded)(?:_(?:message|msg|text|type|code))?"
)
_CALL = re.compile(r"api|call|request|http|provider|inference|generation")
_GRADER = re.compile(r"(?:(?P<reward>.+)_)?(?:scor(?:e|er|ing)|grad(?:e|er|ing)|judg(?:e|ing)|evaluator|metric)")
_EITHER = ("", "run", "eval", "evaluation", "verifier")
_FALSE = ("false", "0", "no")
_NO_ERROR = (*_FALSE, "", "none", "null", "nan", "na", "n/a", "-", "ok", "success", "{}", "[]")
_BROKEN_STATUS = re.compile(r"error(ed)?|exception|timed?_?out|crashed|cancell?ed|aborted|rate_limited|[45]\d\d")
_ERROR_NUMBER = re.compile(r"1|[45]\d\d")  # a flag, or a status of HTTP. Any other number is a measurement.
_STARTS_AS_AN_ERROR = re.compile(r"\W*(\w+ )?\w*(error|exception|traceback)\b")


class Meaning(StrEnum):
    FAILED_CALL = "failed-call"
    FAILED_GRADER = "failed-grader"
    NOTHING = "nothing"  # the row's response and score stand, as where a response's code raised the error


class Mark(NamedTuple):
    column: Column
    kind: str
    meaning: Meaning | None  # None where its name does not say
    scores: Sequence[Column]  # that it is about

    def on(self, record: Record) -> str:
        """Its text in lower case, or nothing where it marks no failure."""
        value = dig(record.fields, *self.column.path)
        text = to_id(value_text(value.get("message", value) if isinstance(value, dict) else value)).casefold()
        if self.kind in ("scored", "graded"):
            is_set = text in _FALSE
        elif self.kind == "status":  # unless a call's or a grader's, "failed" is said of a wrong answer
            is_set = bool(_BROKEN_STATUS.fullmatch(snake_case(text)) or (self.meaning and text.startswith("fail")))
        else:
            is_set = text not in _NO_ERROR and (not is_number(text) or bool(_ERROR_NUMBER.fullmatch(text)))
        return text * is_set


def apply_marks(
    records: list[Record],
    columns: FileColumns,
    roles: Mapping[str, Column],
    rewards: Sequence[Column],
    stated: Meaning | None,
    word_scores: WordScores,
    is_the_only_response: bool,
) -> None:
    """Makes a marked call a failure, and a marked score void. `stated` is for the marks whose names do not say."""
    for mark in _marks(columns, roles, rewards):
        unclear = []
        for index, record in enumerate(records):
            if record.failure or not (text := mark.on(record)):
                continue
            meaning = mark.meaning
            response = value_text(dig(record.fields, *roles["response"].path)).casefold()
            if not meaning and not response:
                finish = dig(record.fields, *roles["finish"].path) if "finish" in roles else None
                is_an_answer = value_text(finish).casefold() in OWN_FINISHES or not is_the_only_response
                meaning = Meaning.NOTHING if is_an_answer else Meaning.FAILED_CALL
            meaning = meaning or (Meaning.FAILED_CALL if _is_the_error(response, text) else stated)
            if meaning is Meaning.FAILED_CALL:
                records[index] = replace(record, failure=f"{show(mark.column.name)} marks a failed call")
            elif meaning is Meaning.FAILED_GRADER:
                records[index] = _with_void_scores(record, mark)
            elif not meaning:
                unclear.append(record)
        if unclear:
            _refuse_placeholders(mark, unclear, records, word_scores)


def _marks(columns: FileColumns, roles: Mapping[str, Column], rewards: Sequence[Column]) -> Iterator[Mark]:
    """A nested one counts only beside the response or a score. Any other is of a metric that is not in use."""
    for column in columns.all():
        found, parent = _MARK.fullmatch(snake_case(str(column.path[-1]))), column.path[:-1]
        if not found or column in (*rewards, *roles.values()):
            continue
        of, kind = found["of"] or "", found["kind"]
        beside = [one for one in rewards if one.path[: len(parent)] == parent]
        is_of_the_row = parent in (("metadata",), roles["response"].path[: len(parent)])
        if not (is_of_the_row or beside):
            continue
        scores, is_an_error = rewards if is_of_the_row else beside, not kind.startswith("fail")
        if _CALL.fullmatch(of):
            yield Mark(column, kind, Meaning.FAILED_CALL, scores)
        elif kind in ("scored", "graded"):
            if not of:
                yield Mark(column, kind, Meaning.FAILED_GRADER, scores)
        elif grader := _GRADER.fullmatch(of):
            yield Mark(column, kind, Meaning.FAILED_GRADER, _graded(grader, scores, roles.get("judge")))
        elif own := [one for one in scores if snake_case(one.name) == of]:
            if is_an_error:  # `safety_failed` is said of a response
                yield Mark(column, kind, None, own)
        elif of in _EITHER and (is_an_error or of):
            yield Mark(column, kind, None if is_of_the_row or kind == "status" else Meaning.FAILED_GRADER, scores)


def _graded(grader: re.Match[str], scores: Sequence[Column], cheap_judge: Column | None) -> Sequence[Column]:
    """The scores that `judge_error` or `safety_grader_error` is about."""
    if cheap_judge and grader[0].startswith("judg"):
        return [cheap_judge]
    if grader["reward"] in (None, "llm"):
        return scores
    return [one for one in scores if snake_case(one.name).startswith(grader["reward"])]


def _is_the_error(response: str, error: str) -> bool:
    shorter, longer = sorted((response, error), key=len)
    return (shorter in longer and 2 * len(shorter) >= len(longer)) or bool(_STARTS_AS_AN_ERROR.match(response))


def _with_void_scores(record: Record, mark: Mark) -> Record:
    fields, void = record.fields, Void(f"{show(mark.column.name)} marks a failed grader")
    for column in mark.scores:
        fields = _with_value(fields, column.path, void)
    return replace(record, fields=fields)


def _with_value(inside: Any, path: Sequence[Any], value: Any) -> Any:
    if not path:
        return value
    if isinstance(inside, list):
        return [_with_value(item, path[1:], value) if at == path[0] else item for at, item in enumerate(inside)]
    own = inside if isinstance(inside, dict) else {}
    return own | {path[0]: _with_value(own.get(path[0]), path[1:], value)}


def _refuse_placeholders(mark: Mark, marked: list[Record], records: list[Record], word_scores: WordScores) -> None:
    """A harness that fails stores 0, or the lowest score. Marked rows with other scores were graded as usual."""

    def scores(own: list[Record], column: Column) -> set[float]:
        cells = [(record.place, dig(record.fields, *column.path)) for record in own if not record.failure]
        return {score for score in read_scores(cells, column.name, word_scores) if not math.isnan(score)}

    for column in mark.scores:
        if (given := scores(marked, column)) and given <= {0, min(scores(records, column))}:
            raise InputError(
                f"{counted(len(marked), 'row has', 'rows have')} a response and the lowest {show(column.name)}, beside "
                f"an error in {show(mark.column.name)} (first: {marked[0].place}), so that may be no real score. Say "
                "what failed, with --error-means failed-call or failed-grader. If the scores are real, pass "
                "--error-means nothing, or remove the column."
            )
