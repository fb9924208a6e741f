"""`pfn-ope estimate`."""

import argparse

from ..modeling.errors import InputError
from ..readers.columns import plain
from ..readers.sources import read_sources
from . import options, output, scorer

GATE_FAILED = 1


def add_parser(subparsers: options.Subparsers) -> None:
    summary = "estimate each candidate's mean reward, and say whether it beats the log"
    parser = subparsers.add_parser(
        "estimate", help=summary, description=summary, usage="%(prog)s LOGGED [CANDIDATE ...] [options]"
    )
    output.add_options(parser.add_argument)
    parser.add_argument("--by", metavar="COLUMN", help="also estimate for each value of this column of LOGGED")
    options.add_reward_options(parser)
    add = parser.add_argument_group("the gate").add_argument
    add("--fail-if-worse", action="store_true", help="exit with 1 unless labels show no loss beyond the margin")
    add("--margin", type=options.finite, help="the loss that is tolerated, in the reward's units (default: 0)")
    add("--if-unsure", choices=["pass", "fail"], help="where labels do not settle it (default: fail)")
    add("--margin-of", nargs=2, action="append", default=[], metavar=("REWARD", "MARGIN"), help="one reward's own")
    options.add_failed_calls_option(add, None)
    options.add_input_options(parser)
    scorer.add_signal_options(parser)
    options.add_model_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)
    logs, warnings = read_sources(options.sources(arguments))
    rewards = list(logs[0].rewards)

    from ..readers.tables import to_table

    counts_failures = (arguments.failed_calls or ("worst" if arguments.fail_if_worse else "ignore")) == "worst"
    more = {"counts_failures": counts_failures, "add_signals": scorer.signal_adder(arguments)}
    table = to_table(logs, options.table_options(arguments, rewards, needs_rewards=True, **more))

    options.import_torch_and_transformers()
    from ..report.comparison import of_estimates
    from ..results.gate import Gate

    own = options.by_reward(arguments.margin_of, "--margin-of")
    margins = {name: own[plain(name)][0] for name in rewards if plain(name) in own}
    gate = Gate(arguments.margin or 0.0, arguments.if_unsure != "pass", margins) if arguments.fail_if_worse else None
    estimator = options.load_estimator(arguments)
    question = estimator.question(level=arguments.level, scope=arguments.scope)
    comparison = of_estimates(logs, warnings, table, question, estimator, gate)
    output.give_result(comparison, arguments, options.file_mode(arguments))
    return 0 if comparison.passed else GATE_FAILED


def _check(arguments: argparse.Namespace) -> None:
    if not arguments.fail_if_worse and (arguments.margin is not None or arguments.if_unsure or arguments.margin_of):
        raise InputError("--margin and --if-unsure set up the gate. Pass --fail-if-worse with them.")
    margins = options.by_reward(arguments.margin_of, "--margin-of").values()
    if min(arguments.margin or 0, 0, *(margin for (margin,) in margins)) < 0:
        raise InputError("--margin is the size of the loss that is tolerated. Give it without a minus sign.")
    output.check(arguments)
