"""Systems that are run on demand, through the Python API."""

import asyncio
import json
import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from enum import Enum
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pfn_ope_hf import InputError, Project
from pfn_ope_hf.systems.version import version_of

N = 300
PROMPTS = [f"Task {i}" for i in range(N)]
EASE = np.random.default_rng(0).normal(0, 1.5, N)


def passes(skill, seed):
    return (np.random.default_rng(seed).logistic(size=N) < EASE + skill).astype(float)


OLD, BETTER, WORSE = passes(0, 1), passes(1.5, 2), passes(-1.5, 3)


def number(prompt):
    return int(prompt.split()[-1])


def score(prompt, response):
    return float(response.split()[-1])


class Agent:
    def __init__(self, rewards, gives=("reward",), cost=None, fails=lambda calls, prompt: None):
        self.rewards, self.gives, self.cost, self.fails, self.calls = rewards, gives, cost, fails, []
        self.version = str(rewards.sum())

    def __call__(self, prompt):
        self.calls.append(prompt)
        if error := self.fails(self.calls, prompt):
            raise error
        reward = self.rewards[number(prompt)]
        found = {name: {"reward": reward, "response": f"{self.version} gets {reward}"}[name] for name in self.gives}
        return found | ({} if self.cost is None else {"cost": self.cost(prompt)})


@pytest.fixture
def decide(estimator):
    return lambda agent, **options: estimator.decide(PROMPTS, None, OLD, {"new": agent}, **options)


@pytest.mark.parametrize(("rewards", "ship"), [(BETTER, "new"), (WORSE, None)])
def test_a_system_is_run_only_on_the_drawn_prompts_and_no_text_is_embedded(decide, embedded, rewards, ship):
    decision = decide(agent := Agent(rewards, cost=lambda prompt: 0.5))
    assert decision.ship == ship and decision.settled and not embedded and not decision.warnings
    assert len(agent.calls) == len(set(agent.calls)) == decision.runs_used < N / 2
    assert (decision.runs_in_full, decision.labels_used, decision.labels_in_full) == (N, 0, 0)
    assert (decision.cost, decision.cost_in_full) == (decision.runs_used / 2, N / 2)
    assert "\ue000" not in json.dumps([decision.to_dict(), decision.changes], ensure_ascii=False, allow_nan=False)


def test_with_every_prompt_run_the_figures_are_exact(decide):
    (check,) = decide(Agent(BETTER), stop_early=False).checks
    assert (check.baseline_mean, check.candidate_mean) == pytest.approx((OLD.mean(), BETTER.mean()))


def test_both_systems_are_run_and_scored_from_nothing(estimator):
    scored, old, new = [], Agent(OLD, ["response"]), Agent(BETTER, ["response"])
    decision = estimator.decide(PROMPTS, old, None, {"new": new}, scorer=lambda p, r: scored.append(r) or score(p, r))
    assert decision.ship == "new" and old.calls == new.calls and decision.cost is None
    assert decision.labels_used == len(scored) == decision.runs_used == 2 * len(new.calls) < N


def test_a_response_that_is_the_baselines_takes_its_score(estimator):
    def agent(prompt, row):
        return row["old"] if number(prompt) % 2 else "now 1"

    old = [f"then {reward}" for reward in OLD]
    decision = estimator.decide(PROMPTS, old, OLD, {"new": agent}, scorer=score, fields={"old": old}, recheck=False)
    assert decision.ship == "new" and {label.response for label in decision.labels} == {"now 1"}
    assert decision.labels_used == len(decision.labels) < decision.runs_used


def test_ids_are_enough_and_a_history_may_have_scores_alone(estimator):
    history = {str(seed): (None, passes(seed / 4, 10 + seed)) for seed in range(6)}
    arguments = None, None, OLD, {"new": Agent(passes(0.9, 5))}
    runs = [
        sum(estimator.decide(*arguments, prompt_ids=PROMPTS, history=own, seed=seed).runs_used for seed in range(6))
        for own in (history, None)
    ]
    assert runs[0] < runs[1]


def test_a_history_of_scores_alone_is_not_shown_to_the_scorer(estimator, example, history):
    from pfn_ope_hf.example.scorer import score

    history = {name: (None, rewards) for name, (_, rewards) in history.items()}
    *columns, responses = example.values()
    decision = estimator.decide(*columns, {"new": responses}, scorer=score, history=history)
    assert decision.ship == "new" and not decision.warnings


