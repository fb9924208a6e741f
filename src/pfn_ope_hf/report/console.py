"""Printing in the terminal. Users' text is always a `Text`, never markup."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from .wording import one_line


@contextmanager
def printing() -> Iterator[Console]:
    console = Console()
    if not console.is_terminal:
        console.width = 250  # a file or a CI log has no width to fold names and numbers for
    with console.capture() as captured:  # on a closed pipe Rich itself would exit with 1, which means a failed gate
        yield console
    print(captured.get(), end="")


def print_line(console: Console, text: str, style: str = "") -> None:
    console.print(Text(one_line(text), style), soft_wrap=True)


def plain_table() -> Table:
    return Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
