"""Training batches. Each task is seeded by its step and its place, so ranks, workers and resuming change nothing."""

from dataclasses import dataclass

import numpy as np
import torch

from ..modeling.features import Features
from ..modeling.processing_pfn_ope import collate, table_inputs
from ..prior import Example, Prior

Batch = dict[str, torch.Tensor]

TASKS_OF_ONE_SIZE = 8  # in a row of a step's batch, so that a pass of this many has no padding


def supervised(example: Example, tokens: str) -> Features:
    """The model's inputs, with the truths in their units."""
    offset, scale = example.observation.offset_and_scale()
    truths = {"true_rewards": example.true_rewards, "true_values": example.true_values}
    standard = {name: ((truth - offset) / scale).astype(np.float32) for name, truth in truths.items()}
    return table_inputs(example.observation, tokens) | standard


@dataclass(frozen=True)
class Batches(torch.utils.data.Dataset[list[Batch]]):
    """Item `step` is this rank's share of that step, as one batch for each pass of gradient accumulation."""

    prior: Prior
    tokens: str
    seed: int
    places: list[list[int]]  # for each pass, its tasks' places in the global batch
    trait_noise: float = 0.0

    def __getitem__(self, step: int) -> list[Batch]:
        return [collate([self._task(step, place) for place in places]) for places in self.places]

    def _task(self, step: int, place: int) -> Features:
        size = self.prior.sample_size(np.random.default_rng([self.seed, step, place // TASKS_OF_ONE_SIZE, 1]))
        rng = np.random.default_rng([self.seed, step, place, 2])
        task = supervised(self.prior.sample_example(rng, *size), self.tokens)
        # As in a new domain, where what a trait meant in pretraining is off.
        task["traits"] *= 1 + self.trait_noise * rng.standard_normal(task["traits"].shape[-1], np.float32)
        return task
