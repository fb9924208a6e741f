"""The prompts of a pool, from a file or a Hub data set."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from ..modeling.errors import InputError
from ..readers.columns import FileColumns, flag, known_names
from ..readers.containers import read_records
from ..readers.conversations import to_prompt
from ..readers.log import reading
from ..readers.records import Record, dig, show
from ..table.identity import tidy
from .table import hashed


def file_prompts(path: Path, column: str | None) -> list[str]:
    with reading(path):
        return _prompts(read_records(path, known_names([column] if column else [])), column)


def dataset_prompts(name: str, subset: str | None, split: str, column: str | None) -> list[str]:
    from datasets import load_dataset
    from datasets.exceptions import DatasetsError

    try:
        rows = load_dataset(name, subset, split=split).to_list()  # iterating would decode images and audio
    except (DatasetsError, OSError, RuntimeError, ValueError) as error:  # RuntimeError: it is a loading script
        raise InputError(f"The data set {name} cannot be loaded ({error}). Check its name and your access.") from error
    with reading(Path(name)):
        return _prompts([Record(f"row {number}", row) for number, row in enumerate(rows, 1)], column)


def choose_prompts(texts: list[str], limit: int | None) -> tuple[list[str], str]:
    """The distinct prompts in the order of a hash, so a lower limit takes part of a higher one's; and what was left."""
    spellings = {tidy(text): text for text in reversed(texts)}
    distinct = list(filter(None, spellings))
    if not distinct:
        raise InputError(f"Every prompt is blank. Name the right column with {flag('prompt')}.")
    chosen = [spellings[distinct[place]] for place in np.argsort(hashed("prompts", distinct))[:limit]]
    blank = sum(not text.strip() for text in texts)
    return chosen, (
        f"Using {len(chosen):,} of {len(texts):,} prompts: {blank:,} blank, "
        f"{len(texts) - blank - len(distinct):,} repeated, {len(distinct) - len(chosen):,} past --limit."
    )


def prompt_ids(prompts: Iterable[str], table: pd.DataFrame) -> list[str]:
    """The id under which the pool holds each text, or else a hash of the text."""
    known = dict(zip(map(tidy, table["prompt"]), table["prompt_id"], strict=True))
    return [known.get(key) or hashlib.sha256(key.encode()).hexdigest()[:16] for key in map(tidy, prompts)]


def _prompts(records: list[Record], name: str | None) -> list[str]:
    columns = FileColumns(records)
    if not (column := columns.find(name) if name else columns.usual("prompt", [])):
        raise columns.missing(f"column {show(name)}" if name else "prompt column", flag("prompt"))
    texts = []
    for record in records:
        try:
            texts.append(to_prompt(dig(record.fields, *column.path), column.name))
        except InputError as error:
            raise InputError(f"{record.place}, column {show(column.name)} {error}") from None
    return texts
