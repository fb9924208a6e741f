"""Which of another system's rows answer each of the baseline's: by prompt, and never by position."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from ..amounts import counted
from ..modeling.errors import InputError
from ..table.repeats import repeats_to_weigh_alike
from ..warning_codes import Code
from .cases import match_cases
from .columns import plain
from .log import Log
from .records import show
from .rows import LeftOut, LogRow
from .text import prompt_key

_LAST_NUMBER = re.compile(r"[0-9]{1,18}$")


class NothingInCommon(InputError):
    """Two files that share no prompt."""


KEYS: dict[str, Callable[[LogRow | LeftOut], str]] = {
    "id": lambda row: row.id,
    "prompt": lambda row: prompt_key(row.prompt),
}


def unit_of(row: LogRow, on: str) -> str:
    """Rows with one prompt text are apart if their system prompt, options or the like differ."""
    return row.case.unit if on == "prompt" and row.case.context else KEYS[on](row)


def align(logged: Log, other: Log, on: str | None = None) -> Log:
    """By `on`, or else by the id where both sides have one that names a prompt. `other` gets the log's cases."""
    telling = replace(other, rows=[row for row in other.rows if row.rewards]) if other.is_history else other
    on, notes = (on, []) if on else choose_key(logged, telling)
    other = match_cases(logged, other, KEYS[on])
    return align_matched(logged, replace(other, warnings=[*other.warnings, *notes]), on)


def align_matched(logged: Log, other: Log, on: str) -> Log:
    """For a system whose cases are the log's already. Of a past system's rows, the scored ones are preferred."""
    asked, answered = _group(logged, on), _group(other, on)
    if on == "prompt":
        _split_by_case(logged, asked, other, answered)
    beside: list[tuple[int, ...]] = [()] * len(logged.rows)
    units = [""] * len(logged.rows)
    for key, places in asked.items():
        own = answered.get(key, []) if key else []
        own = [place for place in own if other.rows[place].rewards] or own if other.is_history else own
        for place, counterpart in _pair(logged, places, other, own) if own else ():
            beside[place] += (counterpart,)
        for place in places:
            units[place] = key if own else unit_of(logged.rows[place], on)
    other = replace(other, joined_on=on, beside=beside, units=units)
    if not any(row.rewards or not other.is_history for _, row in pairs(logged, other)):
        examples = [show(next(filter(None, side), "")) for side in (asked, answered)]
        raise NothingInCommon(
            f"{logged.path} and {other.path} have no {on} in common: the first has {examples[0]}, the second "
            f"{examples[1]}. The candidate must answer the log's prompts. See --id-column and --prompt-column."
        )
    return other


def pairs(logged: Log, other: Log) -> Iterator[tuple[LogRow, LogRow]]:
    return ((row, other.rows[place]) for row, places in zip(logged.rows, other.beside, strict=True) for place in places)


def unanswered(logged: Log, other: Log) -> list[LogRow]:
    return [row for row, places in zip(logged.rows, other.beside, strict=True) if not places]


def unmatched(other: Log) -> list[LogRow]:
    """Its rows that stand beside none of the log's."""
    matched = {place for places in other.beside for place in places}
    return [row for place, row in enumerate(other.rows) if place not in matched]


def matched_prompts(other: Log) -> int:
    """Of a past system, those on which it has a reward."""
    rows = zip(other.units, other.beside, strict=True)
    return len({unit for unit, places in rows if places and (not other.is_history or other.rows[places[0]].rewards)})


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
    return Code.CHECK_READING.warning(f"{doubt}, so rows are joined on the prompt's text. --join-on id overrides this.")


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
            f"{counted(len(moved), 'prompt has', 'prompts have')} another id in {candidate.path} than in "
            f"{logged.path}, as where ids are positions (first: the id {show(moved[0])})"
        )
    if shared_texts > shared_ids:
        return f"{logged.path} and {candidate.path} share {shared_texts:,} prompts but only {counted(shared_ids, 'id')}"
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


def _group(log: Log, on: str) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for place, row in enumerate(log.rows):
        groups[KEYS[on](row)].append(place)
    return groups


def _split_by_case(logged: Log, asked: dict[str, list[int]], other: Log, answered: dict[str, list[int]]) -> None:
    """Where the log has several cases under one prompt text, and each answer says which it is to."""
    for key in [key for key, places in asked.items() if key and len(places) > 1 and key in answered]:
        units = {logged.rows[place].case: logged.rows[place].case.unit for place in asked[key]}
        if len(set(units.values())) > 1 and all(other.rows[place].case in units for place in answered[key]):
            for log, side in ((logged, asked), (other, answered)):
                for place in side.pop(key):
                    side[units[log.rows[place].case]].append(place)


def _pair(logged: Log, asked: list[int], other: Log, answered: list[int]) -> list[tuple[int, int]]:
    """Both sides are cycled through in an order that their content fixes, so a copy of the log meets itself."""
    if len(asked) == len(answered) == 1:
        return [(asked[0], answered[0])]
    asked, answered = by_content(logged, asked), by_content(other, answered)
    count = repeats_to_weigh_alike([len(asked), len(answered)])
    return [(asked[turn % len(asked)], answered[turn % len(answered)]) for turn in range(count)]


def by_content(log: Log, places: list[int]) -> list[int]:
    def content(place: int) -> tuple[object, ...]:
        row = log.rows[place]
        texts = row.case.id, row.case.context, row.prompt, row.response
        return *texts, sorted(row.rewards.items()), repr(row.judge), row.segment, row.signals, row.cluster

    return sorted(places, key=content) if len(places) > 1 else places
