"""`pfn-ope project`."""

import argparse
import json
import sys
from pathlib import Path

from ..amounts import counted
from ..modeling.errors import InputError
from ..project.adding import add_file
from ..project.changes import promote, retire
from ..project.contents import Contents
from ..project.journal import Journal
from ..project.summary import summarise
from ..readers.formats import FORMATS
from ..readers.log import Layout
from ..report.wording import one_line
from . import options, output


def add_parser(subparsers: options.Subparsers) -> None:
    summary = "keep systems, labels and decisions in a folder, from week to week"
    parser = subparsers.add_parser("project", help=summary, description=f"{summary}; see `decide --project`")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, summary: str, run: object) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=summary, description=summary)
        own.add_argument("folder", type=Path, metavar="FOLDER")
        own.set_defaults(run=run)
        return own

    add = command("add", "add systems, with or without rewards; the first is the baseline", _add).add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="a system's responses; it takes the file's name")
    add("--name", help="the system's name; one that is there already gets more prompts or rewards")
    add("--reward", action="append", default=[], metavar="COLUMN", help="a reward's column; repeat for several")
    add("--format", choices=FORMATS, metavar="NAME", help=f"{', '.join(FORMATS)} (default: by content)")
    add("--one-system", action="store_true", help="read each file as one policy, whatever its column of systems says")
    add("--trust-labels", action="store_true", help="use its rewards even if they look like a reference or a copy")
    add("--void-score", action="append", default=[], type=options.finite, metavar="N", help="marks a failed grader")
    options.add_score_of_option(add)
    add("--join-on", choices=["id", "prompt"], help="default: the id where both files have one, else the prompt")
    options.add_column_options(add, "in each file")
    add = command("promote", "make a system the baseline", _promote).add_argument
    add("name", metavar="NAME")
    add("--force", action="store_true", help="even if it beat another baseline than the present one")
    add = command("retire", "leave prompts out of later decisions", _retire).add_argument
    add("prompts", nargs="+", metavar="PROMPT", help="a prompt's id, or its text")
    output.add_options(
        command("show", "print each system's score, the decisions, and the labels saved", _show).add_argument
    )


def add_files(journal: Journal, files: list[Path], name: str | None, layout: Layout, join_on: str | None) -> list[str]:
    """Returns the systems' names."""
    names = []
    for path in files:
        for own, warnings in add_file(journal, path, name, layout, join_on).items():
            contents = Contents(journal)
            latest, role = contents.additions[own][-1], ", as the baseline" if own == contents.baseline else ""
            scored = ", ".join(f"{reward} on {found['count']:,}" for reward, found in latest["rewards"].items())
            print(
                one_line(f"Added {own}{role}: {latest['responses']:,} responses, with {scored or 'no rewards'}."),
                file=sys.stderr,
            )
            for warning in warnings:
                output.warn(warning)
            names.append(own)
    return names


def _add(arguments: argparse.Namespace) -> None:
    if arguments.name is not None and len(arguments.files) > 1:
        raise InputError("--name names one system. Add one file with it.")
    if absent := [path for path in arguments.files if not path.exists()]:
        raise InputError(f"{absent[0]}: there is no such file. Check the path.")
    layout = Layout(
        format=arguments.format,
        encodings=options.encodings(arguments, arguments.files[0]),
        error_means=arguments.error_means,
        columns=options.named_columns(arguments),
        rewards=tuple(arguments.reward),
        one_system=arguments.one_system,
        void_scores=tuple(arguments.void_score),
        trust_labels=arguments.trust_labels,
        word_scores=options.word_scores(arguments),
    )
    add_files(Journal(arguments.folder, create=True), arguments.files, arguments.name, layout, arguments.join_on)


def _promote(arguments: argparse.Namespace) -> None:
    promote(Journal(arguments.folder, create=False), arguments.name, arguments.force)
    print(one_line(f"{arguments.name} is the baseline."))


def _retire(arguments: argparse.Namespace) -> None:
    retired = retire(Journal(arguments.folder, create=False), arguments.prompts)
    print(f"{counted(retired, 'prompt is', 'prompts are')} retired.")


def _show(arguments: argparse.Namespace) -> None:
    from ..report.project import print_summary, render_summary

    output.check_report(arguments.report, [])
    summary = summarise(Contents(journal := Journal(arguments.folder, create=False)))
    if arguments.report:
        output.write_report(arguments.report, render_summary(summary), journal.mode)
    if arguments.json:
        print(json.dumps(summary.to_dict(), indent=2))
    else:
        print_summary(summary)
