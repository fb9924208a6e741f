"""`pfn-ope estimate`."""

import argparse
import gc
import importlib
import sys
from pathlib import Path

from ..atomic import atomic_path, refuse_foreign
from ..modeling.errors import InputError
from ..readers.study import check_estimable, load_study
from ..report.wording import one_line
from . import options

GATE_FAILED = 1
REPORT_START, REPORT_FOOTER = b"<!doctype html>", b"<footer>pfn-ope "  # as in report/page.html


def add_parser(subparsers: options.Subparsers) -> None:
    summary = "estimate each candidate's mean reward, and say whether it beats the log"
    parser = subparsers.add_parser(
        "estimate", help=summary, description=summary, usage="%(prog)s LOGGED [CANDIDATE ...] [options]"
    )
    parser.add_argument("--json", action="store_true", help="print only JSON")
    parser.add_argument("--report", type=Path, metavar="FILE", help="also write a self-contained HTML page")
    parser.add_argument("--by", metavar="COLUMN", help="also estimate for each value of this column of LOGGED")
    options.add_reward_options(parser)
    add = parser.add_argument_group("the gate").add_argument
    add("--fail-if-worse", action="store_true", help="exit with 1 if a candidate is worse by more than the margin")
    add("--margin", type=options.finite, help="the loss that is tolerated, in the reward's units (default: 0)")
    add("--if-unsure", choices=["pass", "fail"], help="where the interval cannot tell (default: pass)")
    options.add_input_options(parser)
    options.add_model_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)
    reward_range = options.reward_range(arguments)
    study = load_study(options.sources(arguments))
    check_estimable(study, reward_range)

    _import_torch_and_transformers()
    from ..comparison import Settings, compare
    from ..decision import Gate
    from ..report.json_output import render_json
    from ..report.terminal import print_comparison

    gate = Gate(arguments.margin or 0.0, arguments.if_unsure == "fail") if arguments.fail_if_worse else None
    settings = Settings(arguments.level, reward_range, arguments.lower_is_better, gate)
    comparison = compare(options.load_estimator(arguments), study, settings)
    if arguments.report:
        from ..report.page import render_page

        page = render_page(comparison)
        refuse_foreign(arguments.report, _is_report)  # again, since the estimate may have taken minutes
        with options.writing(arguments.report), atomic_path(arguments.report) as draft:
            draft.write_text(page, encoding="utf-8")
        print(f"Wrote {one_line(arguments.report)}", file=sys.stderr)
    if arguments.json:
        print(render_json(comparison))
    else:
        print_comparison(comparison)
    return 0 if comparison.passed else GATE_FAILED


def _import_torch_and_transformers() -> None:
    """Their objects last as long as the process. Searching them for garbage, now and at the exit, takes a second."""
    if "torch" in sys.modules:  # a program has called `main`, and the collector is that program's to set
        return
    gc.disable()
    try:
        importlib.import_module("..estimator", __package__)
    finally:
        gc.freeze()
        gc.enable()


def _check(arguments: argparse.Namespace) -> None:
    if not arguments.fail_if_worse and (arguments.margin is not None or arguments.if_unsure):
        raise InputError("--margin and --if-unsure set up the gate. Pass --fail-if-worse with them.")
    if (arguments.margin or 0) < 0:
        raise InputError("--margin is the size of the loss that is tolerated. Give it without a minus sign.")
    if arguments.report:
        options.check_output(arguments.report)
        inputs = [arguments.logged, *arguments.candidates, *arguments.labels]
        if arguments.report.exists() and any(path.exists() and path.samefile(arguments.report) for path in inputs):
            raise InputError(f"--report would overwrite the input {arguments.report}. Name another file.")
        advice = "--report takes the name of the page to write, as in --report out.html."
        refuse_foreign(arguments.report, _is_report, advice)


def _is_report(content: bytes) -> bool:
    return content.startswith(REPORT_START) and REPORT_FOOTER in content
