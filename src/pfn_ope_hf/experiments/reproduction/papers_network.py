"""A network of generation 1, read as the paper reads its own: uncalibrated, from the correction's quantiles."""

from pathlib import Path

import numpy as np
import torch

from ...estimator import Estimator
from ...modeling.batching import collate
from ...modeling.observation import Floats, Observation
from ...modeling.quantiles import quantile_levels
from ...prior.sampler import Example
from ...protocol.answer import Answer, point
from ...train.batches import tokens
from ..runner import Method


class PapersNetwork:
    def __init__(self, checkpoint: Path) -> None:
        self.estimator = Estimator.from_pretrained(checkpoint, cache=False)
        self.method = Method(self.estimator.checkpoint_sha256, lambda: self.answer)

    def answer(self, observation: Observation, level: float = 0.9) -> Answer:
        """The logged mean, plus the mean of the quantiles."""
        return point(observation, observation.logged_mean + observation.scale * self._quantiles(observation).mean())

    def loss(self, example: Example) -> float:
        """The pinball loss, in deviations of the logged rewards."""
        o = example.observation
        errors = (example.value - o.logged_mean) / o.scale - self._quantiles(o)
        levels = quantile_levels(len(errors)).numpy()
        return float(np.maximum(levels * errors, (levels - 1) * errors).mean())

    @torch.inference_mode()
    def _quantiles(self, observation: Observation) -> Floats:
        inputs = collate([tokens(observation, self.estimator.processor.channels)])
        return self.estimator.model.predict(inputs).quantiles[0, 0].sinh().double().numpy()
