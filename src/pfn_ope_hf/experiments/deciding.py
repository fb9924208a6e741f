"""Runs `decide`'s loop, and its peers, on tasks whose every reward is known."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..estimator import Estimator
from ..labelling.contender import Contender
from ..labelling.rounds import Contest, Draw, Question
from ..modeling.table import CANDIDATE, LOG, Floats
from ..pools.pool import Pool
from ..protocol.tasks import Setting, draw_cases, eligible_systems
from ..result.prediction import predict
from ..stats.belief import Belief

FEWEST_PROMPTS = 40


@dataclass(frozen=True)
class Arm:
    """One candidate of a task."""

    belief: Belief
    rewards: Floats  # its true ones
    past_scores: Floats  # [n, K], NaN for a gap; the log's come first
    systems: tuple[int, int]  # the log and the candidate

    @property
    def difference(self) -> float:
        return float(np.mean(self.rewards - self.past_scores[:, 0]))


@dataclass
class KnownRewards:
    """A market in which each label costs one unit."""

    arms: Sequence[Arm]
    remaining: int

    def cost(self, draws: Sequence[Draw]) -> int:
        return len(draws)

    def buy(self, draws: Sequence[Draw], round: int) -> list[float]:
        self.remaining -= len(draws)
        return [float(self.arms[place].rewards[row]) for place, row in draws]


def draw_tasks(estimator: Estimator, pool: Pool, setting: Setting, count: int, seed: int) -> Iterator[list[Arm]]:
    """The protocol's, with an arm for each candidate. A pool with too few systems or prompts gives none."""
    for case in draw_cases(pool, setting, count, seed) if eligible_systems(pool, setting) else ():
        if len(case.true_rewards) < FEWEST_PROMPTS:
            continue
        beliefs = predict(estimator.model, estimator.processor, case.table, setting.candidates).beliefs
        past_scores = np.delete(case.table.rewards, slice(CANDIDATE, CANDIDATE + setting.candidates), 1)
        yield [
            Arm(belief, case.true_rewards[:, column], past_scores, (case.systems[LOG], case.systems[column]))
            for column, belief in enumerate(beliefs, CANDIDATE)
        ]


def contest(
    arms: Sequence[Arm], budget: int, question: Question, seed: int, change: Callable[[Arm], Belief] | None = None
) -> Contest:
    """After it has run. `change` gives another belief than the network's."""
    found = Contest([Contender(change(arm) if change else arm.belief, seed) for arm in arms], question)
    found.run(KnownRewards(arms, budget))
    return found


def without_predictions(arm: Arm) -> Belief:
    """For random labels and their plain mean, under the same guarantee. Identical responses share no score."""
    belief, n = arm.belief, len(arm.rewards)
    return replace(
        belief,
        responses=np.arange(n),
        logged=np.full(n, belief.logged.mean()),
        known=np.full(n, np.nan),
        predicted=np.full(n, belief.logged.mean()),
        variances=np.ones(n),
        errors=np.linspace(-1.5, 1.5, len(belief.errors)),
    )


def from_past_scores(arm: Arm) -> Belief:
    """For an active sampler that reads no text: a prompt's mean past score predicts, and their spread chooses."""
    past = arm.belief.standardised(arm.past_scores)
    spread = np.nanvar(past, 1) + 0.3 if past.shape[1] > 1 else np.ones(len(past))
    slope = past.shape[1] / (past.shape[1] + 1)
    return replace(without_predictions(arm), predicted=slope * np.nanmean(past, 1), variances=spread)


def shuffled(arm: Arm) -> Belief:
    order = np.random.default_rng(0).permutation(len(arm.rewards))
    return replace(arm.belief, predicted=arm.belief.predicted[order], variances=arm.belief.variances[order])


def shifted(arm: Arm) -> Belief:
    return replace(arm.belief, predicted=arm.belief.predicted + 2)


def successive_halving(arms: Sequence[Arm], budget: int, rng: np.random.Generator) -> int:
    """The winner by plain means (Karnin, Koren and Somekh 2013). Every candidate is scored on the same prompts."""
    alive, order, each = list(range(len(arms))), rng.permutation(len(arms[0].rewards)), 0
    for rounds_left in range(int(np.ceil(np.log2(len(arms)))), 0, -1):
        more = budget // rounds_left // len(alive)
        budget, each = budget - more * len(alive), each + more
        means = {place: (arms[place].rewards[order[:each]].mean(), rng.random()) for place in alive}
        alive = sorted(alive, key=means.__getitem__, reverse=True)[: (len(alive) + 1) // 2]
    return alive[0]
