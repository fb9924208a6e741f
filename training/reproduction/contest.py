"""The paper's protocol: the pairs of LLMs are fixed, each has as many tasks, and an interval is over those tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import permutations, product

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pfn_ope_hf import InputError
from pfn_ope_hf.evaluate.metrics import RESAMPLES
from pfn_ope_hf.evaluate.runner import Entrant, Runner
from pfn_ope_hf.evaluate.score_table import BEST, lowest, resampled_means, score_tables
from pfn_ope_hf.evaluate.tasks import BenchmarkTask, Setting, draw_tasks
from pfn_ope_hf.modeling.encoder import Encoder
from pfn_ope_hf.modeling.texts import surface_columns
from pfn_ope_hf.pools.pool import Pool

from .plan import Plan

LENGTH_PENALTY = 0.5
LEVEL = 0.9
TINY = 1e-12  # added to every mean, so that ratios are finite


@dataclass(frozen=True)
class Pair:
    """A logging LLM and a target, under the pool's main reward."""

    pool: Pool
    log: str
    target: str

    @property
    def name(self) -> str:
        return f"{self.pool.reward_names[0]}: {self.log} to {self.target}"


def make_suites(pool: Pool, training: Pool, plan: Plan) -> dict[str, list[Pair]]:
    """Every ordered pair of seen LLMs under each reward; and in `shift`, each seen log with each unseen target."""
    unseen_rewards = [name for name in pool.reward_names if name not in training.reward_names]
    if unknown := {plan.held_out_reward, plan.other_reward, *filter(None, [plan.related_reward])} - set(unseen_rewards):
        raise InputError(f"The plan names {sorted(unknown)}, but the unseen scorers give {unseen_rewards}.")
    held_out, other = pool.with_rewards([plan.held_out_reward]), pool.with_rewards([plan.other_reward])
    rewards = {
        "seen": pool.with_rewards(training.reward_names[:1]),
        "held_out": held_out,
        "penalised": _less_length(held_out),
        "other_scorer": other,
    }
    rewards |= {"related_scorer": pool.with_rewards([plan.related_reward])} if plan.related_reward else {}
    suites = {name: [Pair(part, *llms) for llms in permutations(plan.seen_llms, 2)] for name, part in rewards.items()}
    return suites | {"shift": [Pair(other, *llms) for llms in product(plan.seen_llms, plan.unseen_llms)]}


@dataclass
class Contest:
    plan: Plan
    encoder: Encoder
    runner: Runner = field(default_factory=Runner)

    @property
    def baselines(self) -> dict[str, None]:
        return dict.fromkeys(["logged_mean", *self.plan.baselines])

    def tasks(self, pair: Pair, rows: int, times: int = 1) -> list[BenchmarkTask]:
        """A pool's name seeds its tasks, so under the pair's own name no two pairs draw the same prompts."""
        pool, setting = replace(pair.pool, name=pair.name), Setting(rows, systems=(pair.log, pair.target))
        return list(draw_tasks(pool, setting, times * self.plan.tasks, self.plan.seed))

    def errors(
        self,
        pairs: Sequence[Pair],
        rows: int,
        entrants: Mapping[str, Entrant | None],
        times: int = 1,
        only: pd.Index | None = None,
    ) -> pd.DataFrame:
        """Squared errors: a column for each entrant, and a row for each task, or for those in `only`.

        The index holds the pair, the task's number and the size of its correction.
        """
        tables = []
        for pair in pairs:
            drawn = enumerate(self.tasks(pair, rows, times))
            chosen = {number: task for number, task in drawn if only is None or (pair.name, number) in only}
            if tasks := list(chosen.values()):
                key = [asdict(self.encoder), pair.pool.info["fingerprint"], pair.name, rows, self.plan.seed, [*chosen]]
                table = score_tables(tasks, self.runner.answers(entrants, tasks, LEVEL, pair.name, key), LEVEL)["mse"]
                index = [(pair.name, number, _correction(task)) for number, task in chosen.items()]
                tables.append(table.set_axis(pd.MultiIndex.from_tuples(index, names=["pair", "task", "correction"])))
        return pd.concat(tables, join="inner")

    def means(self, errors: pd.DataFrame, only: ArrayLike = True) -> pd.DataFrame:
        """Each column's mean and its resamplings, which keep each pair's share. The best baseline gets a column too."""
        weights = pd.DataFrame(np.random.default_rng(self.plan.seed).exponential(size=(len(errors), RESAMPLES)))
        weights /= weights.groupby(errors.index.get_level_values("pair")).transform("mean")
        means = resampled_means(errors, weights.to_numpy().T, only) + TINY
        return means.assign(**{BEST: means[lowest(means, self.baselines)]}) if "logged_mean" in means else means


def _correction(task: BenchmarkTask) -> float:
    """How far the truth lies from the logged mean, in deviations of the logged rewards."""
    mean, deviation = task.table.offset_and_scale()
    return abs(task.value - mean) / deviation


def _less_length(pool: Pool) -> Pool:
    """The paper's helpfulness minus half of verbosity, with log length for the latter."""
    length = surface_columns(pool.records)["characters"][pool.responses, None]
    rewards = pool.rewards - LENGTH_PENALTY * (length - length.mean()) / (length.std() or 1)
    return replace(pool, reward_names=[f"{pool.reward_names[0]} less length"], rewards=rewards / np.nanstd(rewards))
