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
from ..storage.atomic import PRIVATE, atomic_path
from .identity import OLDER_DECIDE_START, draw_code, read_draws
from .requests import Request, Rewards

LABELS_VERSION = 2  # version 1 has the older kind of label_id, and no `draws`
IN_PYTHON = "the Python function "  # starts the name of a scorer whose code is not known from its name
CHANCE_TOLERANCE = 1e-4  # relative: a chance is saved in six digits, and the last ones differ between processors
_LINE_START = b'{"labels_version"'
OWN_FIELDS = frozenset(  # of a line, which a reward cannot be called
    "labels_version label_id system prompt_id prompt case_context response round recheck chance draws failed_before "  # noqa: SIM905
    "decision scored_by skipped".split()
)

Line = dict[str, Any]


class Ledger:
    """One scorer's labels. Without a path, they last as long as the object."""

    def __init__(self, path: Path | None, names: Sequence[str], scorer: str = "", mode: int = PRIVATE) -> None:
        """`names` are those of the rewards that the decision is about."""
        if taken := OWN_FIELDS.intersection(names):
            raise InputError(f"A reward cannot be called {min(taken)!r}, which is a field of each label. Rename it.")
        self.path, self.names, self.scorer, self._mode = path, names, scorer, mode
        self.rewards: dict[str, Rewards] = {}  # by `Request.id`
        self.may_be_anothers = False  # some of them do not show that this very scorer gave them
        self.superseded = 0  # lines that this run found to be of another scorer
        self.is_superseded = False  # all that were saved before this run
        self.given: dict[str, Rewards] = {}  # those that other decisions have drawn, by `Request.id`
        self._decision = ""
        self._lines: list[Line] = []
        self._of_another_scorer: list[Line] = []  # moved out of the file once this scorer has given a label
        self._chances: dict[str, list[float]] = {}  # of the saved draws, by `draw_code`

    @property
    def superseded_path(self) -> Path | None:
        return self.path and self.path.with_name(f"{self.path.stem}.superseded{self.path.suffix}")

    @contextmanager
    def opened(self, decision: str) -> Iterator[None]:
        """Reads the file, and keeps it for this run alone: a second run waits, and then uses this one's labels.

        `decision` names this run's draws. Labels that were drawn for it are replayed, and those of any other are given.
        """
        self._decision = decision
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
                self.given.setdefault(id, self.rewards[id])

    def add(self, request: Request, rewards: Rewards, notes: Mapping[str, Any] = {}, failed_before: int = 0) -> None:
        """The line is also a row of a scored log, so the file can be a later run's history."""
        if self._of_another_scorer:
            self._move_aside(self._of_another_scorer, kept=self._lines)
        case, is_skipped = request.cell.case, any(map(math.isnan, rewards.values()))
        line: Line = {"labels_version": LABELS_VERSION, "label_id": request.id, "system": request.system}
        line |= {"prompt_id": case.id} if case.id else {}
        line |= {"prompt": case.prompt, "case_context": case.context + case.state, "response": request.response}
        line |= {"decision": self._decision, "round": request.round}
        line |= {"recheck": True} if request.is_recheck else {"chance": request.chance, "draws": request.draw}
        line |= {"failed_before": failed_before} if failed_before else {}
        line |= {"scored_by": self.scorer, **notes, **({"skipped": True} if is_skipped else {})}
        self._note(line := line | {name: None if math.isnan(reward) else reward for name, reward in rewards.items()})
        if self.path:
            given = ", ".join(f"{reward:g}" for reward in rewards.values())
            advice = f"The earlier labels are kept, but not the {given} of {request.id}. Make room, and retry."
            with self._explaining("cannot be written", advice):
                self._append(self.path, [line])

    def add_draw(self, request: Request) -> None:
        """For a label that was bought for another system or run. `estimate --labels` needs each one's whole sample."""
        saved = self._chances.get(draw_code(request.id, request.drawn_for), [])
        is_saved = any(math.isclose(chance, request.chance, rel_tol=CHANCE_TOLERANCE) for chance in saved)
        if not (request.is_recheck or is_saved):
            self.add(request, self.rewards[request.id])

    def supersede(self) -> None:
        """Sets every label aside, since the scorer now gives others."""
        self._move_aside([*self._of_another_scorer, *self._lines], kept=[])
        self.rewards, self.given, self._lines, self._chances, self.is_superseded = {}, {}, [], {}, True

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
        if not rewards_on(line, self.names):
            raise InputError(f"{place} has no number for {self.names[0]!r}. Keep one file for each reward.")
        scorer = str(line.get("scored_by") or IN_PYTHON)
        if not may_be_one_scorer(scorer, self.scorer):
            self._of_another_scorer.append(line)
        else:
            self.may_be_anothers |= scorer != self.scorer
            self._note(line)
            if line.get("decision") != self._decision and not line.get("recheck"):
                self.given[line["label_id"]] = self.rewards[line["label_id"]]

    def _note(self, line: Mapping[str, Any]) -> None:
        self._lines.append(dict(line))
        self.rewards[line["label_id"]] = self.rewards.get(line["label_id"], {}) | rewards_on(line, self.names)
        for code, chance in read_draws(str(line.get("draws"))).items():
            self._chances.setdefault(code, []).append(chance)


def may_be_one_scorer(first: str, second: str) -> bool:
    return first == second or first.startswith(IN_PYTHON) or second.startswith(IN_PYTHON)


def rewards_on(line: Mapping[str, Any], names: Sequence[str]) -> Rewards:
    """Those of `names` that a label's line has."""
    numbers = {name: float(line[name]) for name in names if isinstance(line.get(name), int | float)}
    skipped = {name: math.nan for name in names if line.get("skipped") and name in line and name not in numbers}
    return {name: reward for name, reward in numbers.items() if math.isfinite(reward)} | skipped


def _parse(line: bytes) -> Line:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}
