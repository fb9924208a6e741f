"""People as the scorer: each round is a sheet, which they fill in before the command is run again."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count, filterfalse
from pathlib import Path

import numpy as np

from ..experiment.experiment import Experiment
from ..experiment.question import Question
from ..experiment.requests import Request, Score
from ..modeling.errors import InputError
from ..modeling.limits import is_outside
from ..readers.columns import plain
from ..readers.log import reading
from ..readers.scores import NO_WORDS, WordScores
from ..readers.sheet import RATERS_COLUMNS, SheetEntry, SheetRow, read_sheet, write_sheet
from ..storage.labels import Rewards
from ..table.identity import BY_PEOPLE, OLDER_DECIDE_START
from ..table.table import BASELINE
from .scorer import Scorer


class People(Scorer):
    """The sheet is in the order of a hash, and does not say which system wrote a response.

    Label Studio's export may be saved in its place. Neither is ever overwritten: it is moved aside.
    """

    def __init__(
        self,
        path: Path,
        ranges: Mapping[str, tuple[float, float] | None],
        encoding: str,
        rows: int,
        mode: int,
        word_scores: WordScores = NO_WORDS,
    ) -> None:
        """`ranges` has each reward, with its range if one is stated."""
        self._path, self._encoding, self.workers, self._mode = path, encoding, rows, mode
        self._entries: dict[str, SheetEntry] = {}
        self._saved: set[str] = set()  # by any stage of the decision
        self.warnings: list[str] = []
        if os.path.lexists(path):
            with reading(path):
                entries, self.warnings = read_sheet(path, list(ranges), encoding, word_scores)
            self._entries = {entry.id: entry for entry in entries}
        self._is_export = any(entry.is_exported for entry in self._entries.values())
        for entry in self._entries.values():
            for reward, label in entry.labels.items():
                if (ends := ranges[reward]) and is_outside(label, *ends):
                    raise InputError(f"{path}: {entry.place}: {label:g} is outside the reward's range.")

    def paced(self, question: Question) -> Question:
        return replace(question, workers=self.workers, round_size=self.workers, offline=True)

    @contextmanager
    def answering(self, experiment: Experiment) -> Iterator[None]:
        """A filled row is saved when its round comes up. It overrules an earlier reading of the same row."""
        self._rewards, self._filled, log = experiment.wanted, dict[str, SheetEntry](), experiment.log
        for id, entry in self._entries.items():
            if entry.labels.keys() >= set(self._rewards) or entry.skipped:
                cells = experiment.older_ids.cells.get(id, ()) if id.startswith(OLDER_DECIDE_START) else ()
                self._filled[next(iter(cells)).id if len(cells) == 1 else id] = entry
        for id, line in {line["label_id"]: line for line in log.lines if line["label_id"] in self._filled}.items():
            label, notes = self._label(self._filled[id]), self._filled[id].notes
            has_new_notes = any(kind in notes and notes[kind] != line.get(kind) for kind in RATERS_COLUMNS)
            if has_new_notes or repr(sorted(log.rewards[id].items())) != repr(sorted(label.items())):
                log.correct(line, label, notes)
        yield
        self._saved |= log.rewards.keys()

    def score(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Score]]:
        for request in requests:
            if entry := self._filled.get(request.id):
                yield request, Score(self._label(entry), entry.notes)

    def what_is_left_to_do(self, experiment: Experiment) -> str:
        """Writes the next sheet, if the experiment is waiting for one."""
        table, waiting = experiment.table, experiment.ask()
        unsaved = {id: entry for id, entry in self._filled.items() if id not in self._saved}
        answered = (
            np.flatnonzero(table.answered(column)).tolist() for column in (BASELINE, *table.candidates) if unsaved
        )
        cells = {(cell := table.cell(row, column)).id: cell for column, rows in enumerate(answered) for row in rows}
        is_outdated = any(request.id not in self._entries for request in waiting)
        foreign = [entry for id, entry in unsaved.items() if id not in cells]
        if is_outdated and foreign and not self._is_export:
            raise InputError(
                f"{self._path}: {foreign[0].place} has a label that this run did not ask for, and the next sheet "
                "would replace it. Run with the files and options that wrote the sheet, or name a new one."
            )
        for id in unsaved.keys() & cells.keys():  # drawn under other options, and of use if drawn again
            request = Request(BY_PEOPLE, cells[id], round=0, chance=0.0)
            experiment.tell(request, Score(self._label(unsaved[id]), unsaved[id].notes))
        if not waiting:
            return ""
        kept = self._write(waiting) if is_outdated else None
        last = "Label Studio's export" if self._is_export else "The last sheet"
        moved = f" {last} is now {kept}." if kept else ""
        return (
            f"Waiting: fill in `{'` and `'.join(self._rewards)}` on {len(waiting):,} row(s) of {self._path}, or write "
            f"`skip` where you cannot, and run this again.{moved}"
        )

    def _label(self, entry: SheetEntry) -> Rewards:
        return {reward: entry.labels.get(reward, math.nan) for reward in self._rewards}

    def _write(self, requests: Sequence[Request]) -> Path | None:
        """Returns where the last one went, if there was one."""
        blanks = [*self._rewards, *(name for name in RATERS_COLUMNS if name not in map(plain, self._rewards))]
        kind = "export" if self._is_export else "round"
        names = (self._path.with_stem(f"{self._path.stem}.{kind}-{number}") for number in count(1))
        rows = [SheetRow(one.id, {"draws": one.draw}, one.cell) for one in sorted(requests, key=lambda one: one.id)]
        try:
            kept = self._path.rename(next(filterfalse(os.path.lexists, names))) if self._path.exists() else None
            write_sheet(self._path, rows, blanks, self._encoding, self._mode)
        except OSError as error:
            raise InputError(
                f"{self._path} cannot be written: {error.strerror}. The labels so far are saved."
            ) from None
        return kept
