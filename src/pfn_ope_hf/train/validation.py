"""Runs a network on held-out tasks, and fits its one calibration: a factor on the width of its intervals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from accelerate import Accelerator
from accelerate.utils import gather_object

from ..modeling.modeling_pfn_ope import PFNOPEModel
from ..modeling.processing_pfn_ope import PFNOPEProcessor
from ..modeling.table import Floats
from ..pools.pool import Pool
from ..protocol.answer import answer_with, scored_mean
from ..protocol.tasks import Setting, draw_cases, eligible_systems
from .config import ValidationConfig

LEVEL = 0.9
FACTOR_LIMITS = (0.5, 4.0)


@dataclass(frozen=True)
class Trial:
    """A network's answers on one pool, in one setting."""

    pool: str
    setting: Setting
    misses: Floats  # [tasks]: the estimate less the truth
    baseline_misses: Floats  # those of the scored cells' mean
    factors: Floats  # by which each interval would have had to be widened to hold the truth

    def scores(self, width_factor: float) -> dict[str, str | float | None]:
        figures = {"mse": self.misses**2, "history_mean_mse": self.baseline_misses**2}
        figures["coverage"] = (self.factors <= width_factor).astype(float)
        setting = {"rows": self.setting.rows, "systems": self.setting.history or 1, "scored_each": self.setting.scored_each}
        return {"pool": self.pool, **setting, **{name: float(f"{part.mean():.4g}") for name, part in figures.items()}}


def run_trials(
    model: PFNOPEModel,
    processor: PFNOPEProcessor,
    pools: Sequence[Pool],
    config: ValidationConfig,
    seed: int,
    accelerator: Accelerator,
) -> list[Trial]:
    """A trial for each usable pool and setting. The ranks divide the pools, and each gets every trial."""
    answer, trials = answer_with(model.eval(), processor, doubts=False), []
    with accelerator.split_between_processes(list(pools)) as mine:
        for pool, setting in [(one, setting) for one in mine for setting in _settings(one, config)]:
            cases = list(draw_cases(pool, setting, config.tasks, seed))
            answers, truths = [answer(case.table, LEVEL) for case in cases], np.array([case.value for case in cases])
            values, (low, high) = np.array([one.value for one in answers]), np.array([one.interval for one in answers]).T
            reach = np.where(truths < values, values - low, high - values)
            factors = model.config.width_factor * np.abs(values - truths).round(9) / np.maximum(reach, 1e-12)
            baseline = np.array([scored_mean(case.table).value for case in cases])
            trials.append(Trial(pool.name, setting, values - truths, baseline - truths, factors))
    return gather_object(trials)


def fit_width_factor(trials: Sequence[Trial]) -> float:
    """The least at which the intervals hold `LEVEL` of the truths; 1 without trials."""
    if not trials:
        return 1.0
    factor = np.quantile(np.concatenate([trial.factors for trial in trials]), LEVEL, method="higher")
    return float(np.ceil(1000 * np.clip(factor, *FACTOR_LIMITS)) / 1000)


def _settings(pool: Pool, config: ValidationConfig) -> Iterator[Setting]:
    most = len(eligible_systems(pool, Setting())) - 1
    if len(pool.prompts) >= 2 and most >= 1:
        for one in config.settings:
            yield Setting(one.rows, history=min(one.history, most), scored_each=one.scored_each)
