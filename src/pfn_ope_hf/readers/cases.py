"""Which of the log's cases each row of another system answers."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from ..table.cases import (
    REFERENCE,
    SYSTEM_PROMPT,
    Case,
    Fields,
    is_note,
    is_output,
    may_be_a_systems_own,
    part_of,
    value_text,
    varies,
    with_contexts,
)
from .formats import HAVE_FIELDS_OF_THEIR_OWN
from .log import Log
from .records import CASE_CONTEXT, UNANSWERED_TURN
from .rows import LeftOut, LogRow
from .text import decoded, prompt_key

_POSITION = re.compile(r"(^|[\W_])(index|idx|id)($|[\W_])", re.IGNORECASE)  # in its own file, as pandas saves it


def with_cases(log: Log) -> Log:
    """For the rows of one system. A labels file states its rows' contexts."""
    if not any(row.case.fields for row in log.rows):
        return log
    cases = [
        replace(case, context=str(case.fields[CASE_CONTEXT])) if CASE_CONTEXT in case.fields else case
        for case in with_contexts([row.case for row in log.rows])
    ]
    return _with_these_cases(log, cases)


def _with_these_cases(log: Log, cases: Iterable[Case]) -> Log:
    pairs = zip(log.rows, cases, strict=True)
    return replace(log, rows=[row if case is row.case else replace(row, case=case) for row, case in pairs])


def with_prompts(logged: Log, candidates: list[Log]) -> Log:
    """A log that gives only ids takes the prompts' texts from the candidates."""
    if all(row.prompt for row in logged.rows):
        return logged
    texts = {row.id: row.prompt for log in reversed(candidates) for row in log.rows if row.id and row.prompt}
    cases = (row.case if row.prompt else replace(row.case, prompt=texts.get(row.id, "")) for row in logged.rows)
    return _with_these_cases(logged, cases)


def match_cases(logged: Log, other: Log, key: Callable[[LogRow], str]) -> Log:
    """Rows that answer a case of the log get that very case, and the fields of it that their own file lacks."""
    other, asked, answered = with_cases(other), defaultdict(list), defaultdict(list)
    for row in logged.rows:
        asked[key(row)].append(row.case)
    for place, row in enumerate(other.rows):
        answered[key(row)].append(place)
    compared, rows, failed = _Compared.of(logged, other), list(other.rows), {}
    for name in answered.keys() & asked.keys():
        cases = [rows[place].case for place in answered[name]]
        is_plain = not any(case.fields for case in (*cases, *asked[name]))
        if is_plain and cases == asked[name] and cases[0].given_id == asked[name][0].given_id:
            continue  # as most are
        distinct = list(dict.fromkeys(asked[name]))
        common = _common(distinct)
        for place, theirs in zip(answered[name], _counterparts(cases, distinct), strict=True):
            row = rows[place]
            if _stops_short(row.case, theirs or common):
                failed[place] = LeftOut(row.place, "the last user turn has no answer", row.system, row.id, row.prompt)
            else:
                case = _completed(row.case, theirs, compared) if theirs else _with_what_it_lacks(row.case, common)
                rows[place] = replace(row, case=case)
    kept = [row for place, row in enumerate(rows) if place not in failed]
    return replace(other, rows=kept, left_out=[*other.left_out, *(failed[place] for place in sorted(failed))])


class _Compared(NamedTuple):
    """What must agree between two files' rows, for them to be one case."""

    parts: set[str]
    others: list[str]  # fields that a scorer may read, whatever they are called

    @classmethod
    def of(cls, logged: Log, other: Log) -> "_Compared":
        """A system prompt or any other field that is constant in each file is the system's."""
        sides = [[row.case.fields for row in log.rows] for log in (logged, other)]
        names = [{name for row in side for name in row} for side in sides]
        varying = {name for own, side in zip(names, sides, strict=True) for name in own if varies(name, side)}
        parts = set(map(part_of, names[0])) & set(map(part_of, names[1])) - {""}
        parts -= {SYSTEM_PROMPT} - set(map(part_of, varying))
        others = [name for name in sorted(names[0] & names[1] & varying) if not (part_of(name) or is_note(name))]
        others = [name for name in others if not _POSITION.search(name)]
        return cls(parts, [] if other.format in HAVE_FIELDS_OF_THEIR_OWN else others)


