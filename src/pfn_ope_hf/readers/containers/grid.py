"""Rows of cells, from a text table or a sheet, as records under their header."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from ...amounts import counted
from ...modeling.errors import InputError
from .. import limits
from ..columns import plain
from ..records import Record, show

HEADER_ROWS = 50  # the header is looked for among this many rows

_IN_EACH_GROUP = "grader_reason"  # promptfoo repeats a group of columns for each provider

GridRow = tuple[str, Sequence[Any]]  # a place and its cells


def _filled(cell: Any) -> bool:
    return cell is not None and not (isinstance(cell, str) and not cell.strip())


def header_score(cells: Sequence[Any], known: frozenset[str]) -> tuple[int, int]:
    """How much a row looks like the header: the number of known names in it, then its width."""
    names = {plain(cell) for cell in cells if isinstance(cell, str) and len(cell) < 500}
    width = max((number for number, cell in enumerate(cells, 1) if _filled(cell)), default=0)
    return len(names & known), width


def read_grid(grid: Iterable[GridRow], known: frozenset[str]) -> Iterator[Record]:
    """Titles above the header, repeats of it and blank rows are not records. Every other row must fit it."""
    rows = (row for row in grid if any(map(_filled, row[1])))
    top = list(islice(rows, HEADER_ROWS))
    if not top:
        return
    scores = [header_score(cells, known) for _, cells in top]
    start = scores.index(max(scores))
    header_place, header = top[start]
    if len(header) > limits.MAX_COLUMNS:
        raise InputError(f"{header_place} {limits.TOO_MANY_COLUMNS}")
    names = {index: str(cell).strip() for index, cell in enumerate(header) if _filled(cell)}
    counts = Counter(map(plain, names.values()))
    for name, count in counts.items():
        if count > 1 and name in known and counts[_IN_EACH_GROUP] < 2:
            raise InputError(f"{header_place} names the column {show(name)} {count} times. Keep one of them.")
    names = _numbered_apart(names)
    width = max(names) + 1
    for place, cells in chain(top[start + 1 :], rows):
        if cells == header:
            continue
        if len(cells) < width or any(map(_filled, cells[len(header) :])):
            raise InputError(
                f"{place} has {counted(len(cells), 'field')}, but the header on {header_place} has {len(header)}; it "
                f"starts with {show(cells[0])}. It is cut off, is not a row, or holds a separator or line break "
                "outside double quotes. Correct or remove it."
            )
        yield Record(place, {name: cells[index] for index, name in names.items()})


def _numbered_apart(names: dict[int, str]) -> dict[int, str]:
    """A name that is used again becomes `name.1`, `name.2` and so on, as in pandas."""
    uses: Counter[str] = Counter()
    distinct = {}
    for index, name in names.items():
        distinct[index] = f"{name}.{uses[name]}" if uses[name] else name
        uses[name] += 1
    return distinct
