"""`pfn-ope cache`."""

import argparse
import sqlite3

from ..modeling.errors import InputError
from ..report.wording import one_line
from ..storage.cache import CACHE_VERSION, TextCache
from . import options


def add_parser(subparsers: options.Subparsers) -> None:
    summary = "show or clear the disk cache of embedded texts"
    parser = subparsers.add_parser("cache", help=summary, description=f"{summary}; PFN_OPE_CACHE sets its folder")
    parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    cache, *earlier = map(TextCache, range(CACHE_VERSION, 0, -1))
    try:
        for file in [file for file in (cache, *earlier) if file.path.exists()] or [cache]:
            print(_clear(file) if arguments.action == "clear" else _show(file))
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"the cache in {cache.path.parent} cannot be used ({error}). "
            "Run `pfn-ope cache clear`, or set PFN_OPE_CACHE."
        ) from None
    return 0


def _show(file: TextCache) -> str:
    return f"{one_line(file.path)}: {file.count():,} texts, {file.size() / 1e6:,.1f} MB"


def _clear(file: TextCache) -> str:
    size = file.size()
    file.clear()
    return f"Cleared {one_line(file.path)}, which held {size / 1e6:,.1f} MB."
