"""The options of `decide` that name its scorer, and the scorer that they make."""

import argparse
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..modeling.errors import InputError
from ..readers.origins import Origin, Origins
from ..readers.records import ONE_SHEET
from ..report.wording import one_line
from ..scorers.limits import MAX_TIMEOUT, MAX_WORKERS, RUN_TIMEOUT, TIMEOUT, WORKERS
from ..table.cases import Case
from ..table.identity import BY_PEOPLE, BY_THE_SYSTEMS, Cell
from . import options

if TYPE_CHECKING:
    from ..scorers.scorer import Scorer

FEWEST_ON_A_SHEET, SHEETS = 10, 4  # by default, a sheet has this many rows or a quarter of the budget
ON_A_SHEET_WITHOUT_A_BUDGET = 40


class NamedScorer(NamedTuple):
    scorer: "Scorer | None"  # None where the systems give their own rewards
    identity: str  # stays the same when it is edited, and so names its labels file
    name: str  # changes with it, and is kept with each label


class _OneSheet(argparse.Action):
    def __call__(self, parser: Any, arguments: argparse.Namespace, path: Any, flag: str | None = None) -> None:
        if arguments.sheet not in (None, path):
            raise InputError(f"--sheet is given twice. {ONE_SHEET}")
        arguments.sheet = path


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the scorer")
    add = group.add_mutually_exclusive_group().add_argument
    add("--scorer", metavar="FILE.py:NAME", help="a function of a prompt, a response and perhaps the row; or a metric")
    add("--judge", metavar="URL", help="an OpenAI-compatible server, such as http://localhost:8000/v1")
    sheet = "a .csv or .jsonl file for people; run again once it is filled in"
    add("--sheet", type=Path, action=_OneSheet, metavar="FILE", help=sheet)
    add("--scorer-model", metavar="ID", help="a reward model or a cross-encoder: a Hub id or a folder")
    inspect = "the scorers that the candidate's Inspect log names, or else this one, as NAME or FILE.py@NAME"
    add("--inspect", nargs="?", const="", metavar="SCORER", help=inspect)
    add("--promptfoo", type=Path, metavar="CONFIG", help="the assertions of this config, run by your promptfoo")
    add = group.add_argument
    add(
        "--judge-model",
        metavar="NAME",
        help="the judge's name on that server; with --inspect, the model that grades every log",
    )
    add("--rubric", type=Path, metavar="FILE", help="the judge's prompt, with {response} and any {field}")
    add("--judge-max-tokens", type=options.count, default=1024, metavar="N", help="default: 1024")
    add("--judge-pattern", type=_pattern, metavar="REGEX", help="finds the score in the judge's reply")
    workers = f"calls at once (default: {WORKERS} of a server or an async function, 1 of a plain function)"
    add("--workers", type=options.count, metavar="N", help=workers)
    timeout = f"for one call, which then counts as failed (default: {TIMEOUT:g} of a score, {RUN_TIMEOUT:g} of a run)"
    add("--timeout", type=options.finite, metavar="SECONDS", help=timeout)


def add_local_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("a local model").add_argument
    add(
        "--signal-model", metavar="ID", help="a reward model or a cross-encoder that scores every response, as a signal"
    )
    reads = "what such a model is shown (default: the response alone if it names its classes, else both)"
    add("--model-reads", choices=["response", "both"], help=reads)
    add("--trust-remote-code", action="store_true", help="run the code that such a model brings")


def signals_of_the_model(arguments: argparse.Namespace) -> Any:
    """For `Options.compute_signals`."""
    if not arguments.signal_model:
        return None
    from ..scorers.local_model import LocalModel

    return LocalModel(arguments.signal_model, **_model_options(arguments)).by_head


def _model_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        "trust_remote_code": arguments.trust_remote_code,
        "cache": not arguments.no_cache,
        "reads_prompt": arguments.model_reads and arguments.model_reads == "both",
        "warn": lambda warning: print(f"warning: {one_line(warning)}", file=sys.stderr),
    }


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"it is no regular expression ({error})") from None


