"""What a decision and a ranking both take from a project."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..experiment.question import Question
from ..experiment.runs import Runs
from ..readers.columns import plain
from ..readers.log import Log
from ..readers.tables import Options, to_table
from ..storage.runs import read_runs
from ..table.identity import IN_PYTHON
from ..table.table import Table
from .contents import Contents
from .journal import LABELS, RUNS, Journal


def scorer_identity(scorer: str | None) -> str | None:
    """Functions that are passed in Python share one, since only rechecks can tell them apart."""
    return IN_PYTHON if (scorer or "").startswith(IN_PYTHON) else scorer


def with_what_is_kept(contents: Contents, options: Options) -> Options:
    """The ranges and directions that the user last stated."""
    ranges = {name: options.ranges.get(name) or contents.ranges.get(plain(name)) for name in options.rewards}
    return replace(options, ranges=ranges, directions={**contents.directions, **options.directions})


def project_runs(
    journal: Journal, contents: Contents, question: Question, versions: Mapping[str, str], file: str
) -> Runs:
    """New ones go to the `file`."""
    own = journal.runs_file(file) if versions else journal.folder / RUNS / file
    return Runs(
        question, versions.keys(), own, journal.mode, read_runs(one for one in contents.run_files() if one != own)
    )


def labels_file(journal: Journal, name: str) -> Path:
    with journal.writing():
        (journal.folder / LABELS).mkdir(exist_ok=True)
    return journal.folder / LABELS / name


def project_table(contents: Contents, logs: Sequence[Log], options: Options) -> Table:
    return to_table(logs, options, refuses_sentinels=not contents.label_files())  # what the scorer gave is a score
