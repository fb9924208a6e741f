"""`pfn-ope rank`."""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..modeling.errors import InputError
from ..modeling.limits import MAX_CANDIDATES
from ..project.journal import Journal
from . import buying, options, output, scorer, systems

if TYPE_CHECKING:
    from ..estimator import Estimator
    from ..experiment.question import Question
    from ..experiment.ranking import RankingExperiment
    from ..results.ranking import Ranking
    from ..systems.runner import Runner

RANKING_VERSION = 1


def add_parser(subparsers: options.Subparsers) -> None:
    summary = "find the best of many systems, or their order, with no baseline"
    usage = """%(prog)s FILE... (--scorer FILE.py:NAME | --judge URL | --serve) [--top K] [--budget N] [options]
       %(prog)s PROMPTS --run NAME SETTING... --run NAME SETTING... [--scorer FILE.py:NAME | ...] [options]
       %(prog)s --project FOLDER [SYSTEM ...] (--scorer FILE.py:NAME | ...) [options]"""
    parser = subparsers.add_parser("rank", help=summary, description=summary, usage=usage)
    add = parser.add_argument_group("a first ranking").add_argument
    add("logged", type=Path, nargs="?", metavar="FILE", help="the responses of one system or several, or the prompts")
    add("candidates", type=Path, nargs="*", default=[], metavar="FILE", help="more systems' responses")
    scorer.add_function_option(add)
    systems.add_run_option(add)
    add(
        "--top",
        type=_top,
        default=1,
        metavar="K",
        help="how many of the best to find, or `all` for the order (default: 1)",
    )
    options.add_range_option(add)
    add("--project", type=Path, metavar="FOLDER", help="rank its systems, or those that are named")
    output.add_options(add)
    failed = "a failed call counts as the worst reward, or its prompt is left out for all (default: worst)"
    add("--failed-calls", choices=["worst", "ignore"], default="worst", help=failed)
    scorer.add_options(parser)
    systems.add_options(parser, has_a_baseline=False)
    buying.add_options(parser)
    scorer.add_signal_options(parser, has_a_judge=True)
    options.add_reward_options(parser, has_the_range=False)
    options.add_reading_options(parser, has_a_baseline=False)
    options.add_model_options(parser)
    parser.set_defaults(run=run, random_subset=True)


def _top(text: str) -> int:
    return MAX_CANDIDATES if text.casefold() == "all" else options.count(text)


def run(arguments: argparse.Namespace) -> int:
    if not (arguments.logged or arguments.project):
        raise InputError("name the systems' files, or a file of prompts and each system to --run.")
    buying.check(arguments)
    if arguments.project:
        with (journal := Journal(arguments.project, create=False)).locked():
            ranking, mode = _in_a_project(arguments, journal), journal.mode
    else:
        ranking, mode = _on_files(arguments), options.file_mode(arguments)

    from ..report.ranking import print_ranking, render_ranking

    if arguments.report:
        output.write_report(arguments.report, render_ranking(ranking), mode)
    if arguments.json:
        print(json.dumps({"ranking_version": RANKING_VERSION, **ranking.to_dict()}, indent=2, allow_nan=False))
    else:
        print_ranking(ranking)
    return buying.WAITING_FOR_RATERS if ranking.labels_waiting else 0


def _on_files(arguments: argparse.Namespace) -> "Ranking":
    from ..readers.sweep import read_sweep
    from ..readers.tables import to_table

    sources, by_system = options.sources(arguments, needs_rewards=False), systems.settings_by_system(arguments, "")
    sources, runnable = buying.with_systems(arguments, sources, by_system, is_first_run=True)
    logs, warnings = read_sweep(sources)
    table = to_table(logs, read := buying.table_options(arguments, buying.rewards_of(arguments, logs[0])))
    buying.check_for_a_scorer(arguments, bool(table.lacks_text[:, table.candidates].any()))
    options.import_torch_and_transformers()
    from ..experiment.ranking import RankingExperiment, on_shared_prompts

    (table, unshared), estimator = on_shared_prompts(table), options.load_estimator(arguments)
    question = _question(arguments, estimator, read.rewards[0])
    files = buying.Files(logs, table, read, runnable)
    with buying.experiment_on_files(RankingExperiment, arguments, files, question, estimator) as (experiment, runner):
        return _answered(experiment, runner, [*warnings, *unshared], estimator)


def _in_a_project(arguments: argparse.Namespace, journal: Journal) -> "Ranking":
    given = buying.InAProject(arguments, journal, ranks=True)
    read = buying.table_options(arguments, given.rewards)
    options.import_torch_and_transformers()
    from ..project.ranking import ranking_in
    from ..systems.runner import Runner

    estimator = options.load_estimator(arguments)
    runnable = given.open_systems(question := _question(arguments, estimator, given.rewards[0]))
    with output.printing_aside():
        named = given.open_scorer(read)
        with (runner := Runner(runnable, named.scorer)):
            about = runner.paced(question), read, named.name, runner.versions
            experiment, warnings = ranking_in(journal, estimator, given.names, *about)
            return _answered(experiment, runner, warnings, estimator)


def _question(arguments: argparse.Namespace, estimator: "Estimator", reward: str) -> "Question":
    return replace(buying.question(arguments, estimator, reward), top=arguments.top)


def _answered(
    experiment: "RankingExperiment", runner: "Runner", warnings: list[str], estimator: "Estimator"
) -> "Ranking":
    runner.answer(experiment, estimator.progress)
    to_do, ranking = runner.what_is_left_to_do(experiment), experiment.result()
    buying.account_for(experiment, ranking.fault, bool(ranking.labels))
    return replace(ranking.with_warnings(warnings), advice=to_do or ranking.advice)
