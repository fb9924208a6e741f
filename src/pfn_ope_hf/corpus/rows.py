"""What a converter yields, and the table that is made of it."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import pandas as pd

from ..pools.table import TEXT_COLUMNS
from .recipe import Recipe


class Row(NamedTuple):
    prompt_id: str
    prompt: str
    system: str
    response: str
    rewards: Mapping[str, float | None]  # by name, without "reward_"; one that is absent or None is a gap


def make_table(rows: Iterable[Row], recipe: Recipe) -> pd.DataFrame:
    """In order of prompt and system, with float32 rewards, and cut to the recipe's limits."""
    ordered = sorted(rows, key=lambda row: (row.prompt_id, row.system))
    table = pd.DataFrame({column: [getattr(row, column) for row in ordered] for column in TEXT_COLUMNS}, dtype=str)
    for column in recipe.rewards:
        name = column.removeprefix("reward_")
        table[column] = pd.Series([row.rewards.get(name) for row in ordered], dtype="float32")
    table = table.groupby(["prompt_id", "system"]).head(recipe.max_responses)
    if recipe.max_prompts:
        table = table.dropna(subset=recipe.rewards[0])
        kept = sorted(table["prompt_id"].unique(), key=short_hash)[: recipe.max_prompts]
        table = table[table["prompt_id"].isin(kept)]
    # Some sources word one prompt in several ways. Every row gets the commonest wording.
    wordings = table.groupby("prompt_id")["prompt"].transform(lambda texts: texts.mode()[0])
    return table.assign(prompt=wordings).reset_index(drop=True)


def short_hash(text: str) -> str:
    """The id of a prompt whose source gives it none, and the arbitrary order in which prompts are kept."""
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def digest(table: pd.DataFrame) -> str:
    """The SHA-256 of the columns' names and values. Unlike a Parquet file's, it depends on no library's version."""
    found = hashlib.sha256()
    for column in table:
        found.update(json.dumps([column, table[column].tolist()], default=repr).encode())
    return found.hexdigest()
