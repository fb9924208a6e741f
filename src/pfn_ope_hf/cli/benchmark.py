"""`pfn-ope benchmark`."""

import argparse
import json
from pathlib import Path
from typing import Any

from ..amounts import counted
from ..modeling.errors import InputError
from ..report.wording import one_line
from ..storage.atomic import atomic_path, json_with, refuse_foreign
from . import options

COLUMNS = {
    "mse": "MSE [95% interval]",
    "mse_ratio": "MSE over ours",
    "gain": "gain",
    "row_gain": "on rows",
    "coverage": "coverage",
    "difference_coverage": "of difference",
    "width": "width",
    "sign_accuracy": "right sign",
    "seconds": "seconds",
}
GAINS = """gain: the MSE of the scored responses' mean reward, over the estimator's.
on rows: the variance of a candidate's rewards, over that of the estimator's errors in them."""


def add_parser(subparsers: options.Subparsers) -> None:
    summary = "measure a checkpoint and the baselines on pools whose true values are known"
    parser = subparsers.add_parser("benchmark", help=summary, description=f"{summary}; run it again to resume")
    add = parser.add_argument
    add("pools", nargs="+", type=Path, metavar="POOLS", help="a pool's .parquet file, or a folder of them")
    add("--checkpoint", help="a folder or a Hub id (default: the shipped one)")
    add("--against", metavar="CHECKPOINT", help="a second one, which meets the same tasks as `other_checkpoint`")
    add("--references", type=Path, metavar="FOLDER", help="the pools' reference answers, to measure what they add")
    add("--output", type=Path, metavar="FILE", help="write every figure as JSON")
    parts = ["weeks", "equal", "no-scores", "gains", "signal", "bill", "references", "changed-scorer"]
    season = f"play seasons with `decide`; a PART is {', '.join(parts)} (default: weeks). Score tables measure runs"
    add("--season", nargs="*", choices=parts, metavar="PART", help=season)
    add("--seasons", type=options.count, default=3, metavar="N", help="for each pool (default: 3)")
    add("--rows", type=int, default=96, help="rows in a task (default: 96)")
    add("--labels", type=int, default=0, help="true target rewards in a task (default: 0)")
    add("--judge", action="store_true", help="use a pool's second reward as the cheap judge")
    add("--scenario", choices=["pairs", "null", "off_topic", "empty", "best"], default="pairs")
    add("--history", type=options.count, default=0, metavar="K", help="the screening protocol: K scored systems")
    add("--scored-each", type=options.count, metavar="N", help="rewards of each scored system (default: on every row)")
    add("--missing", type=options.finite, default=0.0, metavar="SHARE", help="of the history's cells, left out")
    add("--systems", nargs=2, metavar=("LOGGED", "TARGET"), help="one pair, in place of random ones")
    add("--split", choices=["all", "seen", "unseen"], default="all", help="held-out prompts of seen or unseen systems")
    add("--tasks", type=options.count, default=1000, help="tasks for each pool (default: 1000)")
    add("--baselines", nargs="*", metavar="NAME", help="default: all that the setting allows")
    add("--max-prompts", type=options.count, metavar="N", help="use only this many of a pool's, chosen by hash")
    add("--max-systems", type=options.count, metavar="N", help="the same, of its systems")
    add("--seed", type=int, default=0)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from ..estimator import Estimator
    from ..evaluate.benchmark import BenchmarkPlan, benchmark
    from ..evaluate.results import PAPERS_BASELINES
    from ..evaluate.tasks import Setting

    a = arguments
    if a.season is not None:
        return _run_seasons(a)
    if a.rows < 2 or a.seed < 0 or not 0 <= a.labels <= a.rows:
        raise InputError("give --rows of 2 or more, --labels from 0 to --rows, and --seed from 0.")
    if not 0 <= a.missing < 1 or (not a.history and (a.missing or a.scenario == "best")):
        raise InputError("--scenario best and --missing, a share under 1, need --history.")
    if a.history and a.scenario not in ("pairs", "best"):
        raise InputError(f"--scenario {a.scenario} is of the pairs protocol. Leave out --history.")
    if a.scored_each and not 2 <= a.scored_each <= a.rows:
        raise InputError("give --scored-each from 2 to --rows.")
    if a.split != "all" and (a.max_prompts or a.max_systems):
        raise InputError("--split divides a whole pool. Leave out --max-prompts and --max-systems.")
    if a.output:
        options.check_output(a.output)
        refuse_foreign(a.output, json_with("benchmark_version"))
    names = a.baselines
    if names is None:
        label_free = [*PAPERS_BASELINES, "dm_features", "history_ridge"]
        if a.history > 1:
            label_free = ["history_mean", "nearest_system", "history_ridge", "history_boosting", "dm_ridge"]
        names = ["logged_mean", *(["label_mean", "ppi"] if a.labels else label_free)]
        if a.judge:
            names.append("cje")
    setting = Setting(a.rows, a.labels, a.judge, a.scenario, a.systems, a.history, a.missing, a.scored_each)
    plan = BenchmarkPlan(setting, a.split, a.tasks, a.seed, max_prompts=a.max_prompts, max_systems=a.max_systems)
    other = Estimator.from_pretrained(a.against) if a.against else None
    results = benchmark(Estimator.from_pretrained(a.checkpoint), a.pools, plan, names, other, a.references)
    _save(a.output, results)
    for title, estimators in (results["pools"] | {"over pools": results["overall"]}).items():
        print(f"\n{one_line(title)}\n{_table(estimators)}")
    print(f"\n{GAINS}")
    for name, reason in results["not_run"].items():
        print(f"not run: {one_line(name)}: {reason}")
    return 0


def _run_seasons(a: argparse.Namespace) -> int:
    from ..estimator import Estimator
    from ..evaluate.season import SeasonPlan, season_benchmark

    if a.seed < 0:
        raise InputError("give --seed from 0.")
    if ("references" in a.season) != bool(a.references):
        raise InputError("--season references and --references go together. Give both, or neither.")
    if a.output:
        options.check_output(a.output)
        refuse_foreign(a.output, json_with("season_version"))
    plan = SeasonPlan(a.season or ["weeks"], a.seasons, a.seed, a.max_prompts, a.max_systems)
    results = season_benchmark(Estimator.from_pretrained(a.checkpoint), a.pools, plan, a.references)
    _save(a.output, results)
    pools = counted(len(results["pools"]), "pool")
    print(f"Over {pools}, with 95% intervals. Runs and labels are shares of a full evaluation's.")
    for name, figures in results["overall"].items():
        print("{:<46}{:.3g} [{:.3g}, {:.3g}]".format(name.replace("/", ": ").replace("_", " "), *figures))
    for name, reason in results["not_run"].items():
        print(f"not run: {one_line(name)}: {reason}")
    return 0


def _save(path: Path | None, results: dict[str, Any]) -> None:
    if path:
        with options.writing(path), atomic_path(path) as temporary:
            temporary.write_text(json.dumps(results) + "\n")


def _table(estimators: dict[str, Any]) -> str:
    import pandas as pd

    def cell(scores: dict[str, list[float]], score: str) -> str:
        form = "{:.3g} [{:.3g}, {:.3g}]" if score.startswith("mse") else "{:.3g}"
        return form.format(*scores[score]) if score in scores else ""

    cells = {name: {COLUMNS[score]: cell(scores, score) for score in COLUMNS} for name, scores in estimators.items()}
    return pd.DataFrame(cells).T.to_string()
