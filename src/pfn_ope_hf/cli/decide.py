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
from ..readers.log import log_name
from ..readers.origins import origins_of
from ..readers.records import show_all
from ..readers.sources import read_sources
from ..report.wording import one_line
from ..storage.atomic import mode_like
from . import options, output, project, scorer

if TYPE_CHECKING:
    from ..estimator import Estimator
    from ..experiment.experiment import Experiment
    from ..experiment.question import Question
    from ..readers.tables import Options
    from ..report.comparison import Comparison
    from ..results.forecast import Forecast

NOT_SHOWN_GOOD, WAITING_FOR_RATERS = 1, 4
FORECAST_VERSION = 1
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
    summary = "reach the verdict of scoring everything, and have only the responses scored that it takes"
    usage = """%(prog)s LOGGED [CANDIDATE ...] (--scorer FILE.py:NAME | --judge URL | --sheet FILE) [options]
       %(prog)s --project FOLDER CANDIDATE... [--promote] (--scorer FILE.py:NAME | ...) [options]"""
    parser = subparsers.add_parser("decide", help=summary, description=summary, usage=usage)
    add = parser.add_argument
    add("--project", type=Path, metavar="FOLDER", help="decide against its baseline; a CANDIDATE is a name or a file")
    add("--promote", action="store_true", help="make the candidate that ships the project's baseline")
    add("--dry-run", action="store_true", help="buy nothing: forecast the labels, and backtest on the history")
    add("--budget", type=options.count, metavar="N", help="the most labels to buy (default: as many as it takes)")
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
    scorer.add_options(parser)
    scorer.add_local_model_options(parser)
    options.add_reward_options(parser)
    options.add_input_options(parser)
    options.add_model_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)
    if not arguments.project:
        return _on_files(arguments)
    with (journal := Journal(arguments.project, create=False)).locked():  # so that it promotes over the one it beat
        return _in_a_project(arguments, journal)


def _check(arguments: argparse.Namespace) -> None:
    scorer.check(arguments)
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
    logs, warnings = read_sources(options.sources(arguments, needs_rewards=False))
    if len(rewards := list(logs[0].rewards)) > 1 and not arguments.require:
        raise InputError(f"there are the rewards {show_all(rewards)}. Choose one with --reward, or see --require.")

    from ..readers.tables import to_table

    table, mode = to_table(logs, read := _table_options(arguments, rewards)), options.file_mode(arguments)

    options.import_torch_and_transformers()
    from ..experiment.experiment import Experiment
    from ..experiment.forecast import forecast, with_backtest
    from ..experiment.label_log import LabelLog
    from ..report.comparison import of_a_decision

    estimator = options.load_estimator(arguments)
    question, network = _question(arguments, estimator, rewards), estimator.network
    if arguments.dry_run:
        order = [log.name for log in logs if log.is_history]
        return _print_forecast(
            with_backtest(forecast(table, question, network), table, order, question, network), arguments
        )
    cases = [table.cell(row, one).case for one in table.candidates for row in table.in_order(table.answered(one))]
    with output.printing_aside():
        named = scorer.open_scorer(
            arguments, {name: read.ranges[name] for name in question.rewards}, cases, origins_of(logs), mode
        )
        path = arguments.labels_file or _beside_the_log(arguments.logged, rewards, named.identity)
        with (log := LabelLog(path, question.rewards, named.name, mode)).locked():
            experiment = Experiment(table, named.scorer.paced(question), network, log, (), read.void_scores)
            named.scorer.answer(experiment, estimator.progress)
            to_do = named.scorer.what_is_left_to_do(experiment)
            decision = experiment.result()
    comparison = of_a_decision(logs, warnings, experiment, decision, estimator.checkpoint_sha256)
    return _give_result(comparison, experiment, to_do, arguments)


def _beside_the_log(log: Path, rewards: list[str], scorer_identity: str) -> Path:
    """Each scorer has a labels file of its own by default."""
    digest = hashlib.sha256("\0".join([*sorted(rewards), scorer_identity]).encode(errors="replace")).hexdigest()
    return log.resolve().with_name(f"{log_name(log)}.labels-{digest[:8]}.jsonl")


def _in_a_project(arguments: argparse.Namespace, journal: Journal) -> int:
    sources, names = options.sources(arguments), []
    layout = replace(sources.candidate_layout, format=arguments.candidate_format or arguments.format, signals=())
    for given in (arguments.logged, *arguments.candidates):
        known = [name for name in Contents(journal).additions if Path(name) == given]  # as argparse has spelled it
        if known or not given.exists():
            names += known[:1] if known and str(given) not in known else [str(given)]
        else:
            names += project.add_files(journal, [given], None, layout, sources.join_on)
    contents = Contents(journal)
    mode = mode_like(path for name in (contents.baseline, *names) for path in contents.files(name))
    rewards = [name for name, _ in arguments.require] or arguments.reward or [only_reward(contents)]
    if len(arguments.reward) > 1:
        raise InputError("several rewards each need a requirement. Give them with --require.")
    read = _table_options(arguments, rewards)

    options.import_torch_and_transformers()
    from ..project.deciding import ProjectExperiment, forecast_in
    from ..report.comparison import of_a_decision

    estimator = options.load_estimator(arguments)
    question = _question(arguments, estimator, rewards)
    if arguments.dry_run:
        return _print_forecast(forecast_in(journal, estimator, names, question, read), arguments)
    ranges = {name: read.ranges[name] or contents.ranges.get(plain(name)) for name in rewards}
    cases = [one.row.case for name in names for one in contents.responses(name).rows]
    with output.printing_aside():
        named = scorer.open_scorer(arguments, ranges, cases, contents.origins(names), mode)
        experiment = ProjectExperiment(journal, estimator, names, named.scorer.paced(question), read, named.name)
        experiment.answer_with(named.scorer)
        to_do = named.scorer.what_is_left_to_do(experiment.current)
        decision, first = experiment.record(), experiment.stages[0]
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
    if failures and not (decision.labels or decision.labels_waiting):
        raise InputError(f"the scorer failed on all {len(failures)} response(s): {failures[0]}.")
    if saved := len(experiment.log.rewards):
        kept = f"{saved:,} label(s) are in {experiment.log.path}; {experiment.reused:,} were used from before."
        print(one_line(kept), file=sys.stderr)
    comparison = replace(comparison, decision=replace(decision, advice=to_do or decision.advice))
    mode = mode_like(log.path for log in comparison.logs if not log.is_history)
    output.write_for_ci(comparison, arguments, mode)
    output.give_result(comparison, arguments, mode)
    return 0 if comparison.passed else WAITING_FOR_RATERS if decision.labels_waiting else NOT_SHOWN_GOOD


def _table_options(arguments: argparse.Namespace, rewards: list[str]) -> "Options":
    more = {
        "counts_failures": arguments.failed_calls == "worst",
        "compute_signals": scorer.signals_of_the_model(arguments),
    }
    return options.table_options(arguments, rewards, **more)


def _question(arguments: argparse.Namespace, estimator: "Estimator", rewards: list[str]) -> "Question":
    """`rewards` are spelled as the files spell them."""
    a, spelled = arguments, {plain(reward): reward for reward in rewards}
    require = {
        spelled.get(plain(name), name): asked if isinstance(asked, float) else plain(asked).replace("_", " ")
        for name, asked in a.require
    }
    question = estimator.question(require or None, a.margin, a.level, a.seed, a.budget, a.scope, rewards[0])
    return replace(question, stop_early=not a.spend_all, round_size=a.round_size, recheck=not a.no_recheck)
