"""Files that are compressed whole: .gz, .zst, .bz2 and .xz."""

import bz2
import gzip
import lzma
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...modeling.errors import InputError
from .. import limits

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_ENDINGS = (".gz", ".zst", ".zstd", ".bz2", ".xz")
_OPENERS: dict[bytes, Callable[[Path], Any]] = {  # by a pattern for the file's first bytes
    rb"\x1f\x8b": gzip.open,
    rb"\x28\xb5\x2f\xfd": zstd.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_START_BYTES = 10


def unpacked_name(path: Path) -> Path:
    """`log.jsonl` for `log.jsonl.gz`."""
    return path.with_suffix("") if path.suffix.lower() in _ENDINGS else path


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """The file itself or, if it is compressed, a temporary file of its content."""
    if not (opener := _opener(path)):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="pfn-ope-") as folder:
        content = Path(folder) / unpacked_name(path).name
        try:
            with opener(path) as source:
                if source.seek(limits.MAX_FILE_BYTES + 1) > limits.MAX_FILE_BYTES:  # measures, and keeps nothing
                    raise InputError(f"the file, once unpacked, {limits.TOO_LARGE}")
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
            raise InputError(f"the compressed file is damaged or cut off ({error}). Copy it again.") from None
        with opener(path) as source, content.open("wb") as target:
            shutil.copyfileobj(source, target)
        if _opener(content):
            raise InputError("the file is compressed twice. Unpack it once.")
        yield content


def _opener(path: Path) -> Callable[[Path], Any] | None:
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    return next((opener for pattern, opener in _OPENERS.items() if re.match(pattern, start)), None)
