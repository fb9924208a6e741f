"""Runs a network of generation 2 on held-out tasks, and fits its calibration to what it got wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object

from ..modeling.forecast import forecast
from ..modeling.grid import CANDIDATE, Grid
from ..modeling.grid_calibration import GridCalibration
from ..modeling.grid_inputs import grid_inputs
from ..modeling.modeling_pfn_ope import PFNOPEModel
from ..modeling.table import Floats
from ..modeling.quantiles import interval_ends
from ..modeling.track_record import track_record
from ..pools.pool import Pool
from ..protocol.metrics import interval_scores
from ..protocol.tasks import Case, Setting, draw_cases, eligible_systems
from .config import ValidationConfig
from .validation import HARM_PENALTY, LEAST_COVERAGE, LEVEL, UNDER_COVERAGE_PENALTY, minimise

# A fold's network has lost whole kinds of task, and does harm that the final one does not. A greater doubt would suit
# the folds, and cost the final network most of its gain on the pools that neither has seen. There the final network is
# also surer of itself than a fold's, hence the least widening.
TRUST_BOUNDS = {"doubt_alone": (0, 0.3), "doubt": (0, 1), "trust_weight": (1, 50)}
WIDTH_BOUNDS = {"widen_alone": (1.3, 4), "widen": (1, 3), "width_weight": (1, 10)}
WIDTH_FACTORS = ("widen_alone", "widen")


@dataclass(frozen=True)
class GridTrial:
    """A network's raw forecasts on one pool, at one size of task. Gaps are in units of their predicted deviation."""

    pool: str
    rows: int
    systems: int
    gaps: Floats  # [tasks]
    true_gaps: Floats  # [tasks]
    errors: Floats  # [2, tasks]: the ends of the network's own interval, from its gap
    units: Floats  # [tasks]: what one such unit adds to the candidate's mean reward
    past_gaps: Floats  # [tasks, systems + 1]: the track record's
    past_truths: Floats

    def scores(self, calibration: GridCalibration) -> dict[str, float]:
        scores = {"mse": self.mse(calibration), "history_mean_mse": self.baseline_mse}
        scores |= {"coverage": self.intervals(calibration)[0]}
        return {"systems": self.systems} | {name: float(f"{score:.4g}") for name, score in scores.items()}

    @property
    def baseline_mse(self) -> float:
        """Of predicting no gap to the scored systems."""
        return float(np.mean((self.true_gaps * self.units) ** 2)) + 1e-12

    def mse(self, calibration: GridCalibration) -> float:
        trust, _, _ = calibration.adjust(self.systems, self.gaps, self.past_gaps, self.past_truths)
        return float(np.mean(((trust * self.gaps - self.true_gaps) * self.units) ** 2)) + 1e-12

    def intervals(self, calibration: GridCalibration) -> tuple[float, float]:
        """The coverage and the mean interval score."""
        trust, widening, _ = calibration.adjust(self.systems, self.gaps, self.past_gaps, self.past_truths)
        scores = interval_scores(trust * self.gaps + widening * self.errors, self.true_gaps, LEVEL)
        return float(scores["coverage"].mean()), float(np.mean(self.units * scores["interval_score"]))


def run_grid_trials(
    model: PFNOPEModel, pools: Sequence[Pool], config: ValidationConfig, seed: int, accelerator: Accelerator
) -> list[GridTrial]:
    """A trial for each usable pool and size of task. The ranks divide the pools, and each gets every trial."""
    trials = []
    with accelerator.split_between_processes(pools) as mine:
        for pool in mine:
            most = len(eligible_systems(pool, Setting())) - 1
            if len(pool.prompts) < 2 or most < 1:
                continue
            for rows, systems in product(config.rows, sorted({min(count, most) for count in config.scored_systems})):
                cases = draw_cases(pool, Setting(rows, history=systems), config.tasks, seed)
                if parts := [part for case in cases if (part := _raw_forecast(model, case, systems))]:
                    gaps, truths, errors, *rest = map(np.array, zip(*parts, strict=True))
                    trials.append(GridTrial(pool.name, rows, systems, gaps, truths, errors.T, *rest))
    return gather_object(trials)


@torch.no_grad()
def _raw_forecast(model: PFNOPEModel, case: Case, systems: int) -> tuple[Floats | float, ...]:
    """One task's part of a `GridTrial`. Empty where the network has no say in the answer."""
    task, forecaster = grid_inputs(Grid.of(case.observation)), partial(forecast, model.network)
    (found,) = forecaster(task, [CANDIDATE])
    novel = np.isnan(found.shared)
    if found.is_flat or not novel.any():
        return ()
    without_gap = np.where(novel, found.baseline, found.shared).mean()
    true_gap = ((case.value - found.offset) / found.scale - without_gap) / novel.mean()
    record, past = track_record(task, forecaster), np.full((2, systems + 1), np.nan)
    past[:, : len(record.gap)] = (record.gap, record.true_gap) / record.deviation
    errors = (interval_ends(found.quantiles, LEVEL) - found.gap) / found.deviation
    unit = found.deviation * found.scale * novel.mean()
    return found.gap / found.deviation, true_gap / found.deviation, errors, unit, *past


def fit_grid_calibration(trials: Sequence[GridTrial]) -> GridCalibration:
    """Fit the trust to the MSE and then the widths to the interval score, each as a geometric mean over trials.

    Losing to the history's mean, and covering too seldom, cost extra: a user has one domain, not the average of many.
    """

    def trust_loss(calibration: GridCalibration) -> float:
        log_ratios = np.log([trial.mse(calibration) / trial.baseline_mse for trial in trials])
        return float(np.mean(log_ratios + HARM_PENALTY * np.maximum(log_ratios, 0)))

    def width_loss(calibration: GridCalibration) -> float:
        coverage, scores = np.transpose([trial.intervals(calibration) for trial in trials])
        return float(np.mean(np.log(scores) + UNDER_COVERAGE_PENALTY * np.maximum(LEAST_COVERAGE - coverage, 0)))

    def changed(calibration: GridCalibration, names: list[str], numbers: Sequence[float] | Floats) -> GridCalibration:
        return replace(calibration, **dict(zip(names, numbers, strict=True)))

    fitted = GridCalibration()
    for loss, bounds in ((trust_loss, TRUST_BOUNDS), (width_loss, WIDTH_BOUNDS)):
        with_numbers = partial(changed, fitted, list(bounds))
        start = [float(np.clip(getattr(fitted, name), *ends)) for name, ends in bounds.items()]
        fitted = with_numbers(minimise(lambda x: loss(with_numbers(x)), start, list(bounds.values())))  # noqa: B023
    return fitted
