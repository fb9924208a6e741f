"""`pfn-ope decide`."""

import argparse
import hashlib
import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..modeling.errors import InputError
from ..project.changes import only_reward, promote
from ..project.contents import Contents
from ..project.journal import Journal
from ..readers.columns import plain
from ..readers.log import log_name, read_log
from ..readers.origins import origins_of
from ..readers.records import show_all
from ..readers.sources import read_sources
from ..report.wording import one_line
from ..storage.atomic import mode_like
from ..storage.runs import read_runs, runs_beside
from ..table.cases import Case
from ..table.identity import LOG_NAME, has_text
from . import options, output, project, scorer, systems

if TYPE_CHECKING:
    from ..estimator import Estimator
    from ..experiment.experiment import Experiment
    from ..experiment.question import Question
    from ..readers.tables import Options
    from ..report.comparison import Comparison
    from ..results.forecast import Forecast
    from ..systems.system import Runnable
    from ..table.table import Table

NOT_SHOWN_GOOD, WAITING_FOR_RATERS = 1, 4
FORECAST_VERSION = 1
NAME_THE_SCORER = "name the scorer, as with --scorer, --judge, --sheet or --inspect; or pass --dry-run."
_NOT_WITH_A_PROJECT = (
    "history",
    "history_system",
    "logged_system",
    "candidate_system",
    "labels",
    "labels_file",
    "ignore_labels",
)


def add_parser(subparsers: options.Subparsers) -> None:
    summary = "reach the verdict of a full evaluation, and pay only for the runs and scores that it takes"
    usage = """%(prog)s LOGGED [CANDIDATE ...] (--scorer FILE.py:NAME | --judge URL | --sheet FILE) [options]
       %(prog)s LOGGED --run NAME SETTING... [--run-baseline SETTING...] [--scorer FILE.py:NAME | ...] [options]
       %(prog)s --project FOLDER CANDIDATE... [--promote] (--scorer FILE.py:NAME | ...) [options]"""
    parser = subparsers.add_parser("decide", help=summary, description=summary, usage=usage)
    add = parser.add_argument
    add("--project", type=Path, metavar="FOLDER", help="decide against its baseline; a CANDIDATE is a name or a file")
    add("--promote", action="store_true", help="make the candidate that ships the project's baseline")
    add("--dry-run", action="store_true", help="buy nothing: forecast the cost, and backtest on the history")
    add(
        "--budget",
        type=options.count,
        metavar="N",
        help="the most responses to run or score (default: as many as it takes)",
    )
    add("--margin", type=options.margin, default=0.0, help="the loss that is tolerated (default: 0, so only better)")
    options.add_require_option(add)
    add("--by", metavar="COLUMN", help="no value of this column may be shown to be worse")
    add("--spend-all", action="store_true", help="do not stop when the question is answered")
    add("--round-size", type=options.count, metavar="N", help="labels in a round (default: few, but more on a sheet)")
    add("--labels-file", type=Path, metavar="FILE", help="keeps every label (default: a file beside LOGGED)")
    add("--seed", type=options.seed, default=0, help="of the draws (default: 0)")
    add("--no-recheck", action="store_true", help="trust the known rewards, for a scorer that cannot score the log")
    options.add_failed_calls_option(add, "worst")
    output.add_options(parser)
    output.add_ci_options(parser)
    systems.add_options(parser)
    scorer.add_options(parser)
    scorer.add_signal_options(parser, has_a_judge=True)
    options.add_reward_options(parser)
    options.add_input_options(parser, needs_a_file=False)
    options.add_model_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    if not (arguments.logged or arguments.project):
        with output.printing_aside():
            arguments.logged = systems.prompts_of_the_task(arguments)
    _check(arguments)
    if not arguments.project:
        return _on_files(arguments)
    with (journal := Journal(arguments.project, create=False)).locked():  # so that it promotes over the one it beat
        return _in_a_project(arguments, journal)


def _check(arguments: argparse.Namespace) -> None:
    scorer.check(arguments)
    if arguments.repeats > 1 and not (arguments.runs or arguments.run_baseline):
        raise InputError("--repeats is for a system that --run names. Give a file a row for each repeat.")
    if arguments.keep_partial and not arguments.promote:
        raise InputError("--keep-partial is about the system that is promoted. Pass --promote with it.")
    if arguments.promote and not arguments.project:
        raise InputError("--promote moves a project's baseline. Pass --project with it.")
    if arguments.project and (given := [name for name in _NOT_WITH_A_PROJECT if vars(arguments)[name]]):
        raise InputError(f"a project keeps its own history and labels. Leave out --{given[0].replace('_', '-')}.")
    if arguments.require and arguments.reward:
        raise InputError("--require names the rewards itself. Leave out --reward.")
    if len({plain(name) for name, _ in arguments.require}) < len(arguments.require):
        raise InputError("--require names a reward twice. Give each once.")
    if arguments.dry_run and (arguments.report or arguments.summary or arguments.junit):
        raise InputError("--dry-run decides nothing, so it has no report. Leave out --report, --summary and --junit.")
    if arguments.labels_file:
        options.check_output(arguments.labels_file)
    outputs = arguments.sheet, arguments.labels_file, arguments.report, arguments.summary, arguments.junit
    written = [path.resolve() for path in outputs if path]
    if len(set(written)) < len(written):
        raise InputError("--sheet, --labels-file, --report, --summary and --junit each need a file of their own.")
    if arguments.labels_file and arguments.labels_file.resolve() in map(Path.resolve, arguments.history):
        raise InputError("--labels-file grows during the run, so it cannot be the --history too. Name a new one.")
    output.check(arguments)
    output.check_for_ci(arguments)


