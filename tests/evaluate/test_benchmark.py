import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from pfn_ope_hf import DEFAULT_CHECKPOINT
from pfn_ope_hf.baselines import BASELINES, NotRun
from pfn_ope_hf.cli import main
from pfn_ope_hf.evaluate.answers import answer_with
from pfn_ope_hf.evaluate.metrics import bootstrap, resample, task_scores, with_interval
from pfn_ope_hf.evaluate.tasks import Setting, draw_tasks, eligible_systems
from pfn_ope_hf.modeling.encoder import Encoder
from pfn_ope_hf.modeling.table import CANDIDATE, LOG
from pfn_ope_hf.pools.embed import load_pool
from pfn_ope_hf.storage.cache import cache_folder


def run(pool, output, *flags):
    assert main(["benchmark", str(pool), "--tasks", "30", "--rows", "32", "--output", str(output), *flags]) == 0
    return json.loads(output.read_text())


def test_the_command_scores_resumes_and_says_what_did_not_run(sums_pool, sums, estimator, tmp_path, capsys):
    flags = ["--baselines", "logged_mean", "dm_ridge", "history_mean", "label_mean"]
    results = run(sums_pool, tmp_path / "first.json", *flags)
    assert (results["benchmark_version"], results["checkpoint_sha256"]) == (1, estimator.checkpoint_sha256)
    assert set(results["not_run"]) == {"history_mean", "label_mean"}
    assert "not run: history_mean: it needs a history" in capsys.readouterr().out

    figures = results["pools"]["sums"]
    errors = [(task.table.scored_mean(LOG) - task.value) ** 2 for task in draw_tasks(sums, Setting(32), 30, 0)]
    mse, low, high = figures["logged_mean"]["mse"]
    assert low < mse == pytest.approx(np.mean(errors), rel=1e-3)
    assert mse < high
    assert figures["logged_mean"]["mse_ratio"][0] == pytest.approx(mse / figures["pfn_ope"]["mse"][0], rel=1e-2)
    assert figures["pfn_ope"]["gain"] == pytest.approx(figures["logged_mean"]["mse_ratio"], rel=1e-2)

    assert run(sums_pool, tmp_path / "resumed.json", *flags) == results  # times too: nothing was run again
    shutil.rmtree(cache_folder() / "benchmark")
    again, other = (run(sums_pool, tmp_path / "next.json", *flags, "--seed", seed)["pools"]["sums"] for seed in "01")
    assert again["pfn_ope"]["mse"] == figures["pfn_ope"]["mse"] != other["pfn_ope"]["mse"]


@pytest.mark.parametrize(
    "flags",
    [
        ["--baselines", "oracle"],
        ["--labels", "200"],
        ["--systems", "s1", "nobody"],
        ["--scored-each", "1"],
        ["--split", "seen", "--max-prompts", "20"],
    ],
)
def test_the_command_refuses_what_it_cannot_do(sums_pool, flags):
    assert main(["benchmark", str(sums_pool), *flags]) == 2


def test_a_split_is_the_one_that_the_checkpoint_held_out(sums_pool, sums, tmp_path):
    checkpoint = shutil.copytree(DEFAULT_CHECKPOINT, tmp_path / "checkpoint")
    record = json.loads((checkpoint / "training.json").read_text())
    for share in (0.2, 0.5):
        record["config"]["data"]["held_out_share"] = share
        (checkpoint / "training.json").write_text(json.dumps(record))
        flags = ["--checkpoint", str(checkpoint), "--split", "seen", "--baselines", "logged_mean"]
        mse = run(sums_pool, tmp_path / "seen.json", *flags)["overall"]["logged_mean"]["mse"][0]
        tasks = draw_tasks(sums.split("seen", share), Setting(32), 30, 0)
        assert mse == pytest.approx(np.mean([(c.table.scored_mean(LOG) - c.value) ** 2 for c in tasks]), rel=1e-3)


def test_scenarios_have_the_truths_that_they_claim(sums):
    assert all(abs(task.difference) < 1e-12 for task in draw_tasks(sums, Setting(scenario="null"), 5, 0))
    for task in draw_tasks(sums, Setting(scenario="empty", labels=7), 5, 0):
        assert (task.pair, task.value) == ((4, 4), pytest.approx(np.nanmin(sums.rewards[:, 0])))
        assert task.table.scored[:, CANDIDATE].sum() == 7
    for task in draw_tasks(sums, Setting(scenario="off_topic"), 5, 0):
        assert np.mean(task.table.responses[:, LOG] == task.table.responses[:, CANDIDATE]) < 0.05
    for task in draw_tasks(sums, Setting(history=3, scenario="best"), 5, 0):
        assert sums.means[task.systems, 0].argmax() == CANDIDATE and len(task.systems) == 4
    for task in draw_tasks(sums, Setting(20_000), 2, 0):  # the pairs protocol's truth is the limit of many rows
        assert task.value == pytest.approx(task.true_rewards[:, CANDIDATE].mean(), abs=0.03)


