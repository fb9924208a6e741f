"""What makes an estimator of a mean into a way to decide: when to stop, and how to share labels among candidates."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from peers_methods import Labelled, MeanEstimator, offset
from peers_tasks import Task

from pfn_ope_hf.modeling.table import Floats

FIRST_LOOK, GROWTH = 10, 1.12  # the labels at the first look, and how each look grows on the one before


def estimate_difference(estimator: MeanEstimator, task: Task, place: int, counts: Sequence[int], seed: int) -> Labelled:
    """Of a candidate from the baseline, on all of the task's prompts. `counts` rise."""
    rows, rewards = np.flatnonzero(task.is_new[place]), task.hidden[place]
    partial = [count for count in counts if count < len(rows)]
    exact = [float(task.differences[place])] * (len(counts) - len(partial))
    if not partial:
        return Labelled(rows, exact)
    order, means = estimator(rewards[rows], task.past[:, rows], partial, seed)
    known = rewards[~task.is_new[place]].sum() - task.baseline.sum()
    differences = [(known + len(rows) * mean) / len(rewards) for mean in means]
    return Labelled(rows[order], differences + exact)


class Looks(NamedTuple):
    """At each, how far the estimate lies above what full scoring needs to ship, in its standard errors."""

    labels: list[int]
    leads: Floats

    def verdict(self, margin: float) -> tuple[int, bool]:
        """The labels at the first look that is `margin` or more from the threshold, and whether it ships."""
        stop = int(np.argmax(np.abs(self.leads) >= margin))
        return self.labels[stop], bool(self.leads[stop] > 0)


def take_looks(estimator: MeanEstimator, task: Task, seed: int, spreads: Sequence[str]) -> dict[str, Looks]:
    """For each of `spreads`: what the labels' spread, which gives the standard error, is taken around."""
    is_new, rewards = task.is_new[0], task.hidden[0]
    new, counts = int(is_new.sum()), list[int]()
    while (count := math.ceil(GROWTH * counts[-1]) if counts else FIRST_LOOK) < new:
        counts.append(count)
    order, estimates = estimate_difference(estimator, task, 0, counts, seed)
    differences = rewards - task.baseline

    def lead(count: int, estimate: float, spread: str) -> float:
        labelled = order[:count]
        square = ((differences[~is_new] ** 2).sum() + new * (differences[labelled] ** 2).mean()) / len(rewards)
        threshold = task.least_to_ship(math.sqrt(max(square - estimate**2, 0)))
        # One made-up label, as variable as the past rewards, keeps a run of equal labels from ending the test.
        residuals = (rewards - offset(task.past, spread))[labelled]
        variance = (count * residuals.var() + task.past.var() + 1e-12) / count
        return (estimate - threshold) / (new / len(rewards) * math.sqrt(variance * (1 / count - 1 / new)))

    in_full = math.inf if task.ships_in_full else -math.inf
    return {
        spread: Looks(
            [*counts, new], np.array([*(lead(*look, spread) for look in zip(counts, estimates, strict=True)), in_full])
        )
        for spread in spreads
    }


def successive_halving(estimator: MeanEstimator, task: Task, labels: int, seed: int) -> int:
    """The winner, by dropping the worse half of the candidates in each round (Karnin, Koren and Somekh 2013)."""
    alive, each, bought = list(range(task.candidates)), 0, list[tuple[int, int]]()
    for rounds_left in range(math.ceil(math.log2(task.candidates)), 0, -1):
        each += (labels - task.cost(bought)) // rounds_left // len(alive)
        found = {place: estimate_difference(estimator, task, place, [each], seed) for place in alive}
        bought += [(place, row) for place in alive for row in found[place].order[:each].tolist()]
        alive = sorted(alive, key=lambda place: -found[place].means[0])[: (len(alive) + 1) // 2]
    return alive[0]
