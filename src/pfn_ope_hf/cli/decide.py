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
from ..report.wording import one_line
from ..storage.atomic import mode_like
from . import options, output, project, scorer

if TYPE_CHECKING:
    from ..decide.forecast import Forecast
    from ..decide.purchases import Purchases, Scorer
    from ..decide.question import Question
    from ..estimator import Estimator
    from ..study.comparison import Comparison
    from ..study.settings import StudySettings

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
    found = _in_a_project(arguments) if arguments.project else _on_files(arguments)
    if not isinstance(found, tuple):
        document = json.dumps({"forecast_version": FORECAST_VERSION, **found.to_dict()}, indent=2)
        print(document if arguments.json else "\n".join(map(one_line, str(found).splitlines())))
        return 0
    comparison, purchases = found
    assert comparison.decision
    if fault := comparison.decision.fault:
        raise InputError(f"{fault}.")
    if purchases.failures and not (purchases.labels or purchases.waiting):
        raise InputError(f"the scorer failed on all {len(purchases.failures)} response(s): {purchases.failures[0]}.")
    if saved := len(purchases.ledger.rewards):
        kept = f"{saved:,} label(s) are in {purchases.ledger.path}; {purchases.reused:,} were used from before."
        print(one_line(kept), file=sys.stderr)
    logs = [comparison.study.logged, *(join.candidate for join in comparison.study.joins)]
    output.write_for_ci(comparison, arguments, mode := mode_like(log.path for log in logs))
    output.give_result(comparison, arguments, mode)
    if arguments.promote and (ship := comparison.decision.ship) is not None:
        promote(Journal(arguments.project, create=False), ship)
        print(one_line(f"{ship} is now the baseline."), file=sys.stderr)
    return 0 if comparison.passed else WAITING_FOR_RATERS if purchases.waiting else NOT_SHOWN_GOOD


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


def _on_files(arguments: argparse.Namespace) -> "Forecast | tuple[Comparison, Purchases]":
    study = options.read_study(arguments, needs_rewards=False)
    if len(study.rewards) > 1 and not arguments.require:
        raise InputError(
            f"there are the rewards {show_all(study.rewards)}. Choose one with --reward, or see --require."
        )

    options.import_torch_and_transformers()
    from ..decide.ledger import Ledger
    from ..decide.purchases import Purchases
    from ..study.deciding import decide_study, forecast_study

    settings, mode = _settings(arguments, study.rewards), options.file_mode(arguments)
    study = replace(study, compute_signals=scorer.signals_of_the_model(arguments))
    with output.printing_aside():
        estimator = options.load_estimator(arguments)
        question = _question(arguments, estimator, study.rewards)
        if arguments.dry_run:
            return forecast_study(estimator, study, settings, question, arguments.budget)
        ranges = {reward: settings.range_of(reward) for reward in question.rewards}
        named = scorer.open_scorer(
            arguments, ranges, lambda: [p.target.case for j in study.joins for p in j.pairs], origins_of(study), mode
        )
        labels_file = arguments.labels_file or _beside_the_log(arguments.logged, study.rewards, named.identity)
        ledger = Ledger(labels_file, question.rewards, named.name, mode)
        purchases = Purchases(named.scorer, arguments.budget, ledger, void_scores=arguments.void_score)
        return decide_study(estimator, study, settings, purchases, _paced(question, named.scorer))[0], purchases


def _beside_the_log(log: Path, rewards: list[str], scorer_identity: str) -> Path:
    """Each scorer has a labels file of its own by default."""
    digest = hashlib.sha256("\0".join([*sorted(rewards), scorer_identity]).encode(errors="replace")).hexdigest()
    return log.resolve().with_name(f"{log_name(log)}.labels-{digest[:8]}.jsonl")


def _in_a_project(arguments: argparse.Namespace) -> "Forecast | tuple[Comparison, Purchases]":
    journal, names = Journal(arguments.project, create=False), []
    sources = options.sources(arguments)
    layout = replace(sources.candidate_layout, format=arguments.candidate_format or arguments.format, signals=())
    for given in (arguments.logged, *arguments.candidates):
        is_a_name = str(given) in Contents(journal).additions or not given.exists()
        names += [str(given)] if is_a_name else project.add_files(journal, [given], None, layout, sources.join_on)
    contents = Contents(journal)
    files = [path for name in (contents.baseline, *names) for path in contents.files(name)]
    rewards = [name for name, _ in arguments.require] or arguments.reward or [only_reward(contents)]
    if len(arguments.reward) > 1:
        raise InputError("several rewards each need a requirement. Give them with --require.")
    options.check_named_rewards(arguments, rewards)

    options.import_torch_and_transformers()
    from ..project.deciding import Motion, decide_in, forecast_in
    from ..project.studies import Selection

    settings = _settings(arguments, rewards)
    selection = Selection(
        rewards=rewards,
        signals=sources.logged_layout.signals,
        by=arguments.by,
        cluster=arguments.cluster,
        void_scores=arguments.void_score,
        word_scores=layout.word_scores,
        compute_signals=scorer.signals_of_the_model(arguments),
    )
    with output.printing_aside():
        estimator = options.load_estimator(arguments)
        question = _question(arguments, estimator, rewards)
        motion = Motion(names, question, settings, selection, arguments.budget)
        if arguments.dry_run:
            return forecast_in(journal, estimator, motion, None)
        ranges = {reward: settings.range_of(reward) for reward in rewards}
        named = scorer.open_scorer(
            arguments,
            ranges,
            lambda: [one.row.case for name in names for one in contents.responses(name).rows],
            contents.origins(names),
            mode_like(files),
        )
        motion = replace(motion, question=_paced(motion.question, named.scorer))
        return decide_in(journal, estimator, motion, named.scorer, named.name)


def _settings(arguments: argparse.Namespace, rewards: list[str]) -> "StudySettings":
    absent = {"count_failed_calls": arguments.failed_calls == "worst", "random_subset": arguments.random_subset}
    return options.settings(arguments, rewards, **absent)


def _question(arguments: argparse.Namespace, estimator: "Estimator", rewards: list[str]) -> "Question":
    """`rewards` are spelled as the files spell them."""
    a, spelled = arguments, {plain(reward): reward for reward in rewards}
    require = {
        spelled.get(plain(name), name): asked if isinstance(asked, float) else plain(asked).replace("_", " ")
        for name, asked in a.require
    }
    question = estimator.question(require or None, a.margin, a.level, a.seed, a.budget, rewards[0])
    return replace(question, stop_early=not a.spend_all, round_size=a.round_size, recheck=not a.no_recheck)


def _paced(question: "Question", own: "Scorer") -> "Question":
    return replace(question, workers=own.workers, round_size=own.workers if own.is_by_people else question.round_size)
