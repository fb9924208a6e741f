"""No command replaces a file that it did not write."""

import json
import shutil
from pathlib import Path

import pytest
from accelerate import Accelerator
from accelerate.state import AcceleratorState

import pfn_ope_hf
from pfn_ope_hf import InputError
from pfn_ope_hf.cli import main
from pfn_ope_hf.train.output import claim, save_checkpoint

EXAMPLE = Path(pfn_ope_hf.__file__).parent / "example"
ESTIMATE = ["estimate", str(EXAMPLE / "logged.jsonl")]
CANDIDATE = str(EXAMPLE / "candidate.jsonl")


def test_a_candidate_that_is_taken_for_the_report_is_kept(tmp_path, capsys):
    first = shutil.copy(CANDIDATE, tmp_path / "a.jsonl")
    assert main([*ESTIMATE, "--report", str(first), CANDIDATE]) == 2
    assert f"{first} exists, and this command did not write it" in capsys.readouterr().err
    assert first.read_bytes() == Path(CANDIDATE).read_bytes()


def test_a_page_of_someone_else_and_a_link_to_nothing_are_kept(tmp_path):
    page, link = tmp_path / "index.html", tmp_path / "link.html"
    page.write_text("<!doctype html><p>We use pfn-ope.</p>")
    link.symlink_to(tmp_path / "unmounted")
    assert [main([*ESTIMATE, CANDIDATE, "--report", str(path)]) for path in (page, link)] == [2, 2]
    assert page.read_text() == "<!doctype html><p>We use pfn-ope.</p>"
    assert link.is_symlink()


def test_an_empty_file_and_an_earlier_report_are_replaced(tmp_path):
    (report := tmp_path / "report").touch()
    for level in ("0.9", "0.77"):
        assert main([*ESTIMATE, CANDIDATE, "--report", str(report), "--level", level]) == 0
    assert "77% interval" in report.read_text("utf-8")


def test_a_benchmark_replaces_only_its_own_results(tmp_path, sums_pool):
    command = ["benchmark", str(sums_pool), "--rows", "8", "--tasks", "2", "--baselines", "--output"]
    (credit := tmp_path / "sums.json").write_text('{"licence": "MIT"}')
    assert main([*command, str(credit)]) == 2
    assert credit.read_text() == '{"licence": "MIT"}'
    assert [main([*command, str(tmp_path / "results.json")]) for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("content", ['{"experiment": "mine"}', "[1]", "not JSON"])
@pytest.mark.parametrize("has_weights", [False, True])
def test_a_run_keeps_a_run_json_of_another_tool(tmp_path, content, has_weights):
    AcceleratorState._reset_state(reset_partial_state=True)
    (tmp_path / "run.json").write_text(content)
    if has_weights:
        (tmp_path / "final.safetensors").touch()
    with pytest.raises(InputError, match=r"run\.json exists.*another folder"):
        claim(tmp_path, {"record_version": 1}, Accelerator())
    assert (tmp_path / "run.json").read_text() == content


def test_saving_again_keeps_what_a_user_put_in_and_beside_the_checkpoint(tmp_path, estimator):
    checkpoint = tmp_path / "checkpoint"
    save_checkpoint(estimator.model, estimator.processor, {"run": 1}, checkpoint)
    mine = [checkpoint / "notes.txt", checkpoint / "more" / "config.json", tmp_path / "checkpoint.previous" / "a"]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    save_checkpoint(estimator.model, estimator.processor, {"run": 2}, checkpoint)
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert json.loads((checkpoint / "training.json").read_text())["run"] == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["checkpoint", "checkpoint.previous"]