def _counterparts(cases: list[Case], asked: list[Case]) -> Iterator[Case | None]:
    """For each case, the one of `asked` that it stands for; None where the rows do not say which of several it is."""
    if len(asked) == 1:
        yield from asked * len(cases)
        return
    shared = {name for case in cases for name in case.fields if not is_note(name)}
    telling = [name for name in shared if varies(name, (case.fields for case in asked))]
    clues: list[Callable[[Case], object]] = [
        lambda case: case,
        lambda case: case.id,
        lambda case: _values(case.fields, (name for name in telling if not is_output(name))),
        lambda case: _values(case.fields, filter(part_of, telling)),
        lambda case: case.prompt,
    ]
    indexes: list[dict[object, list[Case]]] = [defaultdict(list) for _ in clues]
    for clue, index in zip(clues, indexes, strict=True):
        for case in asked:
            index[clue(case)].append(case)
    for case in cases:
        found = (index.get(clue(case), []) for clue, index in zip(clues, indexes, strict=True))
        yield next((matches[0] for matches in found if len(matches) == 1), None)


def _common(cases: list[Case]) -> Case:
    """What several cases under one id or prompt share."""
    if len(cases) == 1:
        return cases[0]
    first, rows = cases[0], [case.fields for case in cases]
    prompt = first.prompt if len({prompt_key(case.prompt) for case in cases}) == 1 else ""
    return Case("", prompt, fields={name: value for name, value in first.fields.items() if not varies(name, rows)})


def _with_what_it_lacks(own: Case, theirs: Case) -> Case:
    given = {part_of(name) for name in own.parts if not may_be_a_systems_own(name)}
    inherited = {
        name: value
        for name, value in theirs.fields.items()
        if not (is_note(name) or is_output(name) or name == UNANSWERED_TURN or part_of(name) in given)
    }
    fields = {name: value for name, value in own.fields.items() if value_text(value) or name not in inherited}
    return replace(own, prompt=own.prompt or theirs.prompt, fields=inherited | fields)


def _completed(own: Case, theirs: Case, compared: _Compared) -> Case:
    if not (own.fields or theirs.fields) and own.prompt in ("", theirs.prompt) and own.state == theirs.state:
        return theirs
    whole = _with_what_it_lacks(own, theirs)
    if CASE_CONTEXT in own.fields or not all(_agree(whole, theirs, part) for part in compared.parts):
        context = own.context
    elif differing := [name for name in compared.others if _differ(own.fields.get(name), theirs.fields.get(name))]:
        context = own.told_by(differing).context
    else:
        context = theirs.context
    prompt = theirs.prompt if prompt_key(whole.prompt) == prompt_key(theirs.prompt) else whole.prompt
    return replace(theirs, prompt=prompt, context=context, fields=whole.fields, state=own.state)


def differ_in_reference(first: Case, second: Case) -> bool:
    """Whether two cases ask the same, and have references that disagree."""
    if first == second or prompt_key(first.prompt) != prompt_key(second.prompt):
        return False
    shared = set(map(part_of, first.parts)) & set(map(part_of, second.parts)) - {SYSTEM_PROMPT}
    return {part for part in shared if not _agree(first, second, part)} == {REFERENCE}


def _differ(first: Any, second: Any) -> bool:
    first, second = decoded(first), decoded(second)
    if isinstance(first, dict) and isinstance(second, dict):
        return any(_differ(first[key], second[key]) for key in first.keys() & second.keys() if not is_note(str(key)))
    return value_text(first) != value_text(second)


def _agree(own: Case, theirs: Case, part: str) -> bool:
    """One file may hold more fields of a part than the other, and under other names."""
    first, second = (
        {name: value_text(decoded(value)) for name, value in case.parts.items() if part_of(name) == part}
        for case in (own, theirs)
    )
    if shared := first.keys() & second.keys():
        return all(first[name] == second[name] for name in shared)
    return set(first.values()) == set(second.values())


def _values(fields: Fields, names: Iterable[str]) -> tuple[str, ...]:
    return tuple(value_text(decoded(fields.get(name))) for name in names)


def _stops_short(own: Case, theirs: Case) -> bool:
    """Whether a conversation ends, with no answer, on the very turn that the log answers."""
    turn = own.fields.get(UNANSWERED_TURN)
    return bool(turn) and UNANSWERED_TURN not in theirs.fields and theirs.prompt.endswith(str(turn))
