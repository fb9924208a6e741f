import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file

from pfn_ope_hf import Estimator, InputError
from pfn_ope_hf.train.batches import Batches
from pfn_ope_hf.train.config import RunConfig
from pfn_ope_hf.train.pretrain import new_model, pretrain

SCRIPT = Path(__file__).parents[2] / "training" / "pretrain.py"
FORMER_RUN = Path(__file__).parents[1] / "formats" / "0.2.0" / "half-pretrained"
KILLED_WHILE_SAVING = """
import os, runpy, signal, sys
name, count = sys.argv.pop(1), int(sys.argv.pop(1))

def kill(event, arguments):
    global count
    if event == "os.rename" and os.path.basename(arguments[1]) == name and (count := count - 1) == 0:
        if os.path.isfile(arguments[0]):
            os.truncate(arguments[0], 100)
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def weights(run):
    return torch.cat([item.flatten() for item in load_file(run / "checkpoint" / "model.safetensors").values()])


def saved_step(state):
    with safe_open(state, "pt") as file:
        return int(file.metadata()["step"])


def test_a_run_gives_a_checkpoint_that_estimates_and_says_how_it_was_made(finished, example):
    result = Estimator.from_pretrained(finished / "checkpoint").estimate(**example)
    assert result.interval[0] < result.value < result.interval[1]
    record = json.loads((finished / "checkpoint" / "training.json").read_text())
    assert record["config"]["training"]["steps"] == 9
    files = list((finished / "checkpoint").iterdir())
    assert {"modeling_pfn_ope.py", "processing_pfn_ope.py", "paper.py"} <= {file.name for file in files}
    assert record["pools"]["two"]["licence"] == "CC0-1.0"
    assert [trial["pool"] for trial in record["validation"]["held_out_groups"]] == ["three"]
    assert (list(record["pools"]), list(record["validation_pools"])) == (["one", "two"], ["three"])


def test_weights_are_as_readable_as_any_other_file(finished):
    assert {path.stat().st_mode for path in finished.rglob("*.safetensors")} == {(finished / "run.json").stat().st_mode}


@pytest.mark.slow
def test_two_ranks_embed_and_train_as_one_process_does(finished, config, pools, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"--multi_gpu --num_processes 2 --num_machines 1 --main_process_ip 127.0.0.1 --main_process_port {port}"
    command = [sys.executable, "-m", "accelerate.commands.launch", *launch.split(), SCRIPT]
    environment = {"ACCELERATE_USE_CPU": "true", "OMP_NUM_THREADS": "1", "PFN_OPE_CACHE": str(tmp_path / "cache")}
    environment["GLOO_SOCKET_IFNAME"] = socket.if_indextoname(1)  # loopback
    arguments = [config(), "--pools", pools, "--output", tmp_path]
    done = subprocess.run(command + arguments, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("The checkpoint is in") == 1
    assert_close(tmp_path, finished)
    ours, theirs = (json.loads((run / "checkpoint" / "training.json").read_text()) for run in (tmp_path, finished))
    for kind, trials in theirs["validation"].items():
        assert [trial["pool"] for trial in ours["validation"][kind]] == [trial["pool"] for trial in trials]


def assert_close(run, other):
    """Sums in another order differ by rounding, which Adam magnifies where a gradient is 0. A step moves 1e-3."""
    gaps = (weights(run) - weights(other)).abs()
    print(f"weights differ by {gaps.max():.1e} at most, and {gaps.mean():.1e} on average")
    assert gaps.quantile(0.99) < 1e-4
    assert gaps.mean() < 1e-5


def test_accumulation_changes_only_the_rounding(finished, config, pools, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_GRADIENT_ACCUMULATION_STEPS", "1000")  # as `accelerate launch` may set it
    pretrain(RunConfig.read(config(training={"accumulation": 2})), pools, tmp_path)
    assert_close(tmp_path, finished)


def test_other_tasks_would_fail_that_comparison(finished, config, pools, tmp_path):
    pretrain(RunConfig.read(config(training={"batch_size": 2})), pools, tmp_path)  # one rank's share alone
    with pytest.raises(AssertionError):
        assert_close(tmp_path, finished)


def test_sampling_workers_change_nothing(finished, config, pools, tmp_path):
    pretrain(RunConfig.read(config(training={"workers": 2})), pools, tmp_path)
    assert torch.equal(weights(tmp_path), weights(finished))


def test_bfloat16_trains_to_nearby_float32_weights(finished, config, pools, tmp_path):
    pretrain(RunConfig.read(config(training={"mixed_precision": "bf16"})), pools, tmp_path)
    assert weights(tmp_path).dtype == torch.float32
    assert 0 < (weights(tmp_path) - weights(finished)).abs().mean() < 3e-3


def test_the_loss_reaches_a_tracker(config, pools, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    pretrain(RunConfig.read(config(training={"trackers": ["tensorboard"], "steps": 20})), pools, tmp_path)
    logged = events.EventAccumulator(str(tmp_path / "pfn-ope")).Reload().Scalars("final/loss")
    assert [event.step for event in logged] == [20]


@pytest.mark.slow
def test_a_run_killed_while_saving_resumes_to_the_same_weights(finished, config, pools, tmp_path):
    arguments = [SCRIPT, config(), "--pools", pools, "--output", tmp_path]
    for name, count, step in [("final.safetensors", "3", 4), ("checkpoint", "1", 9)]:
        done = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, name, count, *arguments], capture_output=True)
        assert done.returncode == -signal.SIGKILL, done.stderr
        assert saved_step(tmp_path / "final.safetensors") == step
        assert not (tmp_path / "checkpoint").exists()
    pretrain(RunConfig.read(config()), pools, tmp_path)
    for name in ("model.safetensors", "config.json", "training.json"):
        assert (tmp_path / "checkpoint" / name).read_bytes() == (finished / "checkpoint" / name).read_bytes()
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"training": {"steps": 21}}, "config.training.steps"),
        ({"encoder": {"max_tokens": 64}}, "config.encoder.max_tokens"),
        ({"prior": {"tilt": 0.9}}, "config.prior.tilt"),
    ],
)
def test_a_changed_config_is_refused_on_resume(finished, config, pools, change, named):
    before = {path: path.read_bytes() for path in finished.rglob("*.*")}
    with pytest.raises(InputError, match=f"differs in {named}\\. "):
        pretrain(RunConfig.read(config(**change)), pools, finished)
    assert {path: path.read_bytes() for path in finished.rglob("*.*")} == before


def test_a_run_resumes_with_the_settings_of_another_machine(finished, config, pools, tmp_path):
    shutil.copytree(finished, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoint"))
    elsewhere = config(training={"accumulation": 2, "workers": 1, "save_every": 5})
    pretrain(RunConfig.read(elsewhere), pools, tmp_path / "run")
    assert torch.equal(weights(tmp_path / "run"), weights(finished))


def test_a_changed_pool_is_refused_on_resume(finished, config, pools, write_pool, tmp_path):
    shutil.copytree(pools, tmp_path / "pools")
    write_pool(tmp_path / "pools" / "two.parquet", seed=5)
    with pytest.raises(InputError, match=r"pools\.two\.fingerprint"):
        pretrain(RunConfig.read(config()), tmp_path / "pools", finished)


def test_a_run_that_saved_nothing_can_be_corrected(config, pools, tmp_path):
    with pytest.raises(InputError, match="could not be downloaded"):
        pretrain(RunConfig.read(config(encoder={"name": str(tmp_path / "a" / "missing")})), pools, tmp_path)
    assert pretrain(RunConfig.read(config(training={"steps": 2})), pools, tmp_path).is_dir()


def test_a_damaged_state_is_named(finished, config, pools, tmp_path):
    shutil.copytree(finished, tmp_path / "run")
    os.truncate(tmp_path / "run" / "final.safetensors", 100)
    with pytest.raises(InputError, match=r"final\.safetensors is damaged"):
        pretrain(RunConfig.read(config()), pools, tmp_path / "run")


@pytest.fixture
def spoil(monkeypatch):
    def spoil(steps):
        """The tasks of these steps have truths that are not numbers."""
        draw = Batches.__getitem__

        def spoiled(self, step):
            return [one | {"true_values": one["true_values"] / (step not in steps)} for one in draw(self, step)]

        monkeypatch.setattr(Batches, "__getitem__", spoiled)

    return spoil


def test_a_few_steps_that_are_not_finite_are_skipped(config, pools, tmp_path, spoil, capsys):
    spoil({1, 3, 4, 5})
    pretrain(RunConfig.read(config()), pools, tmp_path)
    assert capsys.readouterr().err.count("is skipped") == 4
    assert weights(tmp_path).isfinite().all()


def test_more_in_a_row_stop_the_run_and_keep_the_last_good_state(config, pools, tmp_path, spoil):
    spoil({3, 4, 5, 6})
    for _ in range(2):  # the second resumes
        with pytest.raises(FloatingPointError, match=r"at step 3 of final\. The last good state"):
            pretrain(RunConfig.read(config()), pools, tmp_path)
        assert saved_step(tmp_path / "final.safetensors") == 2
    assert not (tmp_path / "checkpoint").exists()


def test_a_learning_rate_that_is_far_too_high_is_named(config, pools, tmp_path):
    run = RunConfig.read(config(training={"learning_rate": 30.0, "steps": 1000, "save_every": 1}))
    with pytest.raises(FloatingPointError, match=r"lower training\.learning_rate"):
        pretrain(run, pools, tmp_path)
    assert all(tensor.isfinite().all() for tensor in load_file(tmp_path / "final.safetensors").values())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"training": {"accumulation": 3}}, "multiple of 3"),
        ({"training": {"trackers": ["tensorbored"]}}, "installed ones"),
        ({"data": {"include": ["four"]}}, "data.include names .*four"),
        ({"data": {"without_prompts": {"four": "p1"}}}, "data.without_prompts names .*four"),
        ({"data": {"include": ["one", "three"]}}, "whose groups are trained on"),
        ({"prior": {"group_weights": {"four": 2}}}, "names the groups"),
        ({"validation": {"pools": ["four"]}}, "validation.pools names .*four"),
        ({"validation": {"pools": ["one", "two", "three"]}}, "nothing to train on"),
    ],
)
def test_a_run_that_cannot_work_is_refused_before_anything_is_written(config, pools, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        pretrain(RunConfig.read(config(**change)), pools, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_run_of_an_earlier_release_yields_its_weights_and_does_not_go_on(config, pools, tmp_path):
    shutil.copytree(FORMER_RUN, tmp_path / "run")
    state = (tmp_path / "run" / "final.safetensors").read_bytes()
    with pytest.raises(InputError, match=r"an earlier release, which cannot go on\. Its weights are in"):
        pretrain(RunConfig.read(config()), pools, tmp_path / "run")
    assert (tmp_path / "run" / "checkpoint" / "model.safetensors").exists()
    assert (tmp_path / "run" / "final.safetensors").read_bytes() == state


def test_every_weight_is_trained(finished, config):
    start, end = new_model(RunConfig.read(config())).state_dict(), load_file(finished / "final.safetensors")
    assert [name for name, weight in start.items() if torch.equal(weight, end[f"network/{name}"])] == []


def test_a_run_goes_on_from_a_checkpoint_with_further_inputs(finished, config, pools, tmp_path):
    start = finished / "checkpoint"
    run = RunConfig.read(config())
    further = run.changed(model={"extra_inputs": ["references"]}, training={"steps": 1, "learning_rate": 1e-9})
    checkpoint = pretrain(further, pools, tmp_path / "further", start=start)
    before, after = (load_file(folder / "model.safetensors") for folder in (start, checkpoint))
    assert before.keys() < after.keys() and all(torch.allclose(before[name], after[name], atol=1e-6) for name in before)
    assert json.loads((checkpoint / "training.json").read_bytes())["started_from"]["pools"]
    with pytest.raises(InputError, match="another network"):
        pretrain(run.changed(model={"hidden_size": 2 * run.model.hidden_size}), pools, tmp_path / "other", start=start)
