"""The options of `decide` and `rank` that name the scorer, and the scorer that they make."""

import argparse
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..modeling.errors import InputError
from ..pools.llm import TokenPrices
from ..readers.origins import Origin, Origins
from ..scorers.limits import MAX_TIMEOUT, MAX_WORKERS, RUN_TIMEOUT, TIMEOUT, WORKERS
from ..table.cases import Case
from ..table.identity import BY_PEOPLE, BY_THE_SYSTEMS, Cell
from . import options, output

if TYPE_CHECKING:
    from ..scorers.scorer import Scorer
    from ..table.table import Table

FEWEST_ON_A_SHEET, SHEETS = 10, 4  # by default, a sheet has this many rows or a quarter of the budget
ON_A_SHEET_WITHOUT_A_BUDGET = 40
LOOPBACK = "127.0.0.1"


class NamedScorer(NamedTuple):
    scorer: "Scorer | None"  # None where the systems give their own rewards
    identity: str  # stays the same when it is edited, and so names its labels file
    name: str  # changes with it, and is kept with each label


def add_function_option(add: Callable[..., object]) -> None:
    add("--scorer", metavar="FILE.py:NAME", help="a function of a prompt, a response and perhaps the row; or a metric")


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("people as the scorer").add_argument
    add("--serve", action="store_true", help="serve a page for raters, and print its link")
    add("--host", help=f"the page's address; 0.0.0.0 lets other machines in (default: {LOOPBACK})")
    add("--port", type=options.count, help="the page's port (default: that of the last time, or any free one)")
    sheet = "a .csv or .jsonl file to fill in; run again once it is. Repeat it for each rater's copy"
    add("--sheet", dest="sheets", type=Path, action="append", default=[], metavar="FILE", help=sheet)
    add("--instructions", type=Path, metavar="FILE", help="a text for the raters, on the page or the sheet")
    add = parser.add_argument_group("other scorers").add_argument
    add("--judge", metavar="URL", help="an OpenAI-compatible server, such as http://localhost:8000/v1")
    add("--scorer-model", metavar="ID", help="a reward model or a cross-encoder: a Hub id or a folder")
    inspect = "the scorers that the candidate's Inspect log names, or else this one, as NAME or FILE.py@NAME"
    add("--inspect", nargs="?", const="", metavar="SCORER", help=inspect)
    add("--promptfoo", type=Path, metavar="CONFIG", help="the assertions of this config, run by your promptfoo")
    add(
        "--judge-model",
        metavar="NAME",
        help="the judge's name on that server; with --inspect, the model that grades every log",
    )
    add(
        "--rubric",
        type=Path,
        metavar="FILE",
        help="the judge's prompt, with {response}, or {first} and {second}, and any {field}",
    )
    add("--judge-max-tokens", type=options.count, default=1024, metavar="N", help="default: 1024")
    add("--judge-pattern", type=_pattern, metavar="REGEX", help="finds the score in the judge's reply")
    workers = f"calls at once (default: {WORKERS} of a server or an async function, 1 of a plain function)"
    add("--workers", type=options.count, metavar="N", help=workers)
    timeout = f"for one call, which then counts as failed (default: {TIMEOUT:g} of a score, {RUN_TIMEOUT:g} of a run)"
    add("--timeout", type=options.finite, metavar="SECONDS", help=timeout)


def add_signal_options(parser: argparse.ArgumentParser, has_a_judge: bool = False) -> None:
    add = parser.add_argument_group(
        "a cheap scorer as a signal", "It scores every response once, into the cache."
    ).add_argument
    add("--signal-scorer", metavar="FILE.py:NAME", help="a function or a metric, as for --scorer")
    add("--signal-model", metavar="ID", help="a reward model or a cross-encoder")
    if has_a_judge:
        add("--signal-judge", nargs=2, metavar=("URL", "MODEL"), help="a cheap judge, which gets the same --rubric")
    reads = "what a local model is shown (default: the response alone if it names its classes, else both)"
    add("--model-reads", choices=["response", "both"], help=reads)
    add("--trust-remote-code", action="store_true", help="run the code that a local model brings")


