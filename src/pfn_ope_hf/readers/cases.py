"""Which of the log's cases each row of another system answers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ..modeling.cases import SYSTEM_PROMPT, Case, Fields, describes_a_response, part_of, spelling, varies, with_contexts
from .log import LeftOut, Log, Row
from .records import CASE_CONTEXT, UNANSWERED_TURN
from .text import decoded, prompt_key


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


def match_cases(logged: Log, other: Log, key: Callable[[Row], str]) -> Log:
    """Rows that answer a case of the log get that very case, and the fields of it that their own file lacks."""
    other, asked, answered = with_cases(other), defaultdict(list), defaultdict(list)
    for row in logged.rows:
        asked[key(row)].append(row.case)
    for place, row in enumerate(other.rows):
        answered[key(row)].append(place)
    compared, rows, failed = _compared_parts(logged, other), list(other.rows), {}
    for name, places in answered.items():
        cases = [rows[place].case for place in places]
        for place, theirs in zip(places, _counterparts(cases, asked.get(name, [])), strict=True):
            row = rows[place]
            if theirs and _stops_short(row.case, theirs):
                failed[place] = LeftOut(row.place, "the last user turn has no answer", row.system, row.id, row.prompt)
            elif theirs:
                rows[place] = replace(row, case=_completed(row.case, theirs, compared))
    kept = [row for place, row in enumerate(rows) if place not in failed]
    return replace(other, rows=kept, left_out=[*other.left_out, *failed.values()])


def _compared_parts(logged: Log, other: Log) -> set[str]:
    """The parts of a case that both files give. A system prompt that is constant in each is the system's."""
    sides = [[row.case.fields for row in log.rows] for log in (logged, other)]
    names = [{name for row in side for name in row if part_of(name)} for side in sides]
    parts = set(map(part_of, names[0])) & set(map(part_of, names[1]))
    prompts = [(name, side) for own, side in zip(names, sides, strict=True) for name in own]
    if not any(varies(name, side) for name, side in prompts if part_of(name) == SYSTEM_PROMPT):
        parts.discard(SYSTEM_PROMPT)
    return parts


def _counterparts(cases: list[Case], asked: list[Case]) -> Iterator[Case | None]:
    """For each case, the one of `asked` that it stands for; None where the rows do not say which of several it is."""
    if len(distinct := list(dict.fromkeys(asked))) < 2:
        yield from [next(iter(distinct), None)] * len(cases)
        return
    shared = {name for case in cases for name in case.fields if not describes_a_response(name)}
    telling = [name for name in shared if varies(name, (case.fields for case in distinct))]
    parts = [name for name in telling if part_of(name)]
    clues: list[Callable[[Case], object]] = [
        lambda case: case,
        lambda case: case.id,
        lambda case: _values(case.fields, telling),
        lambda case: _values(case.fields, parts),
        lambda case: case.prompt,
    ]
    indexes: list[dict[object, list[Case]]] = [defaultdict(list) for _ in clues]
    for clue, index in zip(clues, indexes, strict=True):
        for case in distinct:
            index[clue(case)].append(case)
    for case in cases:
        found = (index.get(clue(case), []) for clue, index in zip(clues, indexes, strict=True))
        yield next((matches[0] for matches in found if len(matches) == 1), None)


def _completed(own: Case, theirs: Case, compared: set[str]) -> Case:
    if not (own.fields or theirs.fields) and own.prompt in ("", theirs.prompt):
        return theirs
    given = {part_of(name) for name in own.parts}
    inherited = {
        name: value
        for name, value in theirs.fields.items()
        if not describes_a_response(name) and name != UNANSWERED_TURN and part_of(name) not in given
    }
    is_same_prompt = prompt_key(own.prompt) in ("", prompt_key(theirs.prompt))
    is_same_context = CASE_CONTEXT not in own.fields and all(_agree(own, theirs, part) for part in compared)
    context = theirs.context if is_same_context else own.context
    fields = {name: value for name, value in own.fields.items() if spelling(value) or name not in inherited}
    return replace(
        theirs, prompt=theirs.prompt if is_same_prompt else own.prompt, context=context, fields=inherited | fields
    )


def _agree(own: Case, theirs: Case, part: str) -> bool:
    """One file may hold more fields of a part than the other, and under other names."""
    first, second = (
        {name: spelling(decoded(value)) for name, value in case.parts.items() if part_of(name) == part}
        for case in (own, theirs)
    )
    if shared := first.keys() & second.keys():
        return all(first[name] == second[name] for name in shared)
    return set(first.values()) == set(second.values())


def _values(fields: Fields, names: Iterable[str]) -> tuple[str, ...]:
    return tuple(spelling(decoded(fields.get(name))) for name in names)


def _stops_short(own: Case, theirs: Case) -> bool:
    """Whether a conversation ends, with no answer, on the very turn that the log answers."""
    turn = own.fields.get(UNANSWERED_TURN)
    return bool(turn) and UNANSWERED_TURN not in theirs.fields and theirs.prompt.endswith(str(turn))
