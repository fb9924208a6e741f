import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from pfn_ope_hf.cli import main
from pfn_ope_hf.evaluate import pool_seasons
from pfn_ope_hf.experiment.predictor import without_a_model
from pfn_ope_hf.experiment.question import Question
from pfn_ope_hf.experiment.season import Season, play


def season_of(skills, n=200):
    rewards = 1.0 * (np.random.default_rng(0).random((len(skills), n)) < np.array(skills)[:, None])
    names = [f"s{place}" for place in range(len(skills))]
    return Season(names, list(map(str, range(n))), [[name] * n for name in names], rewards)


def test_a_week_starts_from_the_last_ship_and_knows_only_the_labels_that_were_bought():
    weeks, tables = zip(*play(season_of([0.2, 0.6, 0.1, 0.95]), Question(), without_a_model), strict=True)
    assert [(week.baseline, week.ships, week.ships_in_full) for week in weeks] == [
        ("s0", True, True),
        ("s1", False, False),
        ("s1", True, True),
    ]
    known = [(~np.isnan(own.rewards["reward"].scores[:, 0])).sum() for own in tables]
    assert known[0] == 200 and 30 <= known[1] < weeks[0].labels and known[1] < known[2]
    assert all(np.isnan(own.rewards["reward"].scores[:, 1]).all() for own in tables)


@pytest.mark.parametrize("repeats", [1, 2])
def test_a_week_of_runs_knows_only_the_runs_that_were_made(repeats):
    scored = season_of([0.2, 0.7, 0.1])
    season = Season.of_scores(scored.names, scored.rewards, repeats)
    (first, second), tables = zip(*play(season, Question(), without_a_model), strict=True)
    assert (first.ships, first.labels, second.baseline, second.ships) == (True, 0, "s1", False)
    of_the_winner = tables[1].rewards["reward"].scores[:, 0]
    is_known = ~np.isnan(of_the_winner)
    assert is_known.sum() == first.runs < 100 and (of_the_winner == season.rewards[1])[is_known].all()
    assert len(set(tables[1].units)) == 200 // repeats
    completed, _ = (week for week, _ in play(season, Question(), without_a_model, completes_winners=True))
    assert completed.runs == 200


@pytest.mark.parametrize("repeats", [1, 2])
def test_the_verdict_in_full_is_that_of_a_paired_t_test_on_the_prompts_means(repeats):
    scored = season_of(np.linspace(0.4, 0.6, 8))
    season = Season.of_scores(scored.names, scored.rewards, repeats)
    means, pairs = season.rewards.reshape(8, -1, repeats).mean(2), list(itertools.combinations(range(8), 2))
    expected = [ttest_rel(means[new], means[old], alternative="greater").pvalue < 0.05 for old, new in pairs]
    assert [season.ships_in_full(*pair, Question()) for pair in pairs] == expected and len(set(expected)) == 2


def test_traded_systems_are_equal_and_a_gain_is_as_large_as_asked():
    rng = np.random.default_rng(0)
    equal = pool_seasons.made_equal(season_of([0.2, 0.8, 0.5], 20_000), 2, 1, rng)
    better = pool_seasons.with_a_gain(equal, 0.05, rng)
    assert np.diff([equal.rewards[:2].mean(1), better.rewards[:2].mean(1)]).ravel() == pytest.approx(
        [0, 0.05], abs=0.012
    )
    assert sorted(zip(*better.responses[:2], strict=True))[0][0] in equal.responses[0] and not pool_seasons.with_a_gain(
        equal, 0.9, rng
    )


def test_the_command_plays_seasons_on_a_pool(tmp_path, capsys, monkeypatch):
    for name, value in {
        "WEEKS": 2,
        "FEWEST_PROMPTS": 50,
        "EQUAL_TRIALS": 1,
        "FEWER_EQUAL_TRIALS": 1,
        "FORECAST_SIMULATIONS": 2,
    }.items():
        monkeypatch.setattr(f"pfn_ope_hf.evaluate.season.{name}", value)
    rng = np.random.default_rng(0)
    rows = [
        (i, f"Double {i}.", f"s{system}", f"{'So ' * system}{2 * i + (not right)}", float(right))
        for i, system in itertools.product(range(60), range(5))
        for right in [rng.random() < 0.15 + 0.2 * system]
    ]
    pd.DataFrame(rows, columns=["prompt_id", "prompt", "system", "response", "reward_right"]).to_parquet(
        tmp_path / "p.parquet"
    )
    parts = "weeks", "equal", "no-scores", "gains", "bill"
    assert (
        main(["benchmark", str(tmp_path), "--season", *parts, "--seasons", "1", "--output", str(tmp_path / "out.json")])
        == 0
    )
    found = json.loads((tmp_path / "out.json").read_text())
    assert found["counts"]["network/labels"] == 2 and "equal: 8 candidates" in capsys.readouterr().out
    assert found["counts"]["bill/runs"] == found["counts"]["bill_no_model/runs_and_labels"] == 2
    assert 0.1 < found["overall"]["network/labels"][0] < 1.5 and found["overall"]["gain_2/prompts"][0] == 60


def test_the_command_plays_seasons_of_runs_on_a_table_of_scores(tmp_path, monkeypatch):
    monkeypatch.setattr("pfn_ope_hf.evaluate.runs.EQUAL_TRIALS", 2)
    rng = np.random.default_rng(0)
    rows = [
        (prompt, f"s{system}", f"2026-0{5 - system}-01", float(rng.random() < 0.9 - 0.2 * system))
        for prompt, system, _ in itertools.product(range(100), range(5), range(2))
    ]
    frame = pd.DataFrame(rows, columns=["prompt_id", "system", "released", "reward_solved"])
    frame.to_parquet(tmp_path / "board.parquet")
    command = ["benchmark", str(tmp_path), "--season", "weeks", "equal", "--seasons", "1"]
    assert main([*command, "--output", str(tmp_path / "out.json")]) == 0
    found = json.loads((tmp_path / "out.json").read_text())
    shares = {name: figures[0] for name, figures in found["overall"].items()}
    assert found["counts"]["rasch/runs"] == found["counts"]["repeats/runs"] == 4
    assert found["counts"]["rasch/winners_shipped"] >= 3  # by their dates, each is better than the last
    assert 0.3 < shares["rasch/runs"] < shares["winners_completed/runs"] <= 1
    assert found["counts"]["equal_runs/repeats"] == 2 and "rasch/labels" not in shares
