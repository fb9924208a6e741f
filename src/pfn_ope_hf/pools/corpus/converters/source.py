"""A converter's view of the downloaded files."""

import csv
import io
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Source:
    """Holds only the files that a recipe pins, so the recipe decides which systems a pool has."""

    files: Mapping[str, Path]  # a path in the repository -> the local copy
    pool: pd.DataFrame = field(default_factory=pd.DataFrame)  # the built pool, for a converter of its references

    def paths(self, pattern: str = "*") -> list[str]:
        """Sorted. A `*` also matches slashes."""
        return sorted(path for path in self.files if fnmatchcase(path, pattern))

    def by_system(self, pattern: str, name: str = r"\1") -> list[tuple[str, str]]:
        """The system and the path of each file in whose path the regex is found. `name` is made of its groups."""
        return [(found.expand(name), path) for path in self.paths() if (found := re.search(pattern, path))]

    def text(self, path: str) -> str:
        return self.files[path].read_bytes().decode("utf-8-sig")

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
