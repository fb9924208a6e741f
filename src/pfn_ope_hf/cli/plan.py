"""`pfn-ope plan`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ..modeling.errors import InputError
from ..readers.checks import join_warnings, reward_warnings
from ..readers.join import Join
from ..readers.labels import Drawn, write_plan
from ..readers.records import show_all
from ..readers.study import Study
from ..report.wording import one_line
from . import options

if TYPE_CHECKING:
    from ..result.estimate import Estimate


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
    study = options.read_study(arguments)
    _check(arguments, study)

    from ..study.comparison import CandidateRows, estimate_parts
    from ..study.planning import mixed, plan_budget

    (reward,), estimator = study.rewards, options.load_estimator(arguments)
    settings = options.settings(arguments, study.rewards).of(study, reward)
    drawn: list[Drawn] = []
    estimates = estimate_parts(
        estimator, study, [CandidateRows(join, join.pairs) for join in study.joins], reward, settings
    )
    for join, estimate in zip(study.joins, estimates, strict=True):
        if len(study.joins) > 1:
            print(one_line(f"{join.candidate.name}:"))
        for warning in [*study.warnings, *join_warnings(join), *reward_warnings(join, reward), *estimate.warnings]:
            print(f"warning: {one_line(warning)}")
        low, high = estimate.difference_interval
        print(
            f"The {estimate.level * 100:g}% interval of the difference is {high - low:.3g} wide, "
            f"with {estimate.n_labelled:,} of {estimate.n:,} prompts labelled."
        )
        if not arguments.budget:
            drawn = mixed(drawn + _for_width(join, estimate, reward, arguments), arguments.seed)
    if arguments.budget:
        drawn, from_log = plan_budget(estimator, study, settings, arguments.budget, abs(arguments.seed))
        if from_log:
            print(f"The log has few rewards, so {from_log:,} of the rows to label are its own responses.")
        if not drawn:
            print("Every response's reward is known, so there is nothing to label.")

    if drawn and arguments.output:
        is_plain = not arguments.budget and len(study.joins) == 1
        encoding, mode = options.encoding_of(arguments, arguments.output), options.file_mode(arguments)
        with options.writing(arguments.output):
            count = write_plan(arguments.output, drawn, reward, encoding, is_plain, mode)
        print(one_line(f"Wrote {count:,} row(s), in random order, to {arguments.output}."))
        print(one_line(f"Fill in `{reward}` from the top down, then add `--labels {arguments.output}` to `estimate`."))
    elif drawn:
        print("Add --output FILE.csv to write the rows to label.")
    return 0


def _for_width(join: Join, estimate: "Estimate", reward: str, arguments: argparse.Namespace) -> list[Drawn]:
    from ..study.planning import even_sample

    low, high = estimate.difference_interval
    if high - low <= arguments.width:
        print(f"That is within {arguments.width:g} already, so there is nothing to label.")
        return []
    needed = estimate.labels_needed(arguments.width)
    more = len(join.pairs) if needed is None else max(needed - estimate.n_labelled, 1)
    drawn = even_sample(join, estimate, reward, more, arguments.seed)
    if needed is None or not drawn:
        print(f"A label on every prompt would not narrow it to {arguments.width:g}: that takes more prompts too.")
        if any(reward not in pair.logged.rewards for pair in join.pairs):
            print("Some logged responses have no reward: `plan --budget` offers those as well.")
    else:
        print(f"A width of {arguments.width:g} takes about {len(drawn):,} more label(s).")
    return drawn


def _check(arguments: argparse.Namespace, study: Study) -> None:
    if arguments.width is not None and arguments.width <= 0:
        raise InputError("--width must be above 0. Give it in the reward's units, from one end to the other.")
    if len(study.rewards) > 1:
        raise InputError(f"plan takes one reward, not {show_all(study.rewards)}. Choose with --reward.")
    if arguments.output:
        options.check_sheet(arguments.output)
        if arguments.output.exists():
            raise InputError(f"{arguments.output} exists, and may hold labels. Name a new file, or delete that one.")
