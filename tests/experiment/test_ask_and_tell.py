"""`Estimator.experiment`, with answers as they really come."""

import json
import pickle
import random
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pfn_ope_hf import InputError, PFNOPEModel

N = 80
PROMPTS = [f"Question {i}?" for i in range(N)]
SKILL = {"old": 0.4, "good": 0.85, "same": 0.4, "poor": 0.15}
RESPONSES = {name: [f"{name} answers {i}" for i in range(N)] for name in SKILL}


def score(prompt, response):
    name, _, row = response.split()
    return float(np.random.default_rng([int(row), *name.encode()]).random() < SKILL[name])


def columns(*candidates):
    rewards = list(map(score, PROMPTS, RESPONSES["old"]))
    return PROMPTS, RESPONSES["old"], rewards, {name: RESPONSES[name] for name in candidates}


def finish(experiment, scorer=score):
    while requests := experiment.ask():
        for request in requests:
            experiment.tell(request, scorer(request.prompt, request.response))
    return experiment.result()


def test_it_gives_the_decision_of_decide(estimator):
    told = finish(estimator.experiment(*columns("good", "poor"), seed=4))
    decided = estimator.decide(*columns("good", "poor"), scorer=score, seed=4)
    assert told.ship == "good" and told.to_dict() | {"scorer": ""} == decided.to_dict() | {"scorer": ""}


def test_a_request_says_what_to_score_and_can_be_sent_to_another_process(estimator):
    experiment = estimator.experiment(*columns("good"), fields={"reference": list(map(str, range(N)))}, recheck=False)
    request = pickle.loads(pickle.dumps(experiment.ask()[0]))
    assert (request.kind, request.system, request.prompt) == ("score", "good", f"Question {request.row['reference']}?")
    experiment.tell(request, 1)
    assert request not in experiment.ask() and experiment.result().labels_used == 1
    with pytest.raises(InputError, match="one that `ask` returned"):
        experiment.tell(request.id, 1)


def test_a_result_is_valid_at_any_time_and_ships_only_at_the_end(estimator):
    experiment, results = estimator.experiment(*columns("good")), []
    while requests := experiment.ask():
        experiment.tell(requests[0], score(requests[0].prompt, requests[0].response))
        results.append(experiment.result())
    assert [result.labels_used for result in results] == list(range(1, len(results) + 1))
    assert not any(result.ship or result.settled for result in results[:-1]) and "Waiting" in results[0].advice
    assert results[-1].ship == "good" and results[-1].checks == finish(estimator.experiment(*columns("good"))).checks


def test_answers_may_come_from_several_threads(estimator, tmp_path):
    experiment = estimator.experiment(*columns("good"), workers=8, labels_file=tmp_path / "labels.jsonl")
    with ThreadPoolExecutor(8) as pool:
        while requests := experiment.ask():
            list(pool.map(lambda one: experiment.tell(one, score(one.prompt, one.response)), requests))
    assert experiment.result().checks == finish(estimator.experiment(*columns("good"), workers=8)).checks


def test_a_program_that_ends_after_each_round_goes_on_offline(estimator, tmp_path):
    options, asked, answered = {"labels_file": tmp_path / "labels.jsonl", "offline": True, "workers": 20}, [], []
    for _ in range(10):
        experiment = estimator.experiment(*columns("good"), **options)
        for request in answered:
            experiment.tell(request, score(request.prompt, request.response))
        asked += (answered := experiment.ask())
    assert experiment.result().ship == "good" and experiment.result().labels_used == len(asked) == len(set(asked))


def test_a_dead_scorer_is_asked_no_more(estimator):
    decision = finish(estimator.experiment(*columns("good"), recheck=False), lambda *_: ConnectionError("down"))
    assert decision.labels_used == 10 and decision.ship is None and "keeps failing" in decision.advice


def test_a_scored_baseline_takes_one_pass_of_the_network(estimator, monkeypatch):
    passes, forward = [], PFNOPEModel.forward
    monkeypatch.setattr(PFNOPEModel, "forward", lambda self, **inputs: passes.append(1) or forward(self, **inputs))
    assert estimator.decide(*columns("good", "poor"), scorer=score).ship == "good" and len(passes) == 1


@settings(max_examples=12, deadline=None)
@given(st.sampled_from(["good", "same", "poor"]), st.integers(0, 2**32), st.sets(st.integers(0, N - 1), max_size=3))
def test_late_shuffled_repeated_and_failed_answers_and_kills_lose_no_label_and_change_no_verdict(
    estimator, candidate, seed, unscorable
):
    def scorer(prompt, response):
        is_unscorable = response.startswith(candidate) and PROMPTS.index(prompt) in unscorable
        return ValueError("no") if is_unscorable else score(prompt, response)

    rng, paid, in_flight = random.Random(seed), {}, []
    with tempfile.TemporaryDirectory() as folder:
        options = {"labels_file": Path(folder) / "labels.jsonl", "workers": 4}
        experiment = estimator.experiment(*columns(candidate), **options)
        while requests := experiment.ask():
            in_flight += [request for request in requests if request not in in_flight]
            request = in_flight.pop(rng.randrange(len(in_flight)))  # also one that a killed run asked for
            outcome = scorer(request.prompt, request.response)
            if len(experiment.ask()) > 1 and request in requests and rng.random() < 0.1:
                experiment.tell(request, TimeoutError())  # and then it arrives after all
            experiment.tell(request, outcome)
            if not isinstance(outcome, Exception):
                paid[request.id] = outcome
                experiment.tell(request, 1 - outcome)  # the first holds
            if rng.random() < 0.03:
                with options["labels_file"].open("ab") as file:
                    file.write(b'{"labels_version": 2, "label_id": "c2-'[: rng.randrange(38)])
                experiment = estimator.experiment(*columns(candidate), **options)
        whole = [line for line in options["labels_file"].read_text().splitlines() if line.endswith("}")]
    assert {line["label_id"]: line["reward"] for line in map(json.loads, whole)} == paid
    found, in_order = experiment.result(), finish(estimator.experiment(*columns(candidate), workers=4), scorer)
    assert (found.ship, found.checks) == (in_order.ship, in_order.checks)
