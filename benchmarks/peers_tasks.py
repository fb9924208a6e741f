"""The tasks that `decide` and its peers share, and `decide` on one of them."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from pfn_ope_hf.decide.contest import Contest
from pfn_ope_hf.decide.entry import Entries
from pfn_ope_hf.decide.predictions import PairedPrediction, Predictor
from pfn_ope_hf.decide.question import Question
from pfn_ope_hf.decide.season import Season, replay
from pfn_ope_hf.modeling.table import Floats, Indices
from pfn_ope_hf.pools.pool import Pool
from pfn_ope_hf.protocol.tasks import Setting, draw_tasks, eligible_systems
from pfn_ope_hf.table.rows import Rows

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
    _before_labels: list[PairedPrediction] = field(default_factory=list)

    def with_budget(self, labels: int, seed: int) -> Contest:
        """It spends them all, and asks about the task's own prompts."""
        round_size = labels if self.task.candidates == 1 else None
        question = Question(stop_early=False, round_size=round_size, recheck=False, seed=seed)
        return replay(self._about_these_prompts, self._season.lookup(), self.predict, question, labels)[0].contest

    def to_a_verdict(self, seed: int) -> tuple[int, bool]:
        """The labels that it buys, and whether it ships."""
        question = Question(recheck=False, seed=seed)
        outcome, purchases = replay(self._entries("population"), self._season.lookup(), self.predict, question)
        return purchases.used, outcome.ship is not None

    def predict(self, all_rows: Sequence[Rows]) -> list[PairedPrediction]:
        """Every run on the task starts from the same predictions, so those are made once."""
        if not all(np.isnan(rows.labels).all() for rows in all_rows):
            return self.predictor(all_rows)
        self._before_labels = self._before_labels or self.predictor(all_rows)
        return self._before_labels

    @cached_property
    def _season(self) -> Season:
        return as_season(self.task.responses, self.task.rewards, self.task.prompts)

    @cached_property
    def _about_these_prompts(self) -> Entries:
        return self._entries("prompts")

    def _entries(self, scope: str) -> Entries:
        known, places = self.task.rewards.copy(), range(1, 1 + self.task.candidates)
        known[places] = np.nan
        columns = replace(self._season, scope=scope).columns(known, 0, places, range(places.stop, len(known)))
        return columns.entries(["reward"])
