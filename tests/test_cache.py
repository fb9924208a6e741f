import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

import pfn_ope_hf
from pfn_ope_hf.storage.atomic import atomic_path
from pfn_ope_hf.storage.cache import TextCache

EXAMPLE = Path(pfn_ope_hf.__file__).parent / "example"
ESTIMATE = ["estimate", str(EXAMPLE / "logged.jsonl"), str(EXAMPLE / "candidate.jsonl"), "--json"]
WRITER = """
import signal, sys, _pfn_ope_launcher
from pfn_ope_hf.storage.cache import TextCache
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
for batch in range(int(sys.argv[2])):
    TextCache().put((f"{sys.argv[1]} {batch} {row}".encode(), bytes(1000)) for row in range(100))
    print(batch, flush=True)
"""
THREE_RUNS = """
import sys
from _pfn_ope_launcher import main
from huggingface_hub import constants
from pfn_ope_hf.modeling import encoder
empty, *arguments = sys.argv[1:]
for downloads, code in (empty, 2), (constants.HF_HUB_CACHE, 0), (empty, 0):
    constants.HF_HUB_CACHE = downloads
    encoder._load.cache_clear()
    assert main(arguments) == code
assert "sentence_transformers" not in sys.modules
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PFN_OPE_CACHE", str(tmp_path / "cache"))
    return TextCache()


@pytest.fixture
def no_network():
    """An environment whose Hub is a port of our own on which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}"}


def writer(name, batches):
    return subprocess.Popen([sys.executable, "-c", WRITER, name, str(batches)], stdout=subprocess.PIPE)


def test_two_processes_share_the_cache(cache):
    processes = [writer(name, 30) for name in "ab"]
    assert [process.communicate() and process.returncode for process in processes] == [0, 0]
    assert cache.count() == 6000


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_writer_leaves_whole_batches(cache, stop):
    process = writer("a", 2000)
    for _ in range(5):
        process.stdout.readline()
    process.send_signal(stop)
    process.communicate()
    assert 500 <= cache.count() < 200_000
    assert cache.count() % 100 == 0
    assert sqlite3.connect(cache.path).execute("PRAGMA integrity_check").fetchone() == ("ok",)


def test_a_full_disk_leaves_the_cache_whole(cache):
    cache.put([(b"earlier", b"record")])
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))\n"
    assert subprocess.run([sys.executable, "-c", limit + WRITER, "a", "1"], capture_output=True).returncode == 1
    assert (cache.count(), cache.get([b"earlier"])) == (1, {b"earlier": b"record"})


def test_an_unusable_cache_costs_only_speed(cache, estimator, example):
    cache.path.parent.mkdir()
    cache.path.write_bytes(b"not a database" * 100)
    with pytest.warns(UserWarning, match="cache clear"):
        result = pfn_ope_hf.Estimator.from_pretrained().estimate(**example)
    assert result == estimator.estimate(**example)


@pytest.mark.slow
def test_without_network_a_first_run_needs_the_encoders_files_and_a_second_does_not(
    cache, estimator, example, no_network, tmp_path
):
    estimator.processor(**example)  # the one download
    command = [sys.executable, "-c", THREE_RUNS, tmp_path / "empty", *ESTIMATE]
    done = subprocess.run(command, env=os.environ | no_network, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Run once with access to huggingface.co") == 1
    assert "Traceback" not in done.stderr
    half = len(done.stdout) // 2
    assert json.loads(done.stdout[:half]) == json.loads(done.stdout[half:])


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    (path := tmp_path / "file").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("file", "earlier")]
