"""How busy the workers are, with runs of uneven length: python benchmarks/workers.py --output FILE

A run sleeps for a log-normal time. A worker's share is counted from the first run's start to the last one's end.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

from pfn_ope_hf import Estimator
from pfn_ope_hf.evaluate.metrics import RESAMPLES, with_interval
from pfn_ope_hf.storage.atomic import atomic_path

PROMPTS, WORKERS, GAINS = 500, 8, (0.0, 0.3, 1.0)  # the gains are in logits
MEDIAN_SECONDS, LOG_DEVIATION = 0.2, 0.7  # so one run in ten takes six times as long as the quickest in ten


def trial(estimator: Estimator, seed: int) -> list[float]:
    """The seconds of work and of the workers; the runs with them and with one worker; whether the checks agree."""
    rng, spans = np.random.default_rng(seed), list[tuple[float, float]]()
    ease = rng.normal(0, 1.5, PROMPTS)
    old, new = (rng.logistic(size=PROMPTS) < ease + gain for gain in (0, GAINS[seed % len(GAINS)]))
    seconds = rng.lognormal(np.log(MEDIAN_SECONDS), LOG_DEVIATION, PROMPTS)

    def agent(prompt: str) -> dict[str, bool]:
        start = time.perf_counter()
        time.sleep(seconds[int(prompt)])
        spans.append((start, time.perf_counter()))
        return {"reward": new[int(prompt)]}

    arguments = list(map(str, range(PROMPTS))), None, old, {"new": agent}
    decision = estimator.decide(*arguments, workers=WORKERS, seed=seed)
    busy, whole = float(np.diff(spans).sum()), float(np.ptp(spans))
    seconds *= 0
    alone = estimator.decide(*arguments, workers=1, seed=seed)
    return [busy, WORKERS * whole, decision.runs_used, alone.runs_used, decision.checks == alone.checks]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--trials", type=int, default=18)
    a = parser.parse_args()
    estimator = Estimator.from_pretrained()
    trials = np.array([trial(estimator, seed) for seed in range(a.trials)])
    weights = np.random.default_rng(0).multinomial(a.trials, np.ones(a.trials) / a.trials, RESAMPLES)
    busy, available, runs, runs_alone, same = (np.vstack([np.ones(a.trials), weights]) @ trials).T
    found = {"busy": with_interval(busy / available), "extra_runs": with_interval((runs - runs_alone) / a.trials)}
    header = {"workers_version": 1, "checkpoint_sha256": estimator.checkpoint_sha256, "workers": WORKERS}
    with atomic_path(a.output) as temporary:
        temporary.write_text(json.dumps(header | found | {"trials": a.trials, "same_checks": int(same[0])}) + "\n")
    print(found, same[0])


if __name__ == "__main__":
    main()
