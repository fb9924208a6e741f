"""What every estimator returns, and how one says that it cannot run."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from ..modeling.modeling_pfn_ope import PFNOPEModel
from ..modeling.observation import Floats, Observation
from ..modeling.processing_pfn_ope import PFNOPEProcessor
from ..modeling.quantiles import central_interval
from ..result.diagnostics import unlike_prior
from .tasks import Case


@dataclass(frozen=True)
class Answer:
    value: float
    difference: float
    interval: tuple[float, float] | None = None
    difference_interval: tuple[float, float] | None = None
    prob_better: float | None = None
    warned: bool | None = None  # that the observation is unlike the prior


Baseline = Callable[[Observation, float], Answer]  # from an observation and the level of the interval


class NotRun(Exception):
    """The estimator lacks a package, weights or an input. The message says which."""


def point(observation: Observation, value: float, interval: tuple[float, float] | None = None) -> Answer:
    return Answer(float(value), float(value - observation.logged_mean), interval)


def answer_with(model: PFNOPEModel, processor: PFNOPEProcessor) -> Baseline:
    """A checkpoint, behind the baselines' interface."""

    def answer(observation: Observation, level: float) -> Answer:
        output = model(**processor.encode([observation]))
        value, difference = (
            central_interval(q[0].numpy(), level) for q in (output.quantiles, output.difference_quantiles)
        )
        warned = any(unlike_prior(observation)) if output.doubts is None else bool(output.doubts.any())
        return Answer(
            output.value.item(), output.difference.item(), value, difference, output.prob_better.item(), warned
        )

    return answer


def answer_all(estimate: Baseline, cases: Sequence[Case], level: float, title: str) -> dict[str, Floats]:
    """The fields of `Answer` that the estimator fills, and its `seconds`, by task."""
    rows = []
    for case in tqdm(cases, title, leave=False, mininterval=1):
        start = time.perf_counter()
        rows.append(vars(estimate(case.observation, level)) | {"seconds": time.perf_counter() - start})
    return {key: np.array([row[key] for row in rows], float) for key in rows[0] if rows[0][key] is not None}
