"""Past a limit, a real process with a cap on its memory refuses the file and names the limit."""

import gzip
import subprocess
import sys
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pfn_ope_hf.readers import limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (768 * 2**20, 768 * 2**20))
from _pfn_ope_launcher import main
sys.exit(main())
"""


def large_file(path):
    with path.open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)


def large_archive(member):
    def build(path):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(member, "{}")
            archive.getinfo(member).file_size = limits.MAX_FILE_BYTES + 1

    return build


def one_text_many_times(path):
    responses = pa.DictionaryArray.from_arrays([0] * 2000, ["x" * 1_000_000])
    pq.write_table(pa.table({"response": responses}), path, store_schema=False, dictionary_pagesize_limit=2**22)


def one_category_many_times(path):
    responses = pa.DictionaryArray.from_arrays([0] * 2000, ["x" * 1_000_000])
    pq.write_table(pa.table({"response": responses}), path, dictionary_pagesize_limit=2**22)


def large_gzip(path):
    mebibyte = gzip.compress(bytes(2**20))
    path.write_bytes(mebibyte * (limits.MAX_FILE_BYTES // 2**20 + 1))


def large_folder(path):
    path.mkdir()
    for name in "ab":
        with (path / name).open("wb") as file:
            file.truncate(limits.MAX_FILE_BYTES // 2 + 1)


def text(make):
    return lambda path: path.write_text(make())


LONG = limits.MAX_FIELD_CHARS + 1
CASES = {
    "file": (large_file, "limit of 1 GiB"),
    "gzip": (large_gzip, "once unpacked"),
    "folder": (large_folder, "the folder is over the limit"),
    "workbook": (large_archive("xl/workbook.xml"), "once unpacked"),
    "inspect log": (large_archive("header.json"), "once unpacked"),
    "parquet text": (one_text_many_times, "once unpacked"),
    "parquet category": (one_category_many_times, "once unpacked"),
    "parquet rows": (
        lambda path: pq.write_table(pa.table({"a": pa.nulls(limits.MAX_ROWS + 1)}), path),
        "1,000,000 rows",
    ),
    "json rows": (text(lambda: "{}\n" * (limits.MAX_ROWS + 1)), "1,000,000 rows"),
    "csv field": (text(lambda: f"prompt,response,reward\nq,{'x' * LONG},1\n"), "line 2 is longer than 5,000,000"),
    "json field": (
        text(lambda: f'{{"prompt": "q", "response": "{"x" * LONG}", "reward": 1}}'),
        "longer than 5,000,000",
    ),
    "columns": (text(lambda: "prompt,response" + ",x" * limits.MAX_COLUMNS), "20,000 columns"),
    "objects": (text(lambda: '{"a": 1, "b": ' * 100 + "1" + "}" * 100), "64 levels"),
    "arrays": (text(lambda: "[" * 1_000_000), "64 levels"),
}


SLOW = ("gzip", "json rows")  # these are read up to the limit


@pytest.mark.parametrize("case", [pytest.param(case, marks=[pytest.mark.slow] * (case in SLOW)) for case in CASES])
def test_a_file_past_a_limit_is_refused(tmp_path, case):
    build, message = CASES[case]
    build(tmp_path / "log")
    done = subprocess.run([sys.executable, "-c", CAPPED, "validate", tmp_path / "log"], capture_output=True, text=True)
    assert done.returncode == 2
    assert message in done.stderr and len(done.stderr.splitlines()) == 1
