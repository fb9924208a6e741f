import io
import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from pfn_ope_hf import DEFAULT_CHECKPOINT
from pfn_ope_hf.cli import main
from pfn_ope_hf.experiments.reproduction import experiments
from pfn_ope_hf.experiments.reproduction.bench import TASK, Bench
from pfn_ope_hf.experiments.reproduction.claims import CLAIMS, judge_claims
from pfn_ope_hf.experiments.reproduction.config import ReproductionConfig
from pfn_ope_hf.experiments.reproduction.networks import training_prior, variants, withholding_recipe
from pfn_ope_hf.experiments.reproduction.plane import place
from pfn_ope_hf.experiments.reproduction.suites import make_suites
from pfn_ope_hf.pools.embed import load_pool
from pfn_ope_hf.protocol.table import BEST
from pfn_ope_hf.protocol.tasks import Setting
from pfn_ope_hf.storage.cache import cache_folder
from pfn_ope_hf.storage.checkpoints import locate
from pfn_ope_hf.train.batches import Batches

RECIPE = withholding_recipe(locate(DEFAULT_CHECKPOINT))
WITHHELD = {"held_out_rewards": {"words": ["reward_short"]}, "other_scorers": {"words": ["reward_other"]}}
TINY = """
steps = 2
tasks = 6
training_seeds = [0]
baselines = ["dm_ridge"]
held_out_rewards = { words = ["reward_short"] }
other_scorers = { words = ["reward_other"] }
"""


def write_pool(path, systems, prompts):
    rng, rows = np.random.default_rng(systems), []
    for system in range(systems):
        for prompt in range(prompts):
            words = rng.choice(
                ["cat", "dog", "runs", "over", "the", "old", "bridge"], rng.integers(3, 8 + system**2 // 10)
            )
            rewards = rng.normal([len(words) / 3, sum(words == "cat"), -len(words) / 3, system**2 / 50])
            rows.append((f"p{prompt}", f"Tell story {prompt}.", f"s{system}", " ".join(words), *rewards))
    columns = [
        "prompt_id",
        "prompt",
        "system",
        "response",
        "reward_long",
        "reward_cats",
        "reward_short",
        "reward_other",
    ]
    path.parent.mkdir()
    pd.DataFrame(rows, columns=columns).to_parquet(path)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reproduction")
    write_pool(folder / "train" / "words.parquet", systems=12, prompts=100)
    write_pool(folder / "new" / "tales.parquet", systems=3, prompts=20)
    (folder / "tiny.toml").write_text(TINY)
    return folder


@pytest.fixture(scope="module")
def pool(folder, _private_cache):
    return load_pool(folder / "train" / "words.parquet", RECIPE.encoder)


def reproduce(folder, *flags):
    places = {"--new-pools": "new", "--config": "tiny.toml", "--output": "card", "--runs": "runs"}
    return main(
        ["reproduce", str(folder / "train"), *(f"{key}={folder / name}" for key, name in places.items()), *flags]
    )


@pytest.mark.slow
def test_the_command_runs_every_experiment_and_resumes(folder, pool, estimator, monkeypatch, capsys):
    monkeypatch.setattr(experiments, "ROWS", (16, 32))
    monkeypatch.setattr(experiments, "FEWEST_IN_A_BIN", 1)
    monkeypatch.setattr(experiments, "LEVELS", (0.5, 0.9))
    assert reproduce(folder) == 0
    first = (folder / "card" / "results" / "reproduction.json").read_text()
    results = json.loads(first, parse_constant=pytest.fail)
    assert results["checkpoint_sha256"] == estimator.checkpoint_sha256
    assert len({sha for seeds in results["networks"].values() for sha in seeds}) == 10
    assert [claim["claim"] for claim in results["claims"] if "home" not in claim] == ["... by the checkpoint itself"]
    assert CLAIMS[0].words in capsys.readouterr().out
    figures = list((folder / "card" / "figures").iterdir())
    assert len(figures) == 9
    assert all(imread(io.BytesIO(figure.read_bytes())).std() > 0 for figure in figures)

    (source,) = make_suites([pool], [], ReproductionConfig(**WITHHELD), 0.2)["other_scorer"]
    cases = Bench(0, 6, {}).cases(source, Setting(512))
    by_hand = np.mean([(case.observation.rewards.mean() - case.value) ** 2 for case in cases])
    assert results["reward_shift"]["other_scorer"]["mse"]["logged_mean"][0] == pytest.approx(by_hand, rel=1e-3)

    # As a kill would leave it: one network without its checkpoint, and some answers missing.
    shutil.rmtree(folder / "runs" / "paper-0" / "checkpoint")
    lost, *kept = sorted((cache_folder() / "benchmark").iterdir())
    lost.unlink()
    kept += (folder / "runs").glob("*/final.safetensors")
    times = [path.stat().st_mtime_ns for path in kept]
    assert reproduce(folder) == 0
    assert (folder / "card" / "results" / "reproduction.json").read_text() == first
    assert [path.stat().st_mtime_ns for path in kept] == times


def test_nothing_that_is_withheld_reaches_a_training_batch(pool):
    def batches(rewards):
        changed = [replace(pool, rewards=rewards)]
        return [
            tensor
            for run in variants(RECIPE).values()
            for step in range(2)
            for tensor in Batches(
                training_prior(run, changed, ReproductionConfig(**WITHHELD)), run.model, 0, [list(range(8))]
            )[step][0].values()
        ]

    def same(rewards):
        return all(np.array_equal(a, b, equal_nan=True) for a, b in zip(expected, batches(rewards), strict=False))

    expected, (prompts, systems) = batches(pool.rewards), pool.held_out(0.2)
    assert prompts.any()
    assert systems.any()
    noise, hidden = np.random.default_rng(0).normal(size=pool.rewards.shape), np.ones(pool.rewards.shape, bool)
    hidden[pool.slots[~prompts][:, ~systems], :2] = False
    assert same(np.where(hidden, noise, pool.rewards))
    assert not same(np.where(hidden, pool.rewards, noise))


def test_suites_hold_what_their_names_say(pool):
    suites = make_suites([pool], [], ReproductionConfig(**WITHHELD), 0.2)
    trained = pool.split("train")
    rewards = {name: [source.pool.reward_names[0] for source in sources] for name, sources in suites.items()}
    assert rewards == {
        "seen": ["reward_long"],
        "held_out": ["reward_short"],
        "penalised": ["reward_short less length"],
        "other_scorer": ["reward_other"],
        "shift": ["reward_other"],
        "new": [],
    }
    for name, (source,) in list(suites.items())[:-1]:
        assert not set(source.pool.prompt_ids) & set(trained.prompt_ids)
        logged, target = np.isin(source.pool.systems[np.array(source.pairs)], trained.systems).T
        assert logged.all()
        assert (target == (name != "shift")).all()


def test_without_a_config_each_pools_last_reward_is_withheld(pool):
    assert ReproductionConfig().for_pools([pool]).withheld("words") == ["reward_other"]


@pytest.mark.parametrize(
    ("config", "flags", "message"),
    [
        ('other_scorers = { words = ["reward_long"] }', [], "first reward is needed"),
        ('other_scorers = { nowhere = ["reward_other"] }', [], "nowhere"),
        ('baselines = ["oracle"]', [], "No baseline is called"),
        ("", ["--new-pools", "train"], "is trained on"),
        ("", ["--jobs", "0"], "--jobs"),
    ],
)
def test_the_command_refuses_before_it_trains(folder, tmp_path, monkeypatch, capsys, config, flags, message):
    monkeypatch.chdir(folder)
    (tmp_path / "bad.toml").write_text(config)
    assert reproduce(folder, "--config", str(tmp_path / "bad.toml"), "--runs", str(tmp_path / "runs"), *flags) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("runs/*"))


