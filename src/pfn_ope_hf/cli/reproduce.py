"""`pfn-ope reproduce`."""

import argparse
from pathlib import Path

from ..report.wording import one_line
from ..storage.atomic import json_with, refuse_foreign
from . import options


def add_parser(subparsers: options.Subparsers) -> None:
    summary = "run the paper's experiments on pools, and write their JSON and figures"
    parser = subparsers.add_parser("reproduce", help=summary, description=f"{summary}; run it again to resume")
    add = parser.add_argument
    add("pools", type=Path, metavar="POOLS", help="a folder of pools: networks train on part, and meet the rest")
    add("--new-pools", type=Path, metavar="FOLDER", help="pools that nothing trained on, to measure the checkpoint")
    add("--config", type=Path, metavar="FILE", help="TOML: the rewards to withhold, and the size of the run")
    add("--checkpoint", help="a folder or a Hub id, whose settings the networks take (default: the shipped one)")
    add("--output", type=Path, default=Path("hub_card"), metavar="FOLDER", help="default: hub_card")
    add("--runs", type=Path, default=Path("runs/reproduction"), metavar="FOLDER", help="where the networks are kept")
    add("--jobs", type=options.count, default=1, help="networks trained at once, on one core each (default: 1)")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from ..experiments.reproduction.claims import claims_table
    from ..experiments.reproduction.config import ReproductionConfig
    from ..experiments.reproduction.run import reproduce, write_results
    from ..storage.checkpoints import DEFAULT_CHECKPOINT

    a = arguments
    config = ReproductionConfig.read(a.config) if a.config else ReproductionConfig()
    _refuse_foreign_results(a.output)
    for folder in (a.output, a.runs):
        with options.writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
    results = reproduce(a.checkpoint or DEFAULT_CHECKPOINT, a.pools, a.new_pools, config, a.runs, a.jobs)
    with options.writing(a.output):
        write_results(results, a.output)
    print(claims_table(results["claims"]))
    for name, reason in results["not_run"].items():
        print(f"not run: {one_line(name)}: {one_line(reason)}")
    print(f"\nThe results and figures are in {one_line(a.output)}.")


def _refuse_foreign_results(output: Path) -> None:
    """Figures are ours only where the results that they were drawn from lie beside them."""
    from ..experiments.reproduction.figures import DRAWINGS

    results, advice = output / "results" / "reproduction.json", "Give another --output."
    refuse_foreign(results, json_with("reproduction_version"), advice)
    for name in DRAWINGS:
        refuse_foreign(output / "figures" / f"{name}.png", lambda _: results.exists(), advice)
