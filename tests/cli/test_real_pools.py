"""`decide` on real systems' responses, with their published scores as the scorer."""

from pathlib import Path

import pandas as pd
import pytest

POOLS = Path(__file__).parents[3] / "shared" / "pools" / "train"
SCORER = """
import pandas as pd

pool = pd.read_parquet("pool.parquet")
SCORES = dict(zip(zip(pool["prompt_id"], pool["response"]), pool["reward"]))

def score(prompt, response, row):
    return SCORES[row["prompt_id"], response]
"""


@pytest.mark.skipif(not POOLS.exists(), reason="needs the pools in ../shared")
@pytest.mark.parametrize("name", ["mbpp", "commongen"])
def test_the_best_system_ships_against_the_worst_and_not_the_other_way(run, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    pool = pd.read_parquet(POOLS / f"{name}.parquet")
    pool = pool[["prompt_id", "prompt", "system", "response"]].assign(reward=pool.filter(like="reward_").iloc[:, 0])
    worst, *_, best = pool.groupby("system")["reward"].mean().sort_values().index
    pool[pool["system"].isin([worst, best])].dropna().to_parquet("pool.parquet")
    Path("scorer.py").write_text(SCORER)
    flags = "--ignore-labels", "--scorer", "scorer.py:score", "--budget", 300, "--json"
    for log, code in ((worst, 0), (best, 1)):
        done = run("decide", "pool.parquet", "--logged-system", log, *flags)
        assert (done.code, done.json["decision"]["settled"]) == (code, True)
        assert (done.json["candidates"][0]["difference"] < 0) == code
