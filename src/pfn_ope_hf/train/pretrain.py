"""One run: embed the pools, train, calibrate on what was held out, and save."""

from dataclasses import asdict
from pathlib import Path

import torch

from ..modeling.configuration_pfn_ope import PFNOPEConfig
from ..modeling.errors import InputError
from ..modeling.modeling_pfn_ope import PFNOPEModel
from ..modeling.processing_pfn_ope import PFNOPEProcessor
from ..modeling.sentence_model import quiet_loading
from ..pools.table import pool_fingerprint
from ..prior import Prior
from ..storage.checkpoints import checkpoint_sha256, locate
from ..storage.training_record import read_record, trained_pools
from .config import RunConfig
from .data import choose_pools, open_pools
from .loop import start_accelerator, train
from .output import claim, save_checkpoint
from .record import describe_pools, new_record
from .validation import fit_width_factor, run_trials


def pretrain(
    run: RunConfig, pools_folder: Path, output: Path, references: Path | None = None, start: Path | None = None
) -> Path:
    """Write `output/checkpoint`, and return it. A run that was cut off goes on from its last saved state."""
    accelerator = start_accelerator(run.training, output)
    to_learn, to_validate = choose_pools(run, pools_folder)
    record = new_record(run, to_learn) | {"validation_pools": describe_pools(to_validate)}
    if references:
        files = (references / pool.name for pool in to_learn if pool.stem not in run.data.without_references)
        record["references"] = {file.stem: pool_fingerprint(file) for file in files if file.exists()}
    model, processor = new_model(run), PFNOPEProcessor(asdict(run.encoder), run.model.tokens)
    if start:
        take_weights(model, start)
        record["started_from"] = {
            "checkpoint_sha256": checkpoint_sha256(start),
            "pools": dict(trained_pools(read_record(start))),
        }
    claim(output, record, accelerator)
    pools, share = open_pools(run, to_learn, references), run.data.held_out_share
    held_out = {
        "held_out_groups": open_pools(run, to_validate),
        "held_out_prompts_and_systems": [pool.split("unseen", share) for pool in pools],
        "held_out_prompts": [pool.split("seen", share) for pool in pools],
    }

    accelerator.init_trackers("pfn-ope")
    prior = Prior([pool.split("train", share) for pool in pools], run.prior)
    train(model, prior, run, run.training.steps, output / "final.safetensors", accelerator)

    trials = {
        kind: run_trials(model, processor, sources, run.validation, run.seed, accelerator)
        for kind, sources in held_out.items()
    }
    if accelerator.is_main_process:
        hardest = next(filter(None, trials.values()), [])
        model.config.width_factor = factor = fit_width_factor(hardest)
        validation = {kind: [trial.scores(factor) for trial in found] for kind, found in trials.items()}
        save_checkpoint(model, processor, record | {"validation": validation}, output / "checkpoint")
    accelerator.wait_for_everyone()
    accelerator.end_training()
    return output / "checkpoint"


def new_model(run: RunConfig) -> PFNOPEModel:
    torch.manual_seed(run.seed)
    return PFNOPEModel(PFNOPEConfig(**run.model.model_dump(), encoder=asdict(run.encoder)))


def take_weights(model: PFNOPEModel, checkpoint: Path) -> None:
    """The checkpoint may lack the layers of extra inputs, which then start as new."""
    with quiet_loading():
        start = PFNOPEModel.from_pretrained(locate(checkpoint, None))
    own, weights = model.state_dict(), start.state_dict()
    is_alike = all(name in own and own[name].shape == weight.shape for name, weight in weights.items())
    if not is_alike or start.config.encoder != model.config.encoder:
        raise InputError(
            f"{checkpoint} has another network or encoder than the config. Copy those from its config.json."
        )
    model.load_state_dict(weights, strict=False)