def test_a_baseline_that_lacks_a_prompt_and_cannot_be_run_is_refused_before_any_run(estimator):
    agent, gaps = Agent(BETTER), np.where(np.arange(N) % 3, OLD, np.nan)
    with pytest.raises(InputError, match=r"neither a response nor a 'reward' on 100 row.*pass its function"):
        estimator.decide(PROMPTS, None, gaps, {"new": agent})
    assert not agent.calls
    assert estimator.decide(PROMPTS, old := Agent(OLD), gaps, {"new": agent}).ship == "new"
    assert old.calls and all(number(prompt) % 3 == 0 for prompt in old.calls)


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (lambda prompt: "text", "there is no scorer"),
        (lambda prompt: 1, "of the type int"),
        (lambda prompt: {"passed": 1}, "a dict with 'passed'"),
        (lambda prompt: {"reward": 7}, "outside the reward's range"),
        (lambda prompt: {"reward": 1, "cost": -1}, "the cost -1"),
    ],
)
@pytest.mark.parametrize("workers", [1, 4])
def test_what_cannot_be_read_is_one_clear_error(decide, agent, message, workers):
    with pytest.raises(InputError, match=message):
        decide(agent, reward_range=(0, 1), workers=workers)


def test_failed_runs_count_against_their_system_and_are_not_made_again(decide, tmp_path):
    agent = Agent(BETTER, fails=lambda calls, prompt: number(prompt) % 2 and ValueError(f"no luck with {prompt}"))
    decision = decide(agent, labels_file=tmp_path / "labels.jsonl", stop_early=False)
    assert decision.verdicts == {"new": "worse"} and "150 of 300 runs failed" in decision.warnings[0]
    assert decision.checks[0].candidate_mean == pytest.approx(BETTER[::2].sum() / N) and "Task" not in str(decision)
    assert decide(agent, labels_file=tmp_path / "labels.jsonl").ship is None and len(agent.calls) == N


def test_a_run_that_takes_too_long_has_failed(decide):
    async def agent(prompt):
        await asyncio.sleep(60 * (number(prompt) % 2))
        return {"reward": 1}

    decision = decide(agent, timeout=2, workers=20, budget=10)
    assert "no answer in 2 s" in decision.warnings[0] or "TimeoutError" in decision.warnings[0]
    assert decision.checks[0].rows_drawn == 10 and decision.checks[0].candidate_mean < 0.9


@pytest.mark.parametrize("error", [ConnectionRefusedError(), RuntimeError("the backend is gone")])
@pytest.mark.parametrize("after", [0, 25])
def test_a_dead_server_stops_the_run_and_blames_no_system(decide, tmp_path, error, after):
    agent = Agent(BETTER, fails=lambda calls, prompt: len(calls) > after and error)
    decision = decide(agent, labels_file=tmp_path / "labels.jsonl")
    assert "cannot be run" in decision.fault and not decision.settled and decision.verdicts == {"new": "cannot tell"}
    assert len(agent.calls) < after + 15
    mended = decide(again := Agent(BETTER), labels_file=tmp_path / "labels.jsonl")
    assert mended.checks == decide(Agent(BETTER)).checks and not set(again.calls) & set(agent.calls[:after])


def test_a_brief_outage_changes_nothing(decide):
    agent = Agent(BETTER, fails=lambda calls, prompt: len(calls) % 7 == 0 and ConnectionResetError())
    assert decide(agent).checks == decide(Agent(BETTER)).checks


def test_no_run_is_paid_for_twice_after_a_kill_or_with_another_scorer(decide, tmp_path):
    agent = Agent(BETTER, ["response"], fails=lambda calls, prompt: len(calls) == 17 and KeyboardInterrupt())
    options = {"labels_file": tmp_path / "labels.jsonl"}
    with pytest.raises(KeyboardInterrupt):
        decide(agent, scorer=score, **options)
    assert decide(agent, scorer=score, **options).ship == "new"
    assert decide(agent, scorer=lambda prompt, response: 1 - score(prompt, response), **options).ship is None
    assert sorted(Counter(agent.calls).values())[-2:] == [1, 2]  # the one that was killed
    assert (tmp_path / "labels.runs.jsonl").stat().st_mode & 0o077 == 0


