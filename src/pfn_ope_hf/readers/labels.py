"""Labels that were drawn by `plan` or `decide`: the sheet of `plan`, and whose labels they are when they come back.

A plain sheet is an even sample of one candidate. Any other row has `draws`, which say which systems its response was
drawn for and with what chance, in a code that hides them from whoever scores it.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..decide import identity
from ..decide.identity import LOG_NAME, OLDER_PLAN_START, draw_code, fingerprint, read_draws, tidy, write_draw
from ..modeling.errors import InputError
from .join import Join
from .log import Layout, Log, reading
from .records import show_all
from .rows import LogRow
from .sheet import SheetEntry, SheetRow, read_sheet, write_sheet

_WORD = re.compile(r"\w+")
_CODED = "-d"  # ends the label_id of a row of `plan` with `draws`, so that a lost column is noticed
_SAME_FILES = "Pass the files that the rows were drawn from."

Found = dict[int, tuple[SheetEntry, float]]  # by the identity of a row: its entry, and its chance in one draw


class Drawn(NamedTuple):
    join: Join | None  # None for a response of the log
    row: LogRow
    chance: float | None  # in one draw; None where all rows had the same


def write_plan(path: Path, drawn: Sequence[Drawn], reward: str, encoding: str, is_plain: bool, mode: int) -> int:
    """Returns the number of rows. A response that was drawn for several systems is one row."""
    if is_plain:
        rows = [SheetRow(one.row.cell.id, {"source": one.row.place}, one.row.cell) for one in drawn]
    else:
        joins = {id(one.join): one.join for one in drawn}
        systems = {key: _fingerprint(join) if join else LOG_NAME for key, join in joins.items()}
        draws = defaultdict(list)
        for one in drawn:
            draws[one.row.cell].append(write_draw(one.row.cell.id, systems[id(one.join)], one.chance))
        rows = [SheetRow(cell.id + _CODED, {"draws": " ".join(codes)}, cell) for cell, codes in draws.items()]
    write_sheet(path, rows, [reward], encoding, mode)
    return len(rows)


def add_labels(joins: list[Join], path: Path, layout: Layout) -> list[Log]:
    """The log and then the candidates, each with the file's labels that were drawn for it."""
    logged = joins[0].logged
    with reading(path):
        entries, warnings = read_sheet(path, list(logged.rewards), layout.encoding_of(path), layout.word_scores)
        if not any(entry.labels for entry in entries):
            raise InputError(f"no row has a label. Fill in the column {show_all(list(logged.rewards))}.")
        if all(entry.is_recheck for entry in entries):
            raise InputError("it holds only rechecks. Run `decide` again with a larger budget.")
        entries = _with_gaps_skipped(entries, list(logged.rewards))
        if lost := [entry for entry in entries if entry.id.endswith(_CODED) and not read_draws(entry.draws)]:
            raise InputError(f"{lost[0].place} has lost its `draws`, which say how it was chosen. Put them back.")
        is_coded = any(entry.draws for entry in entries)
        found = _by_draws(entries, joins) if is_coded else [{} for _ in range(1 + len(joins))]
        samples = defaultdict(list)
        for entry in entries:
            if not entry.draws and not entry.is_recheck:
                samples[entry.system].append(entry)
        strangers = [_to_whoever_has_all(sample, joins, found) for sample in samples.values()]
        if not any(found):
            if first := next(filter(None, strangers), None):
                raise InputError(f"{first.place} labels a response that the candidate lacks. {_SAME_FILES}")
            raise InputError(f"its rows were drawn for other responses than these. {_SAME_FILES}")
        _refuse_another_scorer(logged, found[0])
        for join, own in zip(joins, found[1:], strict=True):
            _refuse_second_ratings(join.candidate, own)
    logged = replace(logged, warnings=logged.warnings + warnings)
    return [_labelled(log, own) for log, own in zip([logged, *(j.candidate for j in joins)], found, strict=True)]


def _with_gaps_skipped(entries: list[SheetEntry], rewards: list[str]) -> list[SheetEntry]:
    """A rater may stop early, but a blank above the last label is a row that was passed over."""
    last = {name: max((i for i, entry in enumerate(entries) if name in entry.labels), default=0) for name in rewards}
    gaps = (tuple(name for name in rewards if i < last[name] and name not in e.labels) for i, e in enumerate(entries))
    return [entry._replace(skipped=(*entry.skipped, *gap)) for entry, gap in zip(entries, gaps, strict=True)]


def _fingerprint(join: Join) -> str:
    return fingerprint({pair.target.cell.id for pair in join.pairs})


def _older_plan_id(row: LogRow) -> str:
    return identity.older_plan_id(row.id, row.prompt, row.response)


