"""Where each response stands in the file that a tool wrote, so that the tool's own grader can be given it."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..decide.identity import Cell
from .study import Study


class Origin(NamedTuple):
    path: Path
    place: str
    id: str  # as in that file
    is_of_the_baseline: bool = False


def origins_of(study: Study) -> Iterator[tuple[Cell, Origin]]:
    """The candidates' first."""
    rows = [(join.candidate, pair.target) for join in study.joins for pair in join.pairs]
    rows += [(study.logged, row) for row in study.logged.rows]
    rows += [(past.log, row) for past in study.history for own in past.by_logged_row.values() for row in own]
    rows += [(past.log, row) for past in study.history for row in past.elsewhere]
    return ((row.cell, Origin(log.path, row.place, row.id, log is study.logged)) for log, row in rows)


class Origins:
    """Reads no further than it must."""

    def __init__(self, origins: Iterator[tuple[Cell, Origin]]) -> None:
        self._unread, self._read = origins, dict[Cell, Origin]()

    @property
    def first(self) -> Origin | None:
        if not self._read and (found := next(self._unread, None)):
            self._read[found[0]] = found[1]
        return next(iter(self._read.values()), None)

    @property
    def of_the_baseline(self) -> Origin | None:
        """Asked before any but the first has been read."""
        for cell, origin in self._unread:
            self._read.setdefault(cell, origin)
            if origin.is_of_the_baseline:
                return origin
        return None

    def of(self, cell: Cell) -> Origin | None:
        while cell not in self._read and (found := next(self._unread, None)):
            self._read.setdefault(*found)
        return self._read.get(cell)
