"""How a Python scorer is called, and what it is given."""

import asyncio
import json
import signal
import threading

import numpy as np
import pandas as pd
import pytest

N = 60
PROMPTS = [f"Finish:\r\ndef plus_{i}(x):\n" for i in range(N)]
OLD = [f"    return x + {i + i % 2}\n" for i in range(N)]
NEW = [f"    return\xa0{i} + x " for i in range(N)]
REWARDS = [1 - i % 2 for i in range(N)]
TRUTH = dict(zip(zip(PROMPTS, OLD, strict=True), REWARDS, strict=True)) | dict.fromkeys(
    zip(PROMPTS, NEW, strict=True), 1
)


@pytest.fixture
def decide(estimator):
    def decide(scorer, prompts=PROMPTS, old=OLD, rewards=REWARDS, new=NEW, **options):
        return estimator.decide(prompts, old, rewards, {"new": new}, scorer=scorer, **{"budget": 40} | options)

    return decide


def test_a_plain_function_runs_in_the_callers_thread_and_may_set_its_own_alarm(decide):
    def score(prompt, response, strict=False):
        signal.signal(signal.SIGALRM, signal.getsignal(signal.SIGALRM))  # raises in any other thread
        return TRUTH[prompt, response] * (strict is False)

    decision = decide(score)
    assert decision.ship == "new" and not decision.warnings


def test_the_row_holds_the_id_the_system_prompt_and_the_fields(decide):
    rows = {}

    def score(prompt, response, row):
        rows[row["id"]] = row
        return TRUTH[prompt, response]

    chats = [[{"role": "system", "content": "Be brief."}, {"role": "user", "content": prompt}] for prompt in PROMPTS]
    decide(score, chats, prompt_ids=range(N), fields=pd.DataFrame({"gold": range(100, 100 + N), "topic": "code"}))
    assert len(rows) > 10
    for id, row in rows.items():
        gold = 100 + id
        assert row == {
            "id": id,
            "prompt_id": id,
            "system_prompt": "Be brief.",
            "gold": gold,
            "reference": gold,
            "topic": "code",
        }


@pytest.mark.parametrize("told_by", ["id", "system prompt", "image"])
def test_one_prompt_text_may_stand_for_many_cases(decide, told_by):
    def chat(i):
        image = [{"type": "image_url", "image_url": {"url": f"{i}.png"}}] * (told_by == "image")
        system = [{"role": "system", "content": str(i)}] * (told_by == "system prompt")
        return [*system, {"role": "user", "content": [{"type": "text", "text": "Is it even?"}, *image]}]

    def score(prompt, response, row):
        number = (
            row["attachments"][0]["image_url"]["url"][:-4] if told_by == "image" else row[told_by.replace(" ", "_")]
        )
        return (response == "Yes") == (int(number) % 2 == 0)

    old, new = (["Yes" if (i % 2 == 0) == (i % 3 in right) else "No" for i in range(N)] for right in ((0, 1), (2,)))
    ids = {"prompt_ids": range(N)} if told_by == "id" else {}
    options = {"budget": 100, "stop_early": False, "scope": "prompts", **ids}
    estimate = decide(score, list(map(chat, range(N))), old, [i % 3 < 2 for i in range(N)], new, **options).estimates[
        "new"
    ]
    assert (estimate.n, estimate.value) == (N, pytest.approx(1 / 3))


def test_an_async_scorer_runs_eight_at_once_even_inside_a_running_loop(decide):
    running, most = 0, 0

    async def score(prompt, response):
        nonlocal running, most
        running += 1
        most = max(most, running)
        await asyncio.sleep(0.2)
        running -= 1
        return TRUTH[prompt, response]

    async def notebook():
        return decide(score)

    assert asyncio.run(notebook()).ship == "new" and most == 8


