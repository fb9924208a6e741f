"""The model: a frozen transformer that estimates a policy's value in one forward pass."""

import math
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel
from transformers import initialization as init
from transformers.utils.generic import ModelOutput

from .batching import Features, collate
from .belief import Belief, believe
from .conclusion import conclude_rows
from .configuration_pfn_ope import PFNOPEConfig
from .errors import InputError
from .forecast import forecast
from .grid import CANDIDATE
from .grid_calibration import GridCalibration
from .grid_inputs import unpadded
from .grid_network import GridNetwork
from .network import INPUTS, ROW_INPUTS, Network, Prediction
from .posterior import conclude
from .quantiles import quantile_levels
from .track_record import TrackRecord, track_record
from .unsupported import with_doubts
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
    # Generation 2 only.
    row_deviations: Tensor | None = None  # [batch, n]: that error for each row; 0 where the reward is known
    error_terms: Tensor | None = None  # [batch, len(conclusion.ERROR_TERMS)]: what more labels would leave of the error
    doubts: Tensor | None = None  # [batch, len(support.DOUBTS)]: not 0 where the candidate is unlike anything scored
    # [batch, systems, 4]: each scored system's true mean, its prediction from the others, and their mean. The log comes
    # first, then the candidate, then the history in the processor's order. A fourth column is 1, or 0 for no entry.
    track_record: Tensor | None = None


class PFNOPEModel(PreTrainedModel):
    """Takes the output of `PFNOPEProcessor`. Gradients flow through `network` only."""

    config: PFNOPEConfig
    config_class = PFNOPEConfig
    base_model_prefix = "pfn_ope"
    main_input_name = "logged_features"

    def __init__(self, config: PFNOPEConfig) -> None:
        super().__init__(config)
        self.network: Any = Network(config) if config.generation == 1 else GridNetwork(config)
        self.post_init()

    @torch.no_grad()
    def forward(self, return_dict: bool | None = None, **inputs: Tensor) -> Any:
        """Predict in standardised rewards; then, task by task, calibrate, add the labels and scale back."""
        if ("likeness" in inputs) != (self.config.generation > 1):
            raise InputError("These inputs are of another generation's processor. Load it from the model's checkpoint.")
        answers = self._answer_logs(inputs) if self.config.generation == 1 else self._answer_grids(inputs)
        output = PFNOPEOutput(**collate(answers), quantile_levels=quantile_levels(self.config.num_quantiles))
        return output.to_tuple() if return_dict is False else output

    def _answer_grids(self, inputs: Mapping[str, Tensor]) -> list[Features]:
        answers = []
        for index in range(len(inputs["sizes"])):
            task = unpadded({key: item[index].cpu().numpy() for key, item in inputs.items()})
            belief, record = self.believe(task)
            answer = conclude_rows(belief, task["labels"], task["label_chances"]).outputs()
            correction = answer["value"] - task["logged_mean"]
            answers.append(answer | {"correction": correction, "doubts": task["doubts"], "track_record": record.means})
        return answers

    @torch.no_grad()
    def believe(self, task: Features, record: TrackRecord | None = None) -> tuple[Belief, TrackRecord]:
        """Generation 2's view of one unpadded task before its labels. Candidates on the same rows share a `record`."""
        network = self.network if self.dtype == torch.float32 else deepcopy(self.network).float()  # for its solvers
        forecaster = partial(forecast, network)
        (found,), record = forecaster(task, [CANDIDATE]), record or track_record(task, forecaster)
        return with_doubts(believe(task, found, record, GridCalibration(**self.config.calibration)), task), record

    def _answer_logs(self, inputs: Mapping[str, Tensor]) -> list[Features]:
        quantiles, differences, deviations = (part.cpu().double().numpy() for part in self.predict(inputs))
        arrays = {key: item.cpu().numpy() for key, item in inputs.items() if not key.endswith("_features")}
        tasks = [dict(zip(arrays, items, strict=True)) for items in zip(*arrays.values(), strict=True)]
        return [
            conclude(*parts, self.config)
            for parts in zip(tasks, np.sinh(quantiles), differences, deviations, strict=True)
        ]

    def predict(self, inputs: Mapping[str, Tensor]) -> Prediction:
        """Generation 1's own answer, in standardised rewards."""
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
            is_head = module in self.network.heads()  # start from no correction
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
