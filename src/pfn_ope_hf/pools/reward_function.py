"""Scores with the user's own Python function."""

import hashlib
import math
import runpy
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import pandas as pd

from ..modeling.errors import InputError
from ..readers.records import show


def load_function(reference: str, flag: str, must_be_callable: bool = True) -> tuple[Any, Path, str]:
    """The function that `FILE.py:NAME` names, its file, and that file's SHA-256. What loading prints goes to stderr."""
    file, _, name = reference.rpartition(":")
    if not Path(file).is_file():
        raise InputError(f"{flag} {reference}: there is no such file. Write it as FILE.py:NAME.")
    sys.path.append(str(Path(file).resolve().parent))  # so that it can import its neighbours, as a script could
    try:
        with redirect_stdout(sys.stderr):
            function = runpy.run_path(file).get(name)
    except (Exception, SystemExit) as error:
        raise InputError(f"{file} cannot be run ({error!r}). Correct it.") from error
    if function is None or (must_be_callable and not callable(function)):
        raise InputError(f"{file} has no function {show(name)}. Write {flag} as FILE.py:NAME.")
    return function, Path(file), hashlib.sha256(Path(file).read_bytes()).hexdigest()


class RewardFunction:
    """`FILE.py:NAME` takes a prompt and a response, and returns a number, None for a gap, or a dict of those."""

    def __init__(self, reference: str) -> None:
        self._function, _, digest = load_function(reference, "--function")
        self.name = reference.rpartition(":")[2]
        self.settings = {"function": self.name, "sha256": digest}

    def __call__(self, rows: pd.DataFrame) -> pd.DataFrame:
        scores = [self._score(*row) for row in zip(rows.index, rows["prompt"], rows["response"], strict=True)]
        return pd.DataFrame(scores, index=range(len(rows))).assign(cut=False)

    def _score(self, row: int, prompt: str, response: str) -> dict[str, float]:
        try:
            result = self._function(prompt, response)
            named = {f"_{key}": item for key, item in result.items()} if isinstance(result, Mapping) else {"": result}
            scores = {head: float(item) for head, item in named.items() if item is not None}
        except Exception as error:
            raise InputError(
                f"row {row + 1}: {self.name} gave no number ({error!r}). Correct it, or return None for a gap."
            ) from error
        if any(map(math.isinf, scores.values())):
            raise InputError(f"row {row + 1}: {self.name} gave {show(result)}. Return a finite number, or None.")
        return scores