def test_an_edited_system_gets_none_of_the_stored_runs(decide, tmp_path):
    def agent_with(reward):
        return lambda prompt: {"reward": reward}

    assert [decide(agent_with(one), labels_file=tmp_path / "labels.jsonl").ship for one in (1, 0)] == ["new", None]


def test_a_version_follows_code_and_settings_and_not_state():
    def load(source):
        exec(source, variables := {})
        return variables["agent"]

    source = "MODEL, n, seen = 'a', 0, []\ndef ask(p): return MODEL + p\n"
    source += "def agent(p, t=1):\n global n\n n += 1\n seen.append(p)\n return ask(p)"
    first = version_of(agent := load(source))
    agent("x")
    assert first == version_of(agent) == version_of(load(f"# a comment\n{source}\ndef other(): pass"))
    edits = [("'a'", "'b'"), ("MODEL + p", "p + MODEL"), ("t=1", "t=2"), ("ask(p)", "ask(p[1:])")]
    edited = [load(source.replace(old, new) if old != "ask(p)" else source[:-6] + new) for old, new in edits]
    assert len({first, *map(version_of, [*edited, partial(agent, t=3), partial(agent, t=4)])}) == 7

    class Model:
        def __init__(self, name):
            self.name, self.calls = name, 0

        def __call__(self, prompt):
            self.calls += 1

    (used := Model("a"))("x")
    assert version_of(used) == version_of(Model("a")) != version_of(Model("b"))


@pytest.mark.parametrize(
    "settings",
    [
        "import argparse; config = argparse.Namespace(model='a', calls=0)",
        "import types; config = types.SimpleNamespace(model='a', calls=0)",
        "class config: model, calls = 'a', 0",
        "class Config: model, calls = 'a', 0\nconfig = Config()",
        "import dataclasses\n@dataclasses.dataclass\nclass Config: model: str; calls: int\nconfig = Config('a', 0)",
        "import pydantic\nclass Config(pydantic.BaseModel): model: str = 'a'; calls: int = 0\nconfig = Config()",
        "class Config:\n calls = 0\n @property\n def model(self): return 'a'\nconfig = Config()",
    ],
)
def test_a_version_follows_an_object_of_settings_and_not_what_is_counted_on_it(settings):
    def load(source):
        exec(f"{source}\ndef agent(p):\n config.calls += 1\n return config.model", names := {"__name__": "__main__"})
        return names["agent"]

    first = version_of(agent := load(settings))
    agent("x")
    assert first == version_of(agent) == version_of(load(settings)) != version_of(load(settings.replace("'a'", "'b'")))


def test_a_version_follows_a_named_tuple_and_an_enum():
    class Config(NamedTuple):
        model: str

    class Size(Enum):
        SMALL, LARGE = "small", "large"

    def agent_with(config):
        return lambda prompt: config

    settings = Config("a"), Config("b"), Size.SMALL, Size.LARGE
    assert len({version_of(agent_with(one)) for one in settings * 2}) == 4


def test_a_version_follows_lists_and_dicts_of_settings_and_not_those_that_it_fills():
    def agent_with(settings):
        calls, cache, count = [], {}, {"n": [0]}

        def agent(prompt, seen=[]):  # noqa: B006
            calls.append(prompt)
            seen.append(prompt)
            cache[prompt] = settings["model"]
            count["n"][0] += 1

        return agent

    (used := agent_with({"model": "a", "stop": ["."]}))("x")
    assert version_of(used) == version_of(agent_with({"stop": ["."], "model": "a"}))
    edited = [agent_with({"model": "b", "stop": ["."]}), agent_with({"model": "a", "stop": ["!"]})]
    assert len(set(map(version_of, [used, *edited]))) == 3

    def ask(calls, settings, prompt):
        calls.append(prompt)

    (used := partial(ask, [], {"model": "a"}))("x")
    assert version_of(used) == version_of(partial(ask, [], {"model": "a"})) != version_of(partial(ask, [], {}))


def test_repeats_are_tested_on_the_prompts_means_and_show_the_flaky_ones(estimator):
    turns = Counter()

    def agent(prompt):
        turns[prompt] += 1
        return {"reward": turns[prompt] % 2 if number(prompt) < 10 else float(number(prompt) < 45)}

    old = np.arange(60) < 30
    decision = estimator.decide(PROMPTS[:60], None, old, {"new": agent}, repeats=4, stop_early=False)
    assert decision.runs_used == decision.runs_in_full == 240 and set(turns.values()) == {4}
    gains = np.where(np.arange(60) < 10, 0.5, np.arange(60) < 45) - old
    reach = 1.6711 * gains.std(ddof=1) / 60**0.5
    assert decision.checks[0].interval == pytest.approx((gains.mean() - reach, gains.mean() + reach), abs=1e-4)
    assert list(decision.repeats) == ["new"] and sorted(decision.repeats["new"].flaky) == PROMPTS[:10]
    assert decision.repeats["new"].share_between_runs == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("workers", [1, 8])
