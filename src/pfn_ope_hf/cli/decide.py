"""`pfn-ope decide`."""

import argparse
import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..modeling.errors import InputError
from ..project.changes import promote
from ..project.journal import Journal
from ..readers.columns import plain
from ..readers.sources import read_sources
from ..report.wording import one_line
from ..storage.atomic import mode_like
from ..storage.labels import PREFERENCE
from ..storage.runs import read_runs
from ..table.identity import LOG_NAME
from . import buying, options, output, scorer, systems

if TYPE_CHECKING:
    from ..estimator import Estimator
    from ..experiment.experiment import Experiment
    from ..experiment.question import Question
    from ..report.comparison import Comparison
    from ..results.forecast import Forecast

NOT_SHOWN_GOOD = 1
FORECAST_VERSION = 1


def add_parser(subparsers: options.Subparsers) -> None:
    summary = "reach the verdict of a full evaluation, and pay only for the runs and scores that it takes"
    usage = """%(prog)s LOGGED [CANDIDATE ...] (--scorer FILE.py:NAME | --judge URL | --serve) [options]
       %(prog)s LOGGED --run NAME SETTING... [--run-baseline SETTING...] [--scorer FILE.py:NAME | ...] [options]
       %(prog)s --project FOLDER CANDIDATE... [--promote] (--scorer FILE.py:NAME | ...) [options]"""
    parser = subparsers.add_parser("decide", help=summary, description=summary, usage=usage)
    add = options.add_first_group(parser, "a first decision", needs_a_file=False).add_argument
    scorer.add_function_option(add)
    systems.add_run_option(add)
    options.add_range_option(add)
    add("--dry-run", action="store_true", help="buy nothing: forecast the cost, and backtest on the history")
    add("--project", type=Path, metavar="FOLDER", help="decide against its baseline; a CANDIDATE is a name or a file")
    add("--promote", action="store_true", help="make the candidate that ships the project's baseline")
    output.add_options(add)
    add = parser.add_argument_group("what must hold").add_argument
    add("--margin", type=options.margin, default=0.0, help="the loss that is tolerated (default: 0, so only better)")
    options.add_require_option(add)
    add("--by", metavar="COLUMN", help="no value of this column may be shown to be worse")
    add("--pairwise", action="store_true", help="the scorer says which of two responses is better")
    options.add_failed_calls_option(add, "worst")
    scorer.add_options(parser)
    systems.add_options(parser, has_a_baseline=True)
    buying.add_options(parser)
    output.add_ci_options(parser.add_argument_group("for CI").add_argument)
    scorer.add_signal_options(parser, has_a_judge=True)
    options.add_reward_options(parser, has_the_range=False)
    options.add_reading_options(parser)
    options.add_model_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    if not (arguments.logged or arguments.project):
        with output.printing_aside():
            arguments.logged = systems.prompts_of_the_task(arguments)
    _check(arguments)
    if arguments.pairwise:
        _require_a_preference(arguments)
    if not arguments.project:
        return _on_files(arguments)
    with (journal := Journal(arguments.project, create=False)).locked():  # so that it promotes over the one it beat
        return _in_a_project(arguments, journal)


def _check(arguments: argparse.Namespace) -> None:
    if arguments.keep_partial and not arguments.promote:
        raise InputError("--keep-partial is about the system that is promoted. Pass --promote with it.")
    if arguments.promote and not arguments.project:
        raise InputError("--promote moves a project's baseline. Pass --project with it.")
    if (arguments.require or arguments.pairwise) and arguments.reward:
        raise InputError(
            f"{'--require' if arguments.require else '--pairwise'} names the rewards itself. Leave out --reward."
        )
    if len({plain(name) for name, _ in arguments.require}) < len(arguments.require):
        raise InputError("--require names a reward twice. Give each once.")
    if arguments.dry_run and (arguments.report or arguments.summary or arguments.junit):
        raise InputError("--dry-run decides nothing, so it has no report. Leave out --report, --summary and --junit.")
    buying.check(arguments, [arguments.summary, arguments.junit])
    output.check_for_ci(arguments)


def _require_a_preference(arguments: argparse.Namespace) -> None:
    """It must show a gain, unless a margin or a requirement says otherwise."""
    if not arguments.require:
        arguments.require, arguments.margin = [(PREFERENCE, arguments.margin or "better")], 0.0
    required = {PREFERENCE if plain(name) == PREFERENCE else name: asked for name, asked in arguments.require}
    arguments.require = list(({PREFERENCE: "better"} | required).items())


