"""Times each command at a usual size, and at ten times that: python benchmarks/features.py --output FILE

The texts are made-up sums, and the scorer and the systems take no time, so only this package's own work is timed.
"""

import argparse
import json
import os
import shlex
import subprocess
import tempfile
import time
import urllib.request
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from speed import COMMAND, IMPORT, measure

from pfn_ope_hf import DEFAULT_CHECKPOINT
from pfn_ope_hf.storage.atomic import atomic_path
from pfn_ope_hf.storage.checkpoints import checkpoint_sha256

SYSTEMS, RATINGS = 12, 30
ANY_VERDICT_OR_A_SHEET = (0, 1, 4)  # exit codes
SCORER = """\
import zlib

def score(prompt, response):
    return response.endswith(f" {sum(map(int, prompt[8:-1].split(' + ')))}.")

def prefer(prompt, first, second):
    return (1 + score(prompt, first) - score(prompt, second)) / 2

def agent(prompt):
    return f"I get {sum(map(int, prompt[8:-1].split(' + '))) + (zlib.crc32(prompt.encode()) % 100 > 62)}."
"""
SCORED, HISTORY = "--scorer scorer.py:score", "--history past1.csv past2.csv past3.csv"
JOBS = {  # in order: a later job finds the texts that an earlier one has embedded
    "`validate`": f"validate past0.csv new0.csv {HISTORY}",
    "`decide`, first run": f"decide past0.csv new0.csv {HISTORY} {SCORED} --report decision.html",
    "`decide --dry-run`": f"decide past0.csv new0.csv {HISTORY} --dry-run",
    "`decide --pairwise`": "decide past0.csv new0.csv --pairwise --scorer scorer.py:prefer",
    "`decide --run`": f"decide past0.csv {HISTORY} --run agent function=scorer.py:agent {SCORED}",
    "`decide --sheet`": f"decide past0.csv new0.csv {HISTORY} --sheet sheet.csv",
    "`estimate`": f"estimate past0.csv new0.csv {HISTORY} --report estimate.html",
    "`plan`": f"plan past0.csv new0.csv {HISTORY} --budget 60 --output plan.csv",
    f"`rank`, {SYSTEMS} systems, first run": f"rank {' '.join(f'new{n}.csv' for n in range(SYSTEMS))} {SCORED}",
    "`project add`, 4 systems": "project add releases past0.csv past1.csv past2.csv past3.csv",
    "`decide --project`": f"decide --project releases new0.csv {SCORED} --promote",
    "`project show`": "project show releases --report season.html",
}


def write_files(prompts: int) -> None:
    """The candidates are close calls, which take the most rounds."""
    rng = np.random.default_rng(0)
    terms, ease = rng.integers(10**6, size=(prompts, 2)), rng.random(prompts)
    Path("scorer.py").write_text(SCORER)
    skills = {f"past{n}": 0.6 - n / 20 for n in range(4)} | {f"new{n}": 0.63 - n / 100 for n in range(SYSTEMS)}
    for name, skill in skills.items():
        is_right = np.where(rng.random(prompts) < 0.5, ease, rng.random(prompts)) < skill
        answers = terms.sum(1) + ~is_right * rng.integers(1, 9, prompts)
        rows = {"prompt": [f"What is {a} + {b}?" for a, b in terms], "response": [f"{name}: {a}." for a in answers]}
        pd.DataFrame(rows | ({"reward": is_right.astype(int)} if "past" in name else {})).to_csv(
            f"{name}.csv", index=False
        )


def seconds_to_rate() -> list[float]:
    """From each rating on the raters' page to its next item."""
    words = f"decide past0.csv new0.csv {HISTORY} --serve --reward-range 0 1 --labels-file page.jsonl --no-recheck"
    command = [COMMAND, *words.split(), "--spend-all"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as server:
        link, waits = next(line.strip() for line in server.stderr or () if line.startswith("http")), list[float]()

        def post(action: str, **fields: Any) -> Any:
            with urllib.request.urlopen(link + action, json.dumps({"rater": "timer", **fields}).encode()) as reply:
                return json.load(reply)["item"]

        try:
            item = post("next")
            while len(waits) < RATINGS:
                start = time.perf_counter()
                item = post("rate", id=item["id"], ratings={"reward": len(waits) % 2})
                while not item:
                    item = post("next")
                waits.append(time.perf_counter() - start)
        finally:
            server.kill()
    return waits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--prompts", type=int, nargs="+", default=[500, 5000])
    parser.add_argument("--output", type=Path, required=True)
    a, found = parser.parse_args(), {}
    for prompts in a.prompts:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            os.environ["PFN_OPE_CACHE"] = folder
            write_files(prompts)
            costs = {"Importing torch and the model class": measure(IMPORT)}
            for title, command in JOBS.items():
                costs[title] = measure([COMMAND, *shlex.split(command)], exit_codes=ANY_VERDICT_OR_A_SHEET)
                print(prompts, title, costs[title], flush=True)
            found[prompts] = {title: cost.seconds for title, cost in costs.items()}
            found[prompts]["The slowest of a rater's waits on the page"] = max(seconds_to_rate())
    header = {"features_version": 1, "checkpoint_sha256": checkpoint_sha256(Path(DEFAULT_CHECKPOINT))}
    with atomic_path(a.output) as temporary:
        temporary.write_text(json.dumps(header | {"seconds": found}) + "\n")


if __name__ == "__main__":
    main()
