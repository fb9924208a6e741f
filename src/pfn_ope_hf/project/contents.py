"""What a project holds now: its systems, its baseline, its prompts and its labels."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

from ..modeling.errors import InputError
from ..readers.origins import Origin
from ..readers.records import show, show_all
from ..storage.labels import read_labels
from ..storage.lines import Line
from ..storage.runs import read_runs
from ..table.identity import Cell
from ..warning_codes import Code
from .journal import LABELS, RUNS, SOURCES, SYSTEMS, Event, Journal
from .parts import later_parts, read_whole
from .promotions import holding
from .responses import NameClash, Responses, read_responses


class Contents:
    """As of the moment that it is made. Responses and labels are read only when they are asked for."""

    def __init__(self, journal: Journal) -> None:
        self.folder, self._journal, self._responses = journal.folder, journal, dict[str, Responses]()
        events = journal.events("add", "promote", "retire")
        self.additions: dict[str, list[Event]] = {}  # by system, from the earliest on
        for event in (event for event in events if event["event"] == "add"):
            self.additions.setdefault(event["system"], []).append(event)
        self._all_promotions = [event for event in events if event["event"] == "promote"]
        self.promotions = holding(self._all_promotions)
        latest = self.promotions[-1] if self.promotions else {}
        # By a reward's plain name, the earlier baseline from which a loss is counted, if the present one may have lost.
        self.marks: dict[str, str] = latest.get("marks", {})
        self.stand_ins: list[str] = latest.get("stand_ins", [])  # earlier baselines with prompts that this one lacks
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

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """By a reward's plain name, as the user last said."""
        return {name: (low, high) for event in self.decisions for name, (low, high) in event.get("ranges", {}).items()}

    @property
    def former_baselines(self) -> set[str]:
        return {next(iter(self.additions)), *(event["system"] for event in self.promotions)}

    @property
    def latest_runs(self) -> list[Event]:
        """Of each decision, since one may be run again. They are in the order of their first runs."""
        return list({event["labels"]: event for event in self.decisions}.values())

    def counted_before(self, labels_file: str) -> set[str]:
        """The systems that scoring everything would have paid for before the decision with this file."""
        earlier = takewhile(lambda event: event["labels"] != labels_file, self.latest_runs)
        return {name for event in earlier for name in event["decision"]["unscored"]}

    def lost_labels(self) -> dict[str, int]:
        """By each decision's file that is absent, the labels that it held."""
        lost = [one for one in self.decisions if not (self.folder / LABELS / one["labels"]).exists()]
        return {
            one["labels"]: one["decision"]["labels_used"]
            for one in sorted(lost, key=lambda one: one["decision"]["labels_used"])
        }

    def warnings(self) -> Iterator[str]:
        if lost := sum(self.lost_labels().values()):
            yield Code.PROJECT_INCOMPLETE.warning(
                f"{lost:,} labels that earlier decisions bought are not in {self.folder / LABELS}. Restore them, and "
                "check that no .gitignore leaves that folder out."
            )
        ran = (one["labels"] for one in self.decisions if one["decision"].get("runs_used"))
        if not all((self.folder / RUNS / file).exists() for file in ran):
            yield Code.PROJECT_INCOMPLETE.warning(
                f"runs that earlier decisions made are not in {self.folder / RUNS}. Restore them, and check that no "
                ".gitignore leaves that folder out."
            )
        since = (one for one in self.decisions if one["decision"]["baseline"] == self.baseline)
        settled = self.former_baselines | {name for event in since for name in event["decision"]["verdicts"]}
        for event in (event for event in self._all_promotions if event["system"] not in settled):
            if not self.promotions or event.get("after") == self.promotions[-1].get("after"):
                yield Code.PROJECT_INCOMPLETE.warning(
                    f"{show(event['system'])} was promoted on another git branch, but {show(self.baseline)} is the "
                    "baseline, and the two have not been compared. Decide it again."
                )

    def check_known(self, name: str) -> None:
        if name not in self.additions:
            held = show_all(list(self.additions)) or "none"
            raise InputError(f"{self.folder} has no system {show(name)}. Add it first. Its systems: {held}.")

    def files(self, name: str) -> list[Path]:
        self.check_known(name)
        latest_first = dict.fromkeys(Path(event["file"]).name for event in reversed(self.additions[name]))
        return [self.folder / SYSTEMS / file for file in reversed(latest_first)]

    def responses(self, name: str) -> Responses:
        if name not in self._responses:
            self._responses[name] = read_responses(self.files(name))
        return self._responses[name]

    def readable(self, names: Sequence[str]) -> list[str]:
        """Those that name one system each."""
        found = []
        for name in names:
            with suppress(NameClash):
                found += [name] if len(self.files(name)) == 1 or self.responses(name) else []
        return found

    def origins(self, names: Sequence[str]) -> Iterator[tuple[Cell, Origin]]:
        """Of the responses whose own file is kept: those of `names` first, and then from the latest back."""
        for name in dict.fromkeys([*names, self.baseline, *reversed(self.additions)]):
            added = (event for event in self.additions[name] if "source" in event)
            sources = {event["file"]: self._source(Path(event["source"]).name) for event in added}
            for one in self.responses(name).rows if sources and self.readable([name]) else ():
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

    def version(self, name: str) -> str:
        """Of its code and settings; empty unless it has been run on demand."""
        return next((one["version"] for one in reversed(self.additions.get(name, ())) if "version" in one), "")

    def has_runs(self, name: str) -> bool:
        """Failures alone do not count, so a system that was broken from the start can be mended under its name."""
        return any(one.system == name and not one.run.error for one in read_runs(self.run_files()).values())

    def run_files(self) -> list[Path]:
        return sorted((self.folder / RUNS).glob("[!.]*.jsonl"))

    def label_files(self) -> list[Path]:
        return sorted(path for path in (self.folder / LABELS).glob("[!.]*.jsonl") if ".superseded" not in path.name)

    def labels(self) -> Iterator[tuple[str, Line]]:
        """Each with its file's name."""
        return ((path.name, line) for path in self.label_files() for line in read_labels(path).values())
