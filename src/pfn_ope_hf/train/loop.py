"""The training loop, the same on a CPU, one GPU or many."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.tracking import get_available_trackers
from accelerate.utils import InitProcessGroupKwargs, send_to_device
from tqdm import tqdm

from ..modeling.errors import InputError
from ..modeling.grid_network import GridNetwork
from ..modeling.network import INPUTS, Network
from ..pools.shards import PATIENCE
from ..prior import Prior
from .batches import Batch, Batches
from .config import RunConfig, TrainingConfig
from .loss import grid_loss, training_loss
from .muon import Float32Muon
from .state import load_state, save_state

WARMUP_SHARE = 0.03
LOG_EVERY = 20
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
    network: Network | GridNetwork,
    prior: Prior,
    run: RunConfig,
    steps: int,
    state: Path,
    accelerator: Accelerator,
    earlier: int = 0,
) -> None:
    """Train `network` in place, from where `state` left off if that file exists.

    Trackers count steps from `earlier`, those of the run's other networks: some take no step twice.
    """
    config, name = run.training, state.stem
    optimizers = _optimizers(network.to(accelerator.device), config)
    start = load_state(state, network, optimizers) if state.exists() else 0
    if (accelerator.gather(torch.tensor([start], device=accelerator.device)) != start).any():
        raise InputError(f"The machines see different files at {state}. Give an --output that they all share.")
    loader = load_batches(prior, run, range(start, steps), accelerator)
    parallel = accelerator.prepare_model(network)
    progress = tqdm(loader, name, steps, initial=start, mininterval=2, disable=not accelerator.is_main_process)
    recent: list[torch.Tensor] = []
    inputs = INPUTS if isinstance(network, Network) else (*network.INPUTS, "disturbances")
    loss_of: Callable[..., torch.Tensor] = training_loss if isinstance(network, Network) else grid_loss

    for step, passes in enumerate(progress, start):
        for number, batch in enumerate(send_to_device(passes, accelerator.device), 1):
            with nullcontext() if number == len(passes) else accelerator.no_sync(parallel):
                prediction = parallel(**{key: batch[key] for key in inputs})
                loss = loss_of(prediction, batch, config.row_loss) / len(passes)
                accelerator.backward(loss)
            recent.append(loss.detach())
        if not torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0).isfinite():  # the same on every rank
            raise FloatingPointError(_diverged(step, state))
        if accelerator.is_main_process and step > start and step % config.save_every == 0:
            save_state(state, step, network, optimizers)  # only now are these weights known to be good
        rate = config.learning_rate * min((step + 1) / (WARMUP_SHARE * steps), 1, 1.5 * (1 - step / steps))
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
            optimizer.zero_grad()

        if (step + 1) % LOG_EVERY == 0:
            mean = accelerator.reduce(torch.stack(recent).mean(), "mean").item() * len(passes)
            progress.set_postfix(loss=f"{mean:.3f}", refresh=False)
            accelerator.log({f"{name}/loss": mean, f"{name}/learning_rate": rate}, earlier + step + 1)
            recent.clear()

    if not all(weight.isfinite().all() for weight in network.parameters()):
        raise FloatingPointError(_diverged(steps, state))
    if accelerator.is_main_process and start < steps:
        save_state(state, steps, network, optimizers)
    accelerator.unwrap_model(parallel, keep_fp32_wrapper=False)
    accelerator.free_memory()


def load_batches(prior: Prior, run: RunConfig, steps: range, accelerator: Accelerator) -> Iterable[list[Batch]]:
    """This rank's share of each step. Workers are forked, so that they share the mapped pools and copy none."""
    workers = run.training.workers
    return torch.utils.data.DataLoader(
        Batches(prior, run.model, run.seed, _places(run.training, accelerator)),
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


def _optimizers(network: Network | GridNetwork, config: TrainingConfig) -> list[torch.optim.Optimizer]:
    """Muon for the matrices of generation 1's blocks, and AdamW for the rest."""
    blocks = network.blocks.parameters() if isinstance(network, Network) else ()
    hidden = [weight for weight in blocks if weight.ndim == 2]
    rest = [weight for weight in network.parameters() if not any(weight is matrix for matrix in hidden)]
    adam = torch.optim.AdamW(rest, betas=(0.9, 0.98), weight_decay=config.weight_decay, fused=True)
    if not hidden:
        return [adam]
    if config.muon_precision == "fp32":
        return [Float32Muon(hidden, config.weight_decay), adam]
    return [torch.optim.Muon(hidden, weight_decay=config.weight_decay, adjust_lr_fn="match_rms_adamw"), adam]


def _places(config: TrainingConfig, accelerator: Accelerator) -> list[list[int]]:
    parts = accelerator.num_processes * config.accumulation
    if config.batch_size % parts:
        raise InputError(f"training.batch_size is {config.batch_size}. Make it a multiple of {parts}: ranks x passes.")
    places = np.arange(config.batch_size).reshape(accelerator.num_processes, config.accumulation, -1)
    return places[accelerator.process_index].tolist()
