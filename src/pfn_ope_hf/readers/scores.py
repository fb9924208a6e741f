"""A column of rewards as numbers, however people wrote them."""

import math
import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from itertools import islice
from statistics import fmean
from typing import Any

from ..modeling.errors import InputError
from ..modeling.limits import MAX_MAGNITUDE
from .records import Void, show, show_all
from .text import decoded

_BLANK = {"", "-", "na", "n/a", "#n/a", "<na>", "nan", "none", "null"}
_WORDS = dict.fromkeys(["true", "pass", "passed", "yes", "correct"], 1.0)
_WORDS |= dict.fromkeys(["false", "fail", "failed", "no", "incorrect"], 0.0)
_WORDS |= dict.fromkeys(["up", "thumbsup", "thumbup", "upvote", "like", "liked", "positive", "good", "👍"], 1.0)
_WORDS |= dict.fromkeys(["down", "thumbsdown", "thumbdown", "downvote", "dislike", "disliked", "negative"], 0.0)
_WORDS |= dict.fromkeys(["bad", "👎"], 0.0)
_NOT_OF_A_WORD = re.compile("[ _:\\-\ufe0f\U0001f3fb-\U0001f3ff]")  # separators, and an emoji's style and skin tone
_NUMBER = r"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{0} ']\d{{3}})+|\d+)(?:[{1}]\d*)?|[{1}]\d+)(?:e[+-]?\d+)?"
_BY_DECIMAL_MARK = {".": re.compile(_NUMBER.format(",", ".")), ",": re.compile(_NUMBER.format(".", ","))}

WordScores = Mapping[str, float]  # the user's own, by `word_key`
NO_WORDS: WordScores = {}
PREFERENCE_WORDS: WordScores = {  # of a comparison: 1 if the first response is better
    **{"a": 1.0, "b": 0.0, "tie": 0.5},
    **dict.fromkeys(["first", "response a", "first response", "assistant a", "a is better", "left"], 1.0),
    **dict.fromkeys(["second", "response b", "second response", "assistant b", "b is better", "right"], 0.0),
    **dict.fromkeys(["t", "draw", "equal", "same", "both", "neither", "="], 0.5),
}


def read_scores(cells: list[tuple[str, Any]], column: str, word_scores: WordScores = NO_WORDS) -> list[float]:
    """The numbers in (place, value) cells, NaN where blank or void, and the mean where a cell is a list.

    The whole column decides the scale and the decimal mark.
    """
    lists = [_as_list(value) for _, value in cells]
    if all(items is None for items in lists):
        return _read_single_scores(cells, column, word_scores)
    groups = [[value] if items is None else items for items, (_, value) in zip(lists, cells, strict=True)]
    single = [(place, value) for (place, _), group in zip(cells, groups, strict=True) for value in group]
    numbers = iter(_read_single_scores(single, column, word_scores))
    given = ([number for number in islice(numbers, len(group)) if not math.isnan(number)] for group in groups)
    return [fmean(group) if group else math.nan for group in given]


def is_score(value: Any) -> bool:
    """Whether a value is a number, or a text that `read_scores` would take for one."""
    if not isinstance(value, str):
        return isinstance(value, int | float)
    return _word(_normalised(value)) is not None or is_number(value)


def is_number(text: str) -> bool:
    return _is_plain_number(_normalised(text).rstrip("% "))


def _is_plain_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _BY_DECIMAL_MARK.values())


def word_key(value: Any) -> str:
    """The same in any case and spacing. Signs count, since B- is not B."""
    return " ".join(_normalised(value).replace("_", " ").rstrip(".!").split())


def _as_list(value: Any) -> list[Any] | None:
    value = decoded(value)
    return value if isinstance(value, list) else None


def _normalised(value: Any) -> str:
    return unicodedata.normalize("NFKC", str(value)).strip().casefold().replace("\N{MINUS SIGN}", "-")


def _word(text: str) -> float | None:
    return _WORDS.get(_NOT_OF_A_WORD.sub("", text.rstrip(".!")))