@pytest.mark.parametrize("kind", ["plain", "catches everything", "threads", "async"])
def test_a_call_that_hangs_is_a_failure(decide, kind):
    calls, released = [], threading.Event()

    def score(prompt, response):
        calls.append(prompt)
        try:
            if len(calls) == 10:
                released.wait(60)
        except BaseException:
            if kind != "catches everything":
                raise
            return 0
        return TRUTH[prompt, response]

    async def score_later(prompt, response):
        calls.append(prompt)
        await asyncio.sleep(60 * (len(calls) == 10))
        return TRUTH[prompt, response]

    decision = decide(score_later if kind == "async" else score, timeout=1, workers=2 if kind == "threads" else 1)
    released.set()
    assert "for 1 response (" in decision.warnings[0] and len(decision.labels) == len(calls) - 1


def test_a_key_in_a_scorers_error_is_not_shown(decide, monkeypatch):
    monkeypatch.setenv("GRADER_API_KEY", "made-up-secret")

    def score(prompt, response):
        raise PermissionError("made-up-secret has expired")

    assert "made-up-secret" not in json.dumps(decide(score).to_dict())


def test_another_function_does_not_inherit_wrong_labels(decide, tmp_path):
    def lenient(prompt, response):
        return TRUTH[prompt, response]

    def strict(prompt, response):
        return TRUTH[prompt, response] * ("\xa0" not in response)

    assert decide(lenient, labels_file=tmp_path / "labels.jsonl").ship == "new"
    decision = decide(strict, labels_file=tmp_path / "labels.jsonl")
    assert decision.verdicts == {"new": "worse"} and "scorer_changed" in decision.warnings[0]
    assert {
        line["reward"]
        for line in map(json.loads, (tmp_path / "labels.jsonl").read_text().splitlines())
        if line["response"] in NEW
    } == {0}


@pytest.mark.parametrize("scorer", [lambda *texts: 1, lambda *texts: 1 - TRUTH[texts]], ids=["constant", "reversed"])
def test_a_scorer_that_is_nothing_like_the_logs_ships_nothing(decide, scorer):
    decision = decide(scorer, margin=0.5, budget=200)
    assert decision.ship is None and not decision.settled and "anything like them" in decision.advice
    assert decision.labels_used < 20


def test_a_past_systems_inflated_scores_do_not_ship_its_copy(decide):
    def score(prompt, response):
        return TRUTH[prompt, response] * (response in OLD)

    decision = decide(score, history={"march": (NEW, [1] * N)})
    assert decision.verdicts == {"new": "worse"} and "scorer_changed" in decision.warnings[0]


def test_rewards_that_were_stored_rounded_agree(decide):
    exact = dict(zip(OLD + NEW, np.random.default_rng(0).random(2 * N), strict=True))
    decision = decide(lambda prompt, response: exact[response], rewards=[round(exact[text], 2) for text in OLD])
    assert sum(label.is_recheck for label in decision.labels) == 5 and not decision.warnings


def test_no_verdict_rests_on_rewards_that_the_budget_could_not_recheck(decide):
    decision = decide(lambda *texts: TRUTH[texts], new=OLD, margin=0.1, budget=4)
    assert (decision.ship, decision.settled, decision.labels_used) == (None, False, 0)


def test_failures_need_a_worst_reward_only_if_they_could_change_the_verdict(decide):
    scores = dict(zip(OLD + NEW, np.random.default_rng(0).normal([0.5] * N + [0.9] * N, 0.05), strict=True))

    def with_failures(count, **options):
        logged = [scores[text] for text in OLD]
        return decide(
            lambda prompt, text: scores[text], rewards=logged, new=[None] * count + NEW[count:], budget=None, **options
        )

    assert with_failures(1).ship == "new"
    assert (unknown := with_failures(12)).ship is None and "--reward-range" in unknown.advice
    assert with_failures(12, reward_range=(0, 1.2)).ship == "new"
    assert with_failures(30, reward_range=(0, 1.2)).ship is None
    assert with_failures(30, random_subset=True).ship == "new"
