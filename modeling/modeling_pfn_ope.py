"""The model: a frozen transformer that predicts every unscored cell of a table, and each system's mean, in one pass.

Shapes: B tasks, n prompts, S systems, Q quantiles.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, ClassVar

import torch
from torch import Tensor
from transformers import initialization as init

from .attention import ZeroLinear
from .cells import Cells
from .configuration_pfn_ope import FORMAT_VERSION, PFNOPEConfig
from .errors import InputError
from .extra_inputs import REFERENCES, with_reference_signals
from .features import feature_widths
from .loss import training_loss
from .network import NETWORKS
from .output import PFNOPEOutput, SystemMeans
from .track_record import track_record
from .weights import CheckedModel


class PFNOPEModel(CheckedModel):
    """Takes the output of `PFNOPEProcessor`."""

    config: PFNOPEConfig
    config_class = PFNOPEConfig
    base_model_prefix = "pfn_ope"
    main_input_name = "traits"
    open_older: ClassVar[Callable[..., Any] | None] = None  # the package sets it, to open its earlier formats

    def __init__(self, config: PFNOPEConfig) -> None:
        super().__init__(config)
        widths = feature_widths(config.tokens, (config.encoder or {}).get("dimensions", 0))
        self.network: Any = NETWORKS[config.attention](config, widths)
        self.post_init()

    def forward(
        self,
        true_rewards: Tensor | None = None,  # [B, n, S], standardised as `inputs["rewards"]` is
        true_values: Tensor | None = None,  # [B, S]: the systems' means; by default, those of `true_rewards`
        cell_loss: float = 3.0,  # the weight of the cells' loss beside the systems'
        return_dict: bool | None = None,
        loss_only: bool = False,  # spares a step of training the other fields, which are made on the CPU
        **inputs: Tensor,
    ) -> Any:
        inputs = {name: item.to(self.device) for name, item in inputs.items()}
        # Not in training: under the prior's made-up scorers, it learns to trust them less than real ones deserve.
        if REFERENCES in self.config.extra_inputs and not self.training:
            inputs = with_reference_signals(inputs)
        cells = Cells(inputs)
        with torch.autocast(self.device.type, self.dtype) if self.dtype.itemsize < 4 else nullcontext():
            tokens = self.network.embed_table(inputs, cells)
            tokens = self.network.run_blocks(tokens, cells)
            prediction = self.network.predict(tokens, cells)
        width_factor = 1 if self.training else self.config.width_factor
        means = SystemMeans(prediction, cells, inputs, self.config.num_quantiles, width_factor)

        loss = None if true_rewards is None else training_loss(means, true_rewards, true_values, cell_loss)
        output = PFNOPEOutput(loss=loss, **({} if loss_only else means.in_reward_units()))
        return output.to_tuple() if return_dict is False else output

    def track_record(self, **inputs: Tensor) -> Tensor:
        """[B, S, 3]: each scored system's true mean, its prediction with its rewards hidden, and the others' mean.

        NaN where a system has no entry.
        """
        return track_record(self, inputs)

    def _init_weights(self, module: torch.nn.Module) -> None:
        if isinstance(module, torch.nn.Linear):
            init.normal_(
                module.weight, std=0.0 if isinstance(module, ZeroLinear) else 0.6 / math.sqrt(module.in_features)
            )
            if module.bias is not None:
                init.zeros_(module.bias)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """As `CheckedModel`'s. A checkpoint of an earlier format opens as the model of its own release."""
        name = pretrained_model_name_or_path
        if _format_version(name, kwargs) < FORMAT_VERSION:
            if cls.open_older is None:
                raise InputError(f"The checkpoint {name} has an earlier format. Install pfn-ope-hf, which opens it.")
            return cls.open_older(name, *args, **kwargs)
        return super().from_pretrained(name, *args, **kwargs)


def _format_version(name: Any, options: Mapping[str, Any]) -> int:
    config = options.get("config")
    settings = (
        config.to_dict() if isinstance(config, PFNOPEConfig) else PFNOPEConfig.get_config_dict(name, **options)[0]
    )
    return settings.get("format_version", FORMAT_VERSION)
