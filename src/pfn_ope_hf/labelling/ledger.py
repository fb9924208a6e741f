"""The labels that have been paid for. Each is written to the labels file as it arrives, and never bought again."""

import hashlib
import json
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..modeling.errors import InputError

LABELS_VERSION = 1
ID_START = "d1-"  # which also keeps a spreadsheet from taking an id for a number
_LINE_START = b'{"labels_version"'


@dataclass(frozen=True)
class Request:
    """A response that is to be scored."""

    system: str  # the first candidate that it was drawn for
    prompt_id: str  # the prompt's text, where it has no id
    prompt: str
    response: str
    round: int  # 0 for the log's own responses
    chance: float  # of being taken in one draw from that system's unscored responses

    @property
    def key(self) -> tuple[str, str]:
        """All that a scorer is shown, so requests with one key get one label."""
        return self.prompt or self.prompt_id, self.response

    @property
    def id(self) -> str:
        return ID_START + hashlib.sha256(json.dumps(self.key).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Label(Request):
    reward: float


class Ledger:
    """Without a path, labels last as long as the object. `scorer` holds what is recorded of the scorer in each line."""

    def __init__(self, path: Path | None = None, reward: str = "reward", scorer: str = "") -> None:
        self.path, self._reward, self._scorer = path, reward, scorer
        self.rewards: dict[str, float] = {}  # by `Request.id`
        self.by_another_scorer: set[str] = set()
        if path:
            try:
                self._open(path)
            except OSError as error:
                raise InputError(f"{path} cannot keep the labels: {error.strerror}. Name another file.") from None

    def add(self, request: Request, reward: float) -> None:
        """The line is also a row of a scored log, so the file can be a later run's history."""
        self.rewards[request.id] = reward
        if not self.path:
            return
        has_id = request.prompt_id != request.prompt
        texts = {"prompt_id": request.prompt_id} if has_id else {}
        texts |= {"prompt": request.prompt, "response": request.response}
        line = {"labels_version": LABELS_VERSION, "label_id": request.id, "system": request.system, **texts}
        line |= {"round": request.round, "chance": request.chance, "scored_by": self._scorer, self._reward: reward}
        try:
            with self.path.open("ab") as file:
                file.write(json.dumps(line).encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise InputError(
                f"{self.path} cannot be written: {error.strerror}. The earlier labels are kept, but not the {reward:g} "
                f"of {request.id}. Make room, and run this again."
            ) from None

    def _open(self, path: Path) -> None:
        with path.open("a+b") as file:
            file.seek(0)
            *lines, last = file.read().split(b"\n")
            is_torn = bool(last) and _LINE_START.startswith(last[: len(_LINE_START)]) and not _parse(last)
            self._read(lines if is_torn else [*lines, last])
            if is_torn:  # a kill in the middle of a write
                file.truncate(file.tell() - len(last))
            elif last:
                file.write(b"\n")

    def _read(self, lines: Iterable[bytes]) -> None:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            fields, place = _parse(line), f"{self.path}, line {number}"
            if "labels_version" not in fields or not isinstance(fields.get("label_id"), str):
                raise InputError(f"{place} is not a label that `decide` saved. Name another file, or correct the line.")
            if fields["labels_version"] != LABELS_VERSION:
                raise InputError(f"{place} has labels_version {fields['labels_version']}. Upgrade pfn-ope-hf.")
            reward = fields.get(self._reward)
            if not isinstance(reward, int | float) or not math.isfinite(reward):
                raise InputError(f"{place} has no number for {self._reward!r}. Keep one file for each reward.")
            self.rewards[fields["label_id"]] = float(reward)
            if fields.get("scored_by") != self._scorer:
                self.by_another_scorer.add(fields["label_id"])


def _parse(line: bytes) -> Mapping[str, Any]:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}
