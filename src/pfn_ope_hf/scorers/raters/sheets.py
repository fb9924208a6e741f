"""Raters who work offline: each round is a sheet, which they fill in before the command is run again."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count, filterfalse
from pathlib import Path

import numpy as np

from ...amounts import counted
from ...experiment.loop import AnyLoop
from ...experiment.question import Question
from ...experiment.requests import Request, Score
from ...modeling.errors import InputError
from ...modeling.limits import is_outside
from ...readers.columns import plain
from ...readers.log import reading
from ...readers.scores import PREFERENCE_WORDS, WordScores
from ...readers.sheet import HOW_TO_RATE, RATERS_COLUMNS, SheetEntry, SheetRow, averaged, read_sheet, write_sheet
from ...storage.labels import PREFERENCE, SECOND, Rewards, rewards_on
from ...storage.lines import Line
from ...table.identity import BY_PEOPLE, OLDER_DECIDE_START
from ...table.table import BASELINE
from ..scorer import Scorer
from .task import RatingTask

COPY = "copy"  # the note of a rating that came from a rater's copy of the sheet, with that file's name


class Sheets(Scorer):
    """The sheet is in the order of a hash, and does not say which system wrote a response.

    Label Studio's export may be saved in its place. Neither is ever overwritten: it is moved aside. Raters' copies of
    it are only read, and their ratings of one response are averaged.
    """

    def __init__(
        self, encodings: Mapping[Path, str], task: RatingTask, rows: int, mode: int, word_scores: WordScores
    ) -> None:
        """`encodings` has the sheet, and then its copies."""
        (self._path, self._encoding), *_ = encodings.items()
        self._task, self.workers, self._mode = task, rows, mode
        self._sheets: dict[Path, dict[str, SheetEntry]] = {path: {} for path in encodings}
        self._saved: set[str] = set()  # by any stage of the decision
        self.warnings: list[str] = []
        words = {**PREFERENCE_WORDS, **word_scores} if task.pairwise else word_scores
        for path in filter(os.path.lexists, encodings):
            with reading(path):
                entries, warnings = read_sheet(path, list(task.ranges), encodings[path], words)
                self._sheets[path] = {entry.id: self._checked(entry, path) for entry in entries}
            self.warnings += warnings
        self._is_export = any(entry.is_exported for entry in self._sheets[self._path].values())

    def _checked(self, entry: SheetEntry, path: Path) -> SheetEntry:
        for reward, label in entry.labels.items():
            if self._task.is_preference(reward) and is_outside(label, 0, 1):
                raise InputError(f"{entry.place}: {label:g} is no preference. Write A, B or tie.")
            if (
                not self._task.is_preference(reward)
                and (ends := self._task.ranges[reward])
                and is_outside(label, *ends)
            ):
                raise InputError(f"{entry.place}: {label:g} is outside the reward's range.")
        notes = entry.notes if path == self._path else {"rater": path.stem, **entry.notes, COPY: str(path)}
        return entry._replace(place=f"{path}: {entry.place}", notes=notes)

    def paced(self, question: Question) -> Question:
        return replace(question, workers=self.workers, round_size=self.workers, offline=True)

    @contextmanager
    def answering(self, experiment: AnyLoop) -> Iterator[None]:
        """A filled row is saved when its round comes up. It overrules an earlier reading of that row of that file."""
        self._rewards, self._filled, log = experiment.wanted, defaultdict[str, list[SheetEntry]](list), experiment.log
        if self._task.pairwise and len(self._rewards) > 1:
            other = next(name for name in self._rewards if name != PREFERENCE)
            raise InputError(
                f"a sheet of comparisons cannot ask for {other!r} too. Give it as a column, or use --serve."
            )
        for id, entry in (one for sheet in self._sheets.values() for one in sheet.items()):
            if entry.labels.keys() >= set(self._rewards) or entry.skipped:
                cells = experiment.older_ids.cells.get(id, ()) if id.startswith(OLDER_DECIDE_START) else ()
                self._filled[next(iter(cells)).id if len(cells) == 1 else id].append(entry)
        saved = {_shown_id(line): line for line in log.lines if _shown_id(line) in self._filled}
        for id, line in saved.items():
            label, notes = self._score(self._filled[id], line)[:2]
            assert isinstance(label, Mapping)
            label = _turned(label, line)
            has_new_notes = any(
                kind in notes and notes[kind] != line.get(kind) for kind in (*RATERS_COLUMNS, "ratings")
            )
            if has_new_notes or repr(sorted(log.rewards[line["label_id"]].items())) != repr(sorted(label.items())):
                log.correct(line, label, notes)
        yield
        self._saved |= set(map(_shown_id, log.lines))

    def score(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Score]]:
        for request in requests:
            if filled := next((one for one in _in_both_orders(request) if one.shown_id in self._filled), None):
                yield filled, self._score(self._filled[filled.shown_id])

    def _score(self, entries: list[SheetEntry], saved: Line | None = None) -> Score:
        """With the ratings that the `saved` line has from other files, which may have been replaced since."""
        files, earlier = {entry.notes.get(COPY) for entry in entries}, []
        for rating in (
            (saved.get("ratings") or [saved | _turned(rewards_on(saved, self._rewards), saved)]) if saved else ()
        ):
            if rating.get(COPY) not in files and (labels := rewards_on(rating | {"skipped": False}, self._rewards)):
                notes = {kind: rating[kind] for kind in (*RATERS_COLUMNS, COPY) if rating.get(kind)}
                earlier.append(entries[0]._replace(labels=labels, skipped=(), notes=notes))
        entry = averaged([*earlier, *entries])
        return Score({reward: entry.labels.get(reward, math.nan) for reward in self._rewards}, entry.notes)

    def what_is_left_to_do(self, experiment: AnyLoop) -> str:
        """Writes the next sheet, if the experiment is waiting for one."""
        waiting, unsaved = experiment.ask(), {id: own for id, own in self._filled.items() if id not in self._saved}
        possible = {one.shown_id: one for one in _every_request(experiment)} if unsaved else {}
        is_outdated = any(request.shown_id not in self._sheets[self._path] for request in waiting)
        for entry in (entry for id, own in unsaved.items() if id not in possible for entry in own):
            if (is_outdated or COPY in entry.notes) and not entry.is_exported:
                raise InputError(
                    f"{entry.place} has a label that this run did not ask for, and the next sheet "
                    "would replace it. Run with the files and options that wrote the sheet, or name a new one."
                )
        for id in unsaved.keys() & possible.keys():  # drawn under other options, and of use if drawn again
            experiment.tell(possible[id], self._score(unsaved[id]))
        if not waiting:
            return ""
        kept = self._write(waiting) if is_outdated else None
        last = "Label Studio's export" if self._is_export else "The last sheet"
        moved = f" {last} is now {kept}." if kept else ""
        return (
            f"Waiting: fill in `{'` and `'.join(self._rewards)}` on {counted(len(waiting), 'row')} of {self._path}, or "
            f"write `skip` where you cannot, and run this again.{moved}"
        )

    def _write(self, requests: Sequence[Request]) -> Path | None:
        """Returns where the last one went, if there was one."""
        blanks = [*self._rewards, *(name for name in RATERS_COLUMNS if name not in map(plain, self._rewards))]
        kind = "export" if self._is_export else "round"
        names = (self._path.with_stem(f"{self._path.stem}.{kind}-{number}") for number in count(1))
        how = {HOW_TO_RATE: words} if (words := self._task.in_words(self._rewards)) else {}
        rows = [
            SheetRow(one.shown_id, {"draws": one.draw, **how}, one.as_shown)
            for one in sorted(requests, key=lambda one: one.shown_id)
        ]
        try:
            kept = self._path.rename(next(filterfalse(os.path.lexists, names))) if self._path.exists() else None
            write_sheet(self._path, rows, blanks, self._encoding, self._mode)
        except OSError as error:
            raise InputError(
                f"{self._path} cannot be written: {error.strerror}. The labels so far are saved."
            ) from None
        return kept


def _shown_id(line: Line) -> str:
    return str(line.get("shown_id", line["label_id"]))


def _turned(rewards: Rewards, line: Line) -> Rewards:
    """From the first response's result to the candidate's, or back."""
    return {PREFERENCE: 1 - rewards[PREFERENCE]} if line.get("position") == SECOND else rewards


def _in_both_orders(request: Request) -> list[Request]:
    """A sheet that was written under other options may have a comparison the other way round."""
    if request.cell.opponent is None:
        return [request]
    return [request, replace(request, is_shown_second=not request.is_shown_second)]


def _every_request(experiment: AnyLoop) -> Iterator[Request]:
    table = experiment.table
    for column in (BASELINE, *table.candidates):
        for row in np.flatnonzero(table.answered(column)).tolist():
            cell = table.pair(row, column) if experiment.question.pairwise else table.cell(row, column)
            yield from _in_both_orders(Request(BY_PEOPLE, cell, round=0, chance=0.0))
