"""A project's large files are kept in parts, since GitHub refuses a push that holds a file of over 100 MB."""

from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path

from ..storage.atomic import atomic_path

PART_BYTES = 48 * 2**20


def write_in_parts(path: Path, content: bytes, mode: int) -> None:
    """The first part is at `path`, and is written last. The others are at `path.2` and so on."""
    path.parent.mkdir(exist_ok=True)
    parts = zip(range(0, len(content) or 1, PART_BYTES), _paths(path), strict=False)
    for start, part in reversed(list(parts)):
        with atomic_path(part, mode) as draft:
            draft.write_bytes(content[start : start + PART_BYTES])


def read_whole(path: Path) -> bytes:
    return b"".join(part.read_bytes() for part in (path, *later_parts(path)))


def later_parts(path: Path) -> list[Path]:
    return list(takewhile(Path.exists, _paths(path)))[1:]


def _paths(path: Path) -> Iterator[Path]:
    yield path
    yield from (path.with_name(f"{path.name}.{number}") for number in count(2))