def _on_files(arguments: argparse.Namespace) -> int:
    sources, runnable = options.sources(arguments, needs_rewards=False), dict[str, "Runnable"]()
    if by_system := systems.settings_by_system(arguments, LOG_NAME):
        is_run = LOG_NAME in by_system
        sources = replace(sources, logged_layout=replace(sources.logged_layout, may_be_run=is_run, is_run=is_run))
        file = read_log(sources.logged, sources.logged_layout)
        folder = arguments.logged.resolve().parent
        runnable = _open_systems(arguments, by_system, [row.case for row in file.rows], folder, list(file.rewards))
    versions = {name: system.version for name, system in runnable.items()}
    logs, warnings = read_sources(replace(sources, versions=versions, repeats=arguments.repeats))
    if len(rewards := list(logs[0].rewards)) > 1 and not arguments.require:
        raise InputError(f"there are the rewards {show_all(rewards)}. Choose one with --reward, or see --require.")

    from ..readers.tables import to_table

    table, mode = to_table(logs, read := _table_options(arguments, rewards)), options.file_mode(arguments)

    _check_for_a_scorer(arguments, table)
    options.import_torch_and_transformers()
    from ..experiment.experiment import Experiment
    from ..experiment.forecast import forecast, with_backtest
    from ..experiment.label_log import LabelLog
    from ..experiment.runs import Runs
    from ..report.comparison import of_a_decision
    from ..systems.runner import Runner

    estimator = options.load_estimator(arguments)
    question, network = _question(arguments, estimator, rewards), estimator.network
    if arguments.dry_run:
        order = [log.name for log in logs if log.is_history]
        runs = Runs(question, runnable.keys(), of_other_files=read_runs([_runs_file(arguments)]))
        found = forecast(table, question, network, runs=runs)
        return _print_forecast(with_backtest(found, table, order, question, network), arguments)
    cases = [table.cell(row, one).case for one in table.candidates for row in table.in_order(table.answered(one))]
    with output.printing_aside():
        named = scorer.open_scorer(
            arguments, {name: read.ranges[name] for name in question.rewards}, cases, origins_of(logs), mode
        )
        path = arguments.labels_file or _beside_the_log(arguments.logged, rewards, named.identity)
        with (log := LabelLog(path, question.rewards, named.name, mode)).locked():
            runner, runs = Runner(runnable, named.scorer), Runs(question, runnable.keys(), _runs_file(arguments), mode)
            experiment = Experiment(table, runner.paced(question), network, log, (), read.void_scores, runs)
            runner.answer(experiment, estimator.progress)
            to_do = runner.what_is_left_to_do(experiment)
            decision = experiment.result()
    comparison = of_a_decision(logs, warnings, experiment, decision, estimator.checkpoint_sha256)
    return _give_result(comparison, experiment, to_do, arguments)


def _check_for_a_scorer(arguments: argparse.Namespace, table: "Table") -> None:
    """It may be left out only where responses without texts are compared, which come with their rewards."""
    if not (scorer.is_named(arguments) or arguments.dry_run or table.lacks_text[:, : table.candidates.stop].any()):
        raise InputError(NAME_THE_SCORER)


def _open_systems(
    arguments: argparse.Namespace,
    by_system: dict[str, systems.Settings],
    cases: list[Case],
    folder: Path,
    rewards: list[str],
) -> dict[str, "Runnable"]:
    options.import_torch_and_transformers()
    from ..systems.harness import Context

    with output.printing_aside():
        return systems.open_systems(arguments, by_system, cases, Context(folder, rewards, scorer.is_named(arguments)))


def _runs_file(arguments: argparse.Namespace) -> Path:
    """By default, every scorer's decisions share one."""
    if arguments.labels_file:
        return runs_beside(arguments.labels_file)
    return Path(arguments.logged.resolve().with_name(f"{log_name(arguments.logged)}.runs.jsonl"))


