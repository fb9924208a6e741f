"""What users stored with a release opens in this one. scripts/make_fixtures.py wrote the folders: never edit them."""

import json
import runpy
import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pytest
import torch
from accelerate.state import AcceleratorState
from safetensors.torch import load_file
from transformers import AutoModel, AutoProcessor

import pfn_ope_hf
from pfn_ope_hf.pools.embed import load_pool_for
from pfn_ope_hf.train.config import RunConfig
from pfn_ope_hf.train.finetune_config import FinetuneConfig

HERE = Path(__file__).parent
RELEASES = sorted(folder.name for folder in HERE.glob("[0-9]*"))
SCRIPT = runpy.run_path(str(HERE.parents[1] / "scripts" / "make_fixtures.py"))
run, pretrain, server = SCRIPT["run"], SCRIPT["pretrain"], SCRIPT["server"]

DECIDE = "decide logged.jsonl candidate.jsonl --history history.jsonl --spend-all --budget 8 --json --checkpoint"
ESTIMATE = "estimate logged.jsonl candidate.jsonl --json --checkpoint"
INTERVALS = "interval", "difference_interval"
BENCHMARK = "benchmark pools --checkpoint pretrained --rows 16 --tasks 10 --baselines logged_mean dm_ridge"

before_0_3 = pytest.mark.parametrize("release", RELEASES[:2], indirect=True)
since_0_2 = pytest.mark.parametrize("release", RELEASES[1:], indirect=True)
since_0_3 = pytest.mark.parametrize("release", RELEASES[2:], indirect=True)
since_0_4 = pytest.mark.parametrize("release", RELEASES[3:], indirect=True)


@pytest.fixture(params=RELEASES)
def release(request, tmp_path, monkeypatch):
    """Works in a copy of a release's folder, with that release's cache."""
    monkeypatch.chdir(shutil.copytree(HERE / request.param, tmp_path / "copy"))
    monkeypatch.setenv("PFN_OPE_CACHE", str(tmp_path / "copy" / "cache"))
    AcceleratorState._reset_state(reset_partial_state=True)
    return request.param


@pytest.fixture
def with_history(release):
    """The release's checkpoint that reads a history."""
    return "grid" if release == "0.2.0" else "pretrained"


def read(path):
    return json.loads(Path(path).read_bytes())


def assert_kept(old, new, ignore=(), place=""):
    """Every key and value of `old` is in `new`. Keys and warnings may be added, and prose may be reworded."""
    if place.endswith(".warnings"):
        assert {text.split(":")[0] for text in old} <= {text.split(":")[0] for text in new}, place
    elif isinstance(old, dict):
        assert old.keys() <= new.keys(), place
        for key in old.keys() - {"advice", *ignore}:
            assert_kept(old[key], new[key], ignore, f"{place}.{key}")
    elif isinstance(old, list):
        assert len(old) == len(new), place
        for before, now in zip(old, new, strict=True):
            assert_kept(before, now, ignore, f"{place}[]")
    else:
        assert new == (pytest.approx(old, rel=1e-4, abs=1e-5) if isinstance(old, float) else old), place


def assert_same_values(old, new):
    """An older checkpoint's values are kept. Its intervals come from today's statistics, and stay close."""
    assert_kept(old, new, ignore=[*INTERVALS, "prob_better"])
    for before, now in zip(old["candidates"], new["candidates"], strict=True):
        assert now["prob_better"] == pytest.approx(before["prob_better"], abs=0.05)
        for name in INTERVALS:
            assert now[name] == pytest.approx(before[name], abs=0.2 * (before[name][1] - before[name][0]))


def test_this_release_has_its_folder():
    assert pfn_ope_hf.__version__ in RELEASES, "run scripts/make_fixtures.py"


@pytest.mark.parametrize("checkpoint", ["pretrained", "finetuned", "published"])
def test_a_checkpoint_gives_the_stored_json_from_the_texts(release, checkpoint):
    assert_same_values(read(f"results/{checkpoint}.json"), json.loads(run(f"{ESTIMATE} {checkpoint} --no-cache")))


