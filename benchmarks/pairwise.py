"""`decide` on recorded comparisons: python benchmarks/pairwise.py FOLDER --output FILE

Each file has `prompt`, `system_a`, `response_a`, `system_b`, `response_b` and `preference`, and a was shown first.
A task is two systems, either as the candidate, on up to 300 prompts. The full evaluation compares each prompt once.
For equal systems, the two trade responses at random, under the judge that likes one position most.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.stats import binomtest
from tqdm import tqdm

from pfn_ope_hf import Estimator
from pfn_ope_hf.evaluate.metrics import RESAMPLES, with_interval
from pfn_ope_hf.experiment.experiment import Experiment
from pfn_ope_hf.experiment.prediction import Predictor
from pfn_ope_hf.experiment.predictor import without_a_model
from pfn_ope_hf.experiment.question import Question, Requirement
from pfn_ope_hf.storage.atomic import atomic_path
from pfn_ope_hf.storage.labels import PREFERENCE
from pfn_ope_hf.table.columns import decision_table

PROMPTS, FEWEST_PROMPTS = 300, 100


class Pair(NamedTuple):
    texts: np.ndarray  # [n, 3]: the prompt, and each system's response
    verdicts: dict[tuple[str, str, str], float]  # by the prompt, the first response and the second


def pairs_of(rows: pd.DataFrame) -> Iterator[Pair]:
    """Where one order was recorded, the other gets the same winner. Of several people, the first counts."""
    for _, own in rows.groupby(rows[["system_a", "system_b"]].min(axis=1) + rows[["system_a", "system_b"]].max(axis=1)):
        shown = list(own[["prompt", "response_a", "response_b", "preference"]].itertuples(index=False))[::-1]
        verdicts = {(prompt, b, a): 1 - won for prompt, a, b, won in shown} | {row[:3]: row[3] for row in shown}
        texts = (first := own.drop_duplicates("prompt"))[["prompt", "response_a", "response_b"]].to_numpy()
        is_turned = (first["system_a"] > first["system_b"]).to_numpy()
        texts = np.where(is_turned[:, None], texts[:, [0, 2, 1]], texts)
        if len(texts) >= FEWEST_PROMPTS:
            yield Pair(texts, verdicts)


def decide(pair: Pair, texts: np.ndarray, predictor: Predictor, seed: int, stop_early: bool = True) -> Experiment:
    table = decision_table([PREFERENCE], texts[:, 0], texts[:, 1], None, {"candidate": texts[:, 2]})
    question = Question((Requirement(PREFERENCE),), seed=seed, stop_early=stop_early, pairwise=True)
    experiment = Experiment(table, question, predictor)
    while requests := experiment.ask():
        for request in requests:
            experiment.tell(request, pair.verdicts[request.prompt, request.first, request.second])
    return experiment


def trial(pair: Pair, network: Predictor, rng: Generator, is_turned: np.ndarray | bool) -> dict[str, float]:
    rows, seed = rng.permutation(len(pair.texts))[:PROMPTS], int(rng.integers(2**31))
    texts = np.where(np.reshape(is_turned, (-1, 1)), pair.texts[:, [0, 2, 1]], pair.texts)[rows]
    found, in_full = decide(pair, texts, network, seed), decide(pair, texts, without_a_model, seed, stop_early=False)
    ships, ships_in_full = found.ship is not None, in_full.ship is not None
    return {
        "comparisons": found.used / len(rows),
        "same_verdict": ships == ships_in_full,
        "ships": ships,
        "ships_in_full": ships_in_full,
    }


def rate(outcomes: list[float]) -> list[float]:
    return [float(np.mean(outcomes)), *binomtest(int(sum(outcomes)), len(outcomes)).proportion_ci(method="wilson")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--tasks", type=int, default=60, help="for each file (default: 60)")
    parser.add_argument("--equal-trials", type=int, default=400)
    a = parser.parse_args()
    estimator, rng, by_file = Estimator.from_pretrained(), np.random.default_rng(0), defaultdict(list)
    files = {path.stem: pd.read_parquet(path) for path in sorted(a.folder.glob("*.parquet"))}
    for name, rows in tqdm(files.items(), unit="file"):
        pairs = list(pairs_of(rows))
        for task in range(a.tasks):
            by_file[name].append(trial(pairs[task // 2 % len(pairs)], estimator.network, rng, bool(task % 2)))
    biased = max(files, key=lambda name: abs(files[name][PREFERENCE].mean() - 0.5))
    pair = next(pairs_of(files[biased]))
    equal = [
        trial(pair, estimator.network, rng, rng.random(len(pair.texts)) < 0.5) for _ in tqdm(range(a.equal_trials))
    ]

    tasks = pd.DataFrame([task for own in by_file.values() for task in own])
    weights = np.vstack([np.ones(len(tasks)), rng.multinomial(len(tasks), np.ones(len(tasks)) / len(tasks), RESAMPLES)])
    found = {
        "comparisons": with_interval(weights @ tasks["comparisons"].to_numpy() / len(tasks)),
        "same_verdict": rate(list(tasks["same_verdict"])),
        "winners_shipped": rate(list(tasks["ships"][tasks["ships_in_full"]])),
        **{f"equal_{name}": rate([one[name] for one in equal]) for name in ("ships", "ships_in_full")},
    }
    header = {"pairwise_version": 1, "checkpoint_sha256": estimator.checkpoint_sha256, "tasks": len(tasks)}
    header |= {"equal_trials": a.equal_trials, "second_chosen": float((files[biased][PREFERENCE] == 0).mean())}
    means = {name: pd.DataFrame(own).mean().round(4).to_dict() for name, own in by_file.items()}
    with atomic_path(a.output) as temporary:
        temporary.write_text(json.dumps(header | {"overall": found, "files": means}) + "\n")
    print(found, means, sep="\n")


if __name__ == "__main__":
    main()
