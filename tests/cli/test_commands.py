"""`validate`, `cache`, `demo`, and the process as a whole."""

import json
import os
import subprocess
import sys
from contextlib import redirect_stdout
from statistics import fmean

import pytest

from pfn_ope_hf import __version__
from pfn_ope_hf.cli import main
from pfn_ope_hf.cli.demo import EXAMPLE
from pfn_ope_hf.example.scorer import score

LAUNCH = "import sys; from _pfn_ope_launcher import main; sys.exit(main())"


def process(*arguments, before="", **options):
    return subprocess.run(
        [sys.executable, "-c", before + LAUNCH, *arguments], capture_output=True, text=True, **options
    )


def test_validate_says_what_was_read_matched_and_left_out(run, write, logged_rows, candidate_rows):
    logged_rows[0]["reward"], candidate_rows[1]["response"] = None, None
    files = write("logged.jsonl", logged_rows), write("new.jsonl", candidate_rows[:30])
    result = run("validate", *files, "--json").json
    (log,), (new,) = result["logs"], result["candidates"]
    assert (log["format"], log["rows"], log["rewards"]["reward"]["count"]) == ("flat", 40, 39)
    assert (new["joined_on"], new["matched_prompts"]) == ("id", 29)
    assert new["left_out"] == [{"place": "line 2", "reason": "'response' is null or absent"}]
    assert new["unmatched_logged"] == [f"line {number}" for number in (2, *range(31, 41))]
    text = run("validate", *files).out
    assert "39 of 40 rows" in text and "29 prompts, joined on the id" in text and "null or absent (line 2)" in text


def test_validate_lists_the_systems_of_one_file(run, write, logged_rows):
    path = write("all.jsonl", [row | {"system": system} for system in "ab" for row in logged_rows])
    assert [log["name"] for log in run("validate", path, "--json").json["logs"]] == ["a", "b"]


def test_a_chosen_format_holds_for_the_candidates_in_the_logged_file(run, write):
    def row(system, prompt):
        messages = [{"role": "user", "content": prompt}, {"role": "assistant", "content": system}]
        return {"messages": messages, "output": "the reference", "system": system, "reward": 1}

    path = write("all.jsonl", [row(system, prompt) for system in "ab" for prompt in "qr"])
    (found,) = run("validate", path, "--format", "openai-chat", "--logged-system", "a", "--json").json["candidates"]
    assert (found["name"], found["matched_prompts"], found["first_row"]["response"]) == ("b", 2, "'b'")


def test_column_flags_reach_each_side(run, write):
    logged = write("logged.jsonl", [{"key": i, "ask": f"q{i}", "said": "a", "stars": i} for i in range(3)])
    new = write("new.jsonl", [{"key": i, "out": {"text": "b"}} for i in range(3)])
    flags = ["--id-column", "key", "--prompt-column", "ask", "--response-column", "said", "--reward", "stars"]
    (found,) = run("validate", logged, new, *flags, "--candidate-response-column", "out.text", "--json").json[
        "candidates"
    ]
    assert (found["columns"], found["matched_prompts"]) == ({"id": "key", "response": "out.text"}, 3)


@pytest.mark.parametrize("command", ["--help", "--version", "validate"])
def test_light_commands_load_no_heavy_library(logged, candidate, command):
    heavy = "{'torch', 'transformers', 'scipy', 'pandas', 'pyarrow', 'matplotlib'}"
    report = f"import atexit, sys; atexit.register(lambda: print(sorted({heavy} & sys.modules.keys())));"
    done = process(command, logged, candidate, before=report)
    assert done.returncode == 0 and done.stdout.endswith("\n[]\n")


def test_python_m_is_the_same_command():
    done = subprocess.run([sys.executable, "-m", "pfn_ope_hf", "--version"], capture_output=True, text=True)
    assert done.stdout == f"pfn-ope {__version__}\n"


def test_a_crash_is_not_a_verdict(logged, candidate):
    done = process("estimate", logged, candidate, "--fail-if-worse", before="import sys; sys.modules['numpy'] = None;")
    assert done.returncode == 3 and "no verdict" in done.stderr


def test_a_closed_pipe_is_not_a_failed_gate(logged, candidate):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe, redirect_stdout(pipe):  # closing it flushes it, as Python's exit would
        assert main(["estimate", str(logged), str(candidate)]) == 141


def test_files_may_follow_an_option(run, logged, candidate, write, candidate_rows, tmp_path):
    other = write("other.jsonl", candidate_rows)
    found = run("validate", logged, "--json", candidate, "--join-on", "id", other).json
    assert [entry["name"] for entry in found["candidates"]] == ["candidate", "other"]
    assert run("project", "add", tmp_path / "project", logged, "--join-on", "id", other).err.count("Added") == 2
    for words in (["--json", "validate", logged], ["cache", "show", "more"]):
        assert "unrecognized arguments" in run(*words).err


def test_an_ascii_terminal_gets_escapes(write):
    path = write("log.jsonl", [{"prompt": "日本", "response": "a", "reward": 1}])
    assert "\\u65e5" in process("validate", path, env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout


def test_the_cache_is_filled_shown_and_cleared(run, write, logged_rows, candidate, monkeypatch, tmp_path):
    monkeypatch.setenv("PFN_OPE_CACHE", str(tmp_path / "cache"))
    logged = write("four.jsonl", logged_rows[:4])
    run("estimate", logged, candidate, "--no-cache")
    assert ": 0 texts" in run("cache").out
    run("estimate", logged, candidate)
    assert ": 12 texts" in run("cache", "show").out
    (file,) = (tmp_path / "cache").iterdir()
    file.write_text("damaged " * 100)
    assert "pfn-ope cache clear" in run("cache").err
    assert run("cache", "clear").code == 0 and ": 0 texts" in run("cache").out


def test_the_demo_shows_the_estimate_beside_the_truth(run):
    truth = fmean(json.loads(line)["reward"] for line in (EXAMPLE / "truth.jsonl").read_bytes().splitlines())
    shown = run("demo").out
    files = EXAMPLE / "logged.jsonl", EXAMPLE / "candidate.jsonl", "--history", EXAMPLE / "history.jsonl"
    (entry,) = run("estimate", *files, "--json").json["candidates"]
    assert truth > entry["logged_mean"] and entry["verdict"] == "better" and "Track record" in shown
    assert entry["n_labelled"] == 0 and "scripts/make_example.py" in shown
    for label, value in [
        ("true value  ", truth),
        ("estimate    ", entry["value"]),
        ("logged mean ", entry["logged_mean"]),
    ]:
        assert f"{label} {value:.3f}" in shown
    assert "Ship candidate" in shown.partition("$ pfn-ope decide")[2]


def test_the_bundled_scorer_gave_the_bundled_rewards(example_files, truth):
    for row in example_files["logged"] + example_files["history"]:
        assert score(row["prompt"], row["response"]) == row["reward"]
    assert [score(row["prompt"], row["response"]) for row in example_files["candidate"]] == truth


@pytest.mark.parametrize("flags", [["-m", "pfn_ope_hf"], ["-B", "-mpfn_ope_hf"]])
def test_help_as_a_module_loads_no_heavy_library(flags):
    done = subprocess.run([sys.executable, "-X", "importtime", *flags, "--help"], capture_output=True, text=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "decide" in done.stdout and "pfn_ope_hf.cli" in imported and not imported & {"torch", "numpy"}
