"""A checkpoint behind the baselines' interface, and any estimator's answers to a list of tasks."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm import tqdm

from ..baselines.answer import Answer, Baseline
from ..experiment.estimating import estimate
from ..experiment.predictor import Network
from ..experiment.question import Question
from ..experiment.screening import Extent, screen
from ..modeling.quantiles import central_interval
from ..modeling.table import CANDIDATE, LOG, Floats, Table, take
from ..results.doubts import find_doubts
from ..table.columns import estimate_table
from .tasks import BenchmarkTask


def answer_with(model: Any, processor: Any, doubts: bool = True) -> Baseline:
    """A checkpoint, behind the baselines' interface. Without `doubts` it is faster, and never says `warned`."""

    def answer(table: Table, level: float) -> Answer:
        network = Network(
            model, processor, lambda texts: take(table.records, np.array([int(text or 0) for text in texts], int))
        )
        warned = bool(find_doubts(table.without_rewards(CANDIDATE))) if doubts else None
        if table.scored[:, CANDIDATE].any():
            return replace(_with_labels(network, table, level), warned=warned)
        (found,) = screen(network, table, {CANDIDATE: Extent(table.population, np.arange(len(table.weights)))})
        offset, scale = table.without_rewards(CANDIDATE).offset_and_scale()
        return Answer(
            value=found.value,
            difference=found.difference,
            interval=central_interval(found.quantiles, level),
            difference_interval=central_interval(found.difference_quantiles, level),
            prob_better=found.prob_better,
            warned=warned,
            rewards=offset + scale * found.rows.rewards,
        )

    return answer


def _with_labels(network: Network, table: Table, level: float) -> Answer:
    """As `Estimator.estimate` gives it. A text is its record's number."""
    texts = np.where(table.present, table.responses.astype(str), None).T  # type: ignore[call-overload]
    signals = {str(number): scores for number, scores in enumerate(table.signals.T)}  # each [S, n]
    history = {
        str(past): (texts[past], table.rewards[:, past], {name: scores[past] for name, scores in signals.items()})
        for past in range(CANDIDATE + 1, len(texts))
        if table.scored[:, past].any()
    }
    columns = (
        table.prompts.astype(str),
        texts[LOG],
        table.rewards[:, LOG],
        texts[CANDIDATE],
        table.rewards[:, CANDIDATE],
    )
    whole = estimate_table(
        *columns,
        history=history,
        signals={name: (scores[LOG], scores[CANDIDATE]) for name, scores in signals.items()},
        prompt_ids=range(len(table.prompts)),
        reward_range=table.reward_range if np.isfinite(table.reward_range).all() else None,
    )
    question = Question(level=level, scope="population" if table.population else "prompts")
    (found,) = estimate(whole, question, network)[0].values()
    return Answer(found.value, found.difference, found.interval, found.difference_interval, found.prob_better)


def answer_all(estimator: Baseline, tasks: Sequence[BenchmarkTask], level: float, title: str) -> dict[str, Floats]:
    """By task: the fields of `Answer` that the estimator fills, with `row_error` for `rewards`, and its `seconds`."""
    rows = []
    for task in tqdm(tasks, title, leave=False, mininterval=1):
        start = time.perf_counter()
        row = vars(estimator(task.table, level)) | {"seconds": time.perf_counter() - start}
        if (predicted := row.pop("rewards")) is not None:
            row["row_error"] = np.var(predicted - task.true_rewards[:, CANDIDATE])
        rows.append(row)
    return {key: np.array([row[key] for row in rows], float) for key in rows[0] if rows[0][key] is not None}
