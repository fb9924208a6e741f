"""Labels that were drawn by `plan` or `decide`: the sheet of `plan`, and whose labels they are when they come back.

A row's `draws` say which systems it was drawn for and with what chance, in a code that hides them from whoever scores
it. A sheet without them is an even sample of one candidate.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..modeling.errors import InputError
from ..table import identity
from ..table.identity import LOG_NAME, OLDER_PLAN_START, Cell, draw_code, fingerprint, read_draws, tidy
from .aligning import pairs
from .log import Layout, Log, reading
from .records import show_all
from .rows import LogRow
from .sheet import SheetEntry, SheetRow, read_sheet, write_sheet

_WORD = re.compile(r"\w+")
_CODED = "-d"  # ends the label_id of a row of `plan`, so that a lost column of draws is noticed
_SAME_FILES = "Pass the files that the rows were drawn from."

Found = dict[int, SheetEntry]  # by the place of a row in its log


def write_plan(path: Path, draws: Iterable[tuple[Cell, str]], reward: str, encoding: str, mode: int) -> int:
    """Returns the number of rows. A response that was drawn for several systems is one row."""
    codes = defaultdict(list)
    for cell, code in draws:
        codes[cell].append(code)
    rows = [SheetRow(cell.id + _CODED, {"draws": " ".join(dict.fromkeys(own))}, cell) for cell, own in codes.items()]
    write_sheet(path, rows, [reward], encoding, mode)
    return len(rows)


def add_labels(logged: Log, candidates: Sequence[Log], path: Path, layout: Layout) -> list[Log]:
    """The log and then the candidates, each with the file's labels that were drawn for it."""
    with reading(path):
        entries, warnings = read_sheet(path, list(logged.rewards), layout.encoding_of(path), layout.word_scores)
        if not any(entry.labels for entry in entries):
            raise InputError(f"no row has a label. Fill in the column {show_all(list(logged.rewards))}.")
        if all(entry.is_recheck for entry in entries):
            raise InputError("it holds only rechecks. Run `decide` again with a larger budget.")
        entries = _with_gaps_skipped(entries, list(logged.rewards))
        if lost := [entry for entry in entries if entry.id.endswith(_CODED) and not read_draws(entry.draws)]:
            raise InputError(f"{lost[0].place} has lost its `draws`, which say how it was chosen. Put them back.")
        found, samples = _by_draws(entries, logged, candidates), defaultdict(list)
        for entry in entries:
            if not entry.draws and not entry.is_recheck:
                samples[entry.system].append(entry)
        strangers = [_assign_sample(sample, logged, candidates, found) for sample in samples.values()]
        if not any(found):
            if first := next(filter(None, strangers), None):
                raise InputError(f"{first.place} labels a response that the candidate lacks. {_SAME_FILES}")
            raise InputError(f"its rows were drawn for other responses than these. {_SAME_FILES}")
        for log, own in zip([logged, *candidates], found, strict=True):
            _refuse_second_ratings(log, own, is_the_log=log is logged)
    logged = replace(logged, warnings=logged.warnings + warnings)
    return [_labelled(log, own) for log, own in zip([logged, *candidates], found, strict=True)]


def _with_gaps_skipped(entries: list[SheetEntry], rewards: list[str]) -> list[SheetEntry]:
    """A rater may stop early, but a blank above the last label is a row that was passed over."""
    last = {name: max((i for i, entry in enumerate(entries) if name in entry.labels), default=0) for name in rewards}
    gaps = (tuple(name for name in rewards if i < last[name] and name not in e.labels) for i, e in enumerate(entries))
    return [entry._replace(skipped=(*entry.skipped, *gap)) for entry, gap in zip(entries, gaps, strict=True)]


def _older_plan_id(row: LogRow) -> str:
    return identity.older_plan_id(row.id, row.prompt, row.response)


