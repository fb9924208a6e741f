"""The options of `decide` that name its scorer, and the scorer that they make."""

import argparse
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..decide.identity import BY_PEOPLE
from ..decide.limits import MAX_TIMEOUT, MAX_WORKERS, TIMEOUT, WORKERS
from ..modeling.errors import InputError
from ..table.cases import Case
from . import options

if TYPE_CHECKING:
    from ..decide.purchases import Scorer

FEWEST_ON_A_SHEET, SHEETS = 10, 4  # by default, a sheet has this many rows or a quarter of the budget
ON_A_SHEET_WITHOUT_A_BUDGET = 40


class NamedScorer(NamedTuple):
    scorer: "Scorer"
    identity: str  # stays the same when it is edited, and so names its labels file
    name: str  # changes with it, and is kept with each label


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the scorer")
    add = group.add_mutually_exclusive_group().add_argument
    add("--scorer", metavar="FILE.py:NAME", help="a Python function of a prompt, a response and perhaps the row")
    add("--judge", metavar="URL", help="an OpenAI-compatible server, such as http://localhost:8000/v1")
    add("--sheet", type=Path, metavar="FILE", help="a .csv or .jsonl file for people; run again once it is filled in")
    add = group.add_argument
    add("--judge-model", metavar="NAME", help="the judge's name on that server")
    add("--rubric", type=Path, metavar="FILE", help="the judge's prompt, with {response} and any {field}")
    add("--judge-max-tokens", type=options.count, default=1024, metavar="N", help="default: 1024")
    add("--judge-pattern", type=_pattern, metavar="REGEX", help="finds the score in the judge's reply")
    workers = f"calls at once (default: {WORKERS} of a judge or an async function, 1 of a plain one)"
    add("--workers", type=options.count, metavar="N", help=workers)
    timeout = f"for one call, which then counts as failed (default: {TIMEOUT:g})"
    add("--timeout", type=options.finite, default=TIMEOUT, metavar="SECONDS", help=timeout)


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"it is no regular expression ({error})") from None


def check(arguments: argparse.Namespace) -> None:
    if not (arguments.scorer or arguments.judge or arguments.sheet or arguments.dry_run):
        raise InputError("name the scorer with --scorer, --judge or --sheet, or pass --dry-run for a forecast.")
    if len({bool(arguments.judge), bool(arguments.judge_model), bool(arguments.rubric)}) > 1:
        raise InputError("--judge, --judge-model and --rubric go together. Give all three, or none.")
    if arguments.judge_pattern and not arguments.judge:
        raise InputError("--judge-pattern reads a judge's replies. Pass --judge with it.")
    if (arguments.workers or 1) > MAX_WORKERS or not 0 < arguments.timeout <= MAX_TIMEOUT:
        raise InputError(f"--workers takes up to {MAX_WORKERS:,}, and --timeout over 0 and up to {MAX_TIMEOUT:,}.")
    if arguments.sheet:
        options.check_sheet(arguments.sheet)


def open_scorer(
    arguments: argparse.Namespace,
    ranges: Mapping[str, tuple[float, float] | None],
    cases: Callable[[], list[Case]],
    mode: int,
) -> NamedScorer:
    """`ranges` has each required reward's, and `cases` gives the candidates'."""
    from ..decide.calls import Calls, function_scorer

    if arguments.scorer:
        from ..pools.reward_function import load_function

        function, file, digest = load_function(arguments.scorer, "--scorer")
        name = f"{file.name}:{arguments.scorer.rpartition(':')[2]}"
        return NamedScorer(
            function_scorer(function, arguments.workers, arguments.timeout), name, f"{name} {digest[:12]}"
        )
    if arguments.sheet:
        from ..scorers.people import People

        usual = max(FEWEST_ON_A_SHEET, arguments.budget // SHEETS) if arguments.budget else ON_A_SHEET_WITHOUT_A_BUDGET
        people = People(arguments.sheet, ranges, arguments.encoding, arguments.round_size or usual, mode)
        return NamedScorer(people, BY_PEOPLE, BY_PEOPLE)
    try:
        from ..scorers.judge import Judge, read_rubric
    except ImportError as error:
        raise InputError(f'--judge needs the {error.name} package: pip install ".[generate]" in a clone.') from None
    rubric, limits = (
        read_rubric(arguments.rubric, arguments.encoding, cases()),
        (arguments.judge_max_tokens, arguments.timeout),
    )
    judge = Judge(arguments.judge, arguments.judge_model, rubric, arguments.judge_pattern, *limits, warn=print)
    return NamedScorer(Calls(judge, arguments.workers or WORKERS, arguments.timeout), judge.name, judge.name)
