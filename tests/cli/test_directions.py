"""Whether higher or lower is better is stated or certain, and the same in every command."""

from pathlib import Path

import pandas as pd
import pytest

from pfn_ope_hf import InputError, Project

N = 40
SCORER = "--scorer", "scorer.py:score"
COMMANDS = [("decide", *SCORER, "--no-recheck"), ("estimate", "--fail-if-worse")]


@pytest.fixture
def files(tmp_path, monkeypatch, write):
    """Both have every reward. The candidate's quality is higher, and its column `name` is `factor` times the log's."""
    monkeypatch.chdir(tmp_path)
    Path("scorer.py").write_text("def score(prompt, response):\n    return {'quality': int(response[0] == 'n')}")

    def files(name, factor=3, edit=lambda side, i, value: value):
        def rows(side):
            values = (edit(side, i, (0.1 + i / 1000) * (factor if side == "new" else 1)) for i in range(N))
            texts = ({"prompt": f"{i}?", "response": f"{side} {i}", "quality": int(side == "new")} for i in range(N))
            return [row | {name: value} for row, value in zip(texts, values, strict=True)]

        return [write(f"{side}.jsonl", rows(side)) for side in ("old", "new")]

    return files


@pytest.mark.parametrize("name", ["cost", "totalCost", "latencyMs", "error_rate", "wer", "token_count", "Latency P95"])
@pytest.mark.parametrize("command", COMMANDS)
def test_a_name_that_can_only_be_a_cost_is_minimised(run, files, command, name):
    dearer = run(*command, *files(name), "--reward", name, "--json")
    assert (dearer.code, dearer.json["lower_is_better"], dearer.json["candidates"][0]["verdict"]) == (1, True, "worse")
    assert run(*command, *files(name, 0.5), "--reward", name).code == 0


@pytest.mark.parametrize("name", ["accuracy", "pass@1", "rougeL", "judge_rating", "reward_gpt4", "exact_match,none"])
def test_a_name_that_can_only_be_a_gain_is_maximised(run, files, name):
    assert run(*COMMANDS[0], *files(name), "--reward", name).code == 0


@pytest.mark.parametrize(
    "name",
    ["toxicity", "tokens_correct", "ms_marco_mrr", "tokens_per_second", "risk_score", "reward_harm", "Fehler", "y"],
)
def test_any_other_name_is_asked_about_and_a_flag_settles_it(run, files, name):
    chosen = *files(name), "--reward", name
    for command in (*COMMANDS, ("plan", "--budget", 5), ("decide", "--dry-run")):
        assert (done := run(*command, *chosen)).code == 2 and "--maximise" in done.err and "--minimise" in done.err
    assert run("validate", *chosen, "--json").json["logs"][0]["lower_is_better"] == {name: None}
    assert [run(*COMMANDS[0], *chosen, flag, name).code for flag in ("--maximise", "--minimise")] == [0, 1]
    assert run(*COMMANDS[0], *chosen, "--maximise", name, "--minimise", name).code == 2


@pytest.mark.parametrize("refunded", ["old", "new"])
def test_one_refund_does_not_turn_a_cost_round(run, files, refunded):
    both = files("cost", edit=lambda side, i, value: -0.01 if (side, i) == (refunded, 7) else value)
    done = run("decide", *both, *SCORER, "--require", "quality", "--require", "cost=0.02")
    assert done.code == 1 and "worse on cost" in done.out


@pytest.mark.parametrize("negated", [["old"], ["new"], ["old", "new"]])
def test_a_cost_that_may_be_negated_is_asked_about(run, files, negated):
    both = files("cost", edit=lambda side, i, value: -value if side in negated else value)
    done = run("decide", *both, *SCORER, "--require", "quality", "--require", "cost=0.02")
    assert done.code == 2 and "mostly negative" in done.err


def test_a_scorers_own_scores_are_held_to_the_same_rules(estimator):
    data = [f"{i}?" for i in range(N)], ["old"] * N, None, {"new": ["new"] * N}

    def decide(name, sign, **options):
        return estimator.decide(*data, scorer=lambda p, response: {name: sign * (1 + (response == "new"))}, **options)

    negated = decide("cost", -1, require={"cost": "better"})
    assert negated.ship is None and "mostly negative" in negated.fault
    assert decide("cost", -1, require={"cost": "better"}, minimise="cost").ship == "new"
    assert (unnamed := decide("toxicity", 1)).ship is None and "--require" in unnamed.warnings[0]
    assert decide("toxicity", 1, require={"toxicity": "better"}, maximise="toxicity").ship == "new"


def test_every_verdict_shows_the_direction(run, files):
    outputs = "--summary", "out.md", "--report", "out.html", "--junit", "out.xml"
    done = run("decide", *files("cost"), *SCORER, "--require", "quality", "--require", "cost=0", *outputs)
    for text in (" ".join(done.out.split()), Path("out.md").read_text("utf-8"), Path("out.html").read_text("utf-8")):
        assert "For quality, higher is better. For cost, lower is better." in text
    assert "cost must not rise" in Path("out.xml").read_text()
    assert "(lower is better)" in run("estimate", *files("cost"), "--reward", "cost").out


def test_a_project_keeps_a_direction_once_it_is_stated(files, estimator):
    project, options = Project("releases", estimator), {"require": {"toxicity": "better"}, "recheck": False}
    for path in files("toxicity"):
        project.add(path.stem, pd.read_json(path, lines=True))
    with pytest.raises(InputError, match="maximise or minimise"):
        project.decide(["new"], scorer=max, **options)
    for stated, verdict in (({"minimise": "toxicity"}, "worse"), ({}, "worse"), ({"maximise": "toxicity"}, "better")):
        assert project.decide(["new"], scorer=max, **options, **stated).verdicts == {"new": verdict}


@pytest.mark.parametrize("flags", [[], ["--no-recheck"]])
def test_identical_responses_without_their_cost_give_a_message(run, write, files, flags):
    old, _ = files("cost")
    same = write("same.jsonl", pd.read_json(old, lines=True)[["prompt", "response"]].to_dict("records"))
    done = run("decide", old, same, *SCORER, "--require", "quality=0.1", "--require", "cost=0.02", *flags)
    assert done.code == 2 and "cost" in done.err