def signal_adder(arguments: argparse.Namespace) -> "Callable[[Table], Table] | None":
    """For `Options.add_signals`."""
    judge = vars(arguments).get("signal_judge")

    def add_signals(table: "Table") -> "Table":
        from ..scorers.signals import SignalScorer, with_signals

        with output.printing_aside():
            named = {}
            if arguments.signal_scorer:
                named["--signal-scorer"] = _function(arguments, arguments.signal_scorer, "--signal-scorer")
            if arguments.signal_model:
                named[arguments.signal_model] = _local_model(arguments, arguments.signal_model)
            if judge:
                named[judge[1]] = _judge(arguments, judge[0], judge[1], list(table.systems[0].cases), None)
            scorers = {name: SignalScorer(one.scorer, one.name) for name, one in named.items() if one.scorer}
            return with_signals(table, scorers, not arguments.no_cache, sys.stderr.isatty(), output.warn)

    return add_signals if arguments.signal_scorer or arguments.signal_model or judge else None


def _model_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        "trust_remote_code": arguments.trust_remote_code,
        "cache": not arguments.no_cache,
        "reads_prompt": arguments.model_reads and arguments.model_reads == "both",
        "warn": output.warn,
    }


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"it is no regular expression ({error})") from None


def _named(arguments: argparse.Namespace) -> list[str]:
    """The flags that name a scorer."""
    a = arguments
    given = {"--scorer": a.scorer, "--judge": a.judge, "--serve": a.serve, "--sheet": a.sheets}
    given |= {"--scorer-model": a.scorer_model, "--inspect": a.inspect is not None, "--promptfoo": a.promptfoo}
    return [flag for flag, value in given.items() if value]


def is_named(arguments: argparse.Namespace) -> bool:
    return bool(_named(arguments))


def check(arguments: argparse.Namespace) -> None:
    if len(named := _named(arguments)) > 1:
        raise InputError(f"{named[1]} is not allowed with {named[0]}. Name one scorer.")
    if _is_pairwise(arguments) and set(named) - {"--scorer", "--judge", "--serve", "--sheet"}:
        raise InputError(
            f"{named[0]} scores single responses. With --pairwise, use --scorer, --judge, --serve or --sheet."
        )
    if _is_pairwise(arguments) and arguments.signal_judge:
        raise InputError("--signal-judge scores single responses, and a rubric of --pairwise shows two. Leave it out.")
    if (arguments.host or arguments.port) and not arguments.serve:
        raise InputError("--host and --port are of the raters' page. Pass --serve with them.")
    if arguments.instructions and not (arguments.serve or arguments.sheets):
        raise InputError("--instructions are for raters, so pass --serve or --sheet. A judge takes a --rubric.")
    has_a_judge = arguments.judge or arguments.signal_judge
    has_a_model = arguments.judge_model and arguments.inspect is None
    if bool(has_a_judge) != bool(arguments.rubric) or bool(arguments.judge) != bool(has_a_model):
        raise InputError("--judge, --judge-model and --rubric go together, as do --signal-judge and --rubric.")
    if (arguments.judge_pattern and not has_a_judge) or (arguments.judge_price and not arguments.judge):
        raise InputError("--judge-pattern and --judge-price are about a judge's replies. Pass --judge with them.")
    if (arguments.workers or 1) > MAX_WORKERS or not (
        arguments.timeout is None or 0 < arguments.timeout <= MAX_TIMEOUT
    ):
        raise InputError(f"--workers takes up to {MAX_WORKERS:,}, and --timeout over 0 and up to {MAX_TIMEOUT:,}.")
    if arguments.sheets:
        options.check_sheet(arguments.sheets[0])


def _is_pairwise(arguments: argparse.Namespace) -> bool:
    return bool(vars(arguments).get("pairwise"))