def test_the_best_baseline_is_chosen_pool_by_pool_and_means_over_pools_are_geometric():
    index = pd.MultiIndex.from_tuples([(pool, "a", "b", 0.0) for pool in "xyxy"], names=TASK)
    table = pd.DataFrame({"ours": [1, 4, 1, 4], "one": [2, 32, 2, 32], "two": [9, 8, 9, 8]}, index, dtype=float)
    means = Bench(0, 2, {}).over_pools(table, ["one", "two"])
    assert np.allclose(means[["ours", "one", BEST]], [2, 8, 4])


def test_a_task_keeps_its_resampling_weight_when_pools_are_interleaved():
    tasks = [(pool, *pair, 0.0) for pool in "xy" for pair in ("ab", "bc", "ca")]
    table, order = pd.DataFrame(index=pd.MultiIndex.from_tuples(tasks, names=TASK)), [3, 0, 4, 1, 2, 5]
    bench = Bench(0, 3, {})
    assert np.array_equal(bench.weights(table.iloc[order]), bench.weights(table)[:, order])


@pytest.mark.parametrize(
    ("figure", "verdict"),
    [
        ([4.0, 1.5, 9.0], "held"),
        ([4.0, 0.9, 9.0], "failed: no clear effect"),
        ([2.0, 1.5, 9.0], "failed: smaller"),
        ([0.5, 0.2, 0.9], "failed: reversed"),
    ],
)
def test_a_claim_holds_only_at_the_papers_size(figure, verdict):
    first, *others = judge_claims({"reward_shift": {"seen": {"ratio": figure}}, "pairs": []})
    assert first["home"] == {"figure": figure, "verdict": verdict}
    assert not any("home" in claim or "new" in claim for claim in others)


def test_seeds_that_disagree_show_no_clear_effect():
    def verdict(*seeds):
        priors = {"effects": {"rewards_on_direct": [1.1, 1.05, 1.15]}, "by_seed": {"rewards_on_direct": seeds}}
        (claim,) = (claim for claim in judge_claims({"priors": {"home": priors}}) if "home" in claim)
        return claim["home"]["verdict"]

    assert (verdict([1.09], [1.11]), verdict([0.97], [1.25])) == ("held", "failed: no clear effect")


def test_two_systems_without_prompts_in_common_are_never_paired(pool):
    slots, (first, second) = pool.slots.copy(), np.flatnonzero(~pool.held_out(0.2)[1])[:2].tolist()
    slots[::2, first], slots[1::2, second] = -1, -1
    whole, gappy = (
        make_suites([p], [], ReproductionConfig(), 0.2)["seen"][0] for p in (pool, replace(pool, slots=slots))
    )
    assert set(whole.pairs) - set(gappy.pairs) == {(first, second), (second, first)}


def test_the_plane_places_a_shift_of_topic_far_out_and_a_hidden_gap_high_up(estimator):
    prompts, rewards = [f"Say thing {n}" for n in range(40)], np.arange(40) % 2
    cats, tax = ([f"{topic} {n}" for n in range(40)] for topic in ("cats and kittens purr", "tax law is dull"))
    same, moved = (estimator.observe(prompts, cats, rewards, target) for target in (cats, tax))
    assert place(same, 0.0) == pytest.approx((-3, -6), abs=0.01)
    assert place(same, 0.1)[1] == pytest.approx(-2, abs=0.01)
    assert place(moved, 0.0)[0] > 2
