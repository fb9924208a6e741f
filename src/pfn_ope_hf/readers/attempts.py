"""Calls that were made again. An answer replaces the failures before it, where repeats by design would all count."""

import re
from collections import Counter, defaultdict
from dataclasses import replace

from ..modeling.errors import InputError
from ..table.cases import snake_case, value_text
from .records import SUPERSEDED, show
from .rows import LeftOut, LogRow
from .text import prompt_key

_ATTEMPT = re.compile(r"(attempt|retry|try)(_(idx|index|number|num|no|id|count))?")
_NEARLY_ALL = 0.9  # of the prompts have several calls, where that is by design


def without_retried_calls(rows: list[LogRow], left_out: list[LeftOut]) -> list[LeftOut]:
    """In a system that answers no prompt twice, a failed call on a prompt that it does answer was retried."""
    if not any(row.is_failed_call for row in left_out):
        return left_out
    answers = Counter(map(_call, rows))
    repeating = {system for (system, *_), count in answers.items() if count > 1}
    return [
        replace(row, reason=SUPERSEDED)
        if row.is_failed_call and answers[_call(row)] and row.system not in repeating
        else row
        for row in left_out
    ]


def refuse_second_chances(rows: list[LogRow], columns: list[str]) -> None:
    """Where only some prompts were answered again, nothing says whether the first answer counts, the last, or all."""
    for column in (name for name in columns if _ATTEMPT.fullmatch(snake_case(name))):
        attempts: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
        for row in rows:
            attempts[_call(row)][value_text(row.case.fields.get(column))] = row.place
        again = [list(own.values()) for own in attempts.values() if len(own) > 1]
        if 0 < len(again) < _NEARLY_ALL * len(attempts):
            raise InputError(
                f"{len(again):,} of the {len(attempts):,} prompts have an answer in more than one {show(column)} "
                f"({again[0][0]}; {again[0][1]}). Keep the one that counts, or call the column `trial` if all do."
            )


def _call(row: LogRow | LeftOut) -> tuple[str, ...]:
    return row.system, row.id, prompt_key(row.prompt)
