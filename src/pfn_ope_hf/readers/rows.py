"""Records as rows, with those that are left out and why."""

import math
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from ..modeling.errors import InputError
from ..table.cases import NO_FIELDS, Case
from ..table.chat import is_unanswered
from ..table.identity import Cell, has_text
from ..table.sentinels import likely_sentinel
from ..table.turns import ASSISTANT, USER
from ..warning_codes import Code
from .columns import Column
from .conversations import (
    FAILED_FINISHES,
    Exchange,
    cell_turns,
    is_conversation,
    listed_calls,
    prompt_cell,
    reply_failure,
    response_cell,
    to_exchange,
    to_prompt,
)
from .marks import OWN_FINISHES
from .paths import likely_paths
from .records import NO_CONTENT, RECHECK, SUPERSEDED, WITHDRAWN, Caveat, Record, Void, dig, show
from .scores import WordScores, read_scores, scores_at
from .text import is_null, names_totals, tidied, to_id, to_text

_NO_PROMPT, _TOTALS, _VOID = "no prompt and no id", "a row of totals", "is void, since"
_FAILED_CALL = "$ERROR$"  # what FastChat, and the benchmarks built on it, store as the answer

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class LogRow:
    place: str
    id: str  # as in its own file; the id and the prompt of its `case` may be the log's
    prompt: str
    case: Case
    response: str
    system: str
    segment: str
    judge: float  # NaN where there is none
    rewards: dict[str, float]  # only those that are given
    tools: tuple[str, ...] = ()  # the tools that the response calls, in order
    signals: tuple[tuple[str, float], ...] = ()  # named cheap scores; only those that are given
    cluster: str = ""
    round: int = 0  # in which its label was drawn, where a sheet or a labels file gave that
    chance: float = math.nan  # that it had in one draw, unless the draw was even
    scored_by: str = ""  # the scorer of a project's label
    unscored: tuple[str, ...] = ()  # the rewards that its grader failed on, or that a rater skipped

    @property
    def cell(self) -> Cell:
        return Cell(self.case, self.response)


@dataclass(frozen=True, slots=True)
class LeftOut:
    place: str
    reason: str
    system: str = ""
    id: str = ""  # these two as far as they can be read
    prompt: str = ""

    @property
    def is_failed_call(self) -> bool:
        """Whether the system was asked and gave no answer, as against a line that is no row at all."""
        return (
            self.reason not in (_NO_PROMPT, _TOTALS, WITHDRAWN, RECHECK, SUPERSEDED)
            and not self.reason.startswith(NO_CONTENT)
            and _VOID not in self.reason
        )


@dataclass
class ParsedRows:
    rows: list[LogRow] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    caveats: dict[Caveat, list[str]] = field(default_factory=lambda: defaultdict(list))  # the places of each


def parse_records(
    records: list[Record],
    roles: dict[str, Column],
    rewards: dict[str, Column],
    signals: dict[str, Column],
    void_scores: tuple[float, ...],
    word_scores: WordScores,
    needs_score: bool,
) -> ParsedRows:
    """Empties `records` as it goes, so that a large file is not in memory twice.

    A row whose every score is void is left out if it `needs_score`. A candidate's is an answer without a label.
    """
    parsed = ParsedRows()
    score_columns = {*rewards.values(), *signals.values(), *([roles["judge"]] if "judge" in roles else [])}
    cells: dict[Column, list[Any]] = {column: [] for column in score_columns}
    used = [*score_columns, *(roles[role] for role in ("id", "prompt", "response", "system") if role in roles)]
    taken = {"prompt", "response", *(column.path[0] for column in used if len(column.path) == 1)}
    records.reverse()
    while records:
        record = records.pop()
        row = _read_row(record, roles, taken)
        if isinstance(row, LeftOut):
            parsed.left_out.append(_with_its_prompt(row, record, roles))
            continue
        parsed.rows.append(row)
        for column, values in cells.items():
            values.append(dig(record.fields, *column.path))
        if record.caveat:
            parsed.caveats[record.caveat].append(record.place)
    if cells:
        _add_scores(parsed, cells, roles.get("judge"), rewards, signals, void_scores, word_scores, needs_score)
    if not parsed.rows:
        first = parsed.left_out[0]
        raise InputError(f"no row can be used. At {first.place}: {first.reason}. Check the columns.")
    return parsed


def _with_its_prompt(row: LeftOut, record: Record, roles: dict[str, Column]) -> LeftOut:
    id, prompt = (dig(record.fields, *roles[role].path) if role in roles else None for role in ("id", "prompt"))
    with suppress(InputError):
        row = replace(row, id=to_id(id))
        row = replace(row, prompt=to_prompt(prompt, ""))
    return row


