"""A pool's reference answers: `NAME.parquet` with `prompt_id` and `reference`, in a folder of their own."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..modeling.errors import InputError
from ..modeling.table import Records
from .pool import Pool


def with_references(pool: Pool, folder: Path | None, describe: Callable[[list[str]], Records]) -> Pool:
    """Unchanged if the folder has none for it. `leave_out_systems` in `NAME.json` are the reference itself."""
    if folder and not folder.is_dir():
        raise InputError(f"{folder} is no folder of references. Check the path.")
    if not (folder and (path := folder / f"{pool.name}.parquet").exists()):
        return pool
    rows = pd.read_parquet(path).dropna(subset="reference").drop_duplicates("prompt_id")
    texts = dict(zip(rows["prompt_id"].astype(str), rows["reference"], strict=True))
    about = json.loads(info.read_bytes()) if (info := path.with_suffix(".json")).exists() else {}
    pool = replace(pool, references=describe([texts.get(id, "") for id in pool.prompt_ids.tolist()]))
    return pool.select(np.ones(len(pool.prompts), bool), ~np.isin(pool.systems, about.get("leave_out_systems", [])))
