"""What a converter yields, and the table that is made of it."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import pandas as pd

from ..table import TEXT_COLUMNS
from .recipe import Recipe


class Row(NamedTuple):
    prompt_id: str
    prompt: str
    system: str
    response: str
    rewards: Mapping[str, float | None]  # by name, without "reward_"; one that is absent or None is a gap


class Score(NamedTuple):
    """One trial of a system, without its response."""

    prompt_id: str
    system: str
    reward: float
    released: str | None = None
    cost: float | None = None
    prompt: str = ""


Reference = tuple[object, object]  # a prompt's id and its reference, each to be read as text
Preference = tuple[str | float, ...]  # the values of PREFERENCE_COLUMNS
PREFERENCE_COLUMNS = ["prompt_id", "prompt", "system_a", "response_a", "system_b", "response_b", "preference"]


def make_table(rows: Iterable[Row], recipe: Recipe) -> pd.DataFrame:
    """In order of prompt and system, with float32 rewards, and cut to the recipe's limits."""
    ordered = sorted(rows, key=lambda row: (row.prompt_id, row.system))
    table = pd.DataFrame({column: [getattr(row, column) for row in ordered] for column in TEXT_COLUMNS}, dtype=str)
    for column in recipe.rewards:
        name = column.removeprefix("reward_")
        table[column] = pd.Series([row.rewards.get(name) for row in ordered], dtype="float32")
    table = table.groupby(["prompt_id", "system"]).head(recipe.max_responses)
    if recipe.max_prompts:
        table = _cut(table.dropna(subset=recipe.rewards[0]), recipe)
    # Some sources word one prompt in several ways. Every row gets the commonest wording.
    wordings = table.groupby("prompt_id")["prompt"].transform(lambda texts: texts.mode()[0])
    return table.assign(prompt=wordings).reset_index(drop=True)


def make_references(references: Iterable[Reference], pool: pd.DataFrame) -> pd.DataFrame:
    """A row for each of the pool's prompts, with its first reference that is not blank, or else a gap."""
    found: dict[str, str] = {}
    for prompt_id, reference in references:
        if reference is not None and (text := str(reference).strip()):
            found.setdefault(str(prompt_id), text)
    ids = sorted(set(pool["prompt_id"]))
    return pd.DataFrame({"prompt_id": ids, "reference": [found.get(prompt_id) for prompt_id in ids]})


def make_scores(scores: Iterable[Score], recipe: Recipe) -> pd.DataFrame:
    """In a pool's columns and order, with the trials as they came. A column that the source lacks is left out."""
    table = pd.DataFrame(sorted(scores, key=lambda score: (score.prompt_id, score.system))).assign(response="")
    table = table[[*TEXT_COLUMNS, "reward", "cost", "released"]].astype({"reward": "float32", "cost": "float32"})
    return _cut(table.dropna(axis="columns", how="all").rename(columns={"reward": recipe.rewards[0]}), recipe)


def make_pairwise(preferences: Iterable[Preference], recipe: Recipe) -> pd.DataFrame:
    table = pd.DataFrame(preferences, columns=PREFERENCE_COLUMNS).astype({"preference": "float32"})
    return _cut(table.sort_values(["prompt_id", "system_a", "system_b"]), recipe)


def _cut(table: pd.DataFrame, recipe: Recipe) -> pd.DataFrame:
    ids = [prompt_id for prompt_id in table["prompt_id"].unique() if prompt_id not in recipe.without_prompts]
    return table[table["prompt_id"].isin(sorted(ids, key=short_hash)[: recipe.max_prompts])].reset_index(drop=True)


def short_hash(text: str) -> str:
    """The id of a prompt whose source gives it none, and the arbitrary order in which prompts are kept."""
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def digest(table: pd.DataFrame) -> str:
    """The SHA-256 of the columns' names and values. Unlike a Parquet file's, it depends on no library's version."""
    found = hashlib.sha256()
    for column in table:
        values = [math.nan if value is None else value for value in table[column].tolist()]  # pandas 2 has None
        found.update(json.dumps([column, values], default=repr).encode())
    return found.hexdigest()
