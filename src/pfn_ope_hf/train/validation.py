"""Runs a network on held-out tasks, and fits its one calibration: a factor on the width of its intervals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from accelerate import Accelerator
from accelerate.utils import gather_object

from ..baselines.answer import Answer, Baseline, scored_mean
from ..evaluate.answers import answer_with
from ..evaluate.tasks import BenchmarkTask, Setting, draw_tasks, eligible_systems
from ..modeling.modeling_pfn_ope import PFNOPEModel
from ..modeling.processing_pfn_ope import PFNOPEProcessor
from ..modeling.table import Floats
from ..pools.pool import Pool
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
    factors: Floats  # the least `width_factor` at which each interval holds the truth

    def scores(self, width_factor: float) -> dict[str, str | float | None]:
        figures = {"mse": self.misses**2, "history_mean_mse": self.baseline_misses**2}
        figures["coverage"] = (self.factors <= width_factor).astype(float)
        setting = {
            "rows": self.setting.rows,
            "systems": self.setting.history or 1,
            "scored_each": self.setting.scored_each,
        }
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
            tasks = list(draw_tasks(pool, setting, config.tasks, seed))
            misses, widenings = np.array([_try(answer, task) for task in tasks]).T
            baseline_misses = np.array([scored_mean(task.table).value - task.value for task in tasks])
            trials.append(Trial(pool.name, setting, misses, baseline_misses, model.config.width_factor * widenings))
    return gather_object(trials)


def fit_width_factor(trials: Sequence[Trial]) -> float:
    """The least at which the intervals hold `LEVEL` of the truths; 1 without trials."""
    if not trials:
        return 1.0
    factor = np.quantile(np.concatenate([trial.factors for trial in trials]), LEVEL, method="higher")
    return float(np.ceil(1000 * np.clip(factor, *FACTOR_LIMITS)) / 1000)


def _try(answer: Baseline, task: BenchmarkTask) -> tuple[float, float]:
    """The miss, and how much wider the network's own part of the interval would have had to be to hold the truth.

    The other part, for a population, is the error of sampling its prompts. The two add in squares.
    """
    found = answer(task.table, LEVEL)
    miss = found.value - task.value

    def reach(one: Answer) -> float:
        assert one.interval
        return abs(one.interval[0 if miss > 0 else 1] - one.value)

    own = reach(answer(replace(task.table, population=False), LEVEL) if task.table.population else found)
    left = round(miss, 9) ** 2 - max(reach(found) ** 2 - own**2, 0)
    return miss, np.sqrt(max(left, 0)) / max(own, 1e-12)


def _settings(pool: Pool, config: ValidationConfig) -> Iterator[Setting]:
    most = len(eligible_systems(pool, Setting())) - 1
    if len(pool.prompts) >= 2 and most >= 1:
        for one in config.settings:
            yield Setting(one.rows, history=min(one.history, most), scored_each=one.scored_each)