def _read_single_scores(cells: list[tuple[str, Any]], column: str, word_scores: WordScores) -> list[float]:
    scores = [math.nan] * len(cells)
    written: dict[int, str] = {}
    scale_of: dict[int, str] = {}
    for index, (_, value) in enumerate(cells):
        if value is None or isinstance(value, Void):
            continue
        if isinstance(value, float) or (type(value) is int and abs(value) < MAX_MAGNITUDE):
            if not math.isnan(value):
                scores[index], scale_of[index] = float(value), "number"
            continue
        text = _normalised(value)
        if word_scores and word_key(text) in word_scores:
            scores[index], scale_of[index] = word_scores[word_key(text)], "number"
        elif (word := _word(text)) is not None:
            scores[index], scale_of[index] = word, "yes or no"
        elif text not in _BLANK:
            scale_of[index] = "percentage" if text.endswith("%") else "number"
            written[index] = text.removesuffix("%").rstrip()

    if unknown := [index for index, text in written.items() if not _is_plain_number(text)]:
        unstated = sorted([*unknown, *(index for index, scale in scale_of.items() if scale == "yes or no")])
        words = {word_key(cells[index][1]): str(cells[index][1]).strip() for index in unstated}
        known = f"or one of {show_all(list(word_scores), 3)}" if word_scores else "true/false, pass/fail or up/down"
        raise _fault(
            cells[unknown[0]],
            column,
            f"is not a finite number, {known}. Correct it, leave it blank, or give each of "
            f"the column's words its score with --score-of WORDS N: {show_all(list(words.values()))}.",
        )
    mark = _decimal_mark(written, cells, column)
    for index, text in written.items():
        number = float(re.sub(r"[ ',]" if mark == "." else r"[ '.]", "", text).replace(",", "."))
        scores[index] = float(Decimal(repr(number)) / 100) if scale_of[index] == "percentage" else number

    for index, score in enumerate(scores):
        if abs(score) > MAX_MAGNITUDE:
            raise _fault(cells[index], column, "is infinite or too large. Correct it or leave it blank.")
    _check_one_scale(scores, scale_of, cells, column)
    return scores


def _decimal_mark(written: dict[int, str], cells: list[tuple[str, Any]], column: str) -> str:
    """The mark under which every text is a number. Where both are, it is the point, unless a comma would be lost."""
    not_point, not_comma = (
        [index for index, text in written.items() if not _BY_DECIMAL_MARK[mark].fullmatch(text)] for mark in ".,"
    )
    if not_point and not_comma:
        problem = f"has a decimal comma, but {cells[not_comma[0]][0]} has a point. Use one of the two."
        raise _fault(cells[not_point[0]], column, problem)
    if not (not_point or not_comma) and (commas := [index for index, text in written.items() if "," in text]):
        problem = "may hold a decimal comma or a thousands comma. Use a decimal point and no commas."
        raise _fault(cells[commas[0]], column, problem)
    return "," if not_point else "."


def _fault(cell: tuple[str, Any], column: str, problem: str) -> InputError:
    place, value = cell
    return InputError(f"{place}, column {show(column)}: {show(value)} {problem}")


def scores_at(columns: dict[str, list[float]], index: int) -> dict[str, float]:
    """One row's scores by name, without the blanks."""
    return {name: scores[index] for name, scores in columns.items() if not math.isnan(scores[index])}


def read_named_scores(given: Mapping[str, Any]) -> dict[str, float]:
    """What a tool's grader gave one response, without the blanks."""
    return scores_at({name: read_scores([("its score", value)], name) for name, value in given.items()}, 0)


def _check_one_scale(scores: list[float], scale_of: dict[int, str], cells: list[tuple[str, Any]], column: str) -> None:
    example = {scale: index for index, scale in reversed(scale_of.items())}
    if "yes or no" in example:  # beside true and false, 1 and 0 are the same scale
        others = [i for i, scale in scale_of.items() if scale == "number" and scores[i] not in (0, 1)]
        example.pop("number", None)
        example |= {"number": others[0]} if others else {}
    if len(example) > 1:
        (place, value), (other_place, other) = (cells[index] for index in sorted(example.values())[:2])
        or_by_flag = ", or give each word its score with --score-of" if "yes or no" in example else ""
        raise InputError(
            f"column {show(column)} mixes scales: {place} has {show(value)} and {other_place} has {show(other)}. "
            f"Write every value on one scale{or_by_flag}."
        )
