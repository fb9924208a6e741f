"""Trains the networks that the experiments compare. None sees a withheld reward, system or prompt."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import torch

from ...modeling.processing_pfn_ope import PFNOPEProcessor
from ...pools.embed import load_pool
from ...pools.pool import HELD_OUT_SHARE, Pool
from ...prior import Prior
from ...train.config import RunConfig
from ...train.loop import start_accelerator, train
from ...train.output import claim, save_checkpoint
from ...train.pretrain import new_model
from ...train.record import new_record, papers_recipe
from .config import ReproductionConfig

ADDED_TREATMENTS = (
    "difficulty", "text_reward", "offset_sigma", "noise", "reshape", "right_or_wrong", "unrelated", "known_range",
    "swap", "restyle", "damaged_target", "damaged_logs", "judge",
)  # fmt: skip
# With one response a system, the tilt has a choice only within a bundle. All four priors have them, so that is no gain.
PLAINEST = dict.fromkeys((*ADDED_TREATMENTS, "combination", "tilt", "routing"), 0.0) | {"bundle": 0.5}
COMBINED, SHIFTED = {"combination": 1.0}, {"tilt": 1.0, "routing": 0.5}
PAPERS_PRIOR = PLAINEST | COMBINED | SHIFTED
ONE_SEED = ("paper", "row_loss", "surface", "similarity", "statistics")  # no claim of the paper rests on these


def withholding_recipe(checkpoint: Path) -> RunConfig:
    """The checkpoint's recipe in the paper's form. It holds prompts and systems out, even if the checkpoint did not."""
    recipe = papers_recipe(checkpoint)
    return recipe.changed(data={"held_out_share": recipe.data.held_out_share or HELD_OUT_SHARE})


def variants(recipe: RunConfig) -> dict[str, RunConfig]:
    """The checkpoint's own `recipe`, the 2 x 2 of priors, and the steps from the paper's tokens to that recipe."""

    def vary(prior: dict[str, float], *channels: str, **training: float) -> RunConfig:
        return recipe.changed(prior=prior, model={"channels": channels or recipe.model.channels}, training=training)

    return {
        "recipe": recipe,
        "one_direct": vary(PLAINEST),
        "one_shifted": vary(PLAINEST | SHIFTED),
        "combined_direct": vary(PLAINEST | COMBINED),
        "combined_shifted": vary(PAPERS_PRIOR),
        "paper": vary(PAPERS_PRIOR, "embeddings", row_loss=0),
        "row_loss": vary(PAPERS_PRIOR, "embeddings"),
        "surface": vary(PAPERS_PRIOR, "embeddings", "surface"),
        "similarity": vary(PAPERS_PRIOR, "embeddings", "surface", "similarity"),
        "statistics": vary(PAPERS_PRIOR, "embeddings", *recipe.model.channels),
    }


def training_prior(run: RunConfig, pools: list[Pool], config: ReproductionConfig) -> Prior:
    parts = [
        pool.split("train", run.data.held_out_share).with_rewards(
            [name for name in pool.reward_names if name not in config.withheld(pool.name)]
        )
        for pool in pools
    ]
    return Prior(parts, run.prior)


def train_networks(
    recipe: RunConfig, paths: list[Path], config: ReproductionConfig, folder: Path, jobs: int
) -> dict[str, dict[int, Path]]:
    """The checkpoints of each variant, by seed, trained `jobs` at a time. Unfinished ones resume."""
    runs: dict[Path, RunConfig] = {}
    checkpoints: dict[str, dict[int, Path]] = {}
    for name, run in variants(recipe.changed(training={"steps": config.steps})).items():
        for seed in config.training_seeds[: 1 if name in ONE_SEED else None]:
            output = folder / f"{name}-{seed}"
            runs[output] = run.model_copy(update={"seed": seed})
            checkpoints.setdefault(name, {})[seed] = output / "checkpoint"
    with ProcessPoolExecutor(jobs, get_context("spawn"), torch.set_num_threads, (1,)) as workers:
        list(workers.map(partial(_train, paths=paths, config=config), runs, runs.values()))
    return checkpoints


def _train(output: Path, run: RunConfig, paths: list[Path], config: ReproductionConfig) -> None:
    """Left uncalibrated, as the paper's network is: a calibration would have to see what is withheld."""
    accelerator = start_accelerator(run.training, output)
    record = new_record(run, paths) | {"withheld_rewards": {path.stem: config.withheld(path.stem) for path in paths}}
    claim(output, record, accelerator)
    if not (output / "checkpoint").exists():
        prior = training_prior(run, [load_pool(path, run.encoder) for path in paths], config)
        model = new_model(run, prior)
        train(model.network, prior, run, config.steps, output / "final.safetensors", accelerator)
        processor = PFNOPEProcessor(asdict(run.encoder), run.model.channels)
        save_checkpoint(model, processor, record | {"device": accelerator.device.type}, output / "checkpoint")
