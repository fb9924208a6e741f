"""A folder whose files are the shards of one log."""

import re
from pathlib import Path

from ...modeling.errors import InputError
from .. import limits
from ..records import show

_MARKERS = (".", "_", "~$")  # start the names of hidden files, of Spark's _SUCCESS and of Excel's locks
_NOT_DATA = re.compile(r"readme(\..*)?|license(\..*)?|thumbs\.db|desktop\.ini|dataset_infos?\.json", re.IGNORECASE)
_NUMBERED = re.compile(r"(.*?)(\d{1,9})-of-(\d{1,9})(\D.*)?")


def shard_files(folder: Path) -> list[Path]:
    """The folder's files of data, by name."""
    files = sorted(p for p in folder.iterdir() if not p.name.startswith(_MARKERS) and not _NOT_DATA.fullmatch(p.name))
    if not files:
        raise InputError("this is a folder with no file of data in it. Name a file, or a folder of shards.")
    if len(files) > limits.MAX_SHARDS:
        raise InputError(f"the folder has over {limits.MAX_SHARDS:,} files, which is the limit. Join some of them.")
    for file in files:
        if file.is_dir():
            raise InputError(f"the folder holds another, {show(file.name)}. Name a folder that holds only shards.")
    _check_complete(files)
    return files


def _check_complete(files: list[Path]) -> None:
    """Shards named as `train-00001-of-00004` say how many there are."""
    found: dict[tuple[str, int], set[int]] = {}
    for file in files:
        if name := _NUMBERED.fullmatch(file.name):
            found.setdefault((name[1], int(name[3])), set()).add(int(name[2]))
    for (start, total), numbers in found.items():
        if len(numbers) < total:
            raise InputError(
                f"the folder has {len(numbers):,} of the {total:,} shards named {show(start + '*')}. "
                "Add the rest, or rename these if they are all that you want."
            )
