"""The model. It predicts one candidate at a time, and has no gradients."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..modeling.errors import InputError
from ..modeling.features import Features
from ..modeling.output import PFNOPEOutput
from ..modeling.processing_pfn_ope import collate
from ..modeling.quantiles import quantile_levels
from ..modeling.table import CANDIDATE
from ..modeling.weights import CheckedModel
from .config import OlderConfig
from .forecast import task_features
from .grid import Grid
from .grid_answer import grid_answer
from .grid_network import GridNetwork
from .output import table_output
from .pair_answer import pair_answer
from .pair_features import CHANNELS
from .pair_network import PairNetwork
from .processor import unpack
from .track_record import track_record

MOST_ZEROS = 4  # in a tensor that began as random numbers or as ones, where even one is rare
ZERO_AT_FIRST = (".bias", "network.row_head.weight", "network.quantile_head.2.weight")  # these may stay so


class OlderModel(CheckedModel):
    """Takes the output of `OlderProcessor`."""

    config: OlderConfig
    config_class = OlderConfig
    base_model_prefix = "pfn_ope"
    main_input_name = "records"

    def __init__(self, config: OlderConfig) -> None:
        super().__init__(config)
        self.network: Any = PairNetwork(config) if config.generation == 1 else GridNetwork(config)
        self.post_init()

    @torch.no_grad()
    def forward(self, return_dict: bool | None = None, **inputs: Tensor) -> Any:
        config, outputs = self.config, []
        for task in self._tasks(inputs):
            if config.generation == 1:
                answer = partial(pair_answer, self.network, config, channels=set(compress(CHANNELS, task["channels"])))
            else:
                answer = partial(grid_answer, self._in_float32(), config)
            outputs.append(table_output(unpack(task), answer, config.num_quantiles))
        output = PFNOPEOutput(**collate(outputs), quantile_levels=quantile_levels(config.num_quantiles))
        return output.to_tuple() if return_dict is False else output

    @torch.no_grad()
    def track_record(self, **inputs: Tensor) -> Tensor:
        """[B, S, 3], as `PFNOPEModel` gives it. Generation 1 has no entries."""
        entries = np.full((*inputs["systems"].shape, 3), np.nan)
        for index, task in enumerate(self._tasks(inputs) if self.config.generation > 1 else ()):
            table, _, systems = unpack(task).about(CANDIDATE)
            record = track_record(self._in_float32(), task_features(Grid.of(table)))
            entries[index, systems] = np.column_stack([record.true, record.predicted, record.others])
        return torch.as_tensor(entries)

    def _tasks(self, inputs: Mapping[str, Tensor]) -> Iterator[Features]:
        if "generation" not in inputs or (inputs["generation"] != self.config.generation).any():
            raise InputError("These inputs are of another generation's processor. Load it from the model's checkpoint.")
        for index in range(len(inputs["generation"])):
            yield {name: item[index].cpu().numpy() for name, item in inputs.items()}

    def _in_float32(self) -> GridNetwork:
        return self.network if self.dtype == torch.float32 else deepcopy(self.network).float()  # for its solvers

    def _check_weights(self, checkpoint: object) -> None:
        super()._check_weights(checkpoint)
        if getattr(self.config, "weight_digests", None) is None:  # release 0.1 recorded none
            _refuse_zeros(self.state_dict(), checkpoint)


def _refuse_zeros(weights: Mapping[str, Tensor], checkpoint: object) -> None:
    for name, tensor in weights.items():
        if not name.endswith(ZERO_AT_FIRST) and (zeros := int((tensor == 0).sum())) > MOST_ZEROS:
            raise InputError(
                f"The checkpoint {checkpoint} is damaged: {zeros:,} of the {tensor.numel():,} numbers of {name} are "
                "zero. Fetch or train it again."
            )