def open_scorer(
    arguments: argparse.Namespace,
    ranges: Mapping[str, tuple[float, float] | None],
    cases: list[Case],
    origins: Iterator[tuple[Cell, Origin]],
    mode: int,
) -> NamedScorer:
    """`ranges` has each required reward's. `cases` are the candidates', and `origins` start with theirs."""
    from ..scorers.calls import BatchedScorer, Calls

    workers, timeout = _pace(arguments)
    if not is_named(arguments):
        return NamedScorer(None, BY_THE_SYSTEMS, BY_THE_SYSTEMS)
    if arguments.scorer:
        return _function(arguments, arguments.scorer, "--scorer")
    if arguments.scorer_model:
        return _local_model(arguments, arguments.scorer_model)
    if arguments.inspect is not None:
        from ..scorers.inspect_grader import InspectGrader

        inspect = InspectGrader(Origins(origins), arguments.inspect, arguments.judge_model, list(ranges), timeout)
        return NamedScorer(Calls(inspect, workers or WORKERS, timeout), "inspect", inspect.name)
    if arguments.promptfoo:
        from ..scorers.promptfoo_grader import ROWS_A_RUN, PromptfooGrader

        promptfoo = PromptfooGrader(Origins(origins), arguments.promptfoo, timeout)
        return NamedScorer(BatchedScorer(promptfoo, workers or ROWS_A_RUN, MAX_TIMEOUT), "promptfoo", promptfoo.name)
    if arguments.serve or arguments.sheets:
        return NamedScorer(_raters(arguments, ranges, mode), BY_PEOPLE, BY_PEOPLE)
    return _judge(arguments, arguments.judge, arguments.judge_model, cases, arguments.judge_price)


def _raters(arguments: argparse.Namespace, ranges: Mapping[str, tuple[float, float] | None], mode: int) -> "Scorer":
    from ..scorers.raters.task import RatingTask
    from ..scorers.templates import read_prompt_file

    file = arguments.instructions
    instructions = read_prompt_file(file, options.encoding_of(arguments, file)).strip() if file else ""
    task = RatingTask(instructions, ranges, _is_pairwise(arguments))
    if arguments.serve:
        from ..scorers.raters.page import RatersPage

        return RatersPage(task, arguments.host or LOOPBACK, arguments.port)
    from ..scorers.raters.sheets import Sheets

    usual = max(FEWEST_ON_A_SHEET, arguments.budget // SHEETS) if arguments.budget else ON_A_SHEET_WITHOUT_A_BUDGET
    encodings = {path: options.encoding_of(arguments, path) for path in arguments.sheets}
    sheets = Sheets(encodings, task, arguments.round_size or usual, mode, options.word_scores(arguments))
    for warning in sheets.warnings:
        output.warn(warning)
    return sheets


def _pace(arguments: argparse.Namespace) -> tuple[int | None, float]:
    return vars(arguments).get("workers"), vars(arguments).get("timeout") or TIMEOUT


def _function(arguments: argparse.Namespace, reference: str, flag: str) -> NamedScorer:
    from ..pools.reward_function import load_function
    from ..scorers.adapters import as_scorer
    from ..scorers.pairwise import Pairwise, is_pairwise

    function, file, digest = load_function(reference, flag, must_be_callable=False)
    if flag == "--scorer" and is_pairwise(function) != _is_pairwise(arguments):
        if is_pairwise(function):
            raise InputError(f"{reference} compares two responses. Use it with `decide --pairwise`.")
        function = Pairwise(function)
    name = f"{file.name}:{reference.rpartition(':')[2]}"
    return NamedScorer(as_scorer(function, *_pace(arguments)), name, f"{name} {digest[:12]}")


def _local_model(arguments: argparse.Namespace, name: str) -> NamedScorer:
    from ..scorers.adapters import as_scorer
    from ..scorers.local_model import LocalModel

    model = LocalModel(name, **_model_options(arguments))
    return NamedScorer(as_scorer(model, *_pace(arguments)), name, model.name)


def _judge(
    arguments: argparse.Namespace, url: str, model: str, cases: list[Case], prices: TokenPrices | None
) -> NamedScorer:
    from ..scorers.calls import Calls
    from ..scorers.judge import Judge
    from ..scorers.templates import read_template

    encoding = options.encoding_of(arguments, arguments.rubric)
    rubric = read_template(arguments.rubric, encoding, cases, is_a_rubric=True, compares=_is_pairwise(arguments))
    workers, timeout = _pace(arguments)
    judge = Judge(url, model, rubric, arguments.judge_pattern, arguments.judge_max_tokens, timeout, prices, output.warn)
    return NamedScorer(Calls(judge, workers or WORKERS, timeout), judge.name, judge.name)
