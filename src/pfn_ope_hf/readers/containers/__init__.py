"""A file's bytes as records. The kind of file is told from its content."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ...modeling.errors import InputError
from .. import limits
from ..records import Record
from .compressed import unpacked
from .delimited import read_delimited
from .folder import shard_files
from .json_text import read_json

_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[\]{])')
_PARQUET, _ZIP = b"PAR1", b"PK\x03\x04"
_TAR_MARK, _TAR_MARK_AT = b"\0ustar", 256
_PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_NOT_READ: dict[bytes | tuple[bytes, ...], str] = {
    b"\xd0\xcf\x11\xe0": "is an old or password-protected Excel file. Save it as .xlsx, without a password.",
    _PICKLES: "looks like a pickle, which is never loaded. Save it as Parquet or JSONL.",
    b"ARROW1": "is an Arrow file. Save it as Parquet.",
}


def read_records(path: Path, known: frozenset[str], encoding: str = "utf-8-sig") -> list[Record]:
    """Every record of a file, or of a folder's files. `known` holds the column names that mark a table's header."""
    return [record for shard in read_shards(path, known, encoding) for record in shard]


def read_shards(path: Path, known: frozenset[str], encoding: str) -> list[list[Record]]:
    """The records of each file that has some. The limits hold for all of a folder together."""
    is_folder = path.is_dir()
    whole = "the folder" if is_folder else "the file"
    shards, rows_left, bytes_left = [], limits.MAX_ROWS, limits.MAX_FILE_BYTES
    files = shard_files(path) if is_folder else [path]
    if sum(file.stat().st_size for file in files) > limits.MAX_FILE_BYTES:
        raise InputError(f"{whole} {limits.TOO_LARGE}")
    for file in files:
        prefix = f"{file.name}: " if is_folder else ""
        try:
            if not file.is_file():
                raise InputError("this is a pipe or a device. Save its content to a file first.")
            with unpacked(file) as content:
                if (bytes_left := bytes_left - unpacked_size(content)) < 0:
                    raise InputError(f"{whole}, once unpacked, {limits.TOO_LARGE}")
                records = list(islice(_records(content, known, encoding), rows_left + 1))
        except InputError as error:
            raise InputError(f"{prefix}{error}") from None
        if (rows_left := rows_left - len(records)) < 0:
            raise InputError(f"{whole} {limits.TOO_MANY_ROWS}")
        if records:
            shards.append([Record(prefix + r.place, r.fields) for r in records] if is_folder else records)
    if not shards:
        raise InputError(f"{whole} is empty, or holds a header and no rows. Export it again.")
    return shards


def unpacked_size(path: Path) -> int:
    """The bytes that a file unpacks to, where it is Parquet or an archive, and else its own size."""
    start = _start(path)
    if start.startswith(_PARQUET):
        from .parquet import parquet_size

        return parquet_size(path)
    if start.startswith(_ZIP):
        from .archive import archive_size

        return archive_size(path)
    return path.stat().st_size


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_TAR_MARK_AT + len(_TAR_MARK))


def _records(path: Path, known: frozenset[str], encoding: str) -> Iterator[Record]:
    start = _start(path)
    if start.startswith(_PARQUET):
        from .parquet import read_parquet

        return read_parquet(path)
    if start.startswith(_ZIP):
        from .archive import read_archive

        return read_archive(path, known)
    for magic, problem in _NOT_READ.items():
        if start.startswith(magic):
            raise InputError(f"the file {problem}")
    if start[_TAR_MARK_AT:] == _TAR_MARK:
        raise InputError("the file is a tar archive. Unpack it, and name the folder.")
    text = _text(path, encoding)
    if _JSON_START.match(text) or path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return read_json(text)
    return read_delimited(text, known)


def _text(path: Path, encoding: str) -> str:
    try:
        with path.open(encoding=encoding, newline="") as file:
            text = file.read().removeprefix("\ufeff")
    except UnicodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1 if isinstance(error, UnicodeDecodeError) else 1
        raise InputError(
            f"line {line} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or name its encoding, as in "
            "--encoding-of FILE cp1252. For the first file, --encoding cp1252 or --encoding utf-16 will do."
        ) from None
    # Where all line ends are alike, they are the file's own. Otherwise one inside a quoted text belongs to the text.
    if "\n" not in text:
        return text.replace("\r", "\n")
    return text.replace("\r\n", "\n") if text.count("\r\n") == text.count("\n") else text
