"""`pfn-ope finetune`."""

import argparse
from pathlib import Path
from typing import Any

from ..modeling.errors import InputError
from ..report.wording import one_line
from . import options

_COLUMNS = {"MSE": ("mse", ".3g"), "coverage": ("coverage", ".0%"), "of difference": ("difference_coverage", ".0%")}


def add_parser(subparsers: options.Subparsers) -> None:
    summary = "adapt a checkpoint to your own pools, and say whether that helped"
    parser = subparsers.add_parser("finetune", help=summary, description=f"{summary}; run it again to resume")
    add = parser.add_argument
    add("pools", nargs="+", type=Path, metavar="POOLS", help="a pool's .parquet file, or a folder of them")
    add("--output", required=True, type=Path, metavar="FOLDER", help="keeps the run, and then FOLDER/checkpoint")
    add("--checkpoint", metavar="FOLDER_OR_ID", help="to start from (default: the bundled one)")
    add("--config", type=Path, metavar="FILE", help="TOML that changes the default settings")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from ..pools.table import find_pools
    from ..storage.checkpoints import DEFAULT_CHECKPOINT
    from ..train.finetune import finetune
    from ..train.finetune_config import FinetuneConfig

    config = FinetuneConfig.read(arguments.config) if arguments.config else FinetuneConfig()
    paths = [path for place in arguments.pools for path in find_pools(place)]
    try:
        with options.writing(arguments.output):
            comparison = finetune(arguments.checkpoint or DEFAULT_CHECKPOINT, paths, config, arguments.output)
    except FloatingPointError as error:
        raise InputError(str(error)) from None
    if comparison:
        print(f"{_describe(comparison)}\nThe checkpoint is in {one_line(arguments.output / 'checkpoint')}")


def _describe(comparison: dict[str, Any]) -> str:
    from ..train.before_after import whether_it_helped

    lines = []
    for name, estimators in comparison["pools"].items():
        size = comparison["held_out"][name]
        lines.append(f"{one_line(name)}: {size['prompts']:,} prompts and {size['systems']} systems held out")
        lines.append(_table(estimators))
        if size["systems"] < 3:
            lines.append("Too few systems are held out to speak for a new one: these intervals leave that doubt out.")
        lines.append("")
    lines.append(
        f"{comparison['tasks']:,} tasks of {comparison['rows']} rows a pool, seed {comparison['seed']}; rewards "
        f"standardised; coverage of the {comparison['level']:.0%} interval; 95% intervals in brackets."
    )
    return "\n".join([*lines, whether_it_helped(comparison["overall"])])


def _table(estimators: dict[str, Any]) -> str:
    import pandas as pd

    from ..evaluate.results import OURS

    def cell(scores: dict[str, list[float]], score: str, form: str) -> str:
        return "{} [{}, {}]".format(*(format(number, form) for number in scores[score])) if score in scores else ""

    rows = {"logged mean": estimators["logged_mean"], "before": estimators["before"], "after": estimators[OURS]}
    cells = [[cell(scores, *column) for column in _COLUMNS.values()] for scores in rows.values()]
    return pd.DataFrame(cells, index=list(rows), columns=list(_COLUMNS)).to_string()
