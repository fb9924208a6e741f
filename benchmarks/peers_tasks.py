"""The tasks that `decide` and its peers share, and `decide` on one of them."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from pfn_ope_hf.evaluate.tasks import Setting, draw_tasks, eligible_systems
from pfn_ope_hf.experiment.prediction import Prediction, Predictor
from pfn_ope_hf.experiment.question import Question
from pfn_ope_hf.experiment.season import Season, replay
from pfn_ope_hf.experiment.sequential_test import SequentialTest
from pfn_ope_hf.modeling.table import Floats, Indices
from pfn_ope_hf.pools.pool import Pool
from pfn_ope_hf.table.table import Table

MOST_PROMPTS, FEWEST_PROMPTS = 300, 40
SCORED_SYSTEMS = 8
FEWEST_SCORED = 2  # where there is a history: AIPW and ProEval take no fewer
LEVEL = 0.95  # of the one-sided paired t-test by which full scoring ships


@dataclass(frozen=True)
class Task:
    """S systems on n prompts: the baseline, C candidates and the history. Only the candidates lack their rewards."""

    prompts: Indices  # [n] -> records
    responses: Indices  # [S, n] -> records
    rewards: Floats  # [S, n]; identical responses to a prompt have one reward
    candidates: int
    pair: tuple[int, int]  # the baseline and the first candidate, in the pool
    records: np.ndarray  # the pool's

    @property
    def baseline(self) -> Floats:
        return self.rewards[0]

    @property
    def hidden(self) -> Floats:
        """[C, n]: the candidates' rewards."""
        return self.rewards[1 : 1 + self.candidates]

    @cached_property
    def past(self) -> Floats:
        """The rewards of the baseline and the history."""
        return np.delete(self.rewards, slice(1, 1 + self.candidates), 0)

    @cached_property
    def is_new(self) -> NDArray[np.bool_]:
        """[C, n]: whether no scored system gave the same response. Only those cost a label."""
        scored = np.delete(self.responses, slice(1, 1 + self.candidates), 0)
        return (self.responses[1 : 1 + self.candidates, None] != scored).all(1)

    @property
    def differences(self) -> Floats:
        """[C]: the truth, which is each candidate's mean less the baseline's."""
        return (self.hidden - self.baseline).mean(1)

    def cost(self, cells: Iterable[tuple[int, int]]) -> int:
        """The labels that these (candidate, row) take. Candidates with the same response share one."""
        return len({(row, self.responses[1 + place, row]) for place, row in cells if self.is_new[place, row]})

    def least_to_ship(self, deviation: float) -> float:
        """The mean difference that the t-test on every prompt needs, given the differences' standard deviation."""
        n = len(self.baseline)
        return float(stdtrit(n - 1, LEVEL) * deviation / np.sqrt(n))

    @property
    def ships_in_full(self) -> bool:
        return bool(self.differences[0] > self.least_to_ship((self.hidden[0] - self.baseline).std(ddof=1)))


def as_season(responses: Indices, rewards: Floats, prompts: Indices) -> Season:
    """A text is its record's number."""
    names = [f"system {number}" for number in range(len(responses))]
    return Season(names, prompts.astype(str).tolist(), responses.astype(str).tolist(), rewards)


def draw_decisions(
    pool: Pool, count: int, seed: int, candidates: int = 1, scored: int = SCORED_SYSTEMS
) -> Iterator[Task]:
    """On the prompts where each of a task's systems has a reward, since the peers take no gaps."""
    setting = Setting(rows=MOST_PROMPTS, history=scored, candidates=candidates)
    if len(eligible_systems(pool, setting)) < candidates + min(scored, FEWEST_SCORED):
        return
    for task in draw_tasks(pool, setting, count, seed):
        rows = ~np.isnan(task.true_rewards).any(1)
        if rows.sum() >= FEWEST_PROMPTS:
            responses, prompts = task.table.responses[rows].T, task.table.prompts[rows]
            rewards = as_season(responses, task.true_rewards[rows].T, prompts).with_one_score_each().rewards
            yield Task(prompts, responses, rewards, candidates, task.pair, pool.records)


def fingerprint(tasks: Iterable[Task]) -> str:
    digest = hashlib.sha256()
    for task in tasks:
        digest.update(np.rint(1000 * task.rewards).astype(np.int64).tobytes() + task.is_new.tobytes())
    return digest.hexdigest()[:16]


@dataclass
class Decide:
    """`decide` on a task, without rechecks, since the peers trust the scorer too."""

    task: Task
    predictor: Predictor
    _before_labels: list[Prediction] = field(default_factory=list)

    def with_budget(self, labels: int, seed: int) -> SequentialTest:
        """It spends them all, and asks about the task's own prompts."""
        round_size = labels if self.task.candidates == 1 else None
        question = Question(
            scope="prompts", budget=labels, seed=seed, stop_early=False, recheck=False, round_size=round_size
        )
        return replay(self._table, question, self.predict, self._season.lookup()).goal

    def to_a_verdict(self, seed: int) -> tuple[int, bool]:
        """The labels that it buys, and whether it ships."""
        experiment = replay(self._table, Question(recheck=False, seed=seed), self.predict, self._season.lookup())
        return experiment.used, experiment.ship is not None

    def predict(self, table: Table, reward: str) -> list[Prediction]:
        """Every run on the task starts from the same predictions, so those are made once."""
        if not table.has_the_scores_of(self._table):
            return self.predictor(table, reward)
        self._before_labels = self._before_labels or self.predictor(table, reward)
        return self._before_labels

    @cached_property
    def _season(self) -> Season:
        return as_season(self.task.responses, self.task.rewards, self.task.prompts)

    @cached_property
    def _table(self) -> Table:
        known, places = self.task.rewards.copy(), range(1, 1 + self.task.candidates)
        known[places] = np.nan
        return self._season.table(known, 0, places, range(places.stop, len(known)))
