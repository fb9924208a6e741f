"""The labels that have been paid for. Each is written to the labels file as it arrives, and never bought again."""

import math
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..modeling.errors import InputError
from ..storage.atomic import PRIVATE, atomic_path
from ..storage.labels import FIRST, LABELS_VERSION, OWN_FIELDS, PAID, SECOND, Rewards, read_labels, rewards_on
from ..storage.lines import Line, append_lines
from ..storage.locks import wait_for
from ..table.identity import IN_PYTHON, OLDER_DECIDE_START, draw_code, is_another_version, may_be_one_scorer, read_draws
from .recheck import DoubtedScores
from .requests import COMPARE, Request

CHANCE_TOLERANCE = 1e-4  # relative: a chance is saved in six digits, and the last ones differ between processors


class LabelLog:
    """One scorer's labels. Without a path, they last as long as the object."""

    def __init__(
        self,
        path: Path | None,
        names: Sequence[str],
        scorer: str = "",
        mode: int = PRIVATE,
        of_other_files: Sequence[Line] = (),
    ) -> None:
        """`names` are those of the rewards that the decision is about."""
        if taken := OWN_FIELDS.intersection(names):
            raise InputError(f"A reward cannot be called {min(taken)!r}, which is a field of each label. Rename it.")
        self.path, self.names, self.scorer, self._mode = path, names, scorer, mode
        self.rewards: dict[str, Rewards] = {}  # by `Request.id`
        self.scorers: dict[str, str] = {}  # who gave each of them
        self.given: dict[str, Rewards] = {}  # those that other decisions have drawn
        self.was_shown_second: dict[str, bool] = {}  # of each comparison
        self.lines: list[Line] = []
        self._of_other_files = of_other_files
        self.superseded = 0  # lines that this run has set aside
        self._decision = ""
        self._of_another_scorer: list[Line] = []  # moved out of the file once this scorer has given a label
        self._set_aside: dict[int, list[Line]] = defaultdict(list)  # by earlier runs, in the order of their runs
        self._chances: dict[str, list[float]] = {}  # of the saved draws, by `draw_code`
        self._lock = path and FileLock(
            path.with_name(f".pfn-ope-{zlib.crc32(os.fsencode(path.name)):08x}.lock"), thread_local=False
        )

    @property
    def superseded_path(self) -> Path | None:
        return self.path and self.path.with_name(f"{self.path.stem}.superseded{self.path.suffix}")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps the file for this run alone: a second run waits, and then uses this one's labels."""
        if not (self.path and self._lock):
            yield
            return
        if not self._lock.is_locked:
            with self._explaining("cannot keep the labels", "Name another file."):
                append_lines(self.path, [], self._mode)
        wait_for(self._lock, self.path)
        try:
            yield
        finally:
            self._lock.release()

    def read(self, decision: str, new_id: Callable[[Line], str | None]) -> None:
        """Labels that were drawn for `decision` are replayed, and those of any other are given.

        `new_id` gives a label of release 0.2 the id of the cell that it belongs to, where there is just one.
        """
        self._decision = decision
        if not (self.path and self.superseded_path):
            return
        with self.locked(), self._explaining("cannot be read", "Name another file."):
            lines = read_labels(self.path)
            if self.superseded_path.exists():
                for line in read_labels(self.superseded_path).values():
                    self._set_aside[line.get("set_aside", 0)].append(line)
        set_aside = {line["label_id"] for own in self._set_aside.values() for line in own}
        for line in (line for line in self._of_other_files if line["label_id"] not in set_aside):
            if may_be_one_scorer(_scorer_of(line), self.scorer):
                self._take(line)
        for number, line in lines.items():
            if not rewards_on(line, self.names):
                place = f"{self.path}, line {number}"
                raise InputError(f"{place} has no number for {self.names[0]!r}. Keep one file for each reward.")
            if may_be_one_scorer(_scorer_of(line), self.scorer):
                self._take(line)
            else:
                self._of_another_scorer.append(line)
        for line in self.lines:
            if (
                (old := line["label_id"]).startswith(OLDER_DECIDE_START)
                and old in self.rewards
                and (id := new_id(line))
            ):
                self.given.setdefault(id, self.rewards.setdefault(id, self.rewards[old]))
                self.scorers.setdefault(id, self.scorers[old])

    @property
    def payments(self) -> list[float]:
        """For this decision's labels."""
        return [line[PAID] for line in self.own_lines if PAID in line]

    @property
    def own_lines(self) -> list[Line]:
        """Those of this decision."""
        return [line for line in self.lines if line.get("decision") == self._decision]

    def add(self, request: Request, rewards: Rewards, notes: Mapping[str, Any] = {}, failed_before: int = 0) -> None:
        """The line is also a row of a scored log, so the file can be a later run's history."""
        case = request.cell.case
        line: Line = {"labels_version": LABELS_VERSION, "label_id": request.id, "system": request.system}
        line |= {"prompt_id": case.id} if case.id else {}
        line |= {"prompt": case.prompt, "case_context": case.context + case.state, "response": request.response}
        if request.kind == COMPARE:
            position = SECOND if request.is_shown_second else FIRST
            line |= {"opponent": request.cell.opponent, "position": position, "shown_id": request.shown_id}
        line |= {"decision": self._decision, "round": request.round}
        line |= {"recheck": True} if request.is_recheck else {"chance": request.chance, "draws": request.draw}
        line |= {"failed_before": failed_before} if failed_before else {}
        self._write([line | {"scored_by": self.scorer, **notes, **_as_fields(rewards)}])

    def add_draw(self, request: Request) -> None:
        """For a label that was bought for another system or run. `estimate --labels` needs each one's whole sample."""
        if self.path and not request.is_recheck and request.id in self.rewards:
            saved = self._chances.get(draw_code(request.id, request.drawn_for), [])
            if not any(math.isclose(chance, request.chance, rel_tol=CHANCE_TOLERANCE) for chance in saved):
                request = replace(request, is_shown_second=self.was_shown_second.get(request.id, False))
                self.add(request, self.rewards[request.id], {"scored_by": self.scorers[request.id]})

    def correct(self, line: Line, rewards: Rewards, notes: Mapping[str, Any]) -> None:
        """Adds a line that overrules this one."""
        self._write(
            [
                {name: item for name, item in line.items() if name not in ("skipped", PAID)}
                | {**notes, **_as_fields(rewards)}
            ]
        )

    def supersede(self) -> None:
        """Sets every label aside, since the scorer now gives others."""
        self._move_aside([*self._of_another_scorer, *self.lines])
        self._keep_only([])

    def withdraw(self, id: str) -> None:
        """Deletes a label that its rater has taken back."""
        self._remove([line for line in self.lines if line["label_id"] == id])
        self._keep_only([line for line in self.lines if line["label_id"] != id])

    def _keep_only(self, lines: Sequence[Line]) -> None:
        self.rewards, self.scorers, self.given, self.lines = {}, {}, {}, []
        self.was_shown_second, self._chances = {}, {}
        for line in lines:
            self._take(line)

    def set_aside_before(self, reward: str) -> Iterator[tuple[DoubtedScores, list[Line]]]:
        """This scorer's labels that earlier runs have set aside, from the latest back."""
        later = {id: rewards[reward] for id, rewards in self.rewards.items() if reward in rewards}
        for _, lines in sorted(self._set_aside.items(), reverse=True):
            own = [line for line in lines if _scorer_of(line) == self.scorer and rewards_on(line, [reward])]
            scores = {line["label_id"]: line[reward] for line in own if not line.get("skipped")}
            yield DoubtedScores(reward, scores, later), own
            later = later | scores

    def restore(self, lines: Sequence[Line]) -> None:
        self._write([line for line in lines if line["label_id"] not in self.rewards])

    def _write(self, lines: Sequence[Line]) -> None:
        if self._of_another_scorer:
            self._move_aside(self._of_another_scorer)
        for line in lines:
            self._take(line)
        if self.path:
            given = ", ".join(f"the {line.get(self.names[0])} of {line['label_id']}" for line in lines[:1])
            advice = f"The earlier labels are kept, but not {given}. Make room, and retry."
            with self.locked(), self._explaining("cannot be written", advice):
                append_lines(self.path, lines, self._mode)

    def _move_aside(self, lines: list[Line]) -> None:
        self.superseded, self._of_another_scorer = self.superseded + len(lines), []
        if self.path and self.superseded_path:
            with self.locked(), self._explaining("cannot be rewritten", "No label is lost. Make room, and retry."):
                run = {"set_aside": max(self._set_aside, default=0) + 1}
                append_lines(self.superseded_path, [line | run for line in lines], self.path.stat().st_mode & 0o777)
                self._remove(lines)

    def _remove(self, lines: Sequence[Line]) -> None:
        if self.path:
            with self.locked(), self._explaining("cannot be rewritten", "No label is lost. Make room, and retry."):
                mode, moved = self.path.stat().st_mode & 0o777, set(map(repr, lines))
                kept = [line for line in read_labels(self.path).values() if repr(line) not in moved]
                with atomic_path(self.path, mode) as draft:
                    append_lines(draft, kept, mode)

    @contextmanager
    def _explaining(self, fault: str, advice: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"{self.path} {fault}: {error.strerror}. {advice}") from None

    def _take(self, line: Line) -> None:
        self.lines.append(line)
        id, scorer = line["label_id"], _scorer_of(line)
        if line.get("recheck") and is_another_version(scorer, self.scorer):  # it says nothing of this version
            return
        self.rewards[id], self.scorers[id] = self.rewards.get(id, {}) | rewards_on(line, self.names), scorer
        if "position" in line:
            self.was_shown_second[id] = line["position"] == SECOND
        if line.get("decision") != self._decision and not line.get("recheck"):
            self.given[id] = self.rewards[id]
        for code, chance in read_draws(str(line.get("draws"))).items():
            self._chances.setdefault(code, []).append(chance)


def _scorer_of(line: Line) -> str:
    return str(line.get("scored_by") or IN_PYTHON)


def _as_fields(rewards: Rewards) -> dict[str, Any]:
    skipped = {"skipped": True} if any(map(math.isnan, rewards.values())) else {}
    return skipped | {name: None if math.isnan(reward) else reward for name, reward in rewards.items()}
