"""Measures the time and the memory that a user waits for: python benchmarks/speed.py POOL.parquet [--only PART ...]"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pfn_ope_hf import Estimator
from pfn_ope_hf.baselines import BASELINES
from pfn_ope_hf.modeling.encoder import Encoder
from pfn_ope_hf.modeling.texts import describe
from pfn_ope_hf.pools.table import read_table, reward_columns

COMMAND = str(Path(sys.executable).with_name("pfn-ope"))
IMPORT = [sys.executable, "-c", "from pfn_ope_hf import PFNOPEModel"]
COLD_REPEATS = 5
MILLION_ROWS_CAP = 6 * 10**9  # bytes
# A child's peak memory starts from its parent's, so a small process in between does the measuring.
MEASURE = """
import json, resource, subprocess, sys, time
cap, *command = sys.argv[1:]
if int(cap):
    resource.setrlimit(resource.RLIMIT_DATA, (int(cap), int(cap)))
start = time.perf_counter()
subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024]))
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: float


def show_times(name: str, times: list[float]) -> float:
    """Print the median time, with the least and the most, and return the median."""
    print(f"{name:<52}{np.median(times):8.3f} s  [{min(times):.3f}, {max(times):.3f}] of {len(times)}", flush=True)
    return float(np.median(times))


def show_costs(name: str, costs: list[Cost]) -> Cost:
    seconds = show_times(name, [cost.seconds for cost in costs])
    cpu_seconds = show_times("  CPU time", [cost.cpu_seconds for cost in costs])
    peak = max(cost.peak_bytes for cost in costs)
    print(f"{'  peak memory':<52}{peak / 1e9:8.3f} GB", flush=True)
    return Cost(seconds, cpu_seconds, peak)


def show_ratio(name: str, value: float) -> None:
    print(f"{'  ' + name:<52}{value:8.2f} x")


def timed(name: str, action: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return show_times(name, times)


def measure(command: list[str], cap_bytes: int = 0) -> Cost:
    done = subprocess.run([sys.executable, "-S", "-c", MEASURE, str(cap_bytes), *command], capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode()[-2000:])
    return Cost(*json.loads(done.stdout))


def timed_process(name: str, command: list[str], repeats: int) -> float:
    return show_costs(name, [measure(command) for _ in range(repeats)]).seconds


def chat_rows(pool: Path, count: int) -> pd.DataFrame:
    """Two systems' responses to a prompt on each row. A row's number is added to its texts, so that none repeats."""
    table = read_table(pool)
    table = table.rename(columns={reward_columns(table)[0]: "reward"}).dropna(subset="reward")
    table["target"] = table.groupby("prompt_id")["response"].shift()
    rows = table.dropna(subset="target").sample(count, replace=True, random_state=0).reset_index(drop=True)
    for column in ("prompt", "response", "target"):
        rows[column] = rows.index.astype(str) + ". " + rows[column]
    return rows


def short_rows(count: int) -> pd.DataFrame:
    """Made-up sums, of which no text repeats."""
    is_right = np.random.default_rng(0).random(count) < 0.7
    return pd.DataFrame(
        {
            "prompt": [f"What is {row} + {row}?" for row in range(count)],
            "response": [f"The answer is {2 * row + (not right)}." for row, right in enumerate(is_right)],
            "reward": is_right.astype(float),
            "target": [f"That makes {2 * row} in all." for row in range(count)],
        }
    )


def write_files(rows: pd.DataFrame, folder: Path) -> list[str]:
    paths = [str(folder / f"{name}-{len(rows)}.jsonl") for name in ("logged", "candidate")]
    rows[["prompt", "response", "reward"]].to_json(paths[0], orient="records", lines=True)
    rows[["prompt"]].assign(response=rows["target"]).to_json(paths[1], orient="records", lines=True)
    return paths


def in_process(pool: Path, folder: Path) -> None:
    from sentence_transformers import SentenceTransformer

    rows = chat_rows(pool, 512)
    estimator = Estimator.from_pretrained(cache=False)
    encoder = Encoder(**estimator.processor.encoder)
    texts = [*rows["prompt"], *rows["response"], *rows["target"]]
    plain = SentenceTransformer(encoder.name, revision=encoder.revision)
    describe(texts[:2], encoder)
    version = estimator.processor.features_version
    ours = timed("embedding and measuring 512 rows", lambda: describe(texts, encoder, version=version), 3)
    theirs = timed("plain SentenceTransformer.encode", lambda: plain.encode(texts), 1)
    show_ratio("plain encode over ours", theirs / ours)

    columns = [rows[name].tolist() for name in ("prompt", "response", "reward", "target")]
    observation = estimator.observe(*columns)
    ours = timed("a new reward on 512 embedded rows", lambda: estimator.estimate(*columns), 50)
    for name in ("dm_kernel", "dm_mlp"):
        theirs = timed(f"refitting {name}", partial(BASELINES[name], observation, 0.9), 5)
        show_ratio(f"{name} over ours", theirs / ours)


def scored_grid(
    pool: Path, prompts: int, past: int, candidates: int
) -> tuple[list[Any], dict[str, Any], dict[str, Any]]:
    """The log's three columns, a history and candidates, from the pool's fullest systems. No text repeats."""
    table = read_table(pool).drop_duplicates(["prompt_id", "system"])
    reward = reward_columns(table)[0]
    rewards = table.pivot(index="prompt_id", columns="system", values=reward)
    fullest = np.resize(rewards.count().sort_values(ascending=False, kind="stable").index, 1 + past + candidates)
    rows = np.resize(rewards[np.unique(fullest)].dropna().index, prompts)
    responses = table.pivot(index="prompt_id", columns="system", values="response").loc[rows]
    asked = table.groupby("prompt_id")["prompt"].first()[rows]
    rng = np.random.default_rng(0)

    def numbered(texts: pd.Series, column: int) -> list[str]:
        return [f"{column}.{row}. {text}" for row, text in enumerate(texts)]

    logged, *others = (
        (numbered(responses[system], column), rewards.loc[rows, system].to_numpy() + rng.normal(0, 1e-3, prompts))
        for column, system in enumerate(fullest)
    )
    history = {f"past {number}": system for number, system in enumerate(others[:past])}
    new = {f"candidate {number}": texts for number, (texts, _) in enumerate(others[past:])}
    return [numbered(asked, 0), *logged], history, new


def with_history(pool: Path, folder: Path) -> None:
    """After embedding. The first call of each size embeds, and is not timed."""
    estimator = Estimator.from_pretrained()
    for prompts, past, repeats in ((512, 8, 20), (1_250, 50, 2), (5_000, 50, 2)):
        log, history, new = scored_grid(pool, prompts, past, 1)
        estimate = partial(estimator.estimate, *log, *new.values(), history=history)
        estimate()
        timed(f"{prompts:,} prompts, {past} past systems", estimate, repeats)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"{'  peak memory, with the texts and their embedding':<52}{peak / 1e9:8.3f} GB", flush=True)


