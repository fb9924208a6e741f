"""What the rechecks of a project's decisions have found of one reward, file by file. The latest finding holds."""

from collections.abc import Sequence

from .journal import Event

EVERY_SYSTEM = ""  # which names none


class Findings:
    def __init__(self, decisions: Sequence[Event], reward: str) -> None:
        self.set_aside: dict[str, dict[str, int]] = {}  # by file and system: the number of the decision that did so
        self.confirmed_by: dict[str, list[str]] = {}  # by file: the scorers that have given its doubted scores again
        for number, event in enumerate(decisions):
            restored, stale = (
                [one for one in event.get(kind, ()) if one["reward"] == reward] for kind in ("restored", "stale")
            )
            for file in (file for entry in restored for file in entry["files"]):
                self.set_aside.pop(file, None)
                self.confirmed_by.setdefault(file, []).append(event["decision"]["scorer"])
            for entry in stale:
                systems = [EVERY_SYSTEM] if event["decision"]["baseline"] in entry["systems"] else entry["systems"]
                for file in entry["files"]:
                    self.set_aside[file] = dict.fromkeys(systems, number) | self.set_aside.get(file, {})

    def decision_that_set_aside(self, file: str, system: str) -> int | None:
        by_system = self.set_aside.get(file, {})
        return by_system.get(system, by_system.get(EVERY_SYSTEM))
