"""Time the real training loop: the share of a step that waits for tasks, and the cost of a pool ten times larger.

OMP_NUM_THREADS=1 python benchmarks/training.py training/configs/default.toml --pools FOLDER

Run it on an idle Linux machine. Each measurement has a process of its own, and brackets hold 95% intervals.
"""

import argparse
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from pfn_ope_hf.modeling.table import Floats
from pfn_ope_hf.prior import Prior
from pfn_ope_hf.train import loop
from pfn_ope_hf.train.batches import Batch
from pfn_ope_hf.train.config import RunConfig
from pfn_ope_hf.train.data import choose_pools, open_pools
from pfn_ope_hf.train.pretrain import new_model

LARGER = {"hidden_size": 192, "num_hidden_layers": 4, "num_attention_heads": 4}
PROMPTS, SYSTEMS = 600, 16  # of the smaller made-up pool
BLOCK = 5  # steps that are resampled together, since a worker's lead carries over; the first block is a warm-up


def measure(run: RunConfig, pools: Path, steps: int) -> tuple[Floats, float]:
    """[3, blocks] of seconds spent waiting, in all, and on this process's CPU; and its peak private megabytes."""
    prior, load_batches = Prior(open_pools(run, choose_pools(run, pools)[0]), run.prior), loop.load_batches
    seconds, private = [], []

    def timed(*arguments: Any) -> Iterator[list[Batch]]:
        asked, cpu = time.perf_counter(), time.process_time()
        for passes in load_batches(*arguments):
            given = time.perf_counter()
            yield passes
            private.append(int(re.findall(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3)
            seconds.append([given - asked, time.perf_counter() - asked, time.process_time() - cpu])
            asked, cpu = time.perf_counter(), time.process_time()

    with TemporaryDirectory() as output, patch.object(loop, "load_batches", timed):
        accelerator, state = loop.start_accelerator(run.training, Path(output)), Path(output) / "timing.safetensors"
        loop.train(new_model(run), prior, run, (steps // BLOCK + 1) * BLOCK, state, accelerator)
    return np.reshape(seconds, (-1, BLOCK, 3)).mean(1)[1:].T, max(private)


def write_pool(run: RunConfig, folder: Path, prompts: int) -> float:
    """A made-up pool of distinct texts, embedded. Returns the megabytes of its records."""
    rng = np.random.default_rng(run.seed)
    rows = [
        (str(prompt), f"Question {prompt}", str(system), f"Answer {prompt} is {rng.integers(10**9)}.", rng.normal())
        for prompt in range(prompts)
        for system in range(SYSTEMS)
    ]
    columns = ["prompt_id", "prompt", "system", "response", "reward_random"]
    pd.DataFrame(rows, columns=columns).to_parquet(folder / "made_up.parquet")
    return open_pools(run, [folder / "made_up.parquet"])[0].records.nbytes / 1e6


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as process:
        return process.submit(function, *arguments).result()


def ratio(above: Floats, below: Floats, form: str) -> str:
    blocks = np.random.default_rng(0).integers(len(above), size=(2000, len(above)))
    low, high = np.quantile(above[blocks].sum(1) / below[blocks].sum(1), [0.025, 0.975])
    return f"{above.sum() / below.sum():{form}} [{low:{form}}, {high:{form}}]"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("config", type=Path)
    parser.add_argument("--pools", type=Path, default=Path("pools"))
    parser.add_argument("--steps", type=int, default=60, help="of each measurement (default: 60)")
    parser.add_argument("--workers", type=int, default=1, help="to compare with none (default: 1)")
    arguments = parser.parse_args()
    run, steps = RunConfig.read(arguments.config).changed(training={"workers": 0}), arguments.steps
    print(f"{steps} steps of {run.training.batch_size} tasks, seed {run.seed}")

    for sizes in ({}, LARGER):
        for workers in (0, arguments.workers):
            variant = run.changed(model=sizes, training={"workers": workers})
            (waiting, total, cpu), _ = alone(measure, variant, arguments.pools, steps)
            print(
                f"{variant.model.num_hidden_layers} layers, {variant.model.hidden_size} wide, {workers} worker(s): "
                f"{total.mean():.3f} s a step ({cpu.mean():.3f} s of CPU), waiting {ratio(waiting, total, '.1%')}"
            )

    whole_pool: dict[str, Any] = dict.fromkeys(["include", "max_prompts", "max_systems"]) | {"without_prompts": {}}
    run = run.changed(data=whole_pool, prior={"group_weights": {}}, validation={"pools": []})
    times, memories = [], []
    for prompts in (PROMPTS, 10 * PROMPTS):
        with TemporaryDirectory() as folder, patch.dict("os.environ", PFN_OPE_CACHE=folder):
            size = alone(write_pool, run, Path(folder), prompts)
            (_, _, cpu), private = alone(measure, run, Path(folder), steps)
        print(
            f"{prompts * SYSTEMS:,} rows, {size:.0f} MB embedded: {cpu.mean():.3f} s of CPU, {private:.0f} MB private"
        )
        times.append(cpu)
        memories.append(private)
    print(
        f"Ten times the pool: {ratio(times[1], times[0], '.2f')} the time, {memories[1] / memories[0]:.2f} the memory"
    )


if __name__ == "__main__":
    main()