def _on_files(arguments: argparse.Namespace) -> int:
    sources = options.sources(arguments, needs_rewards=False)
    by_system = systems.settings_by_system(arguments, LOG_NAME)
    sources, runnable = buying.with_systems(arguments, sources, by_system, LOG_NAME in by_system)
    logs, warnings = read_sources(sources)
    rewards = buying.rewards_of(arguments, logs[0])

    from ..readers.tables import to_table

    table = to_table(logs, read := buying.table_options(arguments, rewards))
    buying.check_for_a_scorer(arguments, bool(table.lacks_text[:, : table.candidates.stop].any()))
    options.import_torch_and_transformers()
    from ..experiment.experiment import Experiment
    from ..experiment.forecast import forecast, with_backtest
    from ..experiment.runs import Runs
    from ..report.comparison import of_a_decision

    estimator = options.load_estimator(arguments)
    question, network = _question(arguments, estimator, rewards), estimator.network
    if arguments.dry_run:
        order = [log.name for log in logs if log.is_history]
        runs = Runs(question, runnable.keys(), of_other_files=read_runs([buying.runs_file(arguments)]))
        found = forecast(table, question, network, runs=runs)
        return _print_forecast(with_backtest(found, table, order, question, network), arguments)
    files = buying.Files(logs, table, read, runnable)
    with buying.experiment_on_files(Experiment, arguments, files, question, estimator) as (experiment, runner):
        runner.answer(experiment, estimator.progress)
        to_do = runner.what_is_left_to_do(experiment)
        decision = experiment.result()
    comparison = of_a_decision(logs, warnings, experiment, decision, estimator.checkpoint_sha256)
    return _give_result(comparison, experiment, to_do, arguments)


def _in_a_project(arguments: argparse.Namespace, journal: Journal) -> int:
    given = buying.InAProject(arguments, journal)
    read = buying.table_options(arguments, given.rewards)

    options.import_torch_and_transformers()
    from ..project.deciding import ProjectExperiment, forecast_in
    from ..report.comparison import of_a_decision
    from ..systems.runner import Runner

    estimator = options.load_estimator(arguments)
    runnable = given.open_systems(question := _question(arguments, estimator, given.rewards))
    versions = buying.versions_of(runnable)
    if arguments.dry_run:
        return _print_forecast(forecast_in(journal, estimator, given.names, question, read, versions), arguments)
    with output.printing_aside():
        named = given.open_scorer(read)
        with (runner := Runner(runnable, named.scorer)):
            question = runner.paced(question)
            experiment = ProjectExperiment(journal, estimator, given.names, question, read, named.name, versions)
            experiment.answer_with(runner)
        to_do = runner.what_is_left_to_do(experiment.current)
        decision, first = experiment.record(), experiment.stages[0]
        if arguments.promote and not arguments.keep_partial:
            decision = experiment.complete(decision, runner)
    comparison = of_a_decision(first.logs, first.warnings, first.experiment, decision, estimator.checkpoint_sha256)
    code = _give_result(comparison, experiment.current, to_do, arguments)
    if arguments.promote and decision.ship is not None:
        promote(journal, decision.ship)
        print(one_line(f"{decision.ship} is now the baseline."), file=sys.stderr)
    return code


def _print_forecast(found: "Forecast", arguments: argparse.Namespace) -> int:
    document = json.dumps({"forecast_version": FORECAST_VERSION, **found.to_dict()}, indent=2)
    print(document if arguments.json else "\n".join(map(one_line, str(found).splitlines())))
    return 0


def _give_result(comparison: "Comparison", experiment: "Experiment", to_do: str, arguments: argparse.Namespace) -> int:
    """`to_do` is for raters, and takes the place of the advice."""
    decision = comparison.decision
    assert decision
    buying.account_for(experiment, decision.fault, bool(decision.labels))
    comparison = replace(comparison, decision=replace(decision, advice=to_do or decision.advice))
    mode = mode_like(log.path for log in comparison.logs if not log.is_history)
    output.write_for_ci(comparison, arguments, mode)
    output.give_result(comparison, arguments, mode)
    return 0 if comparison.passed else buying.WAITING_FOR_RATERS if decision.labels_waiting else NOT_SHOWN_GOOD


def _question(arguments: argparse.Namespace, estimator: "Estimator", rewards: list[str]) -> "Question":
    """`rewards` are spelled as the files spell them."""
    spelled = {plain(reward): reward for reward in rewards} | ({PREFERENCE: PREFERENCE} if arguments.pairwise else {})
    require = {
        spelled.get(plain(name), name): asked if isinstance(asked, float) else plain(asked).replace("_", " ")
        for name, asked in arguments.require
    }
    return buying.question(arguments, estimator, rewards[0], require or None, arguments.margin)
