"""Measures the time and the memory that a user waits for: python benchmarks/speed.py POOL.parquet --output FILE

With --only, the file keeps its other parts.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from pfn_ope_hf import DEFAULT_CHECKPOINT, Estimator, Project
from pfn_ope_hf.baselines import BASELINES
from pfn_ope_hf.modeling.encoder import Encoder
from pfn_ope_hf.modeling.texts import describe
from pfn_ope_hf.pools.table import read_table, reward_columns
from pfn_ope_hf.storage.atomic import atomic_path
from pfn_ope_hf.storage.checkpoints import checkpoint_sha256

COMMAND = str(Path(sys.executable).with_name("pfn-ope"))
IMPORT = [sys.executable, "-c", "from pfn_ope_hf import PFNOPEModel"]
COLD_REPEATS = 5
MILLION_ROWS_CAP = 6 * 10**9  # bytes
# A child's peak memory starts from its parent's, so a small process in between does the measuring.
MEASURE = """
import json, resource, subprocess, sys, time
cap, exit_codes, *command = sys.argv[1:]
if int(cap):
    resource.setrlimit(resource.RLIMIT_DATA, (int(cap), int(cap)))
start = time.perf_counter()
assert subprocess.run(command, stdout=subprocess.DEVNULL).returncode in json.loads(exit_codes)
seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024]))
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float | None = None
    peak_bytes: float | None = None


Jobs = Iterator[tuple[str, list[Cost]]]  # each job's name, and its repeated runs


def timed(action: Callable[[], object], repeats: int) -> list[Cost]:
    costs = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        costs.append(Cost(time.perf_counter() - start))
    return costs


def measure(command: list[str], cap_bytes: int = 0, exit_codes: tuple[int, ...] = (0,)) -> Cost:
    arguments = [str(cap_bytes), json.dumps(exit_codes), *command]
    done = subprocess.run([sys.executable, "-S", "-c", MEASURE, *arguments], capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode()[-2000:])
    return Cost(*json.loads(done.stdout))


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


def in_process(pool: Path, folder: Path) -> Jobs:
    rows = chat_rows(pool, 512)
    estimator = Estimator.from_pretrained(cache=False)
    encoder = Encoder(**estimator.processor.encoder)
    texts = [*rows["prompt"], *rows["response"], *rows["target"]]
    describe(texts[:2], encoder)
    yield "Embedding and measuring 512 rows", timed(lambda: describe(texts, encoder), 3)

    columns = [rows[name].tolist() for name in ("prompt", "response", "reward", "target")]
    observation = estimator.observe(*columns)
    yield "A new reward on 512 embedded rows", timed(lambda: estimator.estimate(*columns), 50)
    yield "... refitting DM-MLP instead", timed(partial(BASELINES["dm_mlp"], observation, 0.9), 5)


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


def with_history(sizes: list[tuple[int, int, int]], pool: Path, folder: Path) -> Jobs:
    """The first call of each size embeds, and is not timed. The peak is the whole process's, texts included."""
    estimator = Estimator.from_pretrained()
    for prompts, past, repeats in sizes:
        log, history, new = scored_grid(pool, prompts, past, 1)
        estimate = partial(estimator.estimate, *log, *new.values(), history=history)
        estimate()
        costs = timed(estimate, repeats)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        yield f"{prompts:,} embedded prompts, {past} past systems", [cost._replace(peak_bytes=peak) for cost in costs]


def deciding(pool: Path, folder: Path) -> Jobs:
    """After embedding. The network reads the candidates once, before the first round."""
    log, history, new = scored_grid(pool, 1_000, 8, 6)
    calls: list[float] = []

    def scorer(prompt: str, response: str) -> float:
        calls.append(time.perf_counter())
        return float(log[2][len(response) % len(log[2])])

    options: dict[str, Any] = {"scorer": scorer, "budget": 120, "stop_early": False, "history": history}
    options["recheck"] = False  # this scorer is made up, and did not score the log
    decide = partial(Estimator.from_pretrained().decide, log[0], log[1], log[2], new, **options)
    decide()
    calls.clear()
    start = time.perf_counter()
    rounds = decide().rounds
    yield "`decide`, 1,000 embedded prompts, 6 candidates, 8 past systems: to the first label", [Cost(calls[0] - start)]
    yield "... each later round", [Cost(pause) for pause in np.sort(np.diff(calls))[1 - rounds :].tolist()]


def large_project(pool: Path, folder: Path) -> Jobs:
    """100 systems on 1,000 prompts, the last five with a decision. A new process shows it."""
    (prompts, logged, rewards), _, _ = scored_grid(pool, 1_000, 0, 0)
    project, scores = Project(folder / "releases"), dict(zip(prompts, rewards, strict=True))
    project.add("0", pd.DataFrame({"prompt": prompts, "response": logged, "reward": rewards}))
    for name in map(str, range(1, 100)):
        project.add(name, pd.DataFrame({"prompt": prompts, "response": [*[name] * 30, *logged[30:]]}))
    for name in map(str, range(95, 100)):
        project.decide([name], scorer=lambda prompt, response: scores[prompt])
    show = [COMMAND, "project", "show", str(project.folder)]
    yield "`project show`, 100 systems of 1,000 prompts, with its imports", [measure(show) for _ in range(5)]


