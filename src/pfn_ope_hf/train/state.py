"""The state of an unfinished run, in one safetensors file."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from ..modeling.errors import InputError
from ..storage.atomic import atomic_path

STATE_VERSION = 1


def save_state(path: Path, step: int, network: torch.nn.Module, optimizers: list[torch.optim.Optimizer]) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for number, optimizer in enumerate(optimizers):
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"{number}/{index}/{name}": tensor for name, tensor in state.items()}
    for leftover in path.parent.glob(f".*.{path.name}"):  # of a save that was killed
        leftover.unlink()
    with atomic_path(path) as temporary:  # `save_file` would write through a private temporary file of its own
        temporary.write_bytes(save(tensors, {"version": str(STATE_VERSION), "step": str(step)}))


def load_state(path: Path, network: torch.nn.Module, optimizers: list[torch.optim.Optimizer]) -> int:
    """Restore the network and its optimisers, and return the number of steps that they have taken."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
    except SafetensorError as error:
        raise InputError(f"{path} is damaged ({error}). Remove it, and that network is trained again.") from error
    if int(metadata["version"]) > STATE_VERSION:
        raise InputError(f"{path} was written by a later release. Upgrade pfn-ope-hf to resume it.")
    weights, states = {}, [optimizer.state_dict() for optimizer in optimizers]
    for key, tensor in load_file(path).items():
        match key.split("/"):
            case ["network", name]:
                weights[name] = tensor
            case [number, index, name]:
                states[int(number)]["state"].setdefault(int(index), {})[name] = tensor
    network.load_state_dict(weights)
    for optimizer, state in zip(optimizers, states, strict=True):
        optimizer.load_state_dict(state)
    return int(metadata["step"])
