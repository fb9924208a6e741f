"""The `pfn-ope` command. It only parses and prints, and loads a heavy library when a command needs it.

A command is a module with `add_parser(subparsers)`, which sets `run`: a function from the arguments to the exit code.
"""

import argparse
import io
import os
import sys
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn

from .. import __version__
from ..modeling.errors import InputError
from ..report.wording import visible
from . import benchmark, cache, corpus, decide, demo, estimate, finetune, plan, pool, project, publish, rank, validate

COMMANDS = [decide, rank, project, estimate, validate, plan, demo, cache, benchmark, corpus, pool, finetune, publish]
EXTRAS = {  # by the module that is missing
    **dict.fromkeys(["accelerate", "pydantic", "sentence_transformers"], "train"),
    **dict.fromkeys(["pooch", "requests"], "corpus"),
    **dict.fromkeys(["datasets", "openai"], "generate"),
    **dict.fromkeys(["flask", "waitress"], "raters"),
    "sklearn": "benchmark",
}
BAD_INPUT, CRASH, INTERRUPTED, PIPE_CLOSED = 2, 3, 130, 141


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.set_defaults(parser=self)  # the arguments end up with the innermost command's

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = _parse(sys.argv[1:] if argv is None else argv)
        code = arguments.run(arguments)
        sys.stdout.flush()
        return code or 0
    except InputError as error:
        print(f"pfn-ope: error: {visible(error)}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("pfn-ope: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would complain again at exit
        return PIPE_CLOSED
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and (extra := EXTRAS.get(str(error.name).partition(".")[0])):
            print(f'pfn-ope: error: this needs {error.name}: pip install ".[{extra}]" in a clone.', file=sys.stderr)
            return BAD_INPUT
        print(f"{visible(traceback.format_exc())}pfn-ope: crashed, so there is no verdict.", file=sys.stderr)
        return CRASH


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="pfn-ope",
        description="Reach the verdict of a full LLM evaluation for a part of its runs and scores. Start with `demo`, "
        "and then `decide`.",
        epilog="Exit codes: 0 success, 1 a gate is not passed or `decide` has nothing to ship, 2 bad input, 3 a crash, "
        "4 raters have yet to answer.",
    )
    parser.add_argument("--version", action="version", version=f"pfn-ope {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.add_parser(subparsers)
    arguments, rest = parser.parse_known_args(argv)
    if not rest:
        return arguments
    if any(word.startswith("-") for word in rest):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    # Files may follow options. argparse takes them there only from the parser of the command itself.
    _, *command_words = arguments.parser.prog.split()
    return arguments.parser.parse_intermixed_args(argv[len(command_words) :])
