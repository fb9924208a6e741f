"""What a pool holds, for a person to read."""

from pathlib import Path

import pandas as pd

from .table import read_info, read_table, reward_columns


def summarise_pool(path: Path) -> tuple[list[str], pd.DataFrame]:
    """Lines about the whole pool, and a table with a row for each system."""
    table, info = read_table(path, scored=False), read_info(path)
    rewards = table[reward_columns(table)].astype(float)
    by_system = table.groupby("system")
    systems = pd.DataFrame({"prompts": by_system["prompt_id"].nunique(), "responses": by_system.size()})
    systems = systems.join(rewards.iloc[:, :1].groupby(table["system"]).mean().add_prefix("mean "))
    shared = table.groupby("prompt_id")["system"].nunique().gt(1)
    lines = [
        f"{path}: {len(table):,} responses of {len(systems):,} systems to {len(shared):,} prompts, "
        f"of which {shared.sum():,} have two or more systems",
        *(f"{key}: {info[key]}" for key in ("source", "licence", "scored_by") if key in info),
        *(
            f"{name}: {column.count():,} scored, {column.min():.4g} to {column.max():.4g}"
            for name, column in rewards.items()
        ),
        *(f"made {name}: {settings}" for name, settings in table.attrs["systems"].items()),
        *(f"scorer {name}: {made['settings']}" for name, made in table.attrs["scorers"].items()),
    ]
    if rewards.empty or not shared.any():
        lines.append("Not ready for training, which needs rewards, and two systems that answer the same prompts.")
    return lines, systems.rename_axis(None)
