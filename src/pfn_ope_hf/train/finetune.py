"""Adapts a checkpoint to a team's own pools, and measures on held-out prompts and systems whether that helped."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..estimator import Estimator
from ..modeling.calibration import Calibration
from ..modeling.encoder import Encoder
from ..modeling.errors import InputError
from ..modeling.grid_calibration import GridCalibration
from ..modeling.modeling_pfn_ope import PFNOPEModel
from ..pools.embed import load_pool
from ..pools.pool import Pool
from ..storage.checkpoints import locate
from .before_after import compare
from .config import DataConfig, ModelConfig, RunConfig, ValidationConfig
from .data import prior_over
from .finetune_config import FinetuneConfig
from .grid_validation import WIDTH_FACTORS, GridTrial, fit_grid_calibration, run_grid_trials
from .holdout import divide
from .loop import start_accelerator, train
from .output import claim, save_checkpoint
from .record import new_record, read_record
from .validation import Trial, fit_calibration, run_trials

FEWEST_PROMPTS = 20
HOLD_OUT_SALT = "finetune"  # of the hash that picks the held-out prompts and systems
CALIBRATION = {  # by generation
    1: ValidationConfig(rows=[24, 96], tasks=150),
    2: ValidationConfig(rows=[96], tasks=60),
}


def finetune(checkpoint: str | Path, paths: list[Path], config: FinetuneConfig, output: Path) -> dict[str, Any] | None:
    """Write `output/checkpoint`, and return its comparison with `checkpoint` on the main process. A cut run resumes.

    The held-out part decides nothing. Intervals are calibrated inside the rest, each half on a network of the other.
    """
    if len({path.stem for path in paths}) < len(paths):
        raise InputError("Two pools have one name. Give each once, and rename those that differ.")
    accelerator = start_accelerator(config.training, output)
    folder = locate(checkpoint)
    base = Estimator.from_pretrained(folder, cache=False)
    run = _as_run(config, base)
    generation = run.model.generation
    origin = {"checkpoint_sha256": base.checkpoint_sha256} | read_record(folder)
    origin.pop("validation", None)
    record = new_record(run, paths) | {"base": origin}
    claim(output, record, accelerator)
    parts = [
        _hold_out(load_pool(path, run.encoder, features_version=generation), config.held_out_share) for path in paths
    ]
    kept, held_out = zip(*parts, strict=True)
    accelerator.init_trackers("pfn-ope")
    fold_steps = (run.training.steps + 1) // 2

    def fit(name: str, pools: Sequence[Pool], steps: int, earlier_steps: int) -> PFNOPEModel:
        model, state = deepcopy(base.model), output / f"{name}.safetensors"
        train(model.network, prior_over(pools, run), run, steps, state, accelerator, earlier_steps)
        return model

    first, second = zip(*(divide(pool, 0.5, "calibration") for pool in kept), strict=True)
    trials: list[Any] = []
    for number, (half, other) in enumerate([(first, second), (second, first)]):
        model = fit(f"fold-{number}", half, fold_steps, number * fold_steps)
        if generation == 1:
            trials += run_trials(model, base.processor, other, run.validation, run.seed, accelerator)
        else:
            trials += run_grid_trials(model, other, run.validation, run.seed, accelerator)
    model = fit("final", kept, run.training.steps, 2 * fold_steps)

    comparison = None
    if accelerator.is_main_process:
        recalibrate = _recalibrate if generation == 1 else _recalibrate_grid
        model.config.calibration = recalibrate(base.model.config.calibration, trials)
        comparison = compare(base.model, model, base.processor, kept, held_out, config)
        save_checkpoint(model, base.processor, record | {"comparison": comparison}, output / "checkpoint")
    accelerator.wait_for_everyone()
    accelerator.end_training()
    return comparison


def _recalibrate(numbers: dict[str, float], trials: list[Trial]) -> dict[str, float]:
    """A few systems are thin evidence: they may add to the allowance for error, but not take from it.

    `shrink` and `doubt` move the centre, and are set halfway between the two fits.
    """
    earlier = Calibration(**numbers)
    fitted = fit_calibration(trials) if trials else earlier
    allowances = {name: max(number, getattr(earlier, name)) for name, number in asdict(fitted).items()}
    return allowances | {name: (getattr(fitted, name) + getattr(earlier, name)) / 2 for name in ("shrink", "doubt")}


def _recalibrate_grid(numbers: dict[str, float], trials: list[GridTrial]) -> dict[str, float]:
    """The same for generation 2, whose track record does the rest."""
    earlier = asdict(GridCalibration(**numbers))
    fitted = asdict(fit_grid_calibration(trials)) if trials else earlier
    halfway = {name: (fitted[name] + earlier[name]) / 2 for name in ("doubt_alone", "doubt")}
    return earlier | halfway | {name: max(fitted[name], earlier[name]) for name in WIDTH_FACTORS}


def _as_run(config: FinetuneConfig, base: Estimator) -> RunConfig:
    """The settings in the form that the training loop reads, and that `training.json` keeps."""
    sizes = {name: getattr(base.model.config, name) for name in ModelConfig.model_fields if name != "channels"}
    return RunConfig.model_validate(
        config.model_dump(include={"seed", "prior", "training"})
        | {
            "encoder": Encoder(**base.processor.encoder),
            "data": DataConfig(held_out_share=config.held_out_share),
            "model": ModelConfig(channels=base.processor.channels, **sizes),
            "validation": CALIBRATION[base.model.config.generation],
        }
    )


def _hold_out(pool: Pool, share: float) -> tuple[Pool, Pool]:
    kept, held_out = divide(pool, share, HOLD_OUT_SALT)
    if len(kept.systems) < 2 or len(pool.prompts) < FEWEST_PROMPTS or len(kept.prompts) < 4:
        raise InputError(
            f"The pool {pool.name} is too small. Fine-tuning needs two systems with {pool.reward_names[0]} on most "
            f"responses, and {FEWEST_PROMPTS} prompts that they share. See `pfn-ope pool info`."
        )
    return kept, held_out
