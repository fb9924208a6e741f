"""Adds a scorer's rewards to a pool."""

import shutil
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from ..modeling.errors import InputError
from ..readers.records import show
from .shards import map_rows, processes, shard_folder
from .table import read_table, update_table

SHARD_ROWS = 256


class PoolScorer(Protocol):
    name: str  # of its columns, unless the user gives another
    settings: dict[str, Any]  # all that decides a score

    def __call__(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A column for each head, called `_HEAD` or, for the only one, nothing; and `cut`: a text was too long."""


def score(path: Path, name: str, scorer: PoolScorer) -> str:
    """Fill `reward_NAME`, or `reward_NAME_HEAD` for each head, in the rows that have none, and say what that took."""
    table = read_table(path, scored=False)
    rows = table.loc[table[_own_columns(table, path, name, scorer)].isna().all(axis=1), ["prompt", "response"]]
    processes().wait_for_everyone()
    if rows.empty:
        return f"{path} already has the rewards of {show(name)} on every row."
    folder = shard_folder(path, name, scorer.settings)
    scores = map_rows(rows, scorer, SHARD_ROWS, folder, "Scoring")
    if not processes().is_main_process:
        return ""
    cut = scores.pop("cut").sum()
    scores = scores.where(np.isfinite(scores)).dropna(axis=1, how="all").astype(float).add_prefix(f"reward_{name}")

    def add(table: pd.DataFrame) -> pd.DataFrame:
        if not table[["prompt", "response"]].reindex(rows.index).equals(rows):
            raise InputError(f"{path} was rewritten while it was being scored. Run this again.")
        columns = list(dict.fromkeys([*_own_columns(table, path, name, scorer), *scores]))
        table.attrs["scorers"][name] = {"settings": scorer.settings, "columns": columns}
        table.loc[scores.index, scores.columns] = scores
        return table

    if not scores.empty:
        update_table(path, add)
    shutil.rmtree(folder)
    return (
        f"Scored {len(rows):,} rows of {path} as {', '.join(scores) or 'nothing'}: {cut:,} were cut to fit the model, "
        f"and {scores.isna().all(axis=1).sum():,} got no finite score."
    )


def _own_columns(table: pd.DataFrame, path: Path, name: str, scorer: PoolScorer) -> list[str]:
    """The columns that this scorer wrote before. A name that could overwrite any others is refused."""
    earlier = table.attrs["scorers"].get(name, {"columns": []})
    own = [column for column in earlier["columns"] if column in table]
    claimed = [column for column in table if f"{column}_".startswith(f"reward_{name}_")]
    others = {c for other, made in table.attrs["scorers"].items() if other != name for c in made["columns"]}
    if (own and earlier["settings"] != scorer.settings) or set(claimed) - set(own) - (others if own else set()):
        raise InputError(f"{path} has {claimed[0]} from another scorer or other settings. Give another --name.")
    return own
