"""Divide a pool that was built by docs/training.md as the paper does: one part to train on, and one for each reward.

python training/split_paper_pool.py FULL.parquet FOLDER
"""

import argparse
import shutil
from pathlib import Path

import pandas as pd

from pfn_ope_hf import InputError
from pfn_ope_hf.pools.table import TEXT_COLUMNS, read_table
from pfn_ope_hf.storage.atomic import atomic_path

UNSEEN_LLMS = ["Llama-3.2-3B-Instruct", "gemma-3-1b-it"]  # they answer the evaluation prompts only
UNSEEN_HEADS = ["helpfulness", "uf_helpfulness", "honesty", "verbosity"]


def split(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    unseen = [f"reward_armo_{head}" for head in UNSEEN_HEADS]
    if missing := {*unseen, "reward_armo_score", "reward_grm", *UNSEEN_LLMS} - {*table, *table["system"]}:
        raise InputError(f"The pool lacks {', '.join(sorted(missing))}. Build it as docs/training.md says.")
    held_out = table["prompt_id"].isin(table.loc[table["system"].isin(UNSEEN_LLMS), "prompt_id"])
    seen = [name for name in table if name.startswith("reward_armo_") and name not in unseen]
    rewards = {
        "aggregate": table["reward_armo_score"],
        "helpfulness": table["reward_armo_helpfulness"],
        "honesty": table["reward_armo_honesty"],
        "concise": table["reward_armo_helpfulness"] - 0.5 * table["reward_armo_verbosity"],
        "grm": table["reward_grm"],
    }
    parts = {name: table[TEXT_COLUMNS].assign(reward_main=reward)[held_out] for name, reward in rewards.items()}
    return {"train": table.loc[~held_out, TEXT_COLUMNS + seen], **parts}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pool", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    try:
        parts = split(read_table(arguments.pool))
    except InputError as error:
        parser.exit(2, f"error: {error}\n")
    for name, part in parts.items():
        path = arguments.folder / name / arguments.pool.name
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as temporary:
            part.to_parquet(temporary, index=False)
        if (credit := arguments.pool.with_suffix(".json")).exists():
            shutil.copy(credit, path.parent)
        print(f"{path}: {len(part):,} rows")


if __name__ == "__main__":
    main()
