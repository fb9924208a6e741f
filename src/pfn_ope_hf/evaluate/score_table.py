"""The table of results that every experiment fills: a row for each task, and a column for each estimator.

Its `means` have the same columns. Their row 0 is the mean over tasks, and each other row is the mean under one
resampling. So any function of means, such as a ratio of two columns, has its 95% bootstrap interval in `figure`.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..modeling.table import Floats
from .metrics import bootstrap, task_scores, with_interval
from .tasks import BenchmarkTask

BEST = "best_baseline"

Answers = Mapping[str, dict[str, Floats]]  # by estimator, the output of `answer_all`
Figure = list[float]  # [estimate, low, high]


def score_tables(tasks: Sequence[BenchmarkTask], answers: Answers, level: float) -> dict[str, pd.DataFrame]:
    """A table for each score, with the estimators whose answers allow it."""
    values, differences = np.array([(task.value, task.difference) for task in tasks]).T
    columns: dict[str, dict[str, Floats]] = defaultdict(dict)
    for name, answer in answers.items():
        for score, by_task in task_scores(answer, values, differences, level).items():
            columns[score][name] = by_task
        columns["seconds"][name] = answer["seconds"]
    return {score: pd.DataFrame(by_name) for score, by_name in columns.items()}


def resampled_means(table: pd.DataFrame, weights: Floats, only: ArrayLike = True) -> pd.DataFrame:
    """Over the tasks that `only` marks. `weights` is [resamples, tasks]."""
    return pd.DataFrame({name: bootstrap(np.where(only, table[name], np.nan), weights) for name in table})


def lowest(means: pd.DataFrame, names: Collection[str]) -> str:
    """The one of `names` with the lowest mean. It is chosen once, and not again in each resampling."""
    return str(means.loc[0, [name for name in means if name in names]].idxmin())


def figure(means: "pd.Series[float]") -> Figure:
    return with_interval(means.to_numpy())


def figures(means: pd.DataFrame) -> dict[str, Figure]:
    return {name: figure(means[name]) for name in means}
