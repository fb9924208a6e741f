"""The labels file: a line of JSON for each label that was paid for. This is its only reader and its only writer."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..modeling.errors import InputError

LABELS_VERSION = 2  # version 1 has the older kind of label_id, and no `draws`
OWN_FIELDS = frozenset(  # of a line, which a reward cannot be called
    "labels_version label_id system prompt_id prompt case_context response round recheck chance draws failed_before "  # noqa: SIM905
    "decision scored_by skipped set_aside".split()
)
_START = b'{"labels_version"'

Line = dict[str, Any]
Rewards = dict[str, float]  # of one response, by name; NaN where a rater skipped it


def is_labels_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_START)) == _START


def read_labels(path: Path) -> dict[int, Line]:
    """By the number of the line. One that a kill has torn is no label, and a merge may have put it anywhere."""
    lines = {}
    for number, text in enumerate(path.read_bytes().split(b"\n"), 1):
        if not (text := text.strip()):
            continue
        line = _parse(text) or _parse(text[max(text.rfind(_START), 0) :])  # the next may follow a torn one at once
        if not line and _START.startswith(text[: len(_START)]):
            continue
        if "labels_version" not in line or not isinstance(line.get("label_id"), str):
            raise InputError(
                f"{path}, line {number} is not a label that `decide` saved. Name another file, or correct the line."
            )
        if line["labels_version"] not in (1, LABELS_VERSION):
            raise InputError(f"{path}, line {number} has labels_version {line['labels_version']}. Upgrade pfn-ope-hf.")
        lines[number] = line
    return lines


def append_labels(path: Path, lines: Sequence[Line], mode: int) -> None:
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


def rewards_on(line: Mapping[str, Any], names: Sequence[str]) -> Rewards:
    """Those of `names` that a label's line has."""
    numbers = {name: float(line[name]) for name in names if isinstance(line.get(name), int | float)}
    skipped = {name: math.nan for name in names if line.get("skipped") and name in line and name not in numbers}
    return {name: reward for name, reward in numbers.items() if math.isfinite(reward)} | skipped


def _parse(text: bytes) -> Line:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}
