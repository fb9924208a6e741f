"""Training batches. Each task is seeded by its step and its place, so ranks, workers and resuming change nothing."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import torch

from ..modeling.batching import Features, collate
from ..modeling.features import featurise
from ..modeling.grid_features import TRAITS
from ..modeling.grid_inputs import grid_inputs
from ..modeling.grid_network import GridNetwork
from ..modeling.grid_rewards import reward_features
from ..modeling.observation import Observation
from ..prior.grid_sampler import GridExample, GridPrior
from ..prior.sampler import Example, Prior
from .config import ModelConfig

Batch = dict[str, torch.Tensor]


def tokens(o: Observation, channels: Collection[str]) -> Features:
    """What `featurise` gives. The paper's tokens are made directly: they need none of the work that it does first."""
    if set(channels) != {"embeddings"} or np.isnan(o.rewards).any():
        return featurise(o, channels)
    mean, scale, prompts = o.logged_mean, o.scale, o.prompts["embedding"]
    rewards, size = (o.rewards - mean) / scale, np.sqrt(prompts.shape[1])
    logged, target = (size * np.hstack([prompts, side["embedding"]]) for side in (o.logged, o.target))
    return {
        "logged_features": logged.astype(np.float32),
        "target_features": target.astype(np.float32),
        "task_features": np.empty(0, np.float32),
        "rewards": rewards - o.share @ rewards,
        "weights": o.weights,
        "units": np.array(o.weights.sum()),
        "offset": np.array(mean),
        "scale": np.array(scale),
    }


def supervise(example: Example, channels: Collection[str]) -> Features:
    """The network's inputs, with the truths in its own units."""
    features = tokens(example.observation, channels)
    offset, scale = features["offset"], features["scale"]
    return features | {
        "truths": np.array([example.value - offset, example.value - example.logged_value]) / scale,
        "row_truths": (example.target_rewards - offset) / scale - features["rewards"],
    }


def supervise_grid(example: GridExample) -> Features:
    """The same for generation 2."""
    inputs = grid_inputs(example.grid)
    seen = reward_features(*(inputs[key] for key in ("raw_rewards", "weights", "twins", "raw_signals", "reward_range")))
    truths = (example.rewards - seen["offset"]) / seen["scale"]
    return {key: (inputs | seen)[key] for key in GridNetwork.INPUTS} | {"truths": truths.astype(np.float32)}


@dataclass(frozen=True)
class Batches(torch.utils.data.Dataset[list[Batch]]):
    """Item `step` is this rank's share of that step, as one batch for each pass of gradient accumulation."""

    prior: Prior
    model: ModelConfig
    seed: int
    places: list[list[int]]  # for each pass, its tasks' places in the global batch

    def __getitem__(self, step: int) -> list[Batch]:
        return [collate([self._task(step, place) for place in places]) for places in self.places]

    def _task(self, step: int, place: int) -> Features:
        of_step = np.random.default_rng([self.seed, step])  # every task of a step has one size
        rng = np.random.default_rng([self.seed, step, place + 1])  # a last 0 would repeat the step's seed
        if isinstance(self.prior, GridPrior):
            task = supervise_grid(self.prior.sample_grid(rng, *self.prior.sample_size(of_step)))
            return task | {"disturbances": rng.standard_normal(len(TRAITS) + self.model.hidden_size, np.float32)}
        return supervise(self.prior.sample_example(rng, self.prior.sample_rows(of_step)), self.model.channels)