def test_screening_scores_only_a_few_responses_and_the_candidates_take_turns(sums):
    tasks = list(draw_tasks(sums, Setting(30, history=3, scored_each=5), 10, 0))
    assert np.bincount([task.pair[1] for task in tasks]).tolist() == [2] * 5
    for task in tasks:
        assert task.table.scored.sum(0).tolist() == [5, 0, 5, 5] and task.table.present.mean() > 0.9
        assert len(set(task.table.prompts)) == 30 and not task.table.population
        assert [task.value - task.difference, task.value] == pytest.approx(task.true_rewards[:, :2].mean(0))


def test_a_constant_system_is_drawn_only_by_name(sums):
    rewards, responses = sums.rewards.copy(), sums.responses.copy()
    first, second = (sums.slots[:, system][sums.slots[:, system] >= 0] for system in (0, 1))
    rewards[first, 0], responses[second] = 0.5, responses[second[0]]
    pool = replace(sums, rewards=rewards, responses=responses)
    assert eligible_systems(pool, Setting()) == [2, 3, 4]
    assert next(draw_tasks(pool, Setting(systems=("s1", "s0")), 1, 0)).pair == (1, 0)


def test_tasks_do_not_depend_on_how_the_pool_was_embedded(sums_pool, sums, estimator):
    other = load_pool(sums_pool, Encoder(**estimator.processor.encoder | {"dimensions": 16}), damage=False)
    for first, second in zip(*(draw_tasks(pool, Setting(history=3), 3, 0) for pool in (sums, other)), strict=True):
        assert (first.value, first.table.responses.tolist()) == (second.value, second.table.responses.tolist())


def test_the_gains_are_ratios_of_means_and_another_checkpoint_meets_the_same_tasks(
    sums_pool, sums, estimator, tmp_path
):
    flags = ["--history", "3", "--scored-each", "10", "--baselines", "--against", str(DEFAULT_CHECKPOINT)]
    figures = run(sums_pool, tmp_path / "out.json", *flags)["overall"]
    answer, squares = answer_with(estimator.model, estimator.processor, doubts=False), []
    for task in draw_tasks(sums, Setting(32, history=3, scored_each=10), 30, 0):
        found, truth = answer(task.table, 0.9), task.true_rewards[:, CANDIDATE]
        errors = np.array([np.nanmean(task.table.rewards), found.value]) - task.value
        squares.append([*errors**2, truth.var(), (found.rewards - truth).var()])
    plain, ours, variance, unexplained = np.mean(squares, 0)
    assert figures["pfn_ope"]["gain"][0] == pytest.approx(plain / ours, rel=1e-3)
    assert figures["pfn_ope"]["row_gain"][0] == pytest.approx(variance / unexplained, rel=1e-3)
    assert figures["other_checkpoint"]["mse_ratio"] == [1, 1, 1]


def test_a_subset_of_a_pool_is_measured(sums_pool, estimator, tmp_path):
    flags = ["--history", "8", "--max-prompts", "20", "--max-systems", "3", "--baselines", "scored_mean"]
    mse = run(sums_pool, tmp_path / "out.json", *flags)["overall"]["scored_mean"]["mse"][0]
    tasks = draw_tasks(
        load_pool(sums_pool, Encoder(**estimator.processor.encoder), 20, 3), Setting(32, history=8), 30, 0
    )
    assert mse == pytest.approx(np.mean([(np.nanmean(c.table.rewards) - c.value) ** 2 for c in tasks]), rel=1e-3)


@pytest.mark.parametrize("labels", [0, 20])
def test_the_benchmark_measures_what_a_user_gets(estimator, example, history, truth, labels):
    columns = example | {"history": history, "target_rewards": truth[:labels] + [None] * (len(truth) - labels)}
    found = answer_with(estimator.model, estimator.processor)(estimator.observe(**columns), 0.9)
    expected = estimator.estimate(**columns)
    for name in ("value", "difference", "interval", "difference_interval", "prob_better"):
        assert getattr(found, name) == pytest.approx(getattr(expected, name), abs=1e-5)


def test_scores_by_hand():
    truths = np.array([1.0, 2.0]), np.array([0.5, -0.5])
    answers = {
        "value": np.array([1.0, 4.0]),
        "difference": np.array([0.2, 0.2]),
        "interval": np.array([[0, 2], [3, 5]]),
    }
    scores = {name: score.mean() for name, score in task_scores(answers, *truths, 0.9).items()}
    assert scores == pytest.approx({"mse": 2, "sign_accuracy": 0.5, "coverage": 0.5, "width": 2, "interval_score": 12})


