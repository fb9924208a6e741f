"""`pfn-ope publish`."""

import argparse
from pathlib import Path

from ..report.wording import one_line
from . import options


def add_parser(subparsers: options.Subparsers) -> None:
    summary = "put a checkpoint on the Hugging Face Hub, with its code and a model card"
    epilog = "The token is that of `hf auth login`, or HF_TOKEN."
    parser = subparsers.add_parser("publish", help=summary, description=summary, epilog=epilog)
    add = parser.add_argument
    add("checkpoint", type=Path, metavar="CHECKPOINT", help="a folder")
    add("repo_id", metavar="REPO_ID", help="OWNER/NAME; it is created if need be")
    add("--results", nargs="+", default=[], type=Path, metavar="FILE", help="JSON from `benchmark`")
    add("--license", default="other", metavar="ID", help="of the weights, as the Hub names it (default: other)")
    add("--private", action="store_true", help="publish only to a private repository")
    add("--dry-run", type=Path, metavar="FOLDER", help="write the files here, and upload nothing")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from ..hub.publish import gather, upload, write_folder

    files = gather(arguments.checkpoint, arguments.repo_id, arguments.results, arguments.license)
    if arguments.dry_run:
        with options.writing(arguments.dry_run):
            write_folder(files, arguments.dry_run)
        print(f"Wrote {len(files)} files to {one_line(arguments.dry_run)}. Nothing was uploaded.")
    else:
        print(f"Published {len(files)} files: {one_line(upload(files, arguments.repo_id, arguments.private))}")
