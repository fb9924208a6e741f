"""Compressed logs, and folders of shards."""

import bz2
import gzip
import json
import lzma

import pandas as pd
import pyarrow as pa
import pytest

from pfn_ope_hf import InputError
from pfn_ope_hf.cli import main
from pfn_ope_hf.readers import limits
from pfn_ope_hf.readers.log import read_log

ROWS = [{"prompt": f"q{n}", "response": f"a{n}", "reward": n} for n in range(4)]
FRAME = pd.DataFrame(ROWS)
PACKERS = {
    "gz": gzip.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "bz2": bz2.compress,
    "xz": lzma.compress,
}


def content(log):
    return [{"prompt": row.prompt, "response": row.response, **row.rewards} for row in log.rows]


@pytest.mark.parametrize("ending", PACKERS)
def test_a_compressed_file_gives_the_same_rows(write, ending):
    pack, table = PACKERS[ending], FRAME.to_csv().encode()
    for packed in (pack(table), pack(table[:30]) + pack(table[30:]), pack(FRAME.to_parquet())):
        log = read_log(write(f"march.csv.{ending}", packed))
        assert (log.name, content(log)) == ("march", ROWS)
    with pytest.raises(InputError, match="damaged or cut off"):
        read_log(write(f"cut.{ending}", pack(table)[:-9]))


def test_a_folder_is_one_log(write, tmp_path):
    write("run.2/a.jsonl", ROWS[:1])
    write("run.2/b.csv.gz", gzip.compress(FRAME[1:].to_csv(index=False).encode()))
    for name in ("c.jsonl", "_SUCCESS", ".a.crc"):
        write(f"run.2/{name}", "")
    write("run.2/README.md", "# Scores")
    log = read_log(tmp_path / "run.2")
    assert (log.name, content(log), log.rows[1].place) == ("run.2", ROWS, "b.csv.gz: line 2")


def test_each_shard_may_be_a_document(write, tmp_path):
    for name, rows in (("a", ROWS[:2]), ("b", ROWS[2:])):
        write(f"log/{name}.json", {"data": rows})
    log = read_log(tmp_path / "log")
    assert (content(log), log.rows[2].place) == (ROWS, "b.json: item 1")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.jsonl": ROWS, "b.jsonl": json.dumps(ROWS[0])[:-5]}, r"b\.jsonl: the JSON that starts on line 1 is cut"),
        ({"t-00000-of-00003.jsonl": ROWS, "t-00002-of-00003.jsonl": ROWS}, "2 of the 3 shards"),
        ({"a": [{"chosen": "a", "rejected": "b"}], "b": {"eval": {"task": "t"}}}, "is preference, but b: .* inspect"),
    ],
)
def test_a_bad_folder_is_refused(write, tmp_path, files, message):
    for name, data in files.items():
        write(f"log/{name}", data)
    with pytest.raises(InputError, match=message):
        read_log(tmp_path / "log")


def test_the_limit_of_rows_holds_for_all_shards_together(write, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 7)
    write("log/a.jsonl", ROWS), write("log/b.jsonl", ROWS)
    with pytest.raises(InputError, match="the folder has more than"):
        read_log(tmp_path / "log")


def test_a_pool_imports_a_folder_and_joins_traces_on_their_prompts(write, tmp_path):
    write("old/a.jsonl", [row | {"id": f"trace-a{n}"} for n, row in enumerate(ROWS)])
    new = write("new.jsonl", [row | {"id": f"trace-b{n}"} for n, row in enumerate(ROWS)])
    for log in (tmp_path / "old", new, tmp_path / "old"):
        assert main(["pool", "import", str(tmp_path / "pool.parquet"), str(log)]) == 0
    assert pd.read_parquet(tmp_path / "pool.parquet").groupby("prompt_id").size().tolist() == [2] * 4
