"""A log and a candidate, paired by prompt and never by position."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from ..modeling.errors import InputError
from ..table.cases import SYSTEM_PROMPT, Case, part_of
from .cases import match_cases
from .columns import plain
from .log import Log
from .records import show
from .rows import LeftOut, LogRow
from .text import prompt_key

_MAX_REPEATS = 16  # of one row, to weigh the responses to a prompt exactly alike
_LAST_NUMBER = re.compile(r"[0-9]{1,18}$")


class NothingInCommon(InputError):
    """Two files that share no prompt."""


@dataclass(frozen=True, slots=True)
class Pair:
    key: str  # pairs with one key are one unit
    logged: LogRow
    target: LogRow

    @property
    def prompt(self) -> str:
        return self.logged.prompt or self.target.prompt

    @property
    def logged_case(self) -> Case:
        """With the parts that only the candidate's file gives, such as a reference, which the scorer may need."""
        case = self.logged.case
        if not self.target.case.fields or case != self.target.case:
            return case
        given = {SYSTEM_PROMPT, *map(part_of, case.parts)}
        lacking = {name: value for name, value in self.target.case.parts.items() if part_of(name) not in given}
        return replace(case, fields={**case.fields, **lacking}) if lacking else case


@dataclass(frozen=True)
class Join:
    logged: Log
    candidate: Log
    on: str  # "id" or "prompt"
    pairs: list[Pair]
    unmatched_logged: list[LogRow]
    unmatched_candidate: list[LogRow]
    notes: list[str]  # warnings about the choice of key

    @property
    def prompts(self) -> int:
        return len({pair.key for pair in self.pairs})


def scored_prompts(pairs: list[Pair], reward: str) -> int:
    return len({pair.key for pair in pairs if reward in pair.logged.rewards})


def is_judged(pairs: list[Pair]) -> bool:
    """Whether any pair has a judge score on both sides."""
    return any(not math.isnan(pair.logged.judge + pair.target.judge) for pair in pairs)


KEYS: dict[str, Callable[[LogRow | LeftOut], str]] = {
    "id": lambda row: row.id,
    "prompt": lambda row: prompt_key(row.prompt),
}


def unit_of(row: LogRow, on: str) -> str:
    """Rows with one prompt text are apart if their system prompt, options or the like differ."""
    return row.case.unit if on == "prompt" and row.case.context else KEYS[on](row)


def join(logged: Log, candidate: Log, on: str | None = None) -> Join:
    """Pairs the rows on `on`, or else on the id where both sides have one that names a prompt."""
    on, notes = (on, []) if on else choose_key(logged, candidate)
    return pair_up(logged, match_cases(logged, candidate, KEYS[on]), on, notes)


def pair_up(logged: Log, candidate: Log, on: str, notes: list[str]) -> Join:
    """For a candidate whose cases are matched to the log's."""
    left, right = _group(logged, on), _group(candidate, on)
    if on == "prompt":
        _split_by_case(left, right)
    shared = sorted((left.keys() & right.keys()) - {""})
    if not shared:
        examples = [show(next(filter(None, side), "")) for side in (left, right)]
        raise NothingInCommon(
            f"{logged.path} and {candidate.path} have no {on} in common: the first has {examples[0]}, the second "
            f"{examples[1]}. The candidate must answer the log's prompts. See --id-column and --prompt-column."
        )
    pairs = [pair for key in shared for pair in _pair(key, left.pop(key), right.pop(key))]
    unmatched = [[row for rows in side.values() for row in rows] for side in (left, right)]
    return Join(logged, candidate, on, pairs, unmatched[0], unmatched[1], notes)


def choose_key(logged: Log, candidate: Log) -> tuple[str, list[str]]:
    sides = (logged, candidate)
    reused = _id_of_two_prompts(logged) or _id_of_two_prompts(candidate)
    if not all(any(row.prompt for row in log.rows) for log in sides):
        if reused:
            raise InputError(f"{reused}, and the other file has no prompts to match. Give each its own id.")
        return "id", []
    if any(log.is_id_named for log in sides):  # even so, its numbers may start again in each shard
        return ("prompt", [_ids_unused(reused)]) if reused else ("id", [])
    if not all(any(row.id for row in log.rows) for log in sides):
        return "prompt", []
    doubt = reused or _missing_id(logged) or _missing_id(candidate) or _doubt_from_texts(logged, candidate)
    # A bare `id` is as often a response's or a line's as a prompt's.
    if any(plain(log.columns["id"]) == "id" for log in sides):
        return "id" if not doubt and _ids_say_more_than_texts(logged, candidate) else "prompt", []
    return ("prompt", [_ids_unused(doubt)]) if doubt else ("id", [])


