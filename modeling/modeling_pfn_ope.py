"""The model: a frozen transformer that estimates a policy's value in one forward pass."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel
from transformers import initialization as init
from transformers.utils.generic import ModelOutput

from .configuration_pfn_ope import PFNOPEConfig
from .errors import InputError
from .network import INPUTS, ROW_INPUTS, Network, Prediction, quantile_levels
from .posterior import conclude
from .weights import check_weights, weight_digests


@dataclass
class PFNOPEOutput(ModelOutput):
    """Calibrated, in the reward's own units, and in float64."""

    value: Tensor | None = None  # [batch]: V(pi)
    correction: Tensor | None = None  # [batch]: V(pi) minus the mean logged reward
    difference: Tensor | None = None  # [batch]: V(pi) - V(mu)
    quantiles: Tensor | None = None  # [batch, K]: of V(pi)
    difference_quantiles: Tensor | None = None  # [batch, K]
    quantile_levels: Tensor | None = None  # [K]
    prob_better: Tensor | None = None  # [batch]
    row_differences: Tensor | None = None  # [batch, n]: target minus logged reward, in the processor's order of rows
    row_deviation: Tensor | None = None  # [batch]: the error to expect of one of those


class PFNOPEModel(PreTrainedModel):
    """Takes the output of `PFNOPEProcessor`. Gradients flow through `network` only."""

    config: PFNOPEConfig
    config_class = PFNOPEConfig
    base_model_prefix = "pfn_ope"
    main_input_name = "logged_features"

    def __init__(self, config: PFNOPEConfig) -> None:
        super().__init__(config)
        self.network = Network(config)
        self.post_init()

    @torch.no_grad()
    def forward(self, **inputs: Tensor) -> PFNOPEOutput:
        """Predict in standardised rewards; then, task by task, calibrate, add the labels and scale back."""
        quantiles, differences, deviations = (part.cpu().double().numpy() for part in self.predict(inputs))
        arrays = {key: item.cpu().numpy() for key, item in inputs.items() if not key.endswith("_features")}
        tasks = [dict(zip(arrays, items, strict=True)) for items in zip(*arrays.values(), strict=True)]
        answers = [
            conclude(*parts, self.config)
            for parts in zip(tasks, np.sinh(quantiles), differences, deviations, strict=True)
        ]
        stacked = {key: torch.as_tensor(np.stack([answer[key] for answer in answers])) for key in answers[0]}
        return PFNOPEOutput(**stacked, quantile_levels=quantile_levels(self.config.num_quantiles))

    def predict(self, inputs: Mapping[str, Tensor]) -> Prediction:
        """The network's own answer, in standardised rewards."""
        inputs = {key: inputs[key].to(self.device) for key in INPUTS}
        if inputs["weights"].shape[1] <= self.config.max_rows:
            return self.network(**inputs)
        tasks = ({key: item[[index]] for key, item in inputs.items()} for index in range(len(inputs["units"])))
        return Prediction(*map(torch.stack, zip(*map(self._predict_in_chunks, tasks), strict=True)))

    def _predict_in_chunks(self, task: dict[str, Tensor]) -> Prediction:
        """One task, read in equal chunks of no more rows than the network was trained on. They are averaged."""
        weights = task["weights"][0]
        n = int((weights > 0).sum())
        chunks = torch.arange(n).tensor_split(math.ceil(n / self.config.max_rows))
        shares = (torch.stack([weights[rows].sum() for rows in chunks]) / weights.sum()).float()
        parts = [self.network(**task | {key: task[key][:, rows] for key in ROW_INPUTS}) for rows in chunks]
        quantiles, differences, deviations = zip(*parts, strict=True)
        return Prediction(
            torch.tensordot(shares, torch.cat(quantiles), 1),
            torch.nn.functional.pad(torch.cat(differences, 1)[0], (0, len(weights) - n)),
            shares @ torch.cat(deviations),
        )

    def _init_weights(self, module: torch.nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, torch.nn.Linear):
            is_head = module in (self.network.row_head, self.network.quantile_head[-1])  # start from no correction
            init.normal_(module.weight, std=0.0 if is_head else 0.5 / math.sqrt(module.in_features))

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """As transformers' own, but missing or damaged weights are an error, and pickles are never read."""
        name, wants_info = pretrained_model_name_or_path, kwargs.get("output_loading_info")
        kwargs |= {"output_loading_info": True, "use_safetensors": True}
        loaded: Any = super().from_pretrained(name, *args, **kwargs)
        if missing := sorted(loaded[1]["missing_keys"]):
            raise InputError(f"The checkpoint {name} lacks the weights {', '.join(missing)}. Fetch or train it again.")
        if not loaded[1]["mismatched_keys"]:  # there are some only if the caller asked for weights of other sizes
            check_weights(loaded[0].state_dict(), getattr(loaded[0].config, "weight_digests", None), name)
        return loaded if wants_info else loaded[0]

    def save_pretrained(self, *args: Any, **kwargs: Any) -> Any:
        """As transformers' own, and config.json records the digests of the weights that are saved."""
        self.config.weight_digests = weight_digests(kwargs.get("state_dict") or self.state_dict())
        return super().save_pretrained(*args, **kwargs)
