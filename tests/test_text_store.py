import copy
import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import pytest

from pfn_ope_hf import PFNOPEProcessor
from pfn_ope_hf.cli import main
from pfn_ope_hf.modeling.encoder import Encoder
from pfn_ope_hf.modeling.texts import describe
from pfn_ope_hf.storage import cache as cache_module
from pfn_ope_hf.storage import texts as store_module
from pfn_ope_hf.storage.cache import TextCache
from pfn_ope_hf.storage.texts import TextStore

RELEASE = Path(__file__).parent / "formats" / "0.1.0"
OPEN_FILES = Path("/proc/self/fd")
TEXTS = ["", *(f"The answer is {number}." for number in range(19))]


@pytest.fixture(autouse=True)
def cache(estimator, tmp_path, monkeypatch):
    monkeypatch.setenv("PFN_OPE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(store_module, "CHUNK_TEXTS", 4)
    return TextCache()


@pytest.fixture
def encoder(estimator):
    return Encoder(**estimator.processor.encoder)


@pytest.fixture
def expected(encoder):
    return describe(TEXTS, encoder).tobytes()


def open_store(encoder, cache):
    return TextStore(PFNOPEProcessor(asdict(encoder)), None, cache, progress=False)


def temporary_files():
    """Those that SQLite holds open: it starts their names with its own, backwards."""
    return {name for name in map(os.path.realpath, OPEN_FILES.iterdir()) if "etilqs_" in name}


def execute(path, statement, *rows):
    with closing(sqlite3.connect(path)) as database, database:
        database.executemany(statement, rows) if rows else database.execute(statement)


@pytest.mark.parametrize("on_disk", [True, False])
@pytest.mark.parametrize("memory", [0, 10**6])
def test_a_text_is_embedded_once_however_little_memory_holds(
    encoder, cache, expected, embedded, monkeypatch, on_disk, memory
):
    monkeypatch.setattr(cache_module, "SCRATCH_MEMORY_BYTES", memory)
    store = open_store(encoder, cache if on_disk else None)
    store.describe(TEXTS[5:15])
    assert store.describe(TEXTS * 2).tobytes() == expected * 2
    with ThreadPoolExecutor(2) as threads:
        assert [records.tobytes() for records in threads.map(store.describe, [TEXTS] * 2)] == [expected] * 2
    assert sorted(embedded) == sorted(TEXTS)
    assert cache.path.parent.exists() == on_disk
    assert len(store.describe([])) == 0


@pytest.mark.skipif(not OPEN_FILES.exists(), reason="needs Linux's list of open files")
@pytest.mark.parametrize(("memory", "files"), [(100_000, 1), (10**7, 0)])
def test_records_past_the_bound_of_memory_go_to_a_temporary_file(encoder, monkeypatch, memory, files):
    monkeypatch.setattr(cache_module, "SCRATCH_MEMORY_BYTES", memory)
    before, store = temporary_files(), open_store(encoder, None)
    store.describe([f"word {count}" for count in range(200)])
    assert len(temporary_files() - before) == files


def test_a_store_without_a_cache_can_be_copied(encoder, expected):
    assert copy.deepcopy(open_store(encoder, None)).describe(TEXTS).tobytes() == expected


def test_a_full_temporary_folder_costs_only_speed(encoder, expected):
    store = open_store(encoder, None)
    store.cache._database.execute("PRAGMA max_page_count = 4")
    with pytest.warns(UserWarning, match="disk is full.*TMPDIR"):
        assert store.describe(TEXTS).tobytes() == expected
    assert store.describe(TEXTS).tobytes() == expected


ZEROED_EMBEDDING = "CAST(substr(record, 1, 800) || zeroblob(500) || substr(record, 1301) AS BLOB)"
DAMAGE = [ZEROED_EMBEDDING, "zeroblob(length(record))", "substr(record, 1, 100)", "zeroblob(0)", "'text'", "7"]


@pytest.mark.parametrize("record", [*DAMAGE, "(SELECT record FROM texts WHERE rowid = 1)"])
def test_a_damaged_record_is_embedded_again_and_replaced(encoder, cache, expected, embedded, record):
    open_store(encoder, cache).describe(TEXTS)
    execute(cache.path, f"UPDATE texts SET record = {record} WHERE rowid = 4")
    embedded.clear()
    with pytest.warns(UserWarning, match="damaged records"):
        assert open_store(encoder, cache).describe(TEXTS).tobytes() == expected
    assert open_store(encoder, cache).describe(TEXTS).tobytes() == expected
    assert len(embedded) == 1


def test_a_damaged_schema_costs_only_speed(encoder, cache, expected):
    open_store(encoder, cache).describe(TEXTS)
    cache.path.write_bytes(cache.path.read_bytes().replace(b"CREATE TABLE", b"CREATE \xff\xffBLE"))
    with pytest.warns(UserWarning, match="cache clear"):
        assert open_store(encoder, cache).describe(TEXTS).tobytes() == expected


def test_the_command_shows_and_clears_the_cache_of_release_0_1_too(encoder, cache, capsys):
    open_store(encoder, cache).describe(TEXTS[:3])
    shutil.copy(RELEASE / "cache" / "texts-v1.sqlite", cache.path.parent)
    assert main(["cache"]) == 0
    newer, earlier = capsys.readouterr().out.splitlines()
    assert "v2.sqlite: 3 texts" in newer and "v1.sqlite" in earlier
    assert main(["cache", "clear"]) == 0
    assert not list(cache.path.parent.iterdir())