def deciding(pool: Path, folder: Path) -> None:
    """After embedding. The network reads the candidates once, before the first round."""
    log, history, new = scored_grid(pool, 1_000, 8, 6)
    calls: list[float] = []

    def scorer(prompt: str, response: str) -> float:
        calls.append(time.perf_counter())
        return float(log[2][len(response) % len(log[2])])

    options: dict[str, Any] = {"scorer": scorer, "budget": 120, "stop_early": False, "history": history}
    decide = partial(Estimator.from_pretrained().decide, log[0], log[1], log[2], new, **options)
    decide()
    calls.clear()
    start = time.perf_counter()
    rounds = decide().rounds
    show_times("1,000 prompts, 6 candidates: to the first label", [calls[0] - start])
    show_times("  each later round", np.sort(np.diff(calls))[1 - rounds :].tolist())


def commands(pool: Path, folder: Path) -> None:
    rows = chat_rows(pool, 50_000)
    for flag in ("--help", "--version"):
        timed_process(flag, [COMMAND, flag], 5)
    timed_process("validate, 10,000 rows", [COMMAND, "validate", *write_files(rows[:10_000], folder)], 3)
    imports = timed_process("importing torch and the model class", IMPORT, 3)
    again = {}
    for count in (512, 5_000, 50_000):
        command = [COMMAND, "estimate", *write_files(rows[:count], folder), "--json"]
        timed_process(f"estimate, {count:,} rows, first run", command, 1)
        again[count] = timed_process(f"estimate, {count:,} rows, second run", command, 3 if count == 512 else 1)
    show_ratio("second run on 512 rows over the imports", again[512] / imports)
    show_ratio("50,000 over 5,000 cached rows", again[50_000] / again[5_000])


def cold_start(pool: Path, folder: Path) -> None:
    """First runs, each with an empty cache. They take turns with the imports, so that both meet the same load."""
    command = [COMMAND, "estimate", *write_files(chat_rows(pool, 512), folder), "--json"]
    measure(command)  # downloads the encoder, if need be
    imports, runs = [], []
    for _ in range(COLD_REPEATS):
        measure([COMMAND, "cache", "clear"])
        imports.append(measure(IMPORT))
        runs.append(measure(command))
    imported = show_costs("importing torch and the model class", imports)
    ran = show_costs("estimate, 512 rows, first run", runs)
    show_ratio("over the imports", ran.seconds / imported.seconds)
    show_ratio("over the imports, in CPU time", ran.cpu_seconds / imported.cpu_seconds)


def many_rows(count: int, cap_bytes: int, pool: Path, folder: Path) -> None:
    command = [COMMAND, "estimate", *write_files(short_rows(count), folder), "--json"]
    cap = f", capped at {cap_bytes / 1e9:g} GB" if cap_bytes else ""
    show_costs(f"estimate, {count:,} short rows{cap}", [measure(command, cap_bytes)])


PARTS: dict[str, Callable[[Path, Path], None]] = {
    "in-process": in_process,
    "history": with_history,
    "decide": deciding,
    "commands": commands,
    "cold-start": cold_start,
    "half-million": partial(many_rows, 500_000, 0),
    "million": partial(many_rows, 1_000_000, MILLION_ROWS_CAP),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", type=Path, help="a pool of real chat")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="default: every part")
    arguments = parser.parse_args()
    for part in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["PFN_OPE_CACHE"] = folder
            PARTS[part](arguments.pool, Path(folder))


if __name__ == "__main__":
    main()
