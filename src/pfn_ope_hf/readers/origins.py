"""Where each response stands in the file that a tool wrote, so that the tool's own grader can be given it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..table.identity import Cell
from .aligning import pairs
from .log import Log


class Origin(NamedTuple):
    path: Path
    place: str
    id: str  # as in that file
    is_of_the_baseline: bool = False


def origins_of(logs: Sequence[Log]) -> Iterator[tuple[Cell, Origin]]:
    """`logs` start with the baseline's, and these with the candidates'."""
    logged = logs[0]
    for log in sorted(logs, key=lambda log: (log.is_history, log is logged)):
        rows = log.rows if log is logged or log.is_history else (row for _, row in pairs(logged, log))
        yield from ((row.cell, Origin(log.path, row.place, row.id, log is logged)) for row in rows)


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
