"""How `estimate` and `decide` give their result: in the terminal or as JSON, and as a page."""

import argparse
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..modeling.errors import InputError
from ..report.wording import one_line
from ..storage.atomic import atomic_path, refuse_foreign
from . import options

if TYPE_CHECKING:
    from ..report.comparison import Comparison

REPORT_START, REPORT_FOOTER = b"<!doctype html>", b"<footer>pfn-ope "  # as in report/templates/base.html
JUNIT_START = b'<testsuites name="pfn-ope"'  # as in report/ci.py


def add_options(add: Callable[..., object]) -> None:
    add("--json", action="store_true", help="print only JSON")
    add("--report", type=Path, metavar="FILE", help="also write a self-contained HTML page")


def add_ci_options(add: Callable[..., object]) -> None:
    summary = "add the decision in Markdown to this file, such as $GITHUB_STEP_SUMMARY"
    add("--summary", type=Path, metavar="FILE", help=summary)
    add("--junit", type=Path, metavar="FILE", help="also write each requirement as a test, in JUnit XML")


def check_for_ci(arguments: argparse.Namespace) -> None:
    inputs = [path for path in (arguments.logged, *arguments.candidates, *arguments.history) if path and path.exists()]
    for path in filter(None, (arguments.summary, arguments.junit)):
        options.check_output(path)
        if path.exists() and any(map(path.samefile, inputs)):
            raise InputError(f"{path} is an input, so no summary is written to it. Name another file.")
    if arguments.junit:
        refuse_foreign(arguments.junit, lambda content: JUNIT_START in content[:200])


def write_for_ci(comparison: "Comparison", arguments: argparse.Namespace, mode: int) -> None:
    from ..report.ci import render_junit, render_markdown

    if path := arguments.junit:
        with options.writing(path), atomic_path(path, mode) as draft:
            draft.write_bytes(render_junit(comparison))
    if path := arguments.summary:  # other steps of a job write to it too
        with options.writing(path), open(path, "a", encoding="utf-8", opener=partial(os.open, mode=mode)) as file:
            file.write(render_markdown(comparison))


def check(arguments: argparse.Namespace) -> None:
    inputs = [arguments.logged, *arguments.candidates, *arguments.labels, *arguments.history]
    check_report(arguments.report, list(filter(None, inputs)))


def check_report(report: Path | None, inputs: list[Path]) -> None:
    if report:
        options.check_output(report)
        if report.exists() and any(path.exists() and path.samefile(report) for path in inputs):
            raise InputError(f"--report would overwrite the input {report}. Name another file.")
        refuse_foreign(report, _is_report, "--report takes the name of the page to write, as in --report out.html.")


def write_report(report: Path, page: str, mode: int) -> None:
    refuse_foreign(report, _is_report)  # again, since the work may have taken minutes
    with options.writing(report), atomic_path(report, mode) as draft:
        draft.write_text(page, encoding="utf-8")
    print(f"Wrote {one_line(report)}", file=sys.stderr)


def warn(warning: str) -> None:
    print(f"warning: {one_line(warning)}", file=sys.stderr)


def give_result(comparison: "Comparison", arguments: argparse.Namespace, mode: int) -> None:
    from ..report.json_output import render_json
    from ..report.terminal import print_comparison

    if arguments.report:
        from ..report.page import render_page

        write_report(arguments.report, render_page(comparison), mode)
    if arguments.json:
        print(render_json(comparison))
    else:
        print_comparison(comparison)


@contextmanager
def printing_aside() -> Iterator[None]:
    """What a scorer or its subprocess prints goes to stderr, so that stdout holds the result alone."""
    sys.stdout.flush()
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)
        os.close(stdout)


def _is_report(content: bytes) -> bool:
    return content.startswith(REPORT_START) and REPORT_FOOTER in content
