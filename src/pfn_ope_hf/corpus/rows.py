"""What a converter yields, and the table that is made of it."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from ..pools.table import TEXT_COLUMNS


class Row(NamedTuple):
    prompt_id: str
    prompt: str
    system: str
    response: str
    rewards: Mapping[str, float | None]  # by name, without "reward_"; one that is absent or None is a gap


def make_table(rows: Iterable[Row], reward_columns: Sequence[str]) -> pd.DataFrame:
    """In order of prompt and system, with float32 rewards."""
    ordered = sorted(rows, key=lambda row: (row.prompt_id, row.system))
    table = pd.DataFrame({column: [getattr(row, column) for row in ordered] for column in TEXT_COLUMNS}, dtype=str)
    for column in reward_columns:
        name = column.removeprefix("reward_")
        table[column] = pd.Series([row.rewards.get(name) for row in ordered], dtype="float32")
    return table


def digest(table: pd.DataFrame) -> str:
    """The SHA-256 of the columns' names and values. Unlike a Parquet file's, it depends on no library's version."""
    found = hashlib.sha256()
    for column in table:
        found.update(json.dumps([column, table[column].tolist()], default=repr).encode())
    return found.hexdigest()
