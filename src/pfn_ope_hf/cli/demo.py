"""`pfn-ope demo`."""

import argparse
import json
from pathlib import Path
from statistics import fmean

from ..readers.study import Sources, load_study
from . import options

EXAMPLE = Path(__file__).parents[1] / "example"


def add_parser(subparsers: options.Subparsers) -> None:
    summary = "run on the bundled example, and show the estimate beside the true value"
    parser = subparsers.add_parser("demo", help=summary, description=summary)
    options.add_model_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from ..report.terminal import print_comparison
    from ..study.comparison import Settings, compare

    logged, candidate, history = (EXAMPLE / f"{name}.jsonl" for name in ("logged", "candidate", "history"))
    estimator = options.load_estimator(arguments)
    past = [history] if estimator.model.config.generation > 1 else []
    print("Small local language models generated these responses, and a rule scored them (scripts/make_example.py).")
    print("The estimator sees the rewards of earlier systems, and none of the candidate's.\n")
    print(f"$ pfn-ope estimate {logged} {candidate}{f' --history {history}' if past else ''}\n", flush=True)
    comparison = compare(estimator, load_study(Sources(logged, [candidate], history=past)), Settings())
    print_comparison(comparison)

    estimate = comparison.rankings[0].findings[0].estimate
    truth = fmean(json.loads(line)["reward"] for line in (EXAMPLE / "truth.jsonl").read_bytes().splitlines())
    low, high = estimate.interval
    print(f"true value   {truth:.3f}   the mean of the candidate's hidden rewards")
    print(f"estimate     {estimate.value:.3f}   off by {abs(estimate.value - truth):.3f}", end="; ")
    print(f"its {estimate.level:.0%} interval {'holds' if low <= truth <= high else 'misses'} the true value")
    print(f"logged mean  {estimate.logged_mean:.3f}   off by {abs(estimate.logged_mean - truth):.3f}")
    return 0
