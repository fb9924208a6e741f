"""`pfn-ope decide`."""

import argparse
import hashlib
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ..labelling.limits import MAX_TIMEOUT, MAX_WORKERS, TIMEOUT, WORKERS
from ..modeling.errors import InputError
from ..modeling.limits import MAX_CANDIDATES
from ..readers.log import log_name
from ..readers.records import show_all
from ..readers.study import Study
from ..report.wording import one_line
from . import options, output

if TYPE_CHECKING:
    from ..labelling.ledger import Ledger
    from ..labelling.purchases import Scorer

NOT_SHOWN_GOOD, WAITING_FOR_RATERS = 1, 4
FEWEST_ON_A_SHEET, SHEETS = 10, 4  # by default, a sheet has this many rows or a quarter of the budget


def add_parser(subparsers: options.Subparsers) -> None:
    summary = "have the few responses scored that settle whether to ship, and which candidate"
    usage = "%(prog)s LOGGED [CANDIDATE ...] --budget N (--scorer FILE.py:NAME | --judge URL | --sheet FILE) [options]"
    parser = subparsers.add_parser("decide", help=summary, description=summary, usage=usage)
    add = parser.add_argument
    add("--budget", type=options.count, required=True, metavar="N", help="the most labels to buy, over all candidates")
    add("--margin", type=options.margin, default=0.0, help="the loss that is tolerated (default: 0, so only better)")
    add("--spend-all", action="store_true", help="do not stop when the question is answered")
    add("--round-size", type=options.count, metavar="N", help="labels in a round (default: few, but more on a sheet)")
    add("--labels-file", type=Path, metavar="FILE", help="keeps every label (default: a file beside LOGGED)")
    add("--seed", type=options.seed, default=0, help="of the draws (default: 0)")
    add("--no-recheck", action="store_true", help="trust the known rewards, for a scorer that cannot score the log")
    options.add_failed_calls_option(add, "worst")
    output.add_options(parser)
    group = parser.add_argument_group("the scorer")
    add = group.add_mutually_exclusive_group(required=True).add_argument
    add("--scorer", metavar="FILE.py:NAME", help="a Python function of a prompt, a response and perhaps the row")
    add("--judge", metavar="URL", help="an OpenAI-compatible server, such as http://localhost:8000/v1")
    add("--sheet", type=Path, metavar="FILE", help="a .csv or .jsonl file for people; run again once it is filled in")
    group.add_argument("--judge-model", metavar="NAME", help="the judge's name on that server")
    group.add_argument(
        "--rubric", type=Path, metavar="FILE", help="the judge's prompt, with {response} and any {field}"
    )
    group.add_argument("--judge-max-tokens", type=options.count, default=1024, metavar="N", help="default: 1024")
    group.add_argument("--judge-pattern", type=_pattern, metavar="REGEX", help="finds the score in the judge's reply")
    workers = f"calls at once (default: {WORKERS} of a judge or an async function, 1 of a plain one)"
    group.add_argument("--workers", type=options.count, metavar="N", help=workers)
    timeout = f"for one call, which then counts as failed (default: {TIMEOUT:g})"
    group.add_argument("--timeout", type=options.finite, default=TIMEOUT, metavar="SECONDS", help=timeout)
    options.add_reward_options(parser)
    options.add_input_options(parser)
    options.add_model_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)
    study = options.read_study(arguments)
    if len(study.rewards) > 1:
        raise InputError(f"decide takes one reward, not {show_all(study.rewards)}. Choose with --reward.")
    if len(study.joins) > MAX_CANDIDATES:
        raise InputError(f"decide takes up to {MAX_CANDIDATES} candidates. Screen them with `estimate` first.")

    options.import_torch_and_transformers()
    from ..labelling.purchases import Purchases
    from ..labelling.rounds import Question
    from ..study.comparison import decide_study

    absent = {"count_failed_calls": arguments.failed_calls == "worst", "random_subset": arguments.random_subset}
    settings = options.settings(arguments, study, **absent).of(study.rewards[0])
    with output.printing_aside():
        scorer, ledger = _open_scorer(arguments, study, settings.reward_range)
        round_size = scorer.workers if scorer.is_by_people else arguments.round_size
        stop_early, recheck = not arguments.spend_all, not arguments.no_recheck
        question = Question(arguments.level, arguments.margin, stop_early, round_size, recheck, scorer.workers)
        purchases = Purchases(scorer, arguments.budget, ledger, settings.reward_range, arguments.void_score)
        estimator = options.load_estimator(arguments)
        comparison = decide_study(estimator, study, settings, purchases, question, arguments.seed)
    assert comparison.decision
    if fault := comparison.decision.fault:
        raise InputError(f"{fault}.")
    if purchases.failures and not (purchases.labels or purchases.waiting):
        raise InputError(f"the scorer failed on all {len(purchases.failures)} response(s): {purchases.failures[0]}.")
    if ledger.rewards:
        kept = f"{len(ledger.rewards):,} label(s) are in {ledger.path}; {purchases.reused:,} were used from before."
        print(one_line(kept), file=sys.stderr)
    output.show(comparison, arguments)
    return 0 if comparison.passed else WAITING_FOR_RATERS if purchases.waiting else NOT_SHOWN_GOOD


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"it is no regular expression ({error})") from None