def is_named(arguments: argparse.Namespace) -> bool:
    named = (
        arguments.scorer,
        arguments.judge,
        arguments.sheet,
        arguments.scorer_model,
        arguments.inspect,
        arguments.promptfoo,
    )
    return any(one is not None for one in named)


def check(arguments: argparse.Namespace) -> None:
    if (
        len({bool(arguments.judge), bool(arguments.rubric), bool(arguments.judge_model and arguments.inspect is None)})
        > 1
    ):
        raise InputError("--judge, --judge-model and --rubric go together. Give all three, or none.")
    if (arguments.judge_pattern or arguments.judge_price) and not arguments.judge:
        raise InputError("--judge-pattern and --judge-price are about a judge's replies. Pass --judge with them.")
    if (arguments.workers or 1) > MAX_WORKERS or not (
        arguments.timeout is None or 0 < arguments.timeout <= MAX_TIMEOUT
    ):
        raise InputError(f"--workers takes up to {MAX_WORKERS:,}, and --timeout over 0 and up to {MAX_TIMEOUT:,}.")
    if arguments.sheet:
        options.check_sheet(arguments.sheet)


def open_scorer(
    arguments: argparse.Namespace,
    ranges: Mapping[str, tuple[float, float] | None],
    cases: list[Case],
    origins: Iterator[tuple[Cell, Origin]],
    mode: int,
) -> NamedScorer:
    """`ranges` has each required reward's. `cases` are the candidates', and `origins` start with theirs."""
    from ..scorers.adapters import as_scorer
    from ..scorers.calls import BatchedScorer, Calls

    workers, timeout = arguments.workers, arguments.timeout or TIMEOUT
    if not is_named(arguments):
        return NamedScorer(None, BY_THE_SYSTEMS, BY_THE_SYSTEMS)
    if arguments.scorer:
        from ..pools.reward_function import load_function

        function, file, digest = load_function(arguments.scorer, "--scorer", must_be_callable=False)
        name = f"{file.name}:{arguments.scorer.rpartition(':')[2]}"
        return NamedScorer(as_scorer(function, workers, timeout), name, f"{name} {digest[:12]}")
    if arguments.scorer_model:
        from ..scorers.local_model import LocalModel

        model = LocalModel(arguments.scorer_model, **_model_options(arguments))
        return NamedScorer(as_scorer(model, workers, timeout), arguments.scorer_model, model.name)
    if arguments.inspect is not None:
        from ..scorers.inspect_grader import InspectGrader

        inspect = InspectGrader(Origins(origins), arguments.inspect, arguments.judge_model, list(ranges), timeout)
        return NamedScorer(Calls(inspect, workers or WORKERS, timeout), "inspect", inspect.name)
    if arguments.promptfoo:
        from ..scorers.promptfoo_grader import ROWS_A_RUN, PromptfooGrader

        promptfoo = PromptfooGrader(Origins(origins), arguments.promptfoo, timeout)
        return NamedScorer(BatchedScorer(promptfoo, workers or ROWS_A_RUN, MAX_TIMEOUT), "promptfoo", promptfoo.name)
    if arguments.sheet:
        from ..scorers.people import People

        usual = max(FEWEST_ON_A_SHEET, arguments.budget // SHEETS) if arguments.budget else ON_A_SHEET_WITHOUT_A_BUDGET
        rows, words = arguments.round_size or usual, options.word_scores(arguments)
        people = People(arguments.sheet, ranges, options.encoding_of(arguments, arguments.sheet), rows, mode, words)
        for warning in people.warnings:
            print(f"warning: {one_line(warning)}")
        return NamedScorer(people, BY_PEOPLE, BY_PEOPLE)
    from ..scorers.judge import Judge
    from ..scorers.templates import read_template

    rubric = read_template(arguments.rubric, options.encoding_of(arguments, arguments.rubric), cases, is_a_rubric=True)
    limits = arguments.judge_max_tokens, timeout, arguments.judge_price
    judge = Judge(arguments.judge, arguments.judge_model, rubric, arguments.judge_pattern, *limits, warn=print)
    return NamedScorer(Calls(judge, workers or WORKERS, timeout), judge.name, judge.name)