@pytest.mark.parametrize("checkpoint", ["pretrained", "finetuned"])
def test_a_checkpoint_gives_the_stored_answer_through_transformers(release, checkpoint):
    logged, candidate = (pd.read_json(f"{name}.jsonl", lines=True) for name in ("logged", "candidate"))
    inputs = AutoProcessor.from_pretrained(checkpoint)(
        prompts=logged["prompt"],
        logged_responses=logged["response"],
        rewards=logged["reward"],
        target_responses=candidate["response"],
        prompt_ids=logged["prompt_id"],
        logged_judge_scores=logged["judge_score"],
        target_judge_scores=candidate["judge_score"],
    )
    output = AutoModel.from_pretrained(checkpoint)(**inputs)
    (stored,) = read(f"results/{checkpoint}.json")["candidates"]
    for name in ("value", "difference"):
        assert_kept(stored[name], output[name].item(), place=name)
    half_a_step = 0.5 / len(output.quantile_levels) if release in RELEASES[2:] else 1e-4  # the model counts quantiles
    assert output.prob_better.item() == pytest.approx(stored["prob_better"], abs=half_a_step)


def test_validate_gives_the_stored_json(release):
    assert_kept(read("results/validate.json"), json.loads(run("validate logged.jsonl candidate.jsonl --json")))


def test_a_stored_text_cache_changes_no_answer(release):
    for _ in ("computed again", "read"):
        assert_same_values(read("results/pretrained.json"), json.loads(run(f"{ESTIMATE} pretrained")))


@pytest.mark.parametrize("sheet", ["labels.csv", "labels.jsonl"])
def test_a_sheet_labels_the_same_rows(release, sheet):
    found = json.loads(run(f"{ESTIMATE} pretrained --labels {sheet} --fail-if-worse --if-unsure pass"))
    stored = read("results/labelled.json")
    assert_kept(stored, found, ignore=["value", "difference", *INTERVALS, "prob_better", "unseen_share"])
    (before,), (now,) = stored["candidates"], found["candidates"]
    assert now["value"] == pytest.approx(before["value"], abs=0.2 * (before["interval"][1] - before["interval"][0]))


def test_a_pool_is_benchmarked_and_stored_caches_change_no_figure(release):
    """The tasks are drawn anew, so the figures are not the stored ones."""
    run(f"{BENCHMARK} --output cached.json")
    shutil.rmtree("cache")
    run(f"{BENCHMARK} --output new.json")
    assert_kept(read("new.json"), read("cached.json"), ignore=["seconds"])
    assert read("new.json")["checkpoint_sha256"] == read("results/benchmark.json")["checkpoint_sha256"]


def test_a_pool_grows_and_loses_nothing(release):
    before = pd.read_parquet("pools/sums.parquet")
    run("pool score pools/sums.parquet --function reward.txt:length")
    after = pd.read_parquet("pools/sums.parquet")
    assert after[before.columns].to_dict() == before.to_dict()
    assert_kept(before.attrs, after.attrs, ignore=["pool_version"])
    summary = run("pool info pools")
    assert all(text in summary for text in ("made-up sums", "CC0-1.0", "a rule", "systems.jsonl"))


def test_generated_shards_are_not_made_again(release):
    with server("New.") as url:
        options = f"--prompts prompts.jsonl --server {url} --model tiny --responses 3 --batch-size 4"
        run(f"pool generate unfinished/generate.parquet {options}")
    assert list(pd.read_parquet("unfinished/generate.parquet")["response"]) == ["Stored."] * 4 + ["New."] * 2


def test_scored_shards_are_not_made_again(release, monkeypatch):
    monkeypatch.setenv("BONUS", "100")
    run("pool score unfinished/score.parquet --function reward.txt:length")
    assert list(pd.read_parquet("unfinished/score.parquet")["reward_length"]) == [7] * 256 + [107] * 4


def test_a_half_embedded_pool_is_embedded_again(release):
    run("pool embed unfinished/embed.parquet")
    rows = pd.read_parquet("unfinished/embed.parquet")
    pool = load_pool_for(
        pfn_ope_hf.Estimator.from_pretrained().processor, Path("unfinished/embed.parquet"), None, None, damage=False
    )
    assert len(pool.responses) == len(rows) and pool.records["embedding"][pool.responses].any(1).all()


