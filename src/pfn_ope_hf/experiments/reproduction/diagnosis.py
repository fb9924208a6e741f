"""Why a claim fails on the miniature: too little training, too small a network, our code, or the method itself."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV

from ...baselines.direct import PENALTIES
from ...modeling.observation import Floats, Observation
from ...modeling.texts import Records, take
from ...pools.pool import Pool
from ...prior import Prior
from ...protocol.answer import Answer, point
from ...protocol.metrics import RESAMPLES
from ...protocol.table import BEST, figures
from ..runner import Entrants, Method
from .bench import Bench
from .experiments import PAPER, Part
from .papers_network import PapersNetwork
from .suites import Source

LOSS_ROWS = 128
LOSS_TASKS = 40  # times the plan's `tasks`
LABELLED = replace(PAPER, labels=PAPER.rows)  # the same tasks, with every target's reward


def losses(networks: dict[str, PapersNetwork], prior: Prior, bench: Bench) -> pd.DataFrame:
    """Each network's mean loss on the same tasks of `prior` in row 0, and resampled in the other rows."""
    count = LOSS_TASKS * bench.tasks
    examples = (prior.sample_example(np.random.default_rng([bench.seed, index]), LOSS_ROWS) for index in range(count))
    found = np.array([[network.loss(example) for network in networks.values()] for example in examples])
    weights = np.vstack([np.ones(count), np.random.default_rng(bench.seed).exponential(size=(RESAMPLES, count))])
    return pd.DataFrame(weights @ found / weights.sum(1, keepdims=True), columns=list(networks))


def gains(bench: Bench, source: Source, entrants: Entrants, baselines: list[str], seen_rewards: Pool) -> Part:
    """The best baseline's MSE over each entrant's, and over that of two oracles.

    `told_seen_rewards` shows how far the prior's premise goes, that a reward is a combination of the seen ones.
    `told_target_rewards` has only the error of sampling.
    """
    table = bench.scores(source, PAPER, entrants | dict.fromkeys(baselines))
    table["told_seen_rewards"] = _told_seen_rewards(bench, source, seen_rewards)
    table["told_target_rewards"] = bench.scores(source, LABELLED, {"label_mean": None})["label_mean"].to_numpy()
    means = bench.means(table, baselines) + 1e-12
    return figures(means.drop(columns=[BEST, *baselines], errors="ignore").rdiv(means[BEST], axis=0))


def two_ridges(pool: Pool) -> Method:
    """What pretraining gives with no transformer: one ridge learns the seen rewards, and one combines them in a log."""
    prompts, _, _ = np.nonzero(pool.slots >= 0)
    rows = pool.slots[pool.slots >= 0]
    inputs = _products(take(pool.records, pool.prompts[prompts]), take(pool.records, pool.responses[rows]))
    pretrained = RidgeCV(PENALTIES, alpha_per_target=True).fit(inputs, np.nan_to_num(pool.rewards[rows]))

    def answer(o: Observation, level: float) -> Answer:
        logged, target = (pretrained.predict(_products(o.prompts, side)) for side in (o.logged, o.target))
        return point(o, _regress(logged.reshape(len(logged), -1), o.rewards, target.reshape(len(target), -1)))

    return Method(f"two ridges {pool.info['fingerprint']} {len(pool.prompts)}", lambda: answer)


def _products(prompts: Records, responses: Records) -> Floats:
    """Both embeddings and their product, without which a linear model cannot see relevance."""
    x, a = prompts["embedding"], responses["embedding"]
    return np.hstack([x, a, np.sqrt(x.shape[1]) * x * a]).astype(float)


def _told_seen_rewards(bench: Bench, source: Source, seen_rewards: Pool) -> list[float]:
    """Squared errors of a regression on the true seen rewards of both sides. No reward changes a task's rows."""
    columns = []
    for column in np.nan_to_num(seen_rewards.rewards).T:
        rewards = np.where(np.isnan(source.pool.rewards[:, 0]), np.nan, column)[:, None]
        cases = bench.cases(replace(source, pool=replace(source.pool, rewards=rewards)), LABELLED)
        columns.append([(case.observation.rewards, case.observation.labels) for case in cases])
    by_task = np.moveaxis(np.array(columns), 0, -1)  # [tasks, the log and the target, rows, seen rewards]
    return [
        (_regress(logged, case.observation.rewards, target) - case.value) ** 2
        for case, (logged, target) in zip(bench.cases(source, PAPER), by_task, strict=True)
    ]


def _regress(logged: Floats, rewards: Floats, target: Floats) -> float:
    return float(RidgeCV(PENALTIES).fit(logged, rewards).predict(target).mean())
