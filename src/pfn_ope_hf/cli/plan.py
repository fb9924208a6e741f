"""`pfn-ope plan`."""

import argparse
import math
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..amounts import counted
from ..modeling.errors import InputError
from ..readers.labels import write_plan
from ..readers.records import show_all
from ..readers.sources import read_sources
from ..report.wording import one_line
from ..table.identity import LOG_NAME
from . import options

if TYPE_CHECKING:
    from ..experiment.requests import Request
    from ..results.estimate import Estimate


def add_parser(subparsers: options.Subparsers) -> None:
    summary = "choose the responses to label, for a budget or for a narrower interval"
    usage = "%(prog)s LOGGED CANDIDATE... (--budget N | --width W) [--output FILE] [options]"
    parser = subparsers.add_parser("plan", help=summary, description=summary, usage=usage)
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--budget", type=options.count, metavar="N", help="choose this many, over all candidates, that tell most")
    add("--width", type=options.finite, metavar="W", help="of each difference's interval, end to end")
    add = parser.add_argument
    add("--output", type=Path, metavar="FILE", help="a new .csv or .jsonl file, for the rows to label")
    add("--seed", type=int, default=0, help="of the sample (default: 0)")
    options.add_reward_options(parser)
    options.add_input_options(parser)
    options.add_model_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    logs, warnings = read_sources(options.sources(arguments))
    _check(arguments, rewards := list(logs[0].rewards))

    from ..readers.tables import to_table

    table = to_table(logs, options.table_options(arguments, rewards, needs_rewards=True, counts_failures=False))

    from ..experiment.experiment import Experiment
    from ..report.comparison import of_estimates

    estimator, sizes = options.load_estimator(arguments), []
    question = estimator.question(
        level=arguments.level, seed=abs(arguments.seed), scope=arguments.scope, reward=rewards[0]
    )
    for finding in of_estimates(logs, [], table, question, estimator).sections[0].findings:
        estimate, (low, high) = finding.estimate, finding.estimate.difference_interval
        if table.candidate_count > 1:
            print(one_line(f"{finding.name}:"))
        for warning in [*warnings, *estimate.warnings]:
            print(f"warning: {one_line(warning)}")
        print(
            f"The {estimate.level * 100:g}% interval of the difference is {high - low:.3g} wide, "
            f"with {estimate.n_labelled:,} of {estimate.n:,} prompts labelled."
        )
        sizes.append(math.inf if arguments.budget else _rows_for_a_width(estimate, arguments.width))

    most = arguments.budget or table.cells.size
    question = replace(
        question, budget=most, round_size=most, recheck=False, scores_are_a_sample=True, sample_sizes=sizes
    )
    experiment = Experiment(table, question, estimator.network)
    if not (pending := set(experiment.ask())):
        print("There is nothing to label.")
        return 0
    if of_the_log := sum(request.system == LOG_NAME for request in pending):
        print(f"The log lacks some rewards, so {of_the_log:,} of the rows to label are its own responses.")
    if not arguments.output:
        print("Add --output FILE.csv to write the rows to label.")
        return 0
    ids = {request.id for request in pending}
    drawn = [one for one in experiment.round_requests if one.id in ids or one.drawn_for != LOG_NAME]
    encoding, mode = options.encoding_of(arguments, arguments.output), options.file_mode(arguments)
    with options.writing(arguments.output):
        draws = ((request.cell, request.draw) for request in _mixed(drawn, question.seed))
        count = write_plan(arguments.output, draws, rewards[0], encoding, mode)
    print(one_line(f"Wrote {counted(count, 'row')}, in random order, to {arguments.output}."))
    print(one_line(f"Fill in `{rewards[0]}` from the top down, then add `--labels {arguments.output}` to `estimate`."))
    return 0


def _rows_for_a_width(estimate: "Estimate", width: float) -> float:
    low, high = estimate.difference_interval
    if high - low <= width:
        print(f"That is within {width:g} already, so there is nothing to label.")
        return 0
    if (needed := estimate.labels_needed(width)) is None:
        print(f"A label on every prompt would not narrow it to {width:g}: that takes more prompts too.")
        return math.inf
    print(f"A width of {width:g} takes about {counted(needed - estimate.n_labelled, 'more label')}.")
    return needed - estimate.n_labelled


def _mixed(requests: Sequence["Request"], seed: int) -> list["Request"]:
    """Each system's rows keep their order, so that any beginning is a random sample. The systems take random turns."""
    queues = defaultdict(list)
    for request in reversed(requests):
        queues[request.system].append(request)
    return [queues[request.system].pop() for request in random.Random(seed).sample(requests, len(requests))]


def _check(arguments: argparse.Namespace, rewards: list[str]) -> None:
    if arguments.width is not None and arguments.width <= 0:
        raise InputError("--width must be above 0. Give it in the reward's units, from one end to the other.")
    if len(rewards) > 1:
        raise InputError(f"plan takes one reward, not {show_all(rewards)}. Choose with --reward.")
    if arguments.output:
        options.check_sheet(arguments.output)
        if arguments.output.exists():
            raise InputError(f"{arguments.output} exists, and may hold labels. Name a new file, or delete that one.")