@since_0_3
def test_half_done_runs_resume_to_the_stored_checkpoints(release):
    pretrain("pretrain.toml --pools pools --output half-pretrained")
    run("finetune pools --checkpoint pretrained --config finetune.toml --output half-finetuned")
    for name in ("pretrained", "finetuned"):
        (found,) = json.loads(run(f"{ESTIMATE} half-{name}/checkpoint"))["candidates"]
        assert found["value"] == pytest.approx(read(f"results/{name}.json")["candidates"][0]["value"], abs=0.01)


@before_0_3
@pytest.mark.parametrize(
    ("start", "arguments", "state"),
    [
        (pretrain, "new.toml --pools pools", "half-pretrained/final.safetensors"),
        (run, "finetune pools", "half-finetuned/fold-0.safetensors"),
    ],
    ids=["pretrain", "finetune"],
)
def test_a_half_done_run_stops_and_yields_its_weights(release, capsys, start, arguments, state):
    folder = Path(state).parent
    Path("new.toml").write_text(
        f"training.steps = 2\n[encoder]{Path('pretrain.toml').read_text().split('[encoder]')[1]}"
    )
    with pytest.raises((SystemExit, AssertionError)) as stop:
        start(f"{arguments} --output {folder}")
    assert str(folder / "checkpoint") in f"{stop.value} {capsys.readouterr().err}"
    saved = {name.replace("/", "."): item for name, item in load_file(state).items() if name.startswith("network/")}
    torch.testing.assert_close(load_file(folder / "checkpoint/model.safetensors"), saved, atol=0, rtol=0)
    run(f"{ESTIMATE} {folder / 'checkpoint'}")


def test_results_and_records_fill_a_card(release):
    def card(checkpoint, options=""):
        run(f"publish {checkpoint} team/tiny --dry-run {checkpoint}-again {options}")
        return Path(f"{checkpoint}-again/README.md").read_text("utf-8")

    def has_errors(text, results):
        return all(format(mse, ".3g") in text for mse in read(results)["pools"]["sums"]["pfn_ope"]["mse"])

    pretrained = card("pretrained", "--results results/benchmark.json results/comparison.json")
    finetuned = card("finetuned")
    assert has_errors(pretrained, "results/benchmark.json")
    for text in (pretrained, finetuned):
        assert has_errors(text, "results/comparison.json")
        assert "made-up sums" in text and ("needs the package" in text) == (release in RELEASES[:2])
        assert read("results/pretrained.json")["checkpoint_sha256"] in text
    assert any(Path("pretrained-again").glob("*.py")) == (release in RELEASES[2:])
    run(f"{ESTIMATE} pretrained-again")


@before_0_3
def test_a_reproduction_fills_a_card(release):
    run("publish pretrained team/tiny --dry-run again --results results/reproduction.json")
    results = read("results/reproduction.json")
    ratio = results["reward_shift"]["seen"]["ratio"]
    assert "{:.2f}x ({:.2f} to {:.2f})".format(*ratio) in Path("again/README.md").read_text("utf-8")


def test_a_config_keeps_its_settings_or_is_refused(release):
    """One that names a setting of a trainer that is gone cannot train."""
    paths = [path for path in Path("configs").glob("*.toml") if not path.stem.startswith("miniature-plan")]
    assert paths
    for path in paths:
        try:
            config = (FinetuneConfig if path.stem == "finetune" else RunConfig).read(path)
        except pfn_ope_hf.InputError as error:
            assert path.name in str(error) and release in RELEASES[:2]
        else:
            assert_kept(tomllib.loads(path.read_text()), config.model_dump(mode="json"), place=path.stem)


@since_0_2
@pytest.mark.parametrize("flags", ["", "--no-cache"])
def test_a_checkpoint_that_reads_a_history_gives_the_stored_json(release, with_history, flags):
    stored = read("results/grid.json" if release == "0.2.0" else "results/history.json")
    assert_kept(stored, json.loads(run(f"{ESTIMATE} {with_history} --history history.jsonl {flags}")))


@since_0_2
def test_a_checkpoint_that_reads_a_history_is_benchmarked(with_history):
    options = "--rows 16 --tasks 4 --history 2 --baselines logged_mean"
    run(f"benchmark pools --checkpoint {with_history} {options} --output new.json")
    assert read("new.json")["pools"]["sums"]["pfn_ope"]["mse"][0] > 0