@pytest.mark.parametrize("cost", [lambda prompt: 0.42, lambda prompt: 0.1 + number(prompt) % 10 / 10])
def test_the_cap_holds_with_calls_in_flight_and_over_all_tries(decide, tmp_path, workers, cost):
    agent = Agent(BETTER, cost=cost)
    for _ in range(2):
        decision = decide(agent, max_cost=8, workers=workers, labels_file=tmp_path / "labels.jsonl")
        assert 6 < decision.cost == pytest.approx(sum(map(cost, agent.calls))) and decision.cost <= 8
        assert not decision.settled and decision.ship is None and "cap" in decision.advice
    assert decide(agent, max_cost=500, workers=workers, labels_file=tmp_path / "labels.jsonl").ship == "new"
    assert len(agent.calls) == len(set(agent.calls))


def test_stated_prices_are_counted_and_a_cap_needs_some(decide):
    decision = decide(Agent(BETTER, ["response"]), scorer=score, run_cost=2, label_cost=0.5)
    assert decision.cost == 2.5 * decision.runs_used and decision.cost_in_full == 2.5 * N
    assert decide(Agent(BETTER, ["response"]), scorer=score, run_cost=2, label_cost=0.5, max_cost=31).cost <= 31
    assert "no call has a cost" in decide(agent := Agent(BETTER), max_cost=5).fault and len(agent.calls) == 1


def test_a_runs_cost_can_be_a_requirement_beside_a_scorers_reward(estimator):
    old = [f"then {reward}" for reward in OLD]
    rewards, require = {"quality": OLD, "cost": np.linspace(0.9, 1.1, N)}, {"quality": "better", "cost": 0.2}
    for cost, ship in ((1.0, "new"), (2.0, None)):
        agent = Agent(BETTER, ["response"], cost=lambda prompt, cost=cost: cost)
        assert estimator.decide(PROMPTS, old, rewards, {"new": agent}, scorer=score, require=require).ship == ship


def test_workers_run_at_once_and_go_on_past_a_slow_run(decide):
    agent, others_went_on = Agent(BETTER), threading.Event()

    def with_a_straggler(prompt):
        found = agent(prompt)
        if len(agent.calls) > 15:  # the first round has 10
            others_went_on.set()
        assert prompt != agent.calls[0] or others_went_on.wait(20)
        return found

    with_a_straggler.version = agent.version
    decision = decide(with_a_straggler, workers=8)
    assert decision.checks == decide(Agent(BETTER)).checks and decision.runs_used == len(agent.calls)


@settings(max_examples=10)
@given(st.randoms(use_true_random=False))
def test_the_order_of_the_answers_changes_no_verdict(estimator, order):
    agent = Agent(BETTER, ["response"], fails=lambda calls, prompt: number(prompt) % 17 == 0 and ValueError())
    experiment = estimator.experiment(PROMPTS, None, OLD, {"new": agent})
    while requests := experiment.ask():
        request = order.choice(requests)
        try:
            outcome = agent(request.prompt) if request.kind == "run" else score(request.prompt, request.response)
        except ValueError as error:
            outcome = error
        for _ in range(order.randint(1, 2)):
            experiment.tell(request, outcome)
    expected = estimator.decide(PROMPTS, None, OLD, {"new": agent}, scorer=score)
    assert experiment.result().checks == expected.checks and experiment.result().runs_used == expected.runs_used


def test_waiting_for_an_executor_takes_none_of_a_runs_time(decide):
    def agent(prompt):
        time.sleep(0.03)
        return {"reward": 0}

    with ThreadPoolExecutor(1) as executor:
        assert not decide(agent, executor=executor, workers=30, timeout=0.5, budget=30, stop_early=False).warnings
    assert "cannot be run" in decide(agent, executor=executor).fault  # it is shut down