def _by_draws(entries: list[SheetEntry], logged: Log, candidates: Sequence[Log]) -> list[Found]:
    """Rows of a system that is not among these are passed over. Of two lines for one draw, the later holds."""
    draws = {
        (entry.id.removesuffix(_CODED), code): entry._replace(chance=chance)
        for entry in entries
        for code, chance in read_draws(entry.draws).items()
    }
    is_older = all(entry.id.startswith(OLDER_PLAN_START) for entry in entries)

    def ids(log: Log) -> list[str]:
        return [_older_plan_id(row) if is_older else row.cell.id for row in log.rows] if draws else []

    def drawn_for(system: str, ids: list[str]) -> Found:
        keys = ((id, draw_code(id, system)) for id in ids if id in on_the_sheet)
        by_id = {key[0]: draws[key] for key in keys if key in draws}
        return {place: by_id[id] for place, id in enumerate(ids) if id in by_id}

    logged_ids, on_the_sheet = ids(logged), {id for id, _ in draws}
    found = [drawn_for(fingerprint(logged_ids) if is_older else LOG_NAME, logged_ids)]
    for log in candidates:
        own = ids(log)
        system = fingerprint(own if is_older or not own else {own[place] for places in log.beside for place in places})
        found.append(drawn_for(system, own))
        for place, entry in drawn_for(system, logged_ids).items():  # rows on which it needed no label of its own
            found[0][place] = entry
            if entry.labels or entry.skipped:
                drawn = entry._replace(labels={}, skipped=(), is_of_the_other_side=True)
                found[-1] = dict.fromkeys(log.beside[place], drawn) | found[-1]
    return found


def _assign_sample(
    sample: list[SheetEntry], logged: Log, candidates: Sequence[Log], found: list[Found]
) -> SheetEntry | None:
    """To each system that has all of its rows, since a part of them is no random sample.

    Returns a row that no system has.
    """
    by_id, system, logs = {entry.id: entry for entry in sample}, sample[0].system, [logged, *candidates]
    places = [0] if system == LOG_NAME else range(1, len(logs))
    matches = {place: _entries_of(by_id, logged, logs[place]) for place in places}
    lacking = {place: by_id.keys() - {entry.id for entry in own.values()} for place, own in matches.items()}
    owners = [place for place in places if not lacking[place]]
    for place in [place for place in owners if place and logs[place].name == system] or owners:
        found[place] = matches[place] | found[place]
    return None if owners else next(entry for entry in sample if entry.id in min(lacking.values(), key=len))


def _entries_of(by_id: dict[str, SheetEntry], logged: Log, log: Log) -> Found:
    """A row is known by its label_id, or by the one that an earlier release gave it.

    Release 0.1 spelled calls, roles and promptfoo's ids in other ways. Its entries are known by their line and texts.
    """
    by_source, found = {entry.source: entry for entry in by_id.values()}, {}
    prompts = {} if log is logged else {id(new): old.prompt for old, new in pairs(logged, log)}
    for place, row in enumerate(log.rows):
        prompt = prompts.get(id(row)) or row.prompt or row.id
        names = [row.cell.id, _older_plan_id(row), *identity.older_decide_ids(prompt, row.response)]
        entry = next((by_id[name] for name in names if name in by_id), None)
        if not entry and (entry := by_source.get(row.place)) and not _shows(entry, row):
            continue
        if entry and entry.program_saw not in (None, row.response, row.response.rstrip()):
            continue  # release 0.2 had altered the text
        if entry and entry.prompt_id in ("", row.case.id, " ".join(prompt.split())):
            found[place] = entry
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


def _refuse_second_ratings(log: Log, found: Found, is_the_log: bool) -> None:
    """A logged response that has a reward is drawn only where `decide` found that the scorer had changed."""
    for row, entry in ((log.rows[place], entry) for place, entry in found.items()):
        if all(row.rewards.get(name, label) == label for name, label in entry.labels.items()):
            continue
        if is_the_log:
            raise InputError(
                f"{entry.place} scores {log.path}, {row.place} otherwise than the log does, so these labels are of "
                "another scorer than the log's rewards. Use `pfn-ope decide`, which scores the log afresh."
            )
        raise InputError(
            f"{entry.place} rates {log.path}, {row.place} otherwise than that file or an earlier --labels does. Keep "
            "one rating, such as their mean."
        )


def _labelled(log: Log, found: Found) -> Log:
    rows = list(log.rows)
    for place, entry in found.items():
        row = rows[place]
        if entry.is_of_the_other_side:
            rows[place] = replace(row, chance=entry.chance if math.isnan(row.chance) else row.chance)
        elif entry.labels or (entry.skipped and not row.round):
            unscored = tuple(name for name in {*row.unscored, *entry.skipped} if name not in entry.labels)
            rewards = row.rewards | entry.labels
            rows[place] = replace(row, rewards=rewards, round=entry.round, chance=entry.chance, unscored=unscored)
    failures = max((entry.failed_before for entry in found.values()), default=0)
    return replace(log, rows=rows, scorer_failures=log.scorer_failures + failures)
