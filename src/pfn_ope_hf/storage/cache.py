"""The disk cache of embedded texts: one SQLite file, so two processes can share it and a kill cannot tear it."""

import os
import sqlite3
import threading
import warnings
import weakref
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

CACHE_VERSION = 2  # the files of earlier versions are not read
PAGE_BYTES = 8192  # a page of SQLite's default size would hold one record, and be nearly half empty
SCRATCH_MEMORY_BYTES = 64 * 2**20
LOCK_TIMEOUT = 60  # seconds
KEYS_A_QUERY = 500

_TABLE = "texts (key BLOB PRIMARY KEY, record BLOB NOT NULL, checksum INTEGER NOT NULL)"


def cache_folder() -> Path:
    return Path(os.environ.get("PFN_OPE_CACHE") or user_cache_path("pfn-ope"))


class TextCache:
    """Maps a hash of an encoder and a text to the text's record. A record whose checksum is wrong counts as absent."""

    def __init__(self, version: int = CACHE_VERSION) -> None:
        self.path = cache_folder() / f"texts-v{version}.sqlite"

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        query, rows = "SELECT key, CAST(record AS BLOB), checksum FROM texts WHERE key IN ({})", []
        with self._open() as database:
            for start in range(0, len(keys), KEYS_A_QUERY):
                batch = keys[start : start + KEYS_A_QUERY]
                rows += database.execute(query.format(",".join("?" * len(batch))), batch).fetchall()
        sound = {key: record for key, record, checksum in rows if record and checksum == _checksum(key, record)}
        if len(sound) < len(rows):
            message = "The text cache holds damaged records. Their texts are embedded again, so the answer is the same."
            warnings.warn(message, stacklevel=1)
        return sound

    def put(self, items: Iterable[tuple[bytes, bytes]]) -> None:
        rows = ((key, record, _checksum(key, record)) for key, record in items)
        with self._open() as database:
            database.executemany("INSERT OR REPLACE INTO texts VALUES (?, ?, ?)", rows)

    def count(self) -> int:
        if not self.size():
            return 0
        with self._open() as database:
            return database.execute("SELECT count(*) FROM texts").fetchone()[0]

    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def clear(self) -> None:
        """Delete the file, which also cures a damaged one."""
        self.path.unlink(missing_ok=True)
        self.path.with_name(f"{self.path.name}-journal").unlink(missing_ok=True)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=LOCK_TIMEOUT)) as database, database:
                _create_table(database)
                yield database
        except UnicodeDecodeError as error:  # SQLite's own error quotes the damaged bytes, and Python cannot decode it
            raise sqlite3.DatabaseError("the file is damaged") from error


class ScratchCache(TextCache):
    """The same in memory. SQLite moves what does not fit to a nameless file, which goes however the process ends."""

    def __init__(self) -> None:
        self._database, self._lock = sqlite3.connect("", check_same_thread=False), threading.Lock()
        weakref.finalize(self, self._database.close)
        _create_table(self._database)
        self._database.execute(f"PRAGMA cache_size = {SCRATCH_MEMORY_BYTES // PAGE_BYTES}")

    def __reduce__(self) -> Any:
        """A connection cannot be copied, so a copy of an estimator starts with an empty cache."""
        return ScratchCache, ()

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._database:
            yield self._database


def _create_table(database: sqlite3.Connection) -> None:
    database.execute(f"PRAGMA page_size = {PAGE_BYTES}")
    database.execute(f"CREATE TABLE IF NOT EXISTS {_TABLE}")


def _checksum(key: bytes, record: bytes) -> int:
    """It covers the key, so that one text's record cannot pass for another's."""
    return zlib.crc32(key + record)
