"""Adapts a checkpoint to a team's own pools, and measures on held-out prompts and systems whether that helped."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from ..estimator import Estimator
from ..evaluate.holdout import divide
from ..modeling.configuration_pfn_ope import FORMAT_VERSION
from ..modeling.encoder import Encoder
from ..modeling.errors import InputError
from ..modeling.modeling_pfn_ope import PFNOPEModel
from ..pools.embed import load_pool
from ..pools.pool import Pool
from ..prior import Prior
from ..storage.checkpoints import locate
from ..storage.training_record import read_record
from .before_after import compare_checkpoints
from .config import DataConfig, ModelConfig, RunConfig
from .finetune_config import FinetuneConfig
from .loop import start_accelerator, train
from .output import claim, save_checkpoint
from .record import new_record
from .validation import Trial, fit_width_factor, run_trials

FEWEST_PROMPTS = 20
CALIBRATION_TASKS = 50  # at most, for each pool, half and setting
HOLD_OUT_SALT = "finetune"  # of the hash that picks the held-out prompts and systems


def finetune(checkpoint: str | Path, paths: list[Path], config: FinetuneConfig, output: Path) -> dict[str, Any] | None:
    """Write `output/checkpoint`, and return its comparison with `checkpoint` on the main process. A cut run resumes.

    The held-out part decides nothing. Intervals are calibrated inside the rest, each half on a network of the other.
    """
    if len({path.stem for path in paths}) < len(paths):
        raise InputError("Two pools have one name. Give each once, and rename those that differ.")
    accelerator = start_accelerator(config.training, output)
    folder = locate(checkpoint)
    base = Estimator.from_pretrained(folder, cache=False)
    if base.model.config.format_version < FORMAT_VERSION:
        raise InputError(f"{checkpoint} is of an earlier release, whose network is no longer trained. Leave it out.")
    run = _as_run(config, base)
    origin = {"checkpoint_sha256": base.checkpoint_sha256} | read_record(folder)
    origin.pop("validation", None)
    record = new_record(run, paths) | {"base": origin}
    claim(output, record, accelerator)
    parts = [_hold_out(load_pool(path, run.encoder), config.held_out_share) for path in paths]
    kept, held_out = zip(*parts, strict=True)
    accelerator.init_trackers("pfn-ope")
    fold_steps = (run.training.steps + 1) // 2

    def fit(name: str, pools: Sequence[Pool], steps: int, earlier_steps: int) -> PFNOPEModel:
        model, state = deepcopy(base.model), output / f"{name}.safetensors"
        train(model, Prior(pools, run.prior), run, steps, state, accelerator, earlier_steps)
        return model

    first, second = zip(*(divide(pool, 0.5, "calibration") for pool in kept), strict=True)
    trials: list[Trial] = []
    for number, (half, other) in enumerate([(first, second), (second, first)]):
        model = fit(f"fold-{number}", half, fold_steps, number * fold_steps)
        trials += run_trials(model, base.processor, other, run.validation, run.seed, accelerator)
    model = fit("final", kept, run.training.steps, 2 * fold_steps)

    comparison = None
    if accelerator.is_main_process:
        # A few systems are thin evidence: they may widen the intervals, but not narrow them.
        model.config.width_factor = max(fit_width_factor(trials), base.model.config.width_factor)
        comparison = compare_checkpoints(base.model, model, base.processor, kept, held_out, config)
        save_checkpoint(model, base.processor, record | {"comparison": comparison}, output / "checkpoint")
    accelerator.wait_for_everyone()
    accelerator.end_training()
    return comparison


def _as_run(config: FinetuneConfig, base: Estimator) -> RunConfig:
    """The settings in the form that the training loop reads, and that `training.json` keeps."""
    sizes = {name: getattr(base.model.config, name) for name in ModelConfig.model_fields}
    settings = [{"rows": config.rows, "history": systems} for systems in (1, 8)]
    return RunConfig.model_validate(
        config.model_dump(include={"seed", "prior", "training"})
        | {
            "encoder": Encoder(**base.processor.encoder),
            "data": DataConfig(held_out_share=config.held_out_share),
            "model": ModelConfig(**sizes),
            "validation": {"settings": settings, "tasks": min(config.tasks, CALIBRATION_TASKS)},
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