def _read_row(record: Record, roles: dict[str, Column], taken: set[str | int]) -> LogRow | LeftOut:
    """The row, as yet without its scores. Its case holds the fields that are not `taken`."""

    def cell(role: str) -> Any:
        return dig(record.fields, *roles[role].path) if role in roles else None

    def read(role: str, convert: Callable[[Any], T]) -> T:
        try:
            return convert(cell(role))
        except InputError as error:
            is_unknown = isinstance(cell(role), dict | list) and not is_conversation(cell(role))
            hint = likely_paths([record]) if is_unknown else ""
            raise InputError(f"{record.place}, column {show(roles[role].name)} {error}{hint}") from None

    system = read("system", _name)
    if record.failure:
        return LeftOut(record.place, record.failure, system)
    prompt, response = read("prompt", prompt_cell), read("response", response_cell)
    if failure := reply_failure(response):
        return LeftOut(record.place, failure, system)
    if isinstance(prompt, list | dict) or isinstance(response, list | dict) or cell("calls"):
        name = {role: column.name for role, column in roles.items()}
        asked = read("prompt", lambda _: cell_turns(prompt, name.get("prompt", ""), USER))
        answered = read("response", lambda _: cell_turns(response, name["response"], ASSISTANT))
        listed = read("calls", lambda value: listed_calls(value, name.get("calls", "")))
        if is_unanswered(answered):
            return LeftOut(record.place, "the response ends with a user's turn", system)
        exchange = read("response", lambda _: to_exchange(asked, answered, listed))
    else:
        exchange = Exchange(read("prompt", to_text), read("response", to_text), ())
    id = read("id", to_id)
    asks, says = exchange.prompt.strip(), exchange.response.strip()
    if reason := _why_not_a_row(id, asks, says * has_text(says)) or _why_no_answer(says, cell, roles["response"].name):
        return LeftOut(record.place, reason, system)
    segment, cluster = read("segment", _name), read("cluster", _name)
    fields = {**exchange.fields, **{name: value for name, value in record.fields.items() if name not in taken}}
    given_id = (roles["id"].name, cell("id")) if id else None
    case = Case(id, exchange.prompt if asks else "", "", fields or NO_FIELDS, given_id, record.state)
    about = case, exchange.response, system, segment
    return LogRow(record.place, id, case.prompt, *about, math.nan, {}, exchange.tools, cluster=cluster)


def _name(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, list | dict):
        value = str(value)
    return sys.intern(tidied(int(value) if isinstance(value, float) and value.is_integer() else value))


def _why_not_a_row(id: str, prompt: str, response: str) -> str:
    if not id and not prompt:
        return _NO_PROMPT
    if not response and names_totals(prompt or id):
        return _TOTALS
    return ""


def _why_no_answer(response: str, cell: Callable[[str], Any], column: str) -> str:
    """Tells a failed call from a model that said nothing, which is an answer."""
    finish = str(cell("finish")).strip().casefold()
    if finish in FAILED_FINISHES:
        return f"the request ended with {show(finish)}"
    if response == _FAILED_CALL:
        return f"the response is {_FAILED_CALL}, which marks a failed call"
    if response or finish in OWN_FINISHES:
        return ""
    return f"{show(column)} is null or absent" if is_null(cell("response")) else ""


def _add_scores(
    parsed: ParsedRows,
    cells: dict[Column, list[Any]],
    judge: Column | None,
    rewards: dict[str, Column],
    signals: dict[str, Column],
    void_scores: tuple[float, ...],
    word_scores: WordScores,
    needs_score: bool,
) -> None:
    rows, parsed.rows = parsed.rows, []
    numbers: dict[Column, list[float]] = {}
    voids: dict[int, list[str]] = defaultdict(list)  # a row's index -> why its scores are void
    for column, values in sorted(cells.items(), key=lambda item: item[0].name):
        placed = [(row.place, value) for row, value in zip(rows, values, strict=True)]
        scores = read_scores(placed, column.name, word_scores)
        for index, (value, score) in enumerate(zip(values, scores, strict=True)):
            if isinstance(value, Void) or score in void_scores:
                reason = value.reason if isinstance(value, Void) else f"--void-score {score:g} was given"
                voids[index].append(f"{show(column.name)} {_VOID} {reason}")
                scores[index] = math.nan
        if (sentinel := likely_sentinel(scores)) is not None:
            places = [row.place for row, score in zip(rows, scores, strict=True) if score == sentinel]
            parsed.caveats[_sentinel_caveat(column, sentinel)] = places
        numbers[column] = scores
    named = {name: numbers[column] for name, column in rewards.items()}
    cheap = {name: numbers[column] for name, column in signals.items()}
    for index, row in enumerate(rows):
        row.rewards.update(scores_at(named, index))
        if judge and not math.isnan(numbers[judge][index]):
            row = replace(row, judge=numbers[judge][index])
        if signals:
            row = replace(row, signals=tuple(scores_at(cheap, index).items()))
        if index in voids and needs_score and not (row.rewards or row.signals) and math.isnan(row.judge):
            parsed.left_out.append(LeftOut(row.place, voids[index][0], row.system))
            continue
        if index in voids:
            row = replace(row, unscored=tuple(name for name in rewards if name not in row.rewards))
        for reason in voids.get(index, []):
            parsed.caveats[Caveat(Code.SCORER_FAILED, f"the response has no score: {reason}")].append(row.place)
        parsed.rows.append(row)


def _sentinel_caveat(column: Column, sentinel: float) -> Caveat:
    return Caveat(
        Code.SUSPECT_SCORES,
        f"{show(column.name)} is {sentinel:g}, which is unlike every other value. If it marks a grader's failure, "
        f"pass --void-score={sentinel:g}",
    )
