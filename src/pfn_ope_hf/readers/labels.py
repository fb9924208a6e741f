"""The sheet of `pfn-ope plan`: which rows it names, and whose they are when `--labels` reads it back.

A plain sheet is an even sample of one candidate. Any other has a column `draws`, which says for each response which
systems it was drawn for and with what chance, in a code that hides them from whoever scores it.
"""

import hashlib
import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..modeling.errors import InputError
from .log import Log, Row, reading
from .records import show_all
from .sheet import Entry, read_sheet, write_sheet
from .text import prompt_key

_VERSION = "v1-"  # starts every label_id, which also keeps a spreadsheet from taking one for a number
_WORD = re.compile(r"\w+")
_DRAW = re.compile(r"(s[0-9a-f]{8}):(even|\d\.\d{5}e-\d+|1\.00000e\+00)")
_CODED = "-d"  # ends the label_id of a row with `draws`, so that a lost column is noticed


class Drawn(NamedTuple):
    system: Log
    row: Row
    prompt: str
    chance: float | None  # in one draw; None where all rows had the same


def label_id(row: Row) -> str:
    """Names a candidate's row by its content, so the texts beside it may be mangled and the rows reordered."""
    content = json.dumps([row.id, prompt_key(row.prompt), row.response])
    return _VERSION + hashlib.sha256(content.encode()).hexdigest()[:16]


def write_plan(path: Path, drawn: Sequence[Drawn], reward: str, encoding: str, is_plain: bool) -> int:
    """Returns the number of rows. A response that was drawn for several systems is one row."""
    if is_plain:
        rows = [[label_id(one.row), one.row.place, one.prompt, one.row.response] for one in drawn]
        write_sheet(path, ["label_id", "source", "prompt", "response"], rows, reward, encoding)
        return len(rows)
    systems = {id(one.system): one.system for one in drawn}
    fingerprints = {key: _fingerprint(list(map(label_id, system.rows))) for key, system in systems.items()}
    texts, draws = {}, defaultdict(list)
    for one in drawn:
        name = label_id(one.row)
        texts[name] = [one.prompt, one.row.response]
        chance = "even" if one.chance is None else f"{one.chance:.5e}"
        draws[name].append(f"{_code(name, fingerprints[id(one.system)])}:{chance}")
    rows = [[name + _CODED, " ".join(draws[name]), *texts[name]] for name in texts]
    write_sheet(path, ["label_id", "draws", "prompt", "response"], rows, reward, encoding)
    return len(rows)


def add_labels(logged: Log, candidates: list[Log], path: Path, encoding: str) -> list[Log]:
    """The log and then the candidates, each with the sheet's labels that were drawn for it."""
    with reading(path):
        sheet = read_sheet(path, list(logged.rewards), encoding, _VERSION, "plan")
        if not any(entry.labels for entry in sheet.values()):
            raise InputError(f"no row has a label. Fill in the column {show_all(list(logged.rewards))}.")
        if any(name.endswith(_CODED) for name in sheet):
            return _by_draws(sheet, [logged, *candidates])
        return [logged, *_to_whoever_has_all(sheet, candidates)]


def _by_draws(sheet: dict[str, Entry], systems: list[Log]) -> list[Log]:
    """Rows of a system that is not among these are passed over, unless all are."""
    draws = {name.removesuffix(_CODED): (entry, dict(_DRAW.findall(entry.draws))) for name, entry in sheet.items()}
    for entry, chances in draws.values():
        if not chances:
            raise InputError(f"{entry.place} has lost its `draws`, which say how it was chosen. Put them back.")
    labelled, is_used = [], False
    for system in systems:
        names, rows = list(map(label_id, system.rows)), list(system.rows)
        fingerprint = _fingerprint(names)
        for index, name in enumerate(names):
            if name in draws and (chance := draws[name][1].get(_code(name, fingerprint))):
                rewards, is_used = rows[index].rewards | draws[name][0].labels, True
                rows[index] = replace(
                    rows[index], rewards=rewards, chance=math.nan if chance == "even" else float(chance)
                )
        labelled.append(replace(system, rows=rows))
    if not is_used:
        raise InputError("its rows were drawn for other responses than these. Pass the files that `plan` was given.")
    return labelled


def _fingerprint(label_ids: list[str]) -> str:
    return hashlib.sha256(" ".join(sorted(label_ids)).encode()).hexdigest()


def _code(name: str, fingerprint: str) -> str:
    return "s" + hashlib.sha256(f"{name} {fingerprint}".encode()).hexdigest()[:8]


def _to_whoever_has_all(sheet: dict[str, Entry], candidates: list[Log]) -> list[Log]:
    """For a candidate that has only some of a plain sheet's rows, they are no random sample."""
    ids = [_ids_in(sheet, log.rows) for log in candidates]
    strangers = [sheet.keys() - set(own) for own in ids]
    if all(strangers):
        closest = min(strangers, key=len)
        place = next(entry.place for id, entry in sheet.items() if id in closest)
        raise InputError(f"{place} labels a response that the candidate lacks. Pass the file that `plan` was given.")
    labelled = []
    for log, own, foreign in zip(candidates, ids, strangers, strict=True):
        rows = [
            replace(row, rewards=row.rewards | sheet[id].labels) if id in sheet else row
            for row, id in zip(log.rows, own, strict=True)
        ]
        labelled.append(log if foreign else replace(log, rows=rows))
    return labelled


def _ids_in(sheet: dict[str, Entry], rows: list[Row]) -> list[str]:
    """Each row's label_id, or the one that an earlier release gave it.

    Release 0.1 spelled calls, roles and promptfoo's ids in other ways. Its entries are known by their line and texts.
    """
    ids = [label_id(row) for row in rows]
    earlier = {sheet[id].source: id for id in sheet.keys() - set(ids)}
    for index, row in enumerate(rows):
        if (id := earlier.get(row.place)) and _shows(sheet[id], row):
            ids[index] = id
    return ids


def _shows(entry: Entry, row: Row) -> bool:
    last_turn = row.prompt.rpartition(": ")[2]
    if not (row.prompt or row.tools) or not entry.prompt.endswith(last_turn):
        return False
    if row.tools:  # the arguments may differ in their quotes, spacing, order and spelling of `true`
        return sorted(_WORD.findall(entry.response.casefold())) == sorted(_WORD.findall(row.response.casefold()))
    return entry.response == row.response
