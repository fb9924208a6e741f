"""`pfn-ope demo`."""

import argparse
import json
from pathlib import Path
from statistics import fmean

from ..example.scorer import score
from ..readers.study import Sources, load_study
from . import options

EXAMPLE = Path(__file__).parents[1] / "example"
BUDGET = 40


def add_parser(subparsers: options.Subparsers) -> None:
    summary = "run on the bundled example, and show the estimate and the decision beside the true value"
    parser = subparsers.add_parser("demo", help=summary, description=summary)
    options.add_model_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from ..labelling.calls import function_scorer
    from ..labelling.ledger import Ledger
    from ..labelling.purchases import Purchases
    from ..labelling.rounds import Question
    from ..report.terminal import print_comparison
    from ..study.comparison import Settings, compare, decide_study

    logged, candidate, history = (EXAMPLE / f"{name}.jsonl" for name in ("logged", "candidate", "history"))
    estimator = options.load_estimator(arguments)
    print("Small local language models generated these responses, and a rule scored them (scripts/make_example.py).")
    print("The estimator sees the rewards of earlier systems, and none of the candidate's.\n")
    files = f"{logged.name} {candidate.name} --history {history.name}"
    print(f"$ cd {EXAMPLE}\n$ pfn-ope estimate {files}\n", flush=True)
    study = load_study(Sources(logged, [candidate], history=[history]))
    comparison = compare(estimator, study, Settings())
    print_comparison(comparison)

    estimate = comparison.rankings[0].findings[0].estimate
    truth = fmean(json.loads(line)["reward"] for line in (EXAMPLE / "truth.jsonl").read_bytes().splitlines())
    low, high = estimate.interval
    print(f"true value   {truth:.3f}   the mean of the candidate's hidden rewards")
    print(f"estimate     {estimate.value:.3f}   off by {abs(estimate.value - truth):.3f}", end="; ")
    print(f"its {estimate.level:.0%} interval {'holds' if low <= truth <= high else 'misses'} the true value")
    print(f"logged mean  {estimate.logged_mean:.3f}   off by {abs(estimate.logged_mean - truth):.3f}")
    print(f"\n$ pfn-ope decide {files} --scorer scorer.py:score --budget {BUDGET}\n", flush=True)
    purchases = Purchases(function_scorer(score), BUDGET, Ledger())
    print_comparison(decide_study(estimator, study, Settings(), purchases, Question(), seed=0))
    return 0
