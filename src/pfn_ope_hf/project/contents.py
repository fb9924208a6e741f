"""What a project holds now: its systems, its baseline, its prompts and its labels."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..decide.identity import Cell
from ..modeling.errors import InputError
from ..readers.origins import Origin
from ..readers.records import show, show_all
from .journal import LABELS, SOURCES, SYSTEMS, Event, Journal
from .parts import later_parts, read_whole
from .responses import Responses, read_responses


class Contents:
    """As of the moment that it is made. Responses and labels are read only when they are asked for."""

    def __init__(self, journal: Journal) -> None:
        self.folder, self._journal, self._responses = journal.folder, journal, dict[str, Responses]()
        events = journal.events("add", "promote", "retire")
        self.additions: dict[str, list[Event]] = {}  # by system, from the earliest on
        for event in (event for event in events if event["event"] == "add"):
            self.additions.setdefault(event["system"], []).append(event)
        self.promotions = [event for event in events if event["event"] == "promote"]
        self.retired = {key for event in events for key in event.get("keys", ())}

    @property
    def baseline(self) -> str:
        if not self.additions:
            raise InputError(f"{self.folder} has no system yet. Add the one that you run today: it is the baseline.")
        return str(self.promotions[-1]["system"]) if self.promotions else next(iter(self.additions))

    @cached_property
    def decisions(self) -> list[Event]:
        return self._journal.events("decision")

    @property
    def rewards(self) -> list[str]:
        """Those that were found in the systems' files; or else the one that a decision has bought without a name."""
        found = [name for own in self.additions.values() for event in own for name in event["rewards"]]
        checked = (check["reward"] for event in self.decisions for check in event["decision"]["checks"])
        return list(dict.fromkeys(found or (name for name in checked if name == "reward")))

    @property
    def directions(self) -> dict[str, bool]:
        """By a reward's plain name, whether lower is better: as the user last said, or else as its tool did."""
        events = [*(event for own in self.additions.values() for event in own), *self.decisions]
        return {name: is_lower for event in events for name, is_lower in event.get("lower_is_better", {}).items()}

    def check_known(self, name: str) -> None:
        if name not in self.additions:
            held = show_all(list(self.additions)) or "none"
            raise InputError(f"{self.folder} has no system {show(name)}. Add it first. Its systems: {held}.")

    def files(self, name: str) -> list[Path]:
        self.check_known(name)
        names = dict.fromkeys(Path(event["file"]).name for event in self.additions[name])
        return [self.folder / SYSTEMS / file for file in names]

    def responses(self, name: str) -> Responses:
        if name not in self._responses:
            self._responses[name] = read_responses(self.files(name))
        return self._responses[name]

    def origins(self, names: Sequence[str]) -> Iterator[tuple[Cell, Origin]]:
        """Of the responses whose own file is kept: those of `names` first, and then from the latest back."""
        for name in dict.fromkeys([*names, self.baseline, *reversed(self.additions)]):
            added = (event for event in self.additions[name] if "source" in event)
            sources = {event["file"]: self._source(Path(event["source"]).name) for event in added}
            for one in self.responses(name).rows if sources else ():
                if one.file in sources:
                    yield one.row.cell, Origin(sources[one.file], one.source_place, one.row.id, name == self.baseline)

    def _source(self, name: str) -> Path:
        """A tool reads its file whole."""
        if not later_parts(path := self.folder / SOURCES / name):
            return path
        (whole := Path(self._scratch.name) / name).write_bytes(read_whole(path))
        return whole

    @cached_property
    def _scratch(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory()

    def label_files(self) -> list[Path]:
        return sorted(path for path in (self.folder / LABELS).glob("[!.]*.jsonl") if ".superseded" not in path.name)

    def labels(self, paths: Sequence[Path]) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each line, with its file's name. A last line that a kill has torn is no label."""
        for path in paths:
            for number, text in enumerate(path.read_bytes().split(b"\n")[:-1], 1):
                try:
                    if text.strip() and (line := json.loads(text))["label_id"]:
                        yield path.name, line
                except (ValueError, KeyError, TypeError):
                    if not text.startswith(b'{"labels_version"'[: len(text)]):  # a merge may put a torn line anywhere
                        raise InputError(f"{path}, line {number} is no label. Correct the line.") from None

    def stale_files(self, system: str, reward: str) -> set[str]:
        """Those whose rewards of this system the scorer was found not to give."""
        entries = (entry for event in self.decisions for entry in event["stale"] if entry["reward"] == reward)
        return {file for entry in entries if system in entry["systems"] for file in entry["files"]}