class SlowJudge(BaseHTTPRequestHandler):
    """Takes a second, and passes a response that ends on an even digit."""

    calls: ClassVar[list[float]] = []

    def do_POST(self) -> None:
        self.calls.append(time.perf_counter())
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][0]["content"]
        response = asked.splitlines()[0]
        time.sleep(1)
        body = json.dumps({"choices": [{"message": {"content": f"Score: {1 - int(response[-1]) % 2}"}}]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


def judging(pool: Path, folder: Path) -> Jobs:
    rng, prompts = np.random.default_rng(0), [f"Name a digit, for case {number}." for number in range(300)]
    for name in ("logged", "candidate"):
        digits = rng.integers(10, size=len(prompts))
        rows = pd.DataFrame({"prompt": prompts, "response": [f"The {name} digit is {digit}" for digit in digits]})
        (rows.assign(reward=1 - digits % 2) if name == "logged" else rows).to_csv(folder / f"{name}.csv", index=False)
    (folder / "rubric.txt").write_text("{response}")
    files, whole, labelling = [str(folder / f"{name}.csv") for name in ("logged", "candidate")], [], []
    measure([COMMAND, "estimate", *files])  # embeds the texts
    with ThreadingHTTPServer(("127.0.0.1", 0), SlowJudge) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        judge = ["--judge", f"http://127.0.0.1:{server.server_port}/v1", "--judge-model", "slow"]
        judge += ["--rubric", str(folder / "rubric.txt"), "--budget", "64", "--spend-all", "--margin", "1"]
        for run in range(3):
            SlowJudge.calls.clear()
            whole.append(measure([COMMAND, "decide", *files, *judge, "--labels-file", str(folder / f"{run}.jsonl")]))
            assert len(SlowJudge.calls) == 64
            labelling.append(Cost(SlowJudge.calls[-1] + 1 - SlowJudge.calls[0]))
        server.shutdown()
    yield "`decide`, 64 labels from a judge that takes 1 s a call", labelling
    yield "... the whole command", whole


def commands(pool: Path, folder: Path) -> Jobs:
    rows = chat_rows(pool, 10_000)
    yield "`pfn-ope --help`", [measure([COMMAND, "--help"]) for _ in range(5)]
    yield "`python -m pfn_ope_hf --help`", [measure([sys.executable, "-m", "pfn_ope_hf", "--help"]) for _ in range(5)]
    files = write_files(rows, folder)
    yield "`validate`, 10,000 rows", [measure([COMMAND, "validate", *files]) for _ in range(3)]
    for run in ("first run", "from the cache"):
        yield f"`estimate`, 10,000 rows, {run}", [measure([COMMAND, "estimate", *files, "--json"])]


def cold_start(pool: Path, folder: Path) -> Jobs:
    """First runs, each with an empty cache. They take turns with the imports, so that both meet the same load."""
    command = [COMMAND, "estimate", *write_files(chat_rows(pool, 512), folder), "--json"]
    measure(command)  # downloads the encoder, if need be
    imports, runs = [], []
    for _ in range(COLD_REPEATS):
        measure([COMMAND, "cache", "clear"])
        imports.append(measure(IMPORT))
        runs.append(measure(command))
    yield "Importing torch and the model class", imports
    yield "`estimate`, 512 rows, first run", runs


def many_rows(count: int, cap_bytes: int, pool: Path, folder: Path) -> Jobs:
    command = [COMMAND, "estimate", *write_files(short_rows(count), folder), "--json"]
    cap = f", under a cap of {cap_bytes / 1e9:g} GB" if cap_bytes else ""
    yield f"`estimate`, {count:,} short rows{cap}", [measure(command, cap_bytes)]


PARTS: dict[str, Callable[[Path, Path], Jobs]] = {
    "in-process": in_process,
    "history": partial(with_history, [(512, 8, 20)]),
    "long-history": partial(with_history, [(1_250, 50, 2), (5_000, 50, 2)]),
    "decide": deciding,
    "project": large_project,
    "judge": judging,
    "cold-start": cold_start,
    "commands": commands,
    "half-million": partial(many_rows, 500_000, 0),
    "million": partial(many_rows, 1_000_000, MILLION_ROWS_CAP),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", type=Path, help="a pool of real chat")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="default: every part")
    parser.add_argument("--output", type=Path, required=True)
    a = parser.parse_args()
    for part in a.only:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["PFN_OPE_CACHE"] = folder
            jobs = {name: [cost._asdict() for cost in costs] for name, costs in PARTS[part](a.pool, Path(folder))}
        found = (json.loads(a.output.read_bytes())["parts"] if a.output.exists() else {}) | {part: jobs}
        header = {"speed_version": 1, "checkpoint_sha256": checkpoint_sha256(Path(DEFAULT_CHECKPOINT))}
        with atomic_path(a.output) as temporary:
            parts = {name: found[name] for name in PARTS if name in found}
            temporary.write_text(json.dumps(header | {"parts": parts}) + "\n")


if __name__ == "__main__":
    main()
