"""The processor: from texts and rewards to the model's inputs."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from transformers import BatchFeature, ProcessorMixin

from .batching import collate
from .encoder import Encoder
from .errors import InputError
from .features import CHANNELS, featurise
from .grid_inputs import task_inputs
from .observation import Observation
from .posterior import context
from .rows import read_rows
from .texts import FEATURES_VERSION, describe


class PFNOPEProcessor(ProcessorMixin):
    """`encoder` holds the arguments of `Encoder`, and `features_version` is the model's generation.

    `channels` names the features that a model of generation 1 was trained on.
    """

    def __init__(self, encoder: dict[str, Any], channels: list[str], features_version: int = 1, **kwargs: Any) -> None:
        if features_version > FEATURES_VERSION or not set(channels) <= set(CHANNELS):
            raise InputError(
                f"The checkpoint needs features version {features_version} with the channels {channels}, and this "
                f"release has version {FEATURES_VERSION} with {list(CHANNELS)}. Upgrade pfn-ope-hf."
            )
        self.encoder = encoder
        self.channels = channels
        self.features_version = features_version
        super().__init__(**kwargs)

    def __call__(
        self,
        prompts: Any,
        logged_responses: Any,
        rewards: Any,
        target_responses: Any,
        return_tensors: str = "pt",
        **optional: Any,
    ) -> BatchFeature:
        """Make a batch of one task.

        Optional: the other arguments of `Estimator.estimate`, such as `history` and `scope`, but for `level`.
        """
        if return_tensors != "pt":
            raise InputError(f'return_tensors is {return_tensors!r}. The model runs on PyTorch: pass "pt".')
        rows = read_rows(prompts, logged_responses, rewards, target_responses, **optional)
        describe_texts = partial(describe, encoder=Encoder(**self.encoder), version=self.features_version)
        return self.encode([rows.observe(describe_texts, self.features_version)])

    def encode(self, observations: Sequence[Observation]) -> BatchFeature:
        """Make a padded batch of observations whose texts are already embedded."""
        if self.features_version > 1:
            return BatchFeature(collate([task_inputs(observation) for observation in observations]))
        tasks = [(observation, featurise(observation, self.channels)) for observation in observations]
        return BatchFeature(collate([tokens | context(observation, tokens) for observation, tokens in tasks]))

    def pad(self, tasks: Sequence[Mapping[str, Any]]) -> BatchFeature:
        """Join the results of several calls, of any sizes, into one padded batch."""
        return BatchFeature(collate([{key: item[0] for key, item in task.items()} for task in tasks]))
