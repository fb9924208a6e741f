"""Zip archives: Excel workbooks and Inspect's .eval logs."""

import io
import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...modeling.errors import InputError
from ..records import Record, dig

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile


def read_archive(path: Path, known: frozenset[str]) -> Iterator[Record]:
    with _opened(path) as archive:
        names = list(dict.fromkeys(archive.namelist()))  # Inspect rewrites a member by appending it again
        if "xl/workbook.xml" in names:
            from .excel import read_excel

            yield from read_excel(path, known)
        elif headers := [name for name in ("header.json", "_journal/start.json") if name in names]:
            samples = [_load(archive, n) for n in names if n.startswith("samples/") and n.endswith(".json")]
            yield Record("the log", {"eval": dig(_load(archive, headers[0]), "eval"), "samples": samples})
        else:
            raise InputError("this archive is not an .xlsx workbook or an Inspect log. Unpack it, or save as .xlsx.")


def archive_size(path: Path) -> int:
    """The bytes that the archive says it unpacks to."""
    with _opened(path) as archive:
        return sum(member.file_size for member in archive.infolist())


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (InputError, MemoryError, RecursionError, ImportError):
        raise
    except Exception as error:  # zipfile, the decompressors and openpyxl have no common class for a damaged file
        raise InputError(f"the archive is damaged or cut off ({error}). Save it again.") from None


def _load(archive: zipfile.ZipFile, name: str) -> Any:
    content = io.BytesIO()
    with archive.open(name) as member:
        shutil.copyfileobj(member, content, 4096)  # small reads stop a member at the size that it declares
    return json.loads(content.getvalue())