def _ids_unused(doubt: str) -> str:
    return f"ids_unused: {doubt}, so rows are joined on the prompt's text. --join-on id overrides this."


def _prompts_by_id(log: Log) -> dict[str, str]:
    return {row.id: prompt_key(row.prompt) for row in log.rows if row.prompt}


def _are_positions(ids: Collection[str]) -> bool:
    """Whether the ids count up without a gap, as 1, 2, 3 and row-0, row-1, row-2 do."""
    numbers = {int(found[0]) for id in ids if (found := _LAST_NUMBER.search(id))}
    return len(numbers) == len(ids) and max(numbers) - min(numbers) < len(ids)


def _doubt_from_texts(logged: Log, candidate: Log) -> str:
    """Why the texts show that the ids do not name prompts, if they do. A new template changes texts, but moves none."""
    if {row.id for row in logged.rows}.isdisjoint(row.id for row in candidate.rows):
        return f"{logged.path} and {candidate.path} share no id"
    old, new = _prompts_by_id(logged), _prompts_by_id(candidate)
    old_texts, new_texts = set(old.values()), set(new.values())
    shared_ids, shared_texts = sum(id in new for id in old), sum(text in new_texts for text in old_texts)
    changed = [id for id in old if id in new and old[id] != new[id]]
    # An id that spells out a test's variables is no position. A template that leaves one out only seems to move texts.
    moved = [id for id in changed if not id.startswith("{") and (new[id] in old_texts or old[id] in new_texts)]
    texts_match_in_full = shared_texts == min(len(old_texts), len(new_texts))
    if moved and (texts_match_in_full or 2 * len(moved) >= len(changed) or _are_positions(old)):
        return (
            f"{len(moved):,} prompt(s) have another id in {candidate.path} than in {logged.path}, as where ids are "
            f"positions (first: the id {show(moved[0])})"
        )
    if shared_texts > shared_ids:
        return f"{logged.path} and {candidate.path} share {shared_texts:,} prompts but only {shared_ids:,} id(s)"
    return ""


def _ids_say_more_than_texts(logged: Log, candidate: Log) -> bool:
    """Positions always match, so that they do says nothing, unless one text stands for every case."""
    old, new = _prompts_by_id(logged), _prompts_by_id(candidate)
    fewer, more = sorted((old, new), key=len)
    texts = set(more.values())
    ids_match = fewer.keys() <= more.keys() and not (_are_positions(old) or _are_positions(new))
    return len(texts) == 1 or (ids_match and (len(texts) < len(more) or not set(fewer.values()) <= texts))


def _missing_id(log: Log) -> str:
    return next((f"{log.path}, {row.place} has no id" for row in log.rows if not row.id), "")


def _id_of_two_prompts(log: Log) -> str:
    first: dict[str, LogRow] = {}
    for row in (row for row in log.rows if row.id):
        other = first.setdefault(row.id, row) if row.prompt else row
        if other.prompt != row.prompt and prompt_key(other.prompt) != prompt_key(row.prompt):
            return f"in {log.path} the id {show(row.id)} stands for different prompts ({other.place}, {row.place})"
    return ""


def _group(log: Log, on: str) -> dict[str, list[LogRow]]:
    groups = defaultdict(list)
    for row in log.rows:
        groups[KEYS[on](row)].append(row)
    return groups


def _split_by_case(logged: dict[str, list[LogRow]], answers: dict[str, list[LogRow]]) -> None:
    """Where the log has several cases under one prompt text, and each answer says which it is to."""
    for key in [key for key, rows in logged.items() if key and len(rows) > 1 and key in answers]:
        units = {row.case: row.case.unit for row in logged[key]}
        if len(set(units.values())) > 1 and all(row.case in units for row in answers[key]):
            for side in (logged, answers):
                for row in side.pop(key):
                    side[units[row.case]].append(row)


def _pair(key: str, logged: list[LogRow], targets: list[LogRow]) -> list[Pair]:
    """Both sides are cycled through in an order that their content fixes, so a copy of the log meets itself."""
    if len(logged) == len(targets) == 1:
        return [Pair(key, logged[0], targets[0])]
    logged, targets = sorted(logged, key=_content), sorted(targets, key=_content)
    count, longest = math.lcm(len(logged), len(targets)), max(len(logged), len(targets))
    if count > _MAX_REPEATS * longest:
        count = longest
    return [Pair(key, logged[i % len(logged)], targets[i % len(targets)]) for i in range(count)]


def _content(row: LogRow) -> tuple[object, ...]:
    texts = row.case.id, row.case.context, row.prompt, row.response
    return *texts, sorted(row.rewards.items()), repr(row.judge), row.segment, row.signals, row.cluster
