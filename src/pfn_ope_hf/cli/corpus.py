"""`pfn-ope corpus`."""

import argparse
from pathlib import Path
from urllib.parse import urlsplit

from ..pools.corpus.recipe import Recipe, choose_recipes
from ..report.wording import one_line
from . import options


def add_parser(subparsers: options.Subparsers) -> None:
    summary = "download the public data that the shipped checkpoints are trained and tested on"
    parser = subparsers.add_parser("corpus", help=summary, description=summary)
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    summary = "download the sources, and convert them to pools, references, score tables and pairwise verdicts"
    build = actions.add_parser("build", help=summary, description=f"{summary}. Run it again to resume.")
    build.add_argument("folder", type=Path, metavar="FOLDER", help="gets a folder for each kind, and the downloads")
    build.add_argument("--mirror", type=_address, metavar="URL", help="has the files at URL/OWNER/REPO/COMMIT/PATH")
    build.set_defaults(run=_build)

    summary = "show each table's source and licence, and download nothing"
    listing = actions.add_parser("list", help=summary, description=summary)
    listing.set_defaults(run=_list)

    for action in (build, listing):
        action.add_argument(
            "table_names", nargs="*", default=[], metavar="NAME", help="default: all. A pool brings its references."
        )
        action.add_argument("--permissive", action="store_true", help="only tables with a permissive licence")


def _address(text: str) -> str:
    try:
        parts = urlsplit(text)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return text
    except ValueError:  # a port that is no number, or a broken IPv6 address
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a URL such as http://localhost:8000")


def _list(arguments: argparse.Namespace) -> None:
    for recipe in choose_recipes(arguments.table_names, arguments.permissive):
        print(_describe(recipe))


def _build(arguments: argparse.Namespace) -> None:
    recipes = choose_recipes(arguments.table_names, arguments.permissive)
    from ..pools.corpus.build import build

    for recipe in recipes:
        print(_describe(recipe), flush=True)
        with options.writing(arguments.folder):
            done = build(recipe, arguments.folder, arguments.mirror)
        print(f"  {one_line(done)}")


def _describe(recipe: Recipe) -> str:
    kind = "permissive" if recipe.permissive else "not permissive"
    reference = f"\n  Reference: {recipe.about['notes']}" if recipe.kind == "references" else ""
    return (
        f"{recipe.name} ({recipe.folder}): {recipe.download_bytes / 1e6:,.1f} MB from {recipe.source}\n"
        f"  Licence ({kind}): {recipe.about['licence']}\n"
        f"  Scored by: {recipe.about['scored_by']}{reference}"
    )