def _check(arguments: argparse.Namespace) -> None:
    if len({bool(arguments.judge), bool(arguments.judge_model), bool(arguments.rubric)}) > 1:
        raise InputError("--judge, --judge-model and --rubric go together. Give all three, or none.")
    if arguments.judge_pattern and not arguments.judge:
        raise InputError("--judge-pattern reads a judge's replies. Pass --judge with it.")
    if (arguments.workers or 1) > MAX_WORKERS or not 0 < arguments.timeout <= MAX_TIMEOUT:
        raise InputError(f"--workers takes up to {MAX_WORKERS:,}, and --timeout over 0 and up to {MAX_TIMEOUT:,}.")
    if arguments.sheet:
        options.check_sheet(arguments.sheet)
    if arguments.labels_file:
        options.check_output(arguments.labels_file)
    written = [path.resolve() for path in (arguments.sheet, arguments.labels_file, arguments.report) if path]
    if len(set(written)) < len(written):
        raise InputError("--sheet, --labels-file and --report each need a file of their own.")
    if arguments.labels_file and arguments.labels_file.resolve() in map(Path.resolve, arguments.history):
        raise InputError("--labels-file grows during the run, so it cannot be the --history too. Name a new one.")
    output.check(arguments)


def _open_scorer(
    arguments: argparse.Namespace, study: Study, reward_range: tuple[float, float] | None
) -> "tuple[Scorer, Ledger]":
    """Each scorer has a labels file of its own by default."""
    from ..labelling.calls import Calls, function_scorer
    from ..labelling.identity import BY_PEOPLE
    from ..labelling.ledger import Ledger

    (reward,), mode = study.rewards, options.file_mode(arguments)

    def ledger(identity: str, scored_by: str) -> Ledger:
        tag = hashlib.sha256(f"{reward}\0{identity}".encode(errors="replace")).hexdigest()[:8]
        beside = arguments.logged.resolve().with_name(f"{log_name(arguments.logged)}.labels-{tag}.jsonl")
        return Ledger(arguments.labels_file or beside, reward, scored_by, mode)

    if arguments.scorer:
        from ..pools.reward_function import load_function

        function, file, digest = load_function(arguments.scorer, "--scorer")
        name = f"{file.name}:{arguments.scorer.rpartition(':')[2]}"
        return function_scorer(function, arguments.workers, arguments.timeout), ledger(name, f"{name} {digest[:12]}")
    if arguments.sheet:
        from ..scorers.people import People

        rows = arguments.round_size or max(FEWEST_ON_A_SHEET, arguments.budget // SHEETS)
        people = People(arguments.sheet, reward, arguments.encoding, reward_range, rows, mode)
        return people, ledger(BY_PEOPLE, BY_PEOPLE)
    try:
        from ..scorers.judge import Judge, read_rubric
    except ImportError as error:
        raise InputError(f'--judge needs the {error.name} package: pip install ".[generate]" in a clone.') from None
    cases = [pair.target.case for join in study.joins for pair in join.pairs]
    rubric = read_rubric(arguments.rubric, arguments.encoding, cases)
    limits = arguments.judge_max_tokens, arguments.timeout
    judge = Judge(arguments.judge, arguments.judge_model, rubric, arguments.judge_pattern, *limits, warn=print)
    return Calls(judge, arguments.workers or WORKERS, arguments.timeout), ledger(judge.name, judge.name)
