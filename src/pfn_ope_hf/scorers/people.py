"""People as the scorer: each round is a sheet, which they fill in before the command is run again."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from ..decide.identity import BY_PEOPLE, OLDER_DECIDE_START, Cell
from ..decide.ledger import Ledger
from ..decide.requests import Request, Rewards, Score
from ..modeling.errors import InputError
from ..modeling.limits import is_outside
from ..readers.log import reading
from ..readers.sheet import Entry, SheetRow, read_sheet, write_sheet


class People:
    """The sheet is in the order of a hash, and does not say which system wrote a response."""

    is_by_people = True

    def __init__(
        self, path: Path, ranges: Mapping[str, tuple[float, float] | None], encoding: str, rows: int, mode: int
    ) -> None:
        """`ranges` has each reward, with its range if one is stated."""
        self._path, self._encoding, self.workers, self._mode = path, encoding, rows, mode
        self._entries: dict[str, Entry] = {}
        if os.path.lexists(path):
            with reading(path):
                self._entries = {entry.id: entry for entry in read_sheet(path, list(ranges), encoding)}
        for entry in self._entries.values():
            for reward, label in entry.labels.items():
                if (ends := ranges[reward]) and is_outside(label, *ends):
                    raise InputError(f"{path}: {entry.place}: {label:g} is outside the reward's range.")

    def begin(self, ledger: Ledger, cells_by_id: Callable[[], dict[str, Cell]], rewards: Sequence[str]) -> None:
        """A filled row is saved when its round comes up. It overrules an earlier reading of the same row."""
        self._ledger, self._cells, self._rewards = ledger, cells_by_id(), rewards
        self._filled = {
            self._cells[id].id if id.startswith(OLDER_DECIDE_START) and id in self._cells else id: entry
            for id, entry in self._entries.items()
            if entry.labels.keys() >= set(rewards) or entry.skipped
        }
        for id, entry in self._filled.items():
            if id in ledger.rewards and repr(sorted(ledger.rewards[id].items())) != repr(
                sorted(self._label(entry).items())
            ):
                del ledger.rewards[id]

    def score(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Score]]:
        return ((one, Score(self._label(self._filled[one.id]))) for one in requests if one.id in self._filled)

    def end(self, waiting: Sequence[Request]) -> str:
        unsaved = {id: entry for id, entry in self._filled.items() if id not in self._ledger.rewards}
        is_outdated = any(request.id not in self._entries for request in waiting)
        if is_outdated and (foreign := [entry for id, entry in unsaved.items() if id not in self._cells]):
            raise InputError(
                f"{self._path}: {foreign[0].place} has a label that this run did not ask for, and the next sheet "
                "would replace it. Run with the files and options that wrote the sheet, or name a new one."
            )
        for id in unsaved.keys() & self._cells.keys():  # drawn under other options, and of use if drawn again
            self._ledger.add(Request(BY_PEOPLE, self._cells[id], round=0, chance=0.0), self._label(unsaved[id]))
        if not (waiting := [request for request in waiting if request.id not in self._ledger.rewards]):
            return ""
        if is_outdated:
            self._write(waiting)
        return (
            f"Waiting: fill in `{'` and `'.join(self._rewards)}` on {len(waiting):,} row(s) of {self._path}, or write "
            "`skip` where you cannot, and run this again."
        )

    def _label(self, entry: Entry) -> Rewards:
        return {reward: entry.labels.get(reward, math.nan) for reward in self._rewards}

    def _write(self, requests: Sequence[Request]) -> None:
        rows = [SheetRow(one.id, {"draws": one.draw}, one.cell) for one in sorted(requests, key=lambda one: one.id)]
        try:
            write_sheet(self._path, rows, self._rewards, self._encoding, self._mode)
        except OSError as error:
            raise InputError(
                f"{self._path} cannot be written: {error.strerror}. The labels so far are saved."
            ) from None
