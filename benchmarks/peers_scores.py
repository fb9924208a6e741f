"""The methods with the settings that tuning tries, and each one's scores on a task."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import peers_methods as methods
from peers_rules import estimate_difference, successive_halving, take_looks
from peers_tasks import Decide, Task

from pfn_ope_hf.experiment.look import Status
from pfn_ope_hf.experiment.prediction import Predictor

LABELS, LABELS_FOR_SIX = 20, 60
DRAWS, DRAWS_TO_TUNE = 8, 3  # of the 20 labels, for each task
MARGINS = [step / 4 for step in range(1, 21)]  # of the peers' stopping rule, in standard errors
OFFSETS = ("nothing", "baseline", "past mean")
TIE = 1e-9

Scores = Iterator[tuple[str, float]]
Settings = dict[str, Any]


def grid(**choices: tuple[Any, ...]) -> list[Settings]:
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


@dataclass(frozen=True)
class Peer:
    function: Callable[..., Any]
    package: str | None
    grid: list[Settings]
    while_tuning: Settings = field(default_factory=dict)  # to save time


# These estimate one system's mean. The others take a whole task, and score its candidates.
ESTIMATORS = {
    "random_labels": Peer(methods.random_labels, None, grid(less=OFFSETS)),
    "ppi": Peer(
        methods.ppi,
        "ppi-python",
        grid(prediction=OFFSETS[1:], less=OFFSETS, weight=(None, 0.1, 0.25, 0.5, 0.75, 0.9)),
    ),
    "aipw": Peer(methods.aipw, "benchpred", grid(less=OFFSETS, scale=(0.1, 0.25, 0.5, 1.0))),
    "proeval": Peer(
        methods.proeval, "proeval", grid(noise=(0.3, 1.0, 3.0), shift=(0.0, 0.5, 2.0), random_first=(0, 10, 300))
    ),
}
BANDITS = {
    "ucb_e": Peer(
        methods.ucb_e, "banditeval", grid(less=OFFSETS[::2], exploration=(0.1, 0.5, 2, 8), told_known=(False, True))
    ),
    "ucb_e_lrf": Peer(
        methods.ucb_e_lrf, "banditeval", grid(exploration=(1, 5), penalty=(0.01, 0.1, 1.0)), {"ensemble": 16}
    ),
}
PEERS = ESTIMATORS | {"diffuse": Peer(methods.diffuse, "subset2evaluate", grid(less=OFFSETS[1:]))} | BANDITS


def of_estimates(task: Task, estimates: list[float]) -> Scores:
    """The better of two is not scored where they are equal, and an estimate of no difference gets half."""
    truth, found = task.differences[0], np.array(estimates)
    signs = np.sign(found) * (np.abs(found) > TIE)
    yield "squared_error", np.mean((found - truth) ** 2)
    yield "better_of_two", np.mean(1 + signs * np.sign(truth)) / 2 if abs(truth) > TIE else np.nan


def of_a_verdict(task: Task, labels: int, ships: bool) -> Scores:
    yield "labels", labels / len(task.baseline)
    yield "same_verdict", ships == task.ships_in_full
    yield "winners_shipped", ships if task.ships_in_full else np.nan


def of_a_winner(task: Task, winner: int) -> Scores:
    yield "regret", task.differences.max() - task.differences[winner]


def seeds(seed: int, draws: int) -> range:
    return range(draws * seed, draws * (seed + 1))


def peer_with_a_budget(name: str, settings: Settings, task: Task, seed: int, draws: int = DRAWS) -> Scores:
    method = partial(PEERS[name].function, **settings)
    if task.candidates > 1 and name in ESTIMATORS:
        yield from of_a_winner(task, successive_halving(method, task, LABELS_FOR_SIX, seed))
    elif task.candidates > 1:
        yield from of_a_winner(task, int(np.argmax(method(task, LABELS_FOR_SIX, seed))))
    elif name in ESTIMATORS:
        estimates = [estimate_difference(method, task, 0, [LABELS], draw).means[0] for draw in seeds(seed, draws)]
        yield from of_estimates(task, estimates)
    elif name not in BANDITS:
        yield from of_estimates(task, [method(task, LABELS, seed)[0]])


def peer_to_a_verdict(
    name: str, settings: Settings, task: Task, seed: int, spreads: tuple[str, ...]
) -> dict[tuple[str, float], dict[str, float]]:
    """The scores for each spread and margin of the stopping rule."""
    looks = take_looks(partial(PEERS[name].function, **settings), task, seed, spreads)
    return {
        (spread, margin): dict(of_a_verdict(task, *looks[spread].verdict(margin)))
        for spread, margin in product(spreads, MARGINS)
    }


def of_decide(predictor: Predictor, task: Task, seed: int) -> Scores:
    decide = Decide(task, predictor)
    if task.candidates > 1:
        yield from of_a_winner(task, decide.with_budget(LABELS_FOR_SIX, seed).with_status(*Status)[0])
    else:
        tests = [decide.with_budget(LABELS, draw) for draw in seeds(seed, DRAWS)]
        yield from of_estimates(task, [test.standing(0).whole[0].difference for test in tests])
        yield from of_a_verdict(task, *decide.to_a_verdict(seed))
