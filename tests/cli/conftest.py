import copy
import json
import multiprocessing
import os
from types import SimpleNamespace

import pytest

from pfn_ope_hf import DEFAULT_CHECKPOINT, PFNOPEModel
from pfn_ope_hf.cli import main

ROWS = 40


@pytest.fixture(autouse=True)
def _weights_read_once(estimator, monkeypatch):
    """A command gets a copy of the shipped model. Loading it again would be most of a small command's time."""
    load = PFNOPEModel.from_pretrained

    def from_pretrained(folder, **options):
        is_shipped = str(folder) == str(DEFAULT_CHECKPOINT) and not options
        return copy.deepcopy(estimator.model) if is_shipped else load(folder, **options)

    monkeypatch.setattr(PFNOPEModel, "from_pretrained", from_pretrained)


@pytest.fixture
def run(capsys):
    """Runs `pfn-ope` in this process."""

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err, json=json.loads(out) if out.startswith("{") else None)

    return run


IN_A_PROCESS = """
import os, sys
os.chdir(folder)
os.environ.update(environment)
for stream, path in enumerate(outputs, 1):
    os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), stream)
exec(first)
from pfn_ope_hf.cli import main
sys.exit(main(arguments))
"""


@pytest.fixture
def start(tmp_path_factory):
    """Starts `pfn-ope` in a process of its own, after the code `first`. Returns a function that waits for its end.

    The processes are forked from a server that has imported torch, which would take each of them seconds.
    """
    if "forkserver" not in multiprocessing.get_all_start_methods():
        pytest.skip("needs POSIX processes and signals")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pfn_ope_hf.api", "pfn_ope_hf.cli"])

    def start(*arguments, first="", **variables):
        outputs = [tmp_path_factory.mktemp("process") / name for name in ("out", "err")]
        names = {"folder": os.getcwd(), "environment": {**os.environ, **variables}, "outputs": outputs, "first": first}
        process = context.Process(target=exec, args=(IN_A_PROCESS, names | {"arguments": list(map(str, arguments))}))
        process.start()

        def wait():
            process.join()
            return SimpleNamespace(code=process.exitcode, out=outputs[0].read_text(), err=outputs[1].read_text())

        return wait

    return start


@pytest.fixture
def logged_rows():
    return [
        {"prompt_id": i, "prompt": f"What is {i} plus 7?", "response": f"It is {i + i % 3 + 6}.", "reward": i * 7 % 5}
        for i in range(ROWS)
    ]


@pytest.fixture
def candidate_rows(logged_rows):
    return [
        {"prompt_id": i, "prompt": row["prompt"], "response": f"The sum comes to {i + 7}."}
        for i, row in enumerate(logged_rows)
    ]


@pytest.fixture
def logged(write, logged_rows):
    return write("logged.jsonl", logged_rows)


@pytest.fixture
def candidate(write, candidate_rows):
    return write("candidate.jsonl", candidate_rows)


@pytest.fixture
def labelled(write, logged_rows, candidate_rows):
    """A candidate with every reward known, and `shift` above the log's, so that no checkpoint changes its verdict."""

    def labelled(name, shift):
        rewards = [row["reward"] + shift + (-1) ** i for i, row in enumerate(logged_rows)]
        return write(f"{name}.jsonl", [row | {"reward": r} for row, r in zip(candidate_rows, rewards, strict=True)])

    return labelled
