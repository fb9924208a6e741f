"""Writes that lose nothing: they happen whole or not at all, and never replace a file that we did not write."""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..modeling.errors import InputError

LARGEST_OUTPUT = 256 * 2**20  # bytes. A larger file is no report or result of ours, and is not read.
PRIVATE = 0o600

Recogniser = Callable[[bytes], bool]


def refuse_foreign(path: Path, is_ours: Recogniser, advice: str = "Name another file, or delete that one.") -> None:
    """Pass only if there is nothing at `path`, or an empty file, or one whose content `is_ours`."""
    if not os.path.lexists(path):
        return
    try:
        size = path.stat().st_size
        if path.is_file() and (size == 0 or (size <= LARGEST_OUTPUT and is_ours(path.read_bytes()))):
            return
    except OSError as error:
        raise InputError(f"{path} exists, and cannot be read: {error.strerror}. {advice}") from None
    raise InputError(f"{path} exists, and this command did not write it, so it is not replaced. {advice}")


def mode_like(paths: Iterable[Path]) -> int:
    """Of a file that holds these files' texts: whoever may not read one of them may not read it."""
    mode = 0o666
    for path in paths:
        readers = path.stat().st_mode & 0o044
        mode &= PRIVATE | readers | readers >> 1
    return mode


def json_with(key: str) -> Recogniser:
    """Recognises a JSON object by the key that holds its format's version."""

    def is_ours(content: bytes) -> bool:
        try:
            found = json.loads(content)
        except (ValueError, RecursionError):
            return False
        return isinstance(found, dict) and key in found

    return is_ours


@contextmanager
def atomic_path(path: str | Path, mode: int | None = None) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which replaces it if the block ends without an error.

    With a `mode`, that file is there already, and has no other permissions.
    """
    path = Path(path)
    temporary = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        if mode is not None:
            temporary.touch(mode)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """The same for a folder. A kill between the two renames leaves the earlier one whole, as `NAME.previous-*`."""
    temporary = path.with_name(f".{path.name}.partial")
    previous = path.with_name(f"{path.name}.previous-{uuid.uuid4().hex[:12]}")  # a name that no user has taken
    shutil.rmtree(temporary, ignore_errors=True)
    temporary.mkdir(parents=True)
    try:
        yield temporary
        if path.exists():
            path.rename(previous)
        temporary.rename(path)
        shutil.rmtree(previous, ignore_errors=True)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)
