"""Runs `decide`'s loop, and its peers, on tasks whose every reward is known."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..estimator import Estimator
from ..labelling.contender import Contender
from ..labelling.rounds import Contest, Draw, Question
from ..stats.belief import Belief
from ..modeling.grid_inputs import task_inputs
from ..modeling.observation import Floats, Observation, PastSystem
from ..modeling.texts import take
from ..pools.pool import Pool
from ..protocol.tasks import Setting, eligible_systems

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


def draw_tasks(
    estimator: Estimator,
    pool: Pool,
    count: int,
    scored: int,
    candidates: int,
    seed: int,
    rows: int = 300,
    null: bool = False,
) -> Iterator[list[Arm]]:
    """Random systems on up to `rows` prompts. A pool with too few systems gives a shorter history, or no task.

    With `null`, the log and the candidate trade responses at random, so that they are equal over the population.
    """
    systems = eligible_systems(pool, Setting())
    for index in range(count if len(systems) > candidates else 0):
        rng = np.random.default_rng([seed, zlib.crc32(pool.name.encode()), index])
        chosen = rng.permutation(systems)[: candidates + scored]  # the candidates, the log, the history
        cells = pool.one_response_each(np.arange(len(pool.prompts)), chosen, rng)
        if null:
            cells[:, :2] = rng.permuted(cells[:, :2], axis=1)
        scores = np.where(cells >= 0, pool.rewards[cells, 0], np.nan)
        prompts = rng.permutation(np.flatnonzero(~np.isnan(scores[:, : candidates + 1]).any(1)))[:rows]
        if len(prompts) < FEWEST_PROMPTS:
            continue
        scores, records, n = scores[prompts], take(pool.records, pool.responses[cells[prompts]].T), len(prompts)
        history = [PastSystem(str(k), records[k], scores[:, k]) for k in range(candidates + 1, len(chosen))]
        arms, record = [], None
        for place in range(candidates):
            observation = Observation(
                prompts=take(pool.records, pool.prompts[prompts]),
                logged=records[candidates],
                target=records[place],
                rewards=scores[:, candidates],
                weights=np.ones(n),
                groups=prompts,
                labels=np.full(n, np.nan),
                history=tuple(past for past in history if not np.isnan(past.rewards).all()),
                scope="population" if null else "prompts",
            )
            belief, record = estimator.model.believe(task_inputs(observation), record)
            arms.append(Arm(belief, scores[:, place], scores[:, candidates:], (chosen[candidates], chosen[place])))
        yield arms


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
