"""People as the scorer: each round is a sheet, which they fill in before the command is run again."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..labelling.ledger import ID_START, Ledger, Request
from ..labelling.purchases import LabelsPending
from ..modeling.errors import InputError
from ..modeling.limits import is_outside
from ..readers.log import reading
from ..readers.sheet import read_sheet, write_sheet


class People:
    """The sheet is in the order of a hash, and does not say which system wrote a response."""

    def __init__(self, path: Path, reward: str, encoding: str, reward_range: tuple[float, float] | None) -> None:
        self._path, self._reward, self._encoding = path, reward, encoding
        self._entries = {}
        if os.path.lexists(path):
            with reading(path):
                self._entries = read_sheet(path, [reward], encoding, ID_START, "decide")
        self.filled = {id: entry.labels[reward] for id, entry in self._entries.items() if entry.labels}
        for id, label in self.filled.items():
            if reward_range and is_outside(label, *reward_range):
                raise InputError(f"{path}: {self._entries[id].place}: {label:g} is outside the reward's range.")

    def take_up(self, ledger: Ledger) -> None:
        """A filled cell is saved when its round comes up. It overrules an earlier reading of the same cell."""
        self._ledger = ledger
        for id, label in self.filled.items():
            if ledger.rewards.get(id, label) != label:
                del ledger.rewards[id]

    def __call__(self, requests: Sequence[Request]) -> Iterator[float | str]:
        if blank := [request for request in requests if request.id not in self.filled]:
            for request in requests:
                if request.id in self.filled:
                    self._ledger.add(request, self.filled[request.id])
            if not all(request.id in self._entries for request in blank):
                self._write(blank)
            raise LabelsPending(
                f"Undecided: fill in `{self._reward}` on {len(blank):,} row(s) of {self._path}, and run this again."
            )
        return (self.filled[request.id] for request in requests)

    def _write(self, requests: Sequence[Request]) -> None:
        if unsaved := [id for id in self.filled if id not in self._ledger.rewards]:
            raise InputError(
                f"{self._path}: {self._entries[unsaved[0]].place} has a label that this run did not ask for, and the "
                "next sheet would replace it. Run with the files and options that wrote the sheet, or name a new one."
            )
        rows = [[one.id, one.prompt or one.prompt_id, one.response] for one in requests]
        try:
            write_sheet(self._path, ["label_id", "prompt", "response"], sorted(rows), self._reward, self._encoding)
        except OSError as error:
            raise InputError(
                f"{self._path} cannot be written: {error.strerror}. The labels so far are saved."
            ) from None
