"""Each peer, called from its own package. What is here only prepares its input and reads its output.

A response that a scored system gave too has a known reward, for the peers as for `decide`. So an estimator gets the
new responses alone.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from peers_tasks import Task

from pfn_ope_hf.modeling.table import Floats, Indices

UCB_E_BATCH = 2
FACTORISATION_BATCH = 6  # each step takes a tenth of a second or more


class Labelled(NamedTuple):
    order: Indices  # the rows, as they were labelled
    means: Sequence[float]  # the estimate after each of the counts of labels


# From the rewards [N], of which it may read those that it labels; the past ones [H, N]; counts under N; and a seed.
MeanEstimator = Callable[[Floats, Floats, Sequence[int], int], Labelled]


def offset(past: Floats, name: str) -> Floats:
    """What is subtracted from a reward, so that the peer estimates a difference."""
    return {"nothing": np.zeros(past.shape[1]), "baseline": past[0], "past mean": past.mean(0)}[name]


def random_order(rows: int, seed: int) -> Indices:
    """The one that `benchpred` draws, so that luck does not separate the peers that label at random."""
    return np.random.RandomState(seed).permutation(rows)


def random_labels(rewards: Floats, past: Floats, counts: Sequence[int], seed: int, less: str) -> Labelled:
    order, known = random_order(len(rewards), seed), offset(past, less)
    return Labelled(order, [known.mean() + (rewards - known)[order[:count]].mean() for count in counts])


def ppi(
    rewards: Floats, past: Floats, counts: Sequence[int], seed: int, prediction: str, less: str, weight: float | None
) -> Labelled:
    """Without a `weight` for the prediction, the package chooses one from the labels."""
    from ppi_py import ppi_mean_pointestimate

    order, known = random_order(len(rewards), seed), offset(past, less)
    outcomes, predicted = rewards - known, offset(past, prediction) - known

    def estimate(rows: Indices) -> float:
        if np.ptp(predicted) < 1e-9 or (weight is None and np.ptp(outcomes[rows]) < 1e-9):  # it would return NaN
            return float(outcomes[rows].mean())
        return float(np.ravel(ppi_mean_pointestimate(outcomes[rows], predicted[rows], predicted, lam=weight))[0])

    return Labelled(order, [known.mean() + estimate(order[:count]) for count in counts])


def aipw(rewards: Floats, past: Floats, counts: Sequence[int], seed: int, less: str, scale: float) -> Labelled:
    """The package fixes its ridge penalty, so the `scale` of the past rewards stands in for it.

    Its answer is the mean prediction for the rows without a label. Alone, that would get worse as they become few.
    """
    from benchpred import AIPWPred

    known, means = offset(past, less), []
    for count in counts:  # with one seed, each set of rows extends the one before
        method = AIPWPred().fit(scale * past, coreset_size=count, seed=seed)
        labelled = (rewards - known)[method.get_coreset()]
        of_the_rest = method.predict(labelled)[0] * (len(rewards) - count)
        means.append(known.mean() + (labelled.sum() + of_the_rest) / len(rewards))
    return Labelled(method.get_coreset(), means)


def proeval(
    rewards: Floats, past: Floats, counts: Sequence[int], seed: int, noise: float, shift: float, random_first: int
) -> Labelled:
    """Its model has no intercept. Two more systems, the past mean plus and minus `shift`, give it one."""
    from proeval import BQPriorSampler

    sources = np.vstack([past, past.mean(0) + shift, past.mean(0) - shift]) if shift else past
    sampler = BQPriorSampler(noise_variance=noise, n_init=min(random_first, counts[-1]))
    plan = sampler.plan(sources.T, budget=counts[-1], seed=seed)
    order = np.array(plan.indices)
    return Labelled(order, plan.estimate(rewards[order]).estimates[np.array(counts) - 1].tolist())


class StoredEmbeddings:
    """In the place of a sentence encoder: the pool's embeddings of its texts, by their numbers."""

    def __init__(self, records: np.ndarray) -> None:
        self._embeddings = records["embedding"]

    def encode(self, texts: list[int]) -> Floats:
        return self._embeddings[texts]


def diffuse(task: Task, labels: int, _seed: int, less: str) -> Floats:
    """Each candidate's difference from the baseline, by the prompts that DiffUse selects. It draws nothing at random.

    It reads the responses of those that it chooses among: the candidates, or a single one and the baseline.
    """
    from subset2evaluate.select_subset import basic

    places, rows = range(task.candidates), np.flatnonzero(task.is_new.any(0)).tolist()
    in_full = task.cost((place, row) for row in rows for place in places)
    if in_full <= labels:
        return task.differences
    compared = task.responses[1 : 1 + task.candidates] if task.candidates > 1 else task.responses[:2]
    items = [{"row": row, "tgt": dict(enumerate(compared[:, row].tolist()))} for row in rows]
    count = round(labels * len(rows) / in_full)  # so many prompts take the labels, on average
    ranked = basic(items, method="diffuse", budget=count, load_model=StoredEmbeddings(task.records))
    chosen, known = [item["row"] for item in ranked[:count]], offset(task.past, less)
    estimates = task.hidden.copy()
    estimates[:, rows] = known[rows] + (task.hidden - known)[:, chosen].mean(1, keepdims=True)
    return (estimates - task.baseline).mean(1)


def ucb_e(task: Task, labels: int, seed: int, less: str, exploration: float, told_known: bool) -> Floats:
    """Unless it is `told_known` rewards at the start, it meets them as it draws, and pays nothing for them."""
    from banditeval.bandits import upper_confidence_bound_exploration

    rewards = task.hidden - offset(task.past, less)
    options = {"a": exploration, "batch_size": UCB_E_BATCH}
    return _play(upper_confidence_bound_exploration, options, task, rewards, labels, seed, told_known)


def ucb_e_lrf(task: Task, labels: int, seed: int, exploration: float, penalty: float, ensemble: int = 64) -> Floats:
    """Its table has the scored systems too, and rewards from 0 to 1, as in its paper."""
    from banditeval.bandits import upper_confidence_bound_exploration_low_rank_factorization as step

    rewards = (np.vstack([task.hidden, task.past]) - task.rewards.min()) / np.ptp(task.rewards)
    options = {"eta": exploration, "regularizer_weight": penalty, "ensemble_size": ensemble}
    return _play(step, options | {"batch_size": FACTORISATION_BATCH}, task, rewards, labels, seed, told_known=True)


def _play(
    step: Callable[..., Any],
    options: dict[str, Any],
    task: Task,
    rewards: Floats,
    labels: int,
    seed: int,
    told_known: bool,
) -> Floats:
    """Each candidate's score by a bandit. `rewards` has the candidates first, and then any scored systems."""
    torch.manual_seed(seed)
    responses, bought = task.responses[1 : 1 + task.candidates], list[tuple[int, int]]()
    is_shown = np.ones(rewards.shape, bool)
    is_shown[: task.candidates] = ~task.is_new & told_known
    while True:
        table = torch.tensor(np.where(is_shown, rewards, np.nan), dtype=torch.float32)
        batch, scores = step(table, return_mus=True, **options)
        if batch is None or task.cost(bought) >= labels:
            return np.nan_to_num(scores[: task.candidates].numpy(), nan=-np.inf)
        for place, row in batch.T.tolist():
            if task.cost(bought) < labels:
                bought.append((place, row))
                is_shown[place, row] = True
                is_shown[: task.candidates, row] |= told_known & (responses[:, row] == responses[place, row])
