"""Records what the commands give on a spread of inputs: python benchmarks/behaviour.py POOL... --output FILE

Run it before a change that should alter nothing, and afterwards with --against FILE, which lists every difference.
It goes through `pfn-ope` alone, so it also runs on an earlier commit. Warnings are only counted.
"""

import argparse
import io
import json
import math
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import pandas as pd

from pfn_ope_hf.cli import main as command

PROMPTS, SYSTEMS, TOPICS = 160, 6, 3
SCORER = """import json
REWARDS = {(row["prompt"], row["response"]): row["reward"] for row in map(json.loads, open("truth.jsonl"))}
def score(prompt, response):
    return REWARDS[prompt, response]
"""
DECIDE = "--scorer scorer.py:score --json"
COMMANDS = [
    "validate scored.jsonl new.jsonl partial.jsonl --history past.jsonl --json",
    "estimate scored.jsonl new.jsonl --json",
    "estimate scored.jsonl new.jsonl other.jsonl --history past.jsonl --by topic --json",
    "estimate sparse.jsonl partial.jsonl --history past.jsonl --json",
    "estimate repeated.jsonl new.jsonl --cluster topic --lower-is-better --json",
    "estimate scored.jsonl partial.jsonl --failed-calls worst --json",
    f"decide scored.jsonl new.jsonl {DECIDE} --labels-file a.jsonl",
    f"decide scored.jsonl new.jsonl {DECIDE} --labels-file a.jsonl",
    "estimate scored.jsonl new.jsonl --labels a.jsonl --fail-if-worse --json",
    f"decide scored.jsonl new.jsonl other.jsonl --history past.jsonl {DECIDE} --labels-file b.jsonl",
    f"decide sparse.jsonl new.jsonl --margin 0.1 --by topic --budget 90 {DECIDE} --labels-file c.jsonl",
    f"decide other.jsonl new.jsonl --workers 4 --seed 3 {DECIDE} --labels-file d.jsonl",
    f"decide scored.jsonl partial.jsonl {DECIDE} --labels-file e.jsonl",
    f"decide scored.jsonl partial.jsonl --random-subset --scope prompts {DECIDE} --labels-file f.jsonl",
    f"decide repeated.jsonl new.jsonl --lower-is-better {DECIDE} --labels-file g.jsonl",
    "decide scored.jsonl new.jsonl --history past.jsonl --dry-run --json",
    "decide scored.jsonl new.jsonl --sheet sheet.csv --json --labels-file h.jsonl",
    "project add releases scored.jsonl past.jsonl",
    f"decide --project releases new.jsonl {DECIDE}",
    "project promote releases new",
    f"decide --project releases other.jsonl {DECIDE}",
    "project show releases --json",
]
IGNORED = {"advice", "seconds", "date", "added"}


def write_files(pool: Path) -> None:
    rows = pd.read_parquet(pool)
    reward = next(name for name in rows.columns if name.startswith("reward"))
    rows = rows[["system", "prompt", "response", reward]].rename(columns={reward: "reward"}).dropna()
    rows = rows.drop_duplicates(["system", "prompt"])
    rows = rows[rows["system"].isin(sorted(set(rows["system"]))[:SYSTEMS])]
    counts = rows["prompt"].value_counts()
    prompts = sorted(counts.index[counts == SYSTEMS])[:PROMPTS]
    rows = rows[rows["prompt"].isin(prompts)].assign(topic=lambda own: own["prompt"].map(prompts.index) % TOPICS)
    rows["reward"] = rows.groupby(["prompt", "response"])["reward"].transform("first")
    worst_first = rows.groupby("system")["reward"].mean().sort_values().index
    *past, scored, other, new = (rows[rows["system"] == name] for name in worst_first[[0, 2, 3, 1, 4, 5]])
    files = {
        "scored": scored,
        "sparse": scored.assign(reward=scored["reward"].where(scored["topic"].cumsum() % 4 == 0)),
        "repeated": pd.concat([scored, past[0].head(PROMPTS // 2)]),
        "new": new.drop(columns="reward"),
        "other": other.drop(columns="reward"),
        "partial": new.drop(columns="reward").iloc[PROMPTS // 20 :],
    }
    files = {name: own.drop(columns="system") for name, own in files.items()} | {"truth": rows, "past": pd.concat(past)}
    for name, own in files.items():
        own.to_json(f"{name}.jsonl", orient="records", lines=True)
    Path("scorer.py").write_text(SCORER)


def leaves(value: Any, place: str = "") -> Iterator[tuple[str, Any]]:
    if place.endswith(".warnings"):
        yield place, len(value)
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from () if key in IGNORED else leaves(item, f"{place}.{key}")
    else:
        yield place, value


def record(pool: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_files(pool)
        for number, line in enumerate(COMMANDS):
            with redirect_stdout(out := io.StringIO()), redirect_stderr(io.StringIO()):
                code = command(shlex.split(line))
            found = json.loads(out.getvalue()) if out.getvalue().startswith("{") else {}
            yield f"{pool.stem} {number}: {line}", {"exit": code, **dict(leaves(found))}


def is_the_same(old: Any, new: Any) -> bool:
    if isinstance(old, float) and isinstance(new, int | float):
        return math.isclose(old, new, rel_tol=1e-4, abs_tol=1e-5)
    return bool(old == new)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pools", nargs="+", type=Path, help=f"Parquet files with {SYSTEMS} systems or more")
    parser.add_argument("--output", type=Path)
    parser.add_argument("--against", type=Path, metavar="FILE", help="an earlier output")
    a = parser.parse_args()
    found = dict(entry for pool in a.pools for entry in record(pool.resolve()))
    if a.output:
        a.output.write_text(json.dumps(found, indent=1) + "\n")
    for title, old in json.loads(a.against.read_bytes()).items() if a.against else ():
        differing = [key for key in old if title in found and not is_the_same(old[key], found[title].get(key))]
        for key in differing:
            print(f"{title}\t{key}\t{old[key]}\t{found[title].get(key)}")


if __name__ == "__main__":
    main()