@since_0_3
def test_a_finished_decision_is_repeated_and_buys_nothing(release):
    bought = Path("bought.jsonl").read_bytes()
    found = run(f"{DECIDE} pretrained --scorer reward.txt:length --labels-file bought.jsonl --no-recheck", 1)
    intervals = [*INTERVALS, "baseline_interval", "candidate_interval", "prob_better"]  # from today's statistics
    assert_kept(read("results/decided.json"), json.loads(found), ignore=intervals)
    assert Path("bought.jsonl").read_bytes() == bought


@pytest.mark.parametrize("release", ["0.2.0"], indirect=True)
def test_bought_labels_are_not_bought_again(with_history):
    """The stored log's rewards are not this scorer's, so it is not rechecked. Two responses have yet to get a score."""
    bought = Path("bought.jsonl").read_bytes()
    found = json.loads(
        run(f"{DECIDE} {with_history} --scorer reward.txt:length --labels-file bought.jsonl --no-recheck")
    )
    labels = pd.read_json("bought.jsonl", lines=True)
    assert Path("bought.jsonl").read_bytes().startswith(bought) and found["decision"]["labels_used"] == 2
    assert len(labels) == labels["prompt"].nunique() == 10 and found["decision"]["checks"][0]["rows_left"] == 0
    assert found["decision"].keys() >= read("results/decided.json")["decision"].keys()


@since_0_2
def test_bought_labels_give_estimate_the_stored_value(with_history):
    (found,) = json.loads(run(f"{ESTIMATE} {with_history} --history history.jsonl --labels bought.jsonl"))["candidates"]
    (stored,) = read("results/decided.json")["candidates"]
    assert (found["value"], found["n_labelled"]) == (pytest.approx(stored["value"], rel=0.01), stored["n_labelled"])


@since_0_2
def test_a_sheet_of_decide_is_taken_up(with_history):
    sheet = pd.read_csv("round.csv").assign(reward=3)
    sheet.to_csv("round.csv", index=False)
    run(f"{DECIDE} {with_history} --sheet round.csv --labels-file by-people.jsonl", 1, 4)
    assert list(pd.read_json("by-people.jsonl", lines=True)["reward"]) == [3] * len(sheet) != []


@since_0_3
def test_a_project_shows_all_that_it_held(release):
    assert_kept(read("results/project.json"), json.loads(run("project show project --json")))


@since_0_3
def test_a_projects_labels_are_not_bought_again(release):
    run("project promote project logged")
    again = f"{SCRIPT['IN_PROJECT']} candidate.jsonl --scorer reward.txt:length --spend-all"
    found, stored = json.loads(run(again)), read("results/project-decided.json")
    assert found["decision"]["labels_used"] == 0 < stored["decision"]["labels_used"]
    assert_kept(stored["candidates"][0]["value"], found["candidates"][0]["value"])


@since_0_3
def test_a_projects_waiting_sheet_is_taken_up(release):
    sheet = pd.read_csv("project-round.csv")
    sheet.assign(reward=(sheet["response"] == "Twelve.").astype(int)).to_csv("project-round.csv", index=False)
    found = json.loads(run(f"{SCRIPT['IN_PROJECT']} next.jsonl --sheet project-round.csv --spend-all"))
    assert found["decision"]["ship"] == "next" and found["candidates"][0]["value"] == pytest.approx(1)


@since_0_4
@pytest.mark.parametrize("name", SCRIPT["PAID_FOR"])
def test_stored_runs_comparisons_and_a_rankings_labels_are_not_paid_for_again(release, name, monkeypatch):
    monkeypatch.setenv("BONUS", "100")  # so that any call would give another figure
    found, stored = json.loads(run(SCRIPT["PAID_FOR"][name], 0, 1)), read(f"results/{name}.json")
    part = "entries" if name == "ranked" else "checks"
    assert_kept(stored.get("decision", stored)[part], found.get("decision", found)[part])


@since_0_4
def test_a_project_shows_its_runs(release):
    assert_kept(read("results/agents.json"), json.loads(run("project show agents --json")))
