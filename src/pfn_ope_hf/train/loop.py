"""The training loop, the same on a CPU, one GPU or many."""

import sys
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.tracking import get_available_trackers
from accelerate.utils import InitProcessGroupKwargs, send_to_device
from tqdm import tqdm

from ..modeling.attention import ZeroLinear
from ..modeling.errors import InputError
from ..modeling.modeling_pfn_ope import PFNOPEModel
from ..pools.shards import PATIENCE
from ..prior import Prior
from .batches import Batch, Batches
from .config import RunConfig, TrainingConfig
from .muon import Float32Muon
from .state import load_state, save_state

WARMUP_SHARE = 0.03
LOG_EVERY = 20
MOST_SKIPPED = 3  # steps in a row without a finite gradient: one odd task must not end a run
STEPS_AHEAD = 4  # that each worker samples: a step of many rows takes as long as dozens of others


def start_accelerator(config: TrainingConfig, output: Path) -> Accelerator:
    installed = [str(tracker) for tracker in get_available_trackers()]
    if missing := sorted(set(config.trackers) - set(installed)):  # Accelerate would go on without them
        raise InputError(f"training.trackers names {missing}, but the installed ones are {installed}. Install it.")
    accelerator = Accelerator(
        mixed_precision=config.mixed_precision,
        log_with=config.trackers or None,
        project_dir=output,
        kwargs_handlers=[InitProcessGroupKwargs(timeout=PATIENCE)],
    )
    accelerator.gradient_accumulation_steps = 1  # or a launcher's setting would divide the loss a second time
    _places(config, accelerator)  # refuses a batch that does not divide, before hours of embedding
    return accelerator


def train(
    model: PFNOPEModel,
    prior: Prior,
    run: RunConfig,
    steps: int,
    state: Path,
    accelerator: Accelerator,
    earlier: int = 0,
) -> None:
    """Train `model` in place, from where `state` left off if that file exists.

    Trackers count steps from `earlier`, those of the run's other networks: some take no step twice.
    """
    config, name = run.training, state.stem
    optimizers = _optimizers(model.to(accelerator.device).requires_grad_().train(), config)
    start = load_state(state, model, optimizers) if state.exists() else 0
    if (accelerator.gather(torch.tensor([start], device=accelerator.device)) != start).any():
        raise InputError(f"The machines see different files at {state}. Give an --output that they all share.")
    loader = load_batches(prior, run, range(start, steps), accelerator)
    parallel = accelerator.prepare_model(model)
    progress = tqdm(loader, name, steps, initial=start, mininterval=2, disable=not accelerator.is_main_process)
    recent: list[torch.Tensor] = []
    skipped = 0

    for step, passes in enumerate(progress, start):
        model.zero_grad()
        try:
            loss = _backward(parallel, passes, config.row_loss, accelerator)
        except torch.linalg.LinAlgError as error:  # type: ignore[attr-defined]
            # It is raised on one rank alone, so the others cannot be told to skip the step.
            raise FloatingPointError(_diverged(step, state)) from error
        if not torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).isfinite():  # the same on every rank
            if (skipped := skipped + 1) > MOST_SKIPPED:
                raise FloatingPointError(_diverged(step - MOST_SKIPPED, state))
            accelerator.print(f"Step {step} of {name} is skipped: its gradient is not finite.", file=sys.stderr)
            continue
        skipped = 0
        if accelerator.is_main_process and step > start and step % config.save_every == 0:
            save_state(state, step, model, optimizers)  # only now are these weights known to be good
        rate = config.learning_rate * min((step + 1) / (WARMUP_SHARE * steps), 1, 1.5 * (1 - step / steps))
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate
            optimizer.step()

        recent.append(loss)
        if (step + 1) % LOG_EVERY == 0:
            mean = accelerator.reduce(torch.stack(recent).mean(), "mean").item()
            progress.set_postfix(loss=f"{mean:.3f}", refresh=False)
            accelerator.log({f"{name}/loss": mean, f"{name}/learning_rate": rate}, earlier + step + 1)
            recent.clear()

    if not all(weight.isfinite().all() for weight in model.parameters()):
        raise FloatingPointError(_diverged(steps, state))
    if accelerator.is_main_process and start < steps:
        save_state(state, steps, model, optimizers)
    accelerator.unwrap_model(parallel, keep_fp32_wrapper=False)
    accelerator.free_memory()
    model.eval().zero_grad()


def _backward(model: torch.nn.Module, passes: list[Batch], row_loss: float, accelerator: Accelerator) -> torch.Tensor:
    """Add up the gradient of a step over its passes and the ranks, and return this rank's loss."""
    losses = []
    for number, batch in enumerate(send_to_device(passes, accelerator.device), 1):
        with nullcontext() if number == len(passes) else accelerator.no_sync(model):
            loss = model(**batch, cell_loss=row_loss, loss_only=True).loss
            accelerator.backward(loss / len(passes))
        losses.append(loss.detach())
    return torch.stack(losses).mean()


def load_batches(prior: Prior, run: RunConfig, steps: range, accelerator: Accelerator) -> Iterable[list[Batch]]:
    """This rank's share of each step. Workers are forked, so that they share the mapped pools and copy none."""
    workers = run.training.workers
    return torch.utils.data.DataLoader(
        Batches(prior, run.model.tokens, run.seed, _places(run.training, accelerator), run.training.trait_noise),
        batch_size=None,
        sampler=steps,
        num_workers=workers,
        pin_memory=accelerator.device.type == "cuda",
        prefetch_factor=STEPS_AHEAD if workers else None,
        multiprocessing_context="fork" if workers else None,
    )


def _diverged(step: int, state: Path) -> str:
    kept = f"The last good state is kept in {state}." if state.exists() else "No state was saved yet."
    return f"The loss is not finite at step {step} of {state.stem}. {kept} Try a lower training.learning_rate."


def _optimizers(model: PFNOPEModel, config: TrainingConfig) -> list[torch.optim.Optimizer]:
    """Muon for the hidden layers' matrices, and AdamW for the rest, of which only the matrices decay."""
    layers = [layer for layer in model.modules() if isinstance(layer, torch.nn.Linear)]
    hidden = [layer.weight for layer in layers if not isinstance(layer, ZeroLinear)]
    rest = [weight for weight in model.parameters() if not any(weight is matrix for matrix in hidden)]
    groups = [
        {"params": [weight for weight in rest if weight.ndim > 1], "weight_decay": config.weight_decay},
        {"params": [weight for weight in rest if weight.ndim <= 1], "weight_decay": 0.0},
    ]
    return [
        Float32Muon(hidden, config.weight_decay),
        torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True),
    ]


def _places(config: TrainingConfig, accelerator: Accelerator) -> list[list[int]]:
    parts = accelerator.num_processes * config.accumulation
    if config.batch_size % parts:
        raise InputError(f"training.batch_size is {config.batch_size}. Make it a multiple of {parts}: ranks x passes.")
    places = np.arange(config.batch_size).reshape(accelerator.num_processes, config.accumulation, -1)
    return places[accelerator.process_index].tolist()
