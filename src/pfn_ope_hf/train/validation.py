"""Runs a network on held-out tasks, and fits the calibration to what it got wrong."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from scipy.optimize import minimize

from ..modeling.calibration import Calibration
from ..modeling.modeling_pfn_ope import PFNOPEModel
from ..modeling.table import Floats
from ..modeling.processing_pfn_ope import PFNOPEProcessor
from ..modeling.quantiles import centre, deviation, interval_ends
from ..pools.pool import Pool
from ..protocol.metrics import interval_scores
from ..protocol.tasks import Case, Setting, draw_cases, eligible_systems
from .config import ValidationConfig

LEVEL = 0.9
HARM_PENALTY = 2.0
LEAST_COVERAGE = 0.85
UNDER_COVERAGE_PENALTY = 2.0


@dataclass(frozen=True)
class Trial:
    """A network's raw answers on one pool at one n, in units of each task's scale."""

    pool: str
    rows: int
    quantiles: Floats  # [tasks, 2, K]
    truths: Floats  # [tasks, 2]: the correction and the difference
    scales: Floats  # [tasks]
    exposures: Floats  # [tasks]

    def as_sure_as(self, other: "Trial") -> "Trial":
        """These errors, with the spreads that another network gives the same tasks where those are narrower.

        The final network trains longer and on more pools than a fold's, and is as sure on a new domain that resembles
        one of its own as it is there. So its confidence, not the fold's, is what the widths are fitted to.
        """
        centres = centre(self.quantiles)[..., None]
        narrower = np.minimum(1, deviation(other.quantiles) / (deviation(self.quantiles) + 1e-12))[..., None]
        return replace(self, quantiles=centres + narrower * (self.quantiles - centres))

    def scores(self, calibration: Calibration) -> dict[str, float]:
        coverage, _ = self.intervals(calibration)
        scores = {"mse": self.mse(calibration), "logged_mean_mse": self.mse(Calibration(shrink=0))}
        scores |= {"coverage": coverage[0], "difference_coverage": coverage[1]}
        return {name: float(f"{score:.4g}") for name, score in scores.items()}

    def mse(self, calibration: Calibration) -> float:
        errors = centre(calibration.apply(self.quantiles, self.exposures)[:, 0]) - self.truths[:, 0]
        return float(np.mean((errors * self.scales) ** 2)) + 1e-12

    def intervals(self, calibration: Calibration) -> tuple[Floats, Floats]:
        """The coverage and the mean interval score of each of the two intervals."""
        ends = interval_ends(calibration.apply(self.quantiles, self.exposures), LEVEL)
        scores = interval_scores(ends, self.truths, LEVEL)
        return scores["coverage"].mean(0), self.scales @ scores["interval_score"] / len(self.scales)


def run_trials(
    model: PFNOPEModel,
    processor: PFNOPEProcessor,
    pools: Sequence[Pool],
    config: ValidationConfig,
    seed: int,
    accelerator: Accelerator,
) -> list[Trial]:
    """A trial for each usable pool and number of rows. The ranks divide the pools, and each gets every trial."""
    trials = []
    with accelerator.split_between_processes(pools) as mine:
        for pool, rows in product(mine, config.rows):
            if len(pool.prompts) < 2 or not eligible_systems(pool, Setting()):
                continue
            cases, parts = draw_cases(pool, Setting(rows), config.tasks, seed), []
            varied = (case for case in cases if not case.observation.is_flat)
            while batch := list(islice(varied, 16)):
                parts.append(_raw_answers(model, processor, batch))
            if parts:
                trials.append(Trial(pool.name, rows, *map(np.concatenate, zip(*parts, strict=True))))
    return gather_object(trials)


@torch.no_grad()
def _raw_answers(model: PFNOPEModel, processor: PFNOPEProcessor, cases: list[Case]) -> tuple[Floats, ...]:
    """The arrays of a `Trial`."""
    inputs = processor.encode([case.observation for case in cases])
    quantiles, scales = model.predict(inputs).quantiles.sinh().cpu().double().numpy(), inputs["scale"].numpy()
    truths = np.array([[case.value - case.observation.logged_mean, case.difference] for case in cases])
    return quantiles, truths / scales[:, None], scales, inputs["exposure"].numpy()


def fit_calibration(trials: Sequence[Trial], for_widths: Sequence[Trial] = ()) -> Calibration:
    """Fit the centre to the MSE and then the widths to the interval score, each as a geometric mean over trials.

    Losing to the logged mean, and covering too seldom, cost extra: a user has one domain, not the average of many.
    """
    baseline = np.array([trial.mse(Calibration(shrink=0)) for trial in trials])

    def centre_loss(x: Floats) -> float:
        log_ratios = np.log([trial.mse(Calibration(*x)) for trial in trials] / baseline)
        return float(np.mean(log_ratios + HARM_PENALTY * np.maximum(log_ratios, 0)))

    def width_loss(x: Floats) -> float:
        found = [trial.intervals(Calibration(*shrinkage, *x)) for trial in for_widths or trials]
        coverage, scores = np.swapaxes(found, 0, 1)
        return float(np.mean(np.log(scores) + UNDER_COVERAGE_PENALTY * np.maximum(LEAST_COVERAGE - coverage, 0)))

    shrinkage = minimise(centre_loss, [0.9, 0.3], [(0, 1), (0, 5)])
    return Calibration(*shrinkage, *minimise(width_loss, [1.2, 1.2, 0.05, 0.8], [(1, 5), (1, 5), (0, 2), (0, 5)]))


def minimise(loss: Callable[[Floats], float], start: list[float], bounds: list[tuple[float, float]]) -> list[float]:
    result = minimize(loss, start, method="Powell", bounds=bounds, options={"xtol": 0.01, "ftol": 1e-3})
    return [round(float(number), 3) for number in result.x]
