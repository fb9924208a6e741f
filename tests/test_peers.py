"""The comparison with the peers is fair. Those of .venv/peers run here only under that environment's Python."""

from dataclasses import replace
from functools import partial

import numpy as np
import peers_methods
import pytest
from peers_rules import estimate_difference, successive_halving, take_looks
from peers_scores import BANDITS, ESTIMATORS, PEERS
from peers_tasks import Decide, Task, as_season

from pfn_ope_hf.evaluate.pool_seasons import from_past_scores
from pfn_ope_hf.experiment.question import Question

PROMPTS = 60
PLAIN_MEAN = partial(peers_methods.random_labels, less="nothing")


def make_task(gains, seed=0, copied=15):
    """Three scored systems, and a candidate for each gain, which repeats the baseline's first responses."""
    rng, systems = np.random.default_rng(seed), 3 + len(gains)
    rewards = rng.normal(size=PROMPTS) + 0.3 * rng.normal(size=(systems, PROMPTS)) + np.c_[[0, *gains, 0, 0]]
    responses = np.arange(rewards.size).reshape(rewards.shape)
    for cells in (responses, rewards):
        cells[1 : 1 + len(gains), :copied] = cells[0, :copied]
    records = np.zeros(rewards.size, [("embedding", "f4", 4)])
    records["embedding"] = rng.normal(size=(rewards.size, 4))
    return Task(np.arange(PROMPTS), responses, rewards, len(gains), (0, 1), records)


def installed(name, **settings):
    peer = PEERS[name]
    if peer.package:
        pytest.importorskip(peer.package.replace("-python", "_py"), reason="see scripts/setup_peers.sh")
    return partial(peer.function, **peer.grid[-1] | peer.while_tuning | settings)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_reads_its_labels_and_no_other_new_reward(name):
    estimator, task = installed(name), make_task([0.8])
    order, means = estimate_difference(estimator, task, 0, [10, 20], seed=1)
    assert task.cost((0, row) for row in order[:20]) == 20
    assert means[1] == pytest.approx(task.differences[0], abs=0.25)

    rewards = task.rewards.copy()
    rewards[1, np.setdiff1d(np.flatnonzero(task.is_new[0]), order[:10])] += 100
    changed = estimate_difference(estimator, replace(task, rewards=rewards), 0, [10, 20], seed=1).means
    assert changed[0] == pytest.approx(means[0])
    assert changed[1] > means[1] + 1


@pytest.mark.parametrize("name", ["diffuse", *BANDITS])
def test_a_peer_finds_a_clear_winner(name):
    assert installed(name)(make_task([0, 0, 3]), 18, 0).argmax() == 2


def test_few_new_responses_give_the_exact_answer():
    task = make_task([0.5], copied=PROMPTS - 12)
    assert estimate_difference(PLAIN_MEAN, task, 0, [20], seed=0).means == [task.differences[0]]


def test_halving_spends_its_budget_and_no_more():
    bought = set()

    def counted(rewards, past, counts, seed):
        found = PLAIN_MEAN(rewards, past, counts, seed)
        bought.update(rewards[found.order[: counts[-1]]])
        return found

    assert successive_halving(counted, make_task([0, 0, 0, 0, 3, 0]), 60, seed=0) == 4
    assert 59 <= len(bought) <= 60


@pytest.mark.parametrize(("gain", "ships"), [(2, True), (-2, False)])
def test_a_clear_case_stops_early_and_an_endless_margin_scores_everything(gain, ships):
    task = make_task([gain])
    looks = take_looks(partial(peers_methods.random_labels, less="baseline"), task, 0, ["baseline"])["baseline"]
    assert looks.verdict(2) == (10, ships)
    assert looks.verdict(np.inf) == (45, ships)


def test_the_reference_is_the_verdict_that_decide_aims_at():
    tasks = [make_task([0.12], seed) for seed in range(12)]
    verdicts = [as_season(task.responses, task.rewards, task.prompts).ships_in_full(0, 1, Question()) for task in tasks]
    assert [task.ships_in_full for task in tasks] == verdicts
    assert set(verdicts) == {True, False}


@pytest.mark.parametrize(("gains", "labels"), [([0.1], 20), ([0, 0.1, 0.2, 0, 0, 0], 60)])
def test_decide_gets_the_same_labels(gains, labels):
    assert Decide(make_task(gains), from_past_scores).with_budget(labels, 0).labels.was_asked.sum() == labels
