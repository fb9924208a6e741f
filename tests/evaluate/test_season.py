import itertools
import json

import numpy as np
import pandas as pd
import pytest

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
    parts = "weeks", "equal", "no-scores", "gains"
    assert (
        main(["benchmark", str(tmp_path), "--season", *parts, "--seasons", "1", "--output", str(tmp_path / "out.json")])
        == 0
    )
    found = json.loads((tmp_path / "out.json").read_text())
    assert found["counts"]["network/labels"] == 2 and "equal: 8 candidates" in capsys.readouterr().out
    assert 0.1 < found["overall"]["network/labels"][0] < 1.5 and found["overall"]["gain_2/prompts"][0] == 60