@pytest.mark.slow
def test_a_dask_cluster_loses_a_worker_and_no_run(decide, tmp_path):
    distributed = pytest.importorskip("distributed")
    rewards, mark = BETTER.tolist(), str(tmp_path / "killed")

    def agent(prompt):
        time.sleep(random.random() / 50)
        if int(prompt.split()[-1]) % 5 == 0 and not os.path.exists(mark):
            open(mark, "w").close()
            os.kill(os.getpid(), 9)
        return {"reward": rewards[int(prompt.split()[-1])]}

    agent.version = Agent(BETTER).version
    with distributed.Client(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as client:
        decision = decide(agent, executor=client.get_executor(), workers=4)
    assert os.path.exists(mark) and decision.checks == decide(Agent(BETTER)).checks and not decision.warnings


def test_the_forecast_gives_each_scenario_and_says_when_to_run_everything_first(estimator, decide):
    found = estimator.forecast(PROMPTS, None, OLD, {"new": (agent := Agent(BETTER))}, run_cost=2)
    none, small, large, most = found.scenarios
    assert not agent.calls and large.runs < none.runs < small.runs < most.runs == N and most.cost == 2 * N
    assert large.runs / 2 < decide(agent).runs_used < 2 * large.runs and "a small gain (0.05)" in str(found)
    old = [f"then {reward}" for reward in OLD]
    for run_cost, is_cheaper in ((0.01, True), (1, False)):
        found = estimator.forecast(PROMPTS, old, OLD, {"new": agent}, run_cost=run_cost, label_cost=1)
        assert found.is_cheaper_to_run_first == is_cheaper == ("run everything first" in str(found))


@pytest.fixture
def project(tmp_path, estimator):
    project = Project(tmp_path / "releases", estimator)
    project.add("june", pd.DataFrame({"prompt_id": PROMPTS, "reward": OLD}))
    return project


def test_a_partial_winner_runs_what_it_lacks_next_week_and_nothing_twice(project):
    july, august = Agent(BETTER, cost=lambda prompt: 1), Agent(passes(4, 7), cost=lambda prompt: 1)
    project.promote(project.decide(["july"], systems={"july": july}).ship)
    with pytest.raises(InputError, match=r"july has neither.*--run-baseline"):
        project.decide(["august"], systems={"august": august})
    decision = project.decide(["august"], systems={"august": august, "july": july})
    assert decision.ship == "august" and len(july.calls) == len(set(july.calls)) < N and decision.runs_in_full == N
    assert project.decide(["august"], systems={"august": august, "july": july}).runs_used == 0
    summary = project.summary()
    assert summary.runs_spent == summary.cost == len(july.calls) + len(august.calls) and summary.runs_in_full == 2 * N


@pytest.mark.parametrize("gives", [["reward"], ["response"]])
def test_a_promotion_completes_the_winners_run(project, gives):
    july = Agent(BETTER, gives, fails=lambda calls, prompt: number(prompt) % 50 == 0 and ValueError())
    decision = project.decide(["july"], systems={"july": july}, scorer=score, promote=True)
    assert project.baseline == "july" and sorted(july.calls) == sorted(PROMPTS) and decision.runs_used == N
    assert decision.labels_used < N / 2
    (check,) = project.decide(["august"], systems={"august": Agent(OLD, gives)}, scorer=score, stop_early=False).checks
    expected = np.mean(BETTER * (np.arange(N) % 50 > 0)), OLD.mean()
    assert (check.baseline_mean, check.candidate_mean) == pytest.approx(expected) and check.prompts == N


def test_a_project_refuses_an_edited_system_under_its_old_name_unless_it_never_ran(project):
    assert project.decide(["july"], systems={"july": lambda prompt: 1 / 0}).fault
    assert project.decide(["july"], systems={"july": Agent(BETTER)}).ship
    with pytest.raises(InputError, match="'july' has been edited"):
        project.decide(["july"], systems={"july": Agent(WORSE)})


def test_a_file_of_some_responses_is_completed_by_its_function_and_repeats_carry_over(project):
    project.add("july", pd.DataFrame({"prompt_id": PROMPTS[:100], "reward": BETTER[:100]}))
    july = Agent(BETTER)
    project.decide(["july"], systems={"july": july}, stop_early=False)
    assert sorted(july.calls) == sorted(PROMPTS[100:])
    decision = project.decide(["july"], systems={"july": july}, stop_early=False, repeats=2, seed=1)
    assert decision.runs_used == N and decision.checks[0].candidate_mean == pytest.approx(BETTER.mean())