def _beside_the_log(log: Path, rewards: list[str], scorer_identity: str) -> Path:
    """Each scorer has a labels file of its own by default."""
    digest = hashlib.sha256("\0".join([*sorted(rewards), scorer_identity]).encode(errors="replace")).hexdigest()
    return log.resolve().with_name(f"{log_name(log)}.labels-{digest[:8]}.jsonl")


def _in_a_project(arguments: argparse.Namespace, journal: Journal) -> int:
    sources, names = options.sources(arguments), []
    layout = replace(sources.candidate_layout, format=arguments.candidate_format or arguments.format, signals=())
    for given in filter(None, (arguments.logged, *arguments.candidates)):
        known = [name for name in Contents(journal).additions if Path(name) == given]  # as argparse has spelled it
        if known or not given.exists():
            names += known[:1] if known and str(given) not in known else [str(given)]
        else:
            names += project.add_files(journal, [given], None, layout, sources.join_on)
    contents = Contents(journal)
    by_system = systems.settings_by_system(arguments, contents.baseline)
    names = list(dict.fromkeys([*names, *(name for name in by_system if name not in contents.former_baselines)]))
    added = [contents.baseline, *(name for name in names if name in contents.additions or name not in by_system)]
    mode = mode_like(path for name in added for path in contents.files(name))
    rows = [one.row for name in added for one in contents.responses(name).rows]
    if not (scorer.is_named(arguments) or arguments.dry_run or by_system) and all(
        has_text(one.response) for one in rows
    ):
        raise InputError(NAME_THE_SCORER)
    rewards = [name for name, _ in arguments.require] or arguments.reward or [only_reward(contents)]
    if len(arguments.reward) > 1:
        raise InputError("several rewards each need a requirement. Give them with --require.")
    read = _table_options(arguments, rewards)

    options.import_torch_and_transformers()
    from ..project.deciding import ProjectExperiment, forecast_in
    from ..report.comparison import of_a_decision
    from ..systems.runner import Runner

    estimator, cases = options.load_estimator(arguments), [row.case for row in rows]
    question = _question(arguments, estimator, rewards)
    runnable = _open_systems(arguments, by_system, cases, journal.folder, question.rewards)
    versions = {name: system.version for name, system in runnable.items()}
    if arguments.dry_run:
        return _print_forecast(forecast_in(journal, estimator, names, question, read, versions), arguments)
    ranges = {name: read.ranges[name] or contents.ranges.get(plain(name)) for name in rewards}
    with output.printing_aside():
        named = scorer.open_scorer(arguments, ranges, cases, contents.origins(added[1:]), mode)
        runner = Runner(runnable, named.scorer)
        experiment = ProjectExperiment(journal, estimator, names, runner.paced(question), read, named.name, versions)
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
    decision, failures = comparison.decision, experiment.failures
    assert decision
    if decision.fault:
        raise InputError(f"{decision.fault}.")
    if failures and not (decision.labels or decision.labels_waiting or experiment.unscored_runs):
        raise InputError(f"the scorer failed on all {len(failures)} response(s): {failures[0]}.")
    if saved := len(experiment.log.rewards):
        kept = f"{saved:,} label(s) are in {experiment.log.path}; {experiment.reused:,} were used from before."
        print(one_line(kept), file=sys.stderr)
    if experiment.runs.path:
        print(one_line(f"The runs are in {experiment.runs.path}; {experiment.runs.made:,} are new."), file=sys.stderr)
    comparison = replace(comparison, decision=replace(decision, advice=to_do or decision.advice))
    mode = mode_like(log.path for log in comparison.logs if not log.is_history)
    output.write_for_ci(comparison, arguments, mode)
    output.give_result(comparison, arguments, mode)
    return 0 if comparison.passed else WAITING_FOR_RATERS if decision.labels_waiting else NOT_SHOWN_GOOD


def _table_options(arguments: argparse.Namespace, rewards: list[str]) -> "Options":
    more = {
        "counts_failures": arguments.failed_calls == "worst",
        "add_signals": scorer.signal_adder(arguments),
    }
    return options.table_options(arguments, rewards, **more)


def _question(arguments: argparse.Namespace, estimator: "Estimator", rewards: list[str]) -> "Question":
    """`rewards` are spelled as the files spell them."""
    from ..experiment.question import Prices

    a, spelled = arguments, {plain(reward): reward for reward in rewards}
    require = {
        spelled.get(plain(name), name): asked if isinstance(asked, float) else plain(asked).replace("_", " ")
        for name, asked in a.require
    }
    question = estimator.question(require or None, a.margin, a.level, a.seed, a.budget, a.scope, rewards[0])
    question = replace(
        question, repeats=a.repeats, prices=Prices(a.run_cost, a.label_cost, a.max_cost, bool(a.judge_price))
    )
    return replace(question, stop_early=not a.spend_all, round_size=a.round_size, recheck=not a.no_recheck)
