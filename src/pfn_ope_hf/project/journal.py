"""What has happened in a project: one small file for each event, which is never changed.

So two git branches only ever add files, and their merge is a project too. The events' names give their order.
"""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..modeling.errors import InputError
from ..storage.atomic import atomic_path, mode_like
from ..storage.locks import wait_for

PROJECT_VERSION = 1
MARKER, EVENTS, SYSTEMS, LABELS, SOURCES, RUNS = "project.json", "events", "systems", "labels", "sources", "runs"
_GROWING_FILES = "*.jsonl merge=union -text\n"
_FIXED_FILES = {
    # Two branches may add labels to one decision, and no checkout may change a file's line ends.
    ".gitattributes": f"/{LABELS}/*.jsonl merge=union -text\n/{SYSTEMS}/* -text\n/{SOURCES}/* -text\n",
    ".gitignore": "/.lock\n.pfn-ope-*\n.[0-9]*\n",  # locks, and files that a kill has left
    MARKER: json.dumps({"project_version": PROJECT_VERSION}) + "\n",
}
_FIELDS = {  # that an event of each kind must have
    "add": {"system", "file", "prompts", "responses", "rewards"},
    "promote": {"system"},
    "retire": {"keys"},
    "decision": {"labels", "decision", "stale"},
}

Event = dict[str, Any]


class Journal:
    def __init__(self, folder: Path, create: bool) -> None:
        self.folder, self._lock = folder, FileLock(folder / ".lock")
        with self.writing():
            if not (folder / MARKER).exists():
                self._create(create)
        if (version := _read(folder / MARKER).get("project_version")) != PROJECT_VERSION:
            raise InputError(f"{folder / MARKER} has the project_version {version}. Upgrade pfn-ope-hf.")

    def _create(self, may_create: bool) -> None:
        if not may_create:
            raise InputError(f"{self.folder} is no project. Start one with `pfn-ope project add FOLDER FILE`.")
        self.folder.mkdir(parents=True, exist_ok=True)
        for name, text in _FIXED_FILES.items():
            if not (path := self.folder / name).exists():
                with atomic_path(path) as draft:
                    draft.write_text(text)

    def runs_file(self, name: str) -> Path:
        """A project has its folder of runs only once it needs one."""
        with self.writing():
            (folder := self.folder / RUNS).mkdir(exist_ok=True)
            with atomic_path(folder / ".gitattributes") as draft:
                draft.write_text(_GROWING_FILES)
        return folder / name

    def events(self, *kinds: str) -> list[Event]:
        """From the earliest on."""
        events = []
        for path in sorted((self.folder / EVENTS).glob("[0-9]*.json")):
            if (kind := path.stem.partition("-")[2].partition("-")[0]) in kinds:
                events.append(_read(path) | {"id": path.stem})
                if lacking := (_FIELDS[kind] | {"event", "time"}) - events[-1].keys():
                    raise InputError(f"{path} has no {min(lacking)!r}. Restore the file, as from git.")
        return events

    @property
    def mode(self) -> int:
        """Of a file that tells of any of the systems."""
        return mode_like((self.folder / SYSTEMS).glob("[!.]*"))

    def record(self, kind: str, **fields: Any) -> None:
        """It comes after every event that is here, whatever this machine's clock says."""
        time, folder = datetime.now(UTC), self.folder / EVENTS
        if latest := max(folder.glob("[0-9]*.json"), default=None):
            time = max(time, datetime.fromisoformat(_read(latest)["time"]) + timedelta(microseconds=1))
        with self.writing():
            folder.mkdir(exist_ok=True)
            path = folder / f"{time:%Y%m%dT%H%M%S%f}-{kind}-{uuid.uuid4().hex[:8]}.json"
            with atomic_path(path, self.mode) as draft:
                draft.write_text(json.dumps({"event": kind, "time": time.isoformat(), **fields}, indent=1) + "\n")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """A second run waits, and then starts from what this one has bought."""
        with self.writing():
            wait_for(self._lock, self.folder)
        try:
            yield
        finally:
            self._lock.release()

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"{self.folder} cannot be written: {error.strerror}. What was there is unchanged."
            ) from None


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} cannot be read ({error}). Restore the file, as from git.") from None
