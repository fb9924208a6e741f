"""One run: embed the pools, train without each fold of groups to calibrate, then train on all and save."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..modeling.calibration import Calibration
from ..modeling.configuration_pfn_ope import PFNOPEConfig
from ..modeling.features import featurise
from ..modeling.grid_calibration import GridCalibration
from ..modeling.modeling_pfn_ope import PFNOPEModel
from ..modeling.processing_pfn_ope import PFNOPEProcessor
from ..pools.pool import Pool
from ..prior import Prior
from .config import RunConfig
from .data import choose_pools, open_pools, prior_over
from .grid_validation import fit_grid_calibration, run_grid_trials
from .loop import start_accelerator, train
from .output import claim, save_checkpoint
from .record import new_record
from .validation import fit_calibration, run_trials


def pretrain(run: RunConfig, pools_folder: Path, output: Path) -> Path:
    """Write `output/checkpoint`, and return it. A run that was cut off goes on from its last saved state."""
    accelerator = start_accelerator(run.training, output)
    record = new_record(run, choose_pools(run, pools_folder))
    claim(output, record, accelerator)
    pools = open_pools(run, pools_folder)
    accelerator.init_trackers("pfn-ope")
    processor = PFNOPEProcessor(asdict(run.encoder), run.model.channels, run.model.generation)
    share, folds = run.data.held_out_share, run.validation.folds
    fold_steps = run.validation.fold_steps or run.training.steps

    def fit(name: str, sources: list[Pool], steps: int, earlier_steps: int) -> PFNOPEModel:
        prior = prior_over([pool.split("train", share) for pool in sources], run)
        model = new_model(run, prior)
        train(model.network, prior, run, steps, output / f"{name}.safetensors", accelerator, earlier_steps)
        return model

    def validate(model: PFNOPEModel, held_out: list[Pool]) -> list[Any]:
        if run.model.generation == 1:
            return run_trials(model, processor, held_out, run.validation, run.seed, accelerator)
        return run_grid_trials(model, held_out, run.validation, run.seed, accelerator)

    new_groups = []
    for number, groups in enumerate(folds):
        sources = [pool for pool in pools if pool.info["group"] not in groups]
        model = fit(f"fold-{number}", sources, fold_steps, number * fold_steps)
        new_groups += validate(model, [pool for pool in pools if pool.info["group"] in groups])

    model = fit("final", pools, run.training.steps, len(folds) * fold_steps)
    new_prompts = validate(model, [pool.split("seen", share) for pool in pools])
    new_systems = validate(model, [pool.split("unseen", share) for pool in pools])
    hardest = new_groups or new_systems or new_prompts
    calibration: Calibration | GridCalibration
    if run.model.generation == 1:
        at_home = {(trial.pool, trial.rows): trial for trial in validate(model, pools if folds else [])}
        overconfident = [trial.as_sure_as(at_home[trial.pool, trial.rows]) for trial in new_groups]
        calibration = fit_calibration(hardest, overconfident) if hardest else Calibration()
    else:
        calibration = fit_grid_calibration(hardest) if hardest else GridCalibration()

    if accelerator.is_main_process:
        model.config.calibration = asdict(calibration)
        trials = {
            "held_out_groups": new_groups,
            "held_out_prompts": new_prompts,
            "held_out_prompts_and_systems": new_systems,
        }
        validation = {
            kind: [{"pool": trial.pool, "rows": trial.rows, **trial.scores(calibration)} for trial in found]
            for kind, found in trials.items()
        }
        save_checkpoint(model, processor, record | {"validation": validation}, output / "checkpoint")
    accelerator.wait_for_everyone()
    accelerator.end_training()
    return output / "checkpoint"


def new_model(run: RunConfig, prior: Prior) -> PFNOPEModel:
    """An untrained model. In generation 1, its inputs are as wide as the features of one sampled task."""
    sizes: dict[str, Any] = {}
    if run.model.generation == 1:
        features = featurise(prior.sample_example(np.random.default_rng(0), 32).observation, run.model.channels)
        sizes = {f"{kind}_size": features[f"{kind}_features"].shape[-1] for kind in ("logged", "target", "task")}
    torch.manual_seed(run.seed)
    return PFNOPEModel(
        PFNOPEConfig(
            **sizes,
            **run.model.model_dump(exclude={"channels"}),
            min_rows=run.prior.min_rows,
            max_rows=run.prior.max_rows,
            encoder=asdict(run.encoder),
        )
    )