def test_tasks_that_share_a_system_are_resampled_together():
    rng = np.random.default_rng(0)
    pairs = [tuple(rng.choice(8, 2, replace=False)) for _ in range(1000)]
    score = np.array([float(target == 0) for _, target in pairs])
    _, low, high = with_interval(bootstrap(score, resample(pairs, [0])))
    assert high - low > 5 * 2 * 1.96 * score.std() / np.sqrt(1000)


@pytest.fixture
def pets(estimator):
    """Responses about cats score 1 and those about tax 0. The log has half of each, and the target 90% cats."""
    rng = np.random.default_rng(0)
    cats = rng.random((2, 200)) < [[0.5], [0.9]]
    texts = [[f"{'cats and kittens purr' if cat else 'tax law is dull'} {rng.integers(50)}" for cat in c] for c in cats]
    return estimator.observe([f"Say thing {n}" for n in range(200)], texts[0], cats[0], texts[1]), cats[1]


def labelled_and_judged(table, candidates_rewards):
    """The first 40 are labels, and a noisy judge sees every reward."""
    rewards = np.column_stack([table.rewards[:, LOG], candidates_rewards])
    judge = rewards + np.random.default_rng(0).normal(0, 0.1, rewards.shape)
    rewards[40:, CANDIDATE] = np.nan
    return replace(table, rewards=rewards, signals=judge[..., None])


@pytest.mark.parametrize("name", ["dm_ridge", "dm_kernel", "dm_mlp", "dm_features", "mips"])
def test_a_baseline_finds_a_gap_that_the_embeddings_show(pets, name):
    table, truth = pets
    assert BASELINES[name](table, 0.9).value == pytest.approx(truth.mean(), abs=0.1)
    assert BASELINES["logged_mean"](table, 0.9).value < truth.mean() - 0.3


@pytest.mark.parametrize(("name", "package"), [("label_mean", "scipy"), ("ppi", "ppi_py"), ("cje", "cje")])
def test_a_baseline_uses_labels(pets, name, package):
    pytest.importorskip(package)
    table, _ = pets
    with pytest.raises(NotRun):
        BASELINES[name](table, 0.9)
    answer = BASELINES[name](labelled_and_judged(table, np.tile([1.0, 1, 1, 0], 50)), 0.9)
    assert answer.value == pytest.approx(0.75, abs=0.05)
    assert answer.interval[0] < 0.75 < answer.interval[1]


@pytest.mark.parametrize(("name", "package"), [("ppi", "ppi_py"), ("cje", "cje")])
def test_a_baseline_follows_the_judge_on_the_rows_without_a_label(pets, name, package):
    pytest.importorskip(package)
    table, _ = pets
    target = np.concatenate([np.tile([1.0, 0], 20), np.ones(160)])  # its mean is 0.9, and that of its labels 0.5
    assert BASELINES[name](labelled_and_judged(table, target), 0.9).value > 0.8


@pytest.mark.parametrize("name", ["history_ridge", "history_boosting"])
def test_a_baseline_learns_from_the_history_what_its_mean_cannot(estimator, example, history, truth, name):
    table = estimator.observe(**example, history=history)
    fitted, mean = (BASELINES[way](table, 0.9).value for way in (name, "history_mean"))
    assert mean == pytest.approx(np.mean([example["rewards"], *(rewards for _, rewards in history.values())]))
    assert abs(fitted - np.mean(truth)) < abs(mean - np.mean(truth)) / 2


def test_the_pooled_ridge_learns_from_sparse_rewards_and_reads_no_label(estimator, example, history, truth):
    table, errors = estimator.observe(**example, history=history, target_rewards=truth), []
    for seed in range(5):
        is_kept = np.random.default_rng(seed).random(table.rewards.shape) < 0.25
        sparse = replace(table, rewards=np.where(is_kept, table.rewards, np.nan))
        fitted, mean = (BASELINES[name](sparse, 0.9).value for name in ("history_ridge", "scored_mean"))
        assert fitted == BASELINES["history_ridge"](sparse.without_rewards(CANDIDATE), 0.9).value
        errors.append([fitted - np.mean(truth), mean - np.mean(truth)])
    assert np.less(*np.square(errors).mean(0))


def test_the_pooled_ridge_moves_part_of_the_way_from_one_log(pets):
    table, truth = pets
    assert table.scored_mean(LOG) + 0.05 < BASELINES["history_ridge"](table, 0.9).value < truth.mean()


def test_the_best_baseline_is_the_best_that_ran(sums_pool, tmp_path):
    flags = ["--history", "4", "--missing", "0.5", "--tasks", "6"]
    figures = run(sums_pool, tmp_path / "out.json", *flags)["pools"]["sums"]
    others = [figures[name]["mse"][0] for name in BASELINES if name in figures]
    assert len(others) == 6 and figures["best_baseline"]["mse"][0] == min(others)
