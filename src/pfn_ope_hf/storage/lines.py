"""Files that grow by a line of JSON for each thing that was paid for. A line starts with its format's version."""

import json
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ..modeling.errors import InputError

Line = dict[str, Any]


def read_lines(path: Path, noun: str, versions: Collection[int]) -> dict[int, Line]:
    """By the number of the line. One that a kill has torn is passed over, and a merge may have put it anywhere."""
    lines, version = {}, f"{noun}s_version"
    start = f'{{"{version}"'.encode()
    for number, text in enumerate(path.read_bytes().split(b"\n"), 1):
        if not (text := text.strip()):
            continue
        line = _parse(text) or _parse(text[max(text.rfind(start), 0) :])  # the next may follow a torn one at once
        if not line and start.startswith(text[: len(start)]):
            continue
        if version not in line or not isinstance(line.get(f"{noun}_id"), str):
            raise InputError(
                f"{path}, line {number} is not a {noun} that `decide` saved. Name another file, or correct the line."
            )
        if line[version] not in versions:
            raise InputError(f"{path}, line {number} has {version} {line[version]}. Upgrade pfn-ope-hf.")
        lines[number] = line
    return lines


def append_lines(path: Path, lines: Sequence[Line], mode: int) -> None:
    """They are on the disk when this returns. A file that is new gets the permissions `mode`."""
    with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        if lines and file.tell():
            file.seek(-1, os.SEEK_END)
            if file.read() != b"\n":
                file.seek(0)
                last = file.read().rpartition(b"\n")[2]
                if _parse(last):
                    file.write(b"\n")
                else:  # a kill has torn it
                    file.truncate(file.tell() - len(last))
        file.writelines(json.dumps(line).encode() + b"\n" for line in lines)
        file.flush()
        os.fsync(file.fileno())


def _parse(text: bytes) -> Line:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}
