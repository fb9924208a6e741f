"""A converter's view of the downloaded files."""

import csv
import hashlib
import io
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Source:
    """Holds only the files that a recipe pins, so the recipe decides which systems a pool has."""

    files: Mapping[str, Path]  # a path in the repository -> the local copy

    def paths(self, pattern: str = "*") -> list[str]:
        """Sorted. A `*` also matches slashes."""
        return sorted(path for path in self.files if fnmatchcase(path, pattern))

    def text(self, path: str) -> str:
        return self.files[path].read_bytes().decode()

    def lines(self, path: str) -> list[str]:
        """Split at line feeds alone: a response may hold the other characters that `str.splitlines` splits at."""
        return self.text(path).removesuffix("\n").split("\n")

    def json(self, path: str) -> Any:
        return json.loads(self.text(path))

    def json_lines(self, path: str) -> list[Any]:
        return [json.loads(line) for line in self.lines(path) if line.strip()]

    def csv(self, path: str, **options: Any) -> list[dict[str, str]]:
        """`options` are those of `csv.DictReader`."""
        return list(csv.DictReader(io.StringIO(self.text(path), newline=""), **options))


def short_hash(text: str) -> str:
    """The id of a prompt whose source gives it none."""
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def sample_ids(prompt_ids: Iterable[str], count: int) -> set[str]:
    """An arbitrary subset that is the same everywhere: the ids with the lowest hashes."""
    return set(sorted(set(prompt_ids), key=short_hash)[:count])
