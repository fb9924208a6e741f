"""The same labels give one verdict, whether `decide`, a sheet of `plan` or the gate reads them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

N = 100
SCORER = "def score(prompt, response):\n    return int(response[-1])"


@pytest.fixture
def files(write, tmp_path, monkeypatch):
    def files(*pass_rates, scored=1.0):
        monkeypatch.chdir(tmp_path)
        Path("scorer.py").write_text(SCORER)
        rng, names = np.random.default_rng(0), []
        for number, rate in enumerate(pass_rates):
            passes = (rng.random(N) < rate).astype(int).tolist()
            rows = [{"prompt": f"Case {i}", "response": f"{number} on {i}: {own}"} for i, own in enumerate(passes)]
            for row, own in zip(rows[: int(scored * N)] if not number else (), passes, strict=False):
                row["reward"] = own
            names.append(write(f"system-{number}.jsonl", rows))
        return names

    return files


@pytest.mark.parametrize("budget", [11, 29, 30, 60])
@pytest.mark.parametrize(
    ("rates", "scored"), [((0.4, 0.95), 1), ((0.5, 0.5), 1), ((0.4, 0.95, 0.2), 1), ((0.3, 0.95), 0.1)]
)
def test_the_gate_passes_what_decide_ships(run, files, budget, rates, scored):
    given = *files(*rates, scored=scored), "--margin", 0.05, "--json"
    flags = "--scorer", "scorer.py:score", "--labels-file", "labels.jsonl", "--no-recheck", "--budget", budget
    decided, gated = (
        run("decide", *given, *flags),
        run("estimate", *given, "--labels", "labels.jsonl", "--fail-if-worse"),
    )
    for one, other in zip(decided.json["candidates"], gated.json["candidates"], strict=True):
        assert one["passed"] == other["passed"]
        if not one["predicted"]:
            assert other["difference_interval"] == pytest.approx(one["difference_interval"], abs=1e-3)
    if rates == (0.4, 0.95):
        assert decided.code == gated.code == (budget < 30)


def test_a_plan_draws_the_rows_that_decide_would(run, files):
    given = files(0.4, 0.95, scored=0.5)
    run("plan", *given, "--budget", 40, "--output", "plan.csv")
    flags = "--scorer", "scorer.py:score", "--labels-file", "labels.jsonl", "--no-recheck", "--spend-all", "--json"
    (decided,) = run("decide", *given, "--budget", 40, *flags).json["candidates"]
    sheet = pd.read_csv("plan.csv")
    assert set(sheet["response"]) == set(pd.read_json("labels.jsonl", lines=True)["response"])
    sheet.assign(reward=sheet["response"].str[-1]).to_csv("plan.csv", index=False)
    (estimated,) = run("estimate", *given, "--labels", "plan.csv", "--json").json["candidates"]
    assert estimated["difference_interval"] == pytest.approx(decided["difference_interval"], abs=1e-4)


def test_the_baseline_has_one_figure_beside_several_candidates(run, files):
    done = run("decide", *files(0.5, 0.6, 0.7, 0.2, scored=0), "--scorer", "scorer.py:score", "--json")
    assert len({check["baseline_mean"] for check in done.json["decision"]["checks"]}) == 1


def test_a_piped_stderr_gets_no_progress_bar(run, files):
    done = run("decide", *files(0.4, 0.95), "--scorer", "scorer.py:score", "--no-cache")
    assert done.code == 0 and "\r" not in done.err and len(done.err.splitlines()) == 1
