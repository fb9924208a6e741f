"""The labels that have been paid for. Each is written to the labels file as it arrives, and never bought again."""

import json
import math
import os
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..modeling.errors import InputError
from ..storage.atomic import atomic_path
from .identity import OLDER_DECIDE_START
from .requests import Request, Score

LABELS_VERSION = 2  # version 1 has the older kind of label_id, and no `draws`
PRIVATE = 0o600
IN_PYTHON = "the Python function "  # starts the name of a scorer whose code is not known from its name
_LINE_START = b'{"labels_version"'

Line = dict[str, Any]


class Ledger:
    """One scorer's labels. Without a path, they last as long as the object."""

    def __init__(self, path: Path | None = None, reward: str = "reward", scorer: str = "", mode: int = PRIVATE) -> None:
        self.path, self._reward, self._scorer, self._mode = path, reward, scorer, mode
        self.rewards: dict[str, float] = {}  # by `Request.id`; NaN where a rater skipped it
        self.may_be_anothers = False  # some of them do not show that this very scorer gave them
        self.superseded = 0  # lines that this run found to be of another scorer
        self._lines: list[Line] = []
        self._of_another_scorer: list[Line] = []  # moved out of the file once this scorer has given a label
        self._draws: set[tuple[str, str]] = set()

    @property
    def superseded_path(self) -> Path | None:
        return self.path and self.path.with_name(f"{self.path.stem}.superseded{self.path.suffix}")

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Reads the file, and keeps it for this run alone: a second run waits, and then uses this one's labels."""
        if not self.path:
            yield
            return
        lock = FileLock(self.path.with_name(f".pfn-ope-{zlib.crc32(os.fsencode(self.path.name)):08x}.lock"))
        try:
            with self._explaining("cannot keep the labels", "Name another file."):
                self._create(self.path)
                try:
                    lock.acquire(blocking=False)
                except Timeout:
                    print(f"Waiting for another run that uses {self.path}.", file=sys.stderr)
                    lock.acquire()
                self._read(self.path)
            yield
        finally:
            lock.release()

    def adopt_older(self, new_id: Callable[[Line], str | None]) -> None:
        """Gives each label of release 0.2 the id of the cell that it belongs to, where there is just one."""
        for line in self._lines:
            if line["label_id"].startswith(OLDER_DECIDE_START) and (id := new_id(line)):
                self.rewards.setdefault(id, self.rewards[line["label_id"]])
                self._draws.add((id, str(line.get("system"))))

    def add(self, request: Request, score: Score, failed_before: int = 0) -> None:
        """The line is also a row of a scored log, so the file can be a later run's history."""
        if self._of_another_scorer:
            self._move_aside(self._of_another_scorer, kept=self._lines)
        case, is_skipped = request.cell.case, math.isnan(score.reward)
        line: Line = {"labels_version": LABELS_VERSION, "label_id": request.id, "system": request.system}
        line |= {"prompt_id": case.id} if case.id else {}
        line |= {"prompt": case.prompt, "case_context": case.context, "response": request.response}
        line |= {"round": request.round}
        line |= {"recheck": True} if request.is_recheck else {"chance": request.chance, "draws": request.draw}
        line |= {"failed_before": failed_before} if failed_before else {}
        line |= {"scored_by": self._scorer, **score.notes, **({"skipped": True} if is_skipped else {})}
        self._note(line := line | {self._reward: None if is_skipped else score.reward})
        if self.path:
            advice = f"The earlier labels are kept, but not the {score.reward:g} of {request.id}. Make room, and retry."
            with self._explaining("cannot be written", advice):
                self._append(self.path, [line])

    def add_draw(self, request: Request) -> None:
        """For a label that was bought for another system or run. `estimate --labels` needs each one's whole sample."""
        is_noted = {(request.id, request.draw), (request.id, request.system)} & self._draws
        if not (request.is_recheck or is_noted):
            self.add(request, Score(self.rewards[request.id]))

    def supersede(self) -> None:
        """Sets every label aside, since the scorer now gives others."""
        self._move_aside([*self._of_another_scorer, *self._lines], kept=[])
        self.rewards, self._lines, self._draws = {}, [], set()

    def _move_aside(self, lines: list[Line], kept: list[Line]) -> None:
        self.superseded, self._of_another_scorer = self.superseded + len(lines), []
        if self.path and self.superseded_path:
            with self._explaining("cannot be rewritten", "No label is lost. Make room, and run this again."):
                mode = self.path.stat().st_mode & 0o777
                self._create(self.superseded_path, mode)
                self._append(self.superseded_path, lines)
                with atomic_path(self.path, mode) as draft:
                    self._append(draft, kept)

    def _create(self, path: Path, mode: int | None = None) -> None:
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, mode or self._mode))

    def _append(self, path: Path, lines: Sequence[Line]) -> None:
        with path.open("ab") as file:
            file.writelines(json.dumps(line).encode() + b"\n" for line in lines)
            file.flush()
            os.fsync(file.fileno())

    @contextmanager
    def _explaining(self, fault: str, advice: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"{self.path} {fault}: {error.strerror}. {advice}") from None

    def _read(self, path: Path) -> None:
        with path.open("a+b") as file:
            file.seek(0)
            *lines, last = file.read().split(b"\n")
            is_torn = bool(last) and _LINE_START.startswith(last[: len(_LINE_START)]) and not _parse(last)
            for number, text in enumerate(lines if is_torn else [*lines, last], 1):
                if text.strip():
                    self._take(_parse(text), f"{path}, line {number}")
            if is_torn:  # a kill in the middle of a write
                file.truncate(file.tell() - len(last))
            elif last:
                file.write(b"\n")

    def _take(self, line: Line, place: str) -> None:
        if "labels_version" not in line or not isinstance(line.get("label_id"), str):
            raise InputError(f"{place} is not a label that `decide` saved. Name another file, or correct the line.")
        if line["labels_version"] not in (1, LABELS_VERSION):
            raise InputError(f"{place} has labels_version {line['labels_version']}. Upgrade pfn-ope-hf.")
        reward = line.get(self._reward)
        if not (line.get("skipped") or (isinstance(reward, int | float) and math.isfinite(reward))):
            raise InputError(f"{place} has no number for {self._reward!r}. Keep one file for each reward.")
        scorer = str(line.get("scored_by") or IN_PYTHON)
        if scorer != self._scorer and not (scorer.startswith(IN_PYTHON) or self._scorer.startswith(IN_PYTHON)):
            self._of_another_scorer.append(line)
        else:
            self.may_be_anothers |= scorer != self._scorer
            self._note(line)

    def _note(self, line: Mapping[str, Any]) -> None:
        self._lines.append(dict(line))
        self.rewards[line["label_id"]] = math.nan if line.get("skipped") else float(line[self._reward])
        self._draws.add((line["label_id"], str(line.get("draws"))))


def _parse(line: bytes) -> Line:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}