def _by_draws(entries: list[SheetEntry], joins: list[Join]) -> list[Found]:
    """Rows of a system that is not among these are passed over. Of two lines for one draw, the later holds."""
    draws = {
        (entry.id.removesuffix(_CODED), code): (entry, chance)
        for entry in entries
        for code, chance in read_draws(entry.draws).items()
    }
    found = []
    for join in (None, *joins):
        rows = (join.candidate if join else joins[0].logged).rows
        if all(entry.id.startswith(OLDER_PLAN_START) for entry in entries):
            system = fingerprint(names := list(map(_older_plan_id, rows)))
        else:
            system, names = _fingerprint(join) if join else LOG_NAME, [row.cell.id for row in rows]
        keys = [(name, draw_code(name, system)) for name in names]
        found.append({id(row): draws[key] for row, key in zip(rows, keys, strict=True) if key in draws})
    return found


def _to_whoever_has_all(sample: list[SheetEntry], joins: list[Join], found: list[Found]) -> SheetEntry | None:
    """For a system that has only some of a sample's rows, they are no random sample. Returns a row that none has."""
    by_id, system = {entry.id: entry for entry in sample}, sample[0].system
    places = [0] if system == LOG_NAME else list(range(1, 1 + len(joins)))
    matches = {place: _entries_of(by_id, joins[max(place - 1, 0)], is_log=not place) for place in places}
    lacking = {place: by_id.keys() - {entry.id for entry in own.values()} for place, own in matches.items()}
    owners = [place for place in places if not lacking[place]]
    for place in [place for place in owners if place and joins[place - 1].candidate.name == system] or owners:
        found[place] = {row: (entry, entry.chance) for row, entry in matches[place].items()} | found[place]
    return None if owners else next(entry for entry in sample if entry.id in min(lacking.values(), key=len))


def _entries_of(by_id: dict[str, SheetEntry], join: Join, is_log: bool) -> dict[int, SheetEntry]:
    """By the identity of a row, under its label_id or the one that an earlier release gave it.

    Release 0.1 spelled calls, roles and promptfoo's ids in other ways. Its entries are known by their line and texts.
    """
    by_source, found = {entry.source: entry for entry in by_id.values()}, {}
    prompts = {id(pair.target): pair.logged.prompt for pair in join.pairs}
    for row in (join.logged if is_log else join.candidate).rows:
        prompt = prompts.get(id(row)) or row.prompt or row.id
        names = [row.cell.id, _older_plan_id(row), *identity.older_decide_ids(prompt, row.response)]
        entry = next((by_id[name] for name in names if name in by_id), None)
        if not entry and (entry := by_source.get(row.place)) and not _shows(entry, row):
            continue
        if entry and entry.program_saw not in (None, row.response, row.response.rstrip()):
            continue  # release 0.2 had altered the text
        if entry and entry.prompt_id in ("", row.case.id, " ".join(prompt.split())):
            found[id(row)] = entry
    return found


def _shows(entry: SheetEntry, row: LogRow) -> bool:
    last_turn = tidy(row.prompt).rpartition(": ")[2]
    if (
        not entry.id.startswith(OLDER_PLAN_START)
        or not (row.prompt or row.tools)
        or not entry.prompt.endswith(last_turn)
    ):
        return False
    if row.tools:  # the arguments may differ in their quotes, spacing, order and spelling of `true`
        return sorted(_WORD.findall(entry.response.casefold())) == sorted(_WORD.findall(row.response.casefold()))
    return entry.response == tidy(row.response)


def _refuse_another_scorer(logged: Log, found: Found) -> None:
    """A logged response that has a reward is drawn only where `decide` found that the scorer had changed."""
    for row in (row for row in logged.rows if id(row) in found):
        entry = found[id(row)][0]
        if any(row.rewards.get(name, label) != label for name, label in entry.labels.items()):
            raise InputError(
                f"{entry.place} scores {logged.path}, {row.place} otherwise than the log does, so these labels are of "
                "another scorer than the log's rewards. Use `pfn-ope decide`, which scores the log afresh."
            )


def _refuse_second_ratings(candidate: Log, found: Found) -> None:
    for row in (row for row in candidate.rows if id(row) in found):
        entry = found[id(row)][0]
        if any(row.rewards.get(name, label) != label for name, label in entry.labels.items()):
            raise InputError(
                f"{entry.place} rates {candidate.path}, {row.place} otherwise than that file or an earlier --labels "
                "does. Keep one rating, such as their mean."
            )


def _labelled(log: Log, found: Found) -> Log:
    def labelled(row: LogRow) -> LogRow:
        entry, chance = found[id(row)]
        unscored = tuple(name for name in {*row.unscored, *entry.skipped} if name not in entry.labels)
        chance = chance if entry.labels or math.isnan(row.chance) else row.chance
        return replace(row, rewards=row.rewards | entry.labels, chance=chance, unscored=unscored)

    failures = max((entry.failed_before for entry, _ in found.values()), default=0)
    rows = [labelled(row) if id(row) in found else row for row in log.rows]
    return replace(log, rows=rows, scorer_failures=log.scorer_failures + failures)
