"""The model: a frozen transformer that predicts every unscored cell of a table, and each system's mean, in one pass.

Shapes: B tasks, n prompts, S systems, Q quantiles.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor
from transformers import PreTrainedModel
from transformers import initialization as init
from transformers.utils.generic import ModelOutput

from .attention import ZeroLinear
from .cells import TINY, Cells, system_mean
from .configuration_pfn_ope import FORMAT_VERSION, PFNOPEConfig
from .errors import InputError
from .features import feature_widths
from .loss import task_losses
from .network import NETWORKS
from .quantiles import error_quantiles, quantile_levels
from .table import CANDIDATE, LOG
from .track_record import track_record
from .weights import check_weights, weight_digests


@dataclass
class PFNOPEOutput(ModelOutput):
    """But for the loss: in the reward's own units, in float64 and on the CPU. Rows and systems are the processor's."""

    loss: Tensor | None = None  # given the true rewards
    # Of the first candidate.
    value: Tensor | None = None  # [B]: its mean reward
    difference: Tensor | None = None  # [B]: that, less the log's
    quantiles: Tensor | None = None  # [B, Q]: of the value
    difference_quantiles: Tensor | None = None  # [B, Q]
    quantile_levels: Tensor | None = None  # [Q]
    prob_better: Tensor | None = None  # [B]
    # Of every system: the log, the candidates, and then the history.
    system_values: Tensor | None = None  # [B, S]
    system_quantiles: Tensor | None = None  # [B, S, Q]
    rewards: Tensor | None = None  # [B, n, S]: predicted, for a scored cell too
    reward_deviations: Tensor | None = None  # [B, n, S]: the error to expect of each


class PFNOPEModel(PreTrainedModel):
    """Takes the output of `PFNOPEProcessor`."""

    config: PFNOPEConfig
    config_class = PFNOPEConfig
    base_model_prefix = "pfn_ope"
    main_input_name = "traits"
    open_older: ClassVar[Callable[..., Any] | None] = None  # the package sets it, to open its earlier formats

    def __init__(self, config: PFNOPEConfig) -> None:
        super().__init__(config)
        widths = feature_widths(config.tokens, (config.encoder or {}).get("dimensions", 0))
        self.network = NETWORKS[config.attention](config, widths)
        self.post_init()

    def forward(
        self,
        true_rewards: Tensor | None = None,  # [B, n, S], standardised as `inputs["rewards"]` is
        true_values: Tensor | None = None,  # [B, S]: the systems' means; by default, those of `true_rewards`
        cell_loss: float = 3.0,  # the weight of the cells' loss beside the systems'
        return_dict: bool | None = None,
        **inputs: Tensor,
    ) -> Any:
        inputs = {name: item.to(self.device) for name, item in inputs.items()}
        cells = Cells(inputs)
        with torch.autocast(self.device.type, self.dtype) if self.dtype.itemsize < 4 else nullcontext():
            prediction = self.network(inputs, cells)
        prediction = prediction._replace(rewards=prediction.rewards * ~cells.is_flat)  # constant rewards teach nothing

        # A system's mean, and its error: the network's, and for a population that of sampling the prompts.
        bounds = cells.standardised(inputs["bounds"][:, None]).unbind(-1)  # the lowest and the highest, [B, 1] each
        filled = _fill(prediction.rewards, cells, *bounds)
        values = system_mean(filled[..., None], cells.weights)[..., 0]
        population = inputs["population"][:, None]
        own_variance = (prediction.deviation * (1 if self.training else self.config.width_factor)) ** 2
        variance = own_variance + population * _sampling_variance(filled, cells.weights)
        shape = error_quantiles(prediction.shape, self.config.num_quantiles)
        errors = _unless_flat(shape * (variance + TINY**3).sqrt()[..., None], cells, *bounds)

        loss = None
        if true_rewards is not None:
            true_rewards = cells.standardised(true_rewards.to(self.device))
            true_means = system_mean(true_rewards[..., None], cells.weights)[..., 0]
            if true_values is not None:
                true_means = cells.standardised(true_values.to(self.device)[:, None])[:, 0]
            loss = task_losses(cells, prediction, values, errors, (true_rewards, true_means), cell_loss).mean()

        # The candidate against the log, on the same prompts.
        changes, weights = (filled - filled[..., [LOG]])[..., [CANDIDATE]], cells.weights[..., [CANDIDATE]]
        variance = own_variance[:, [CANDIDATE]] + own_variance[:, [LOG]]
        variance = variance + population * _sampling_variance(changes, weights)
        difference_errors = _unless_flat(shape * (variance + TINY**3).sqrt()[..., None], cells, *bounds)[:, CANDIDATE]

        offset, scale = inputs["units"].cpu().view(torch.float64).unbind(-1)  # [B] each
        offset, scale = offset + scale * _exact(cells.offset).flatten(), scale * _exact(cells.scale).flatten()
        values, errors, difference_errors = _exact(values), _exact(errors), _exact(difference_errors)
        low, high = (_exact(bound)[..., None] for bound in bounds)
        quantiles = offset[:, None, None] + scale[:, None, None] * (values[..., None] + errors).clamp(low, high)
        difference = values[:, CANDIDATE] - values[:, LOG]
        difference_quantiles = (difference[:, None] + difference_errors).clamp((low - high)[:, 0], (high - low)[:, 0])
        output = PFNOPEOutput(
            loss=loss,
            value=offset + scale * values[:, CANDIDATE],
            difference=scale * difference,
            quantiles=quantiles[:, CANDIDATE],
            difference_quantiles=scale[:, None] * difference_quantiles,
            quantile_levels=quantile_levels(self.config.num_quantiles),
            prob_better=(1 + difference_quantiles.round(decimals=6).sign().mean(1)) / 2,
            system_values=offset[:, None] + scale[:, None] * values,
            system_quantiles=quantiles,
            rewards=offset[:, None, None] + scale[:, None, None] * _exact(prediction.rewards),
            reward_deviations=scale[:, None, None] * _exact(prediction.variances).sqrt(),
        )
        return output.to_tuple() if return_dict is False else output

    def track_record(self, **inputs: Tensor) -> Tensor:
        """[B, S, 3]: each scored system's true mean, its prediction with all of its rewards hidden, and the others' mean.

        NaN where a system has no entry.
        """
        return track_record(self, inputs)

    def _init_weights(self, module: torch.nn.Module) -> None:
        if isinstance(module, torch.nn.Linear):
            init.normal_(module.weight, std=0.0 if isinstance(module, ZeroLinear) else 0.6 / math.sqrt(module.in_features))
            if module.bias is not None:
                init.zeros_(module.bias)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """As transformers' own, but frozen. Missing or damaged weights are an error, and pickles are never read."""
        name, wants_info = pretrained_model_name_or_path, kwargs.get("output_loading_info")
        if _format_version(name, kwargs) < FORMAT_VERSION:
            if cls.open_older is None:
                raise InputError(f"The checkpoint {name} has an earlier format. Install pfn-ope-hf, which opens it.")
            return cls.open_older(name, *args, **kwargs)
        kwargs |= {"output_loading_info": True, "use_safetensors": True}
        loaded: Any = super().from_pretrained(name, *args, **kwargs)
        if missing := sorted(loaded[1]["missing_keys"]):
            raise InputError(f"The checkpoint {name} lacks the weights {', '.join(missing)}. Fetch or train it again.")
        if not loaded[1]["mismatched_keys"]:  # there are some only if the caller asked for weights of other sizes
            check_weights(loaded[0].state_dict(), getattr(loaded[0].config, "weight_digests", None), name)
        loaded[0].requires_grad_(False)  # `requires_grad_()` undoes it, for training
        return loaded if wants_info else loaded[0]

    def save_pretrained(self, *args: Any, **kwargs: Any) -> Any:
        """As transformers' own, and config.json records the digests of the weights that are saved."""
        self.config.weight_digests = weight_digests(kwargs.get("state_dict") or self.state_dict())
        return super().save_pretrained(*args, **kwargs)


def _format_version(name: Any, options: Mapping[str, Any]) -> int:
    config = options.get("config")
    settings = config.to_dict() if isinstance(config, PFNOPEConfig) else PFNOPEConfig.get_config_dict(name, **options)[0]
    return settings.get("format_version", FORMAT_VERSION)


def _fill(predicted: Tensor, cells: Cells, low: Tensor, high: Tensor) -> Tensor:
    """[B, n, S]: the known reward, or else the prediction. A system's mean prediction stays possible."""
    mean = system_mean(predicted[..., None], cells.open_weights)[..., 0]
    return torch.where(cells.open_weights > 0, predicted + (mean.clamp(low, high) - mean)[:, None], cells.known)


def _sampling_variance(rewards: Tensor, weights: Tensor) -> Tensor:
    """[B, S]: of a mean over the prompts, as if one more prompt had differed by a standard deviation."""
    prompts, mean = weights.sum(1).clamp(min=2), system_mean(rewards[..., None], weights)
    return system_mean((rewards[..., None] - mean[:, None]) ** 2, weights)[..., 0] / (prompts - 1) + prompts**-2


def _unless_flat(errors: Tensor, cells: Cells, low: Tensor, high: Tensor) -> Tensor:
    """Under constant rewards, an open response may lie at either end of what is possible."""
    low, high = low.nan_to_num(neginf=-1)[..., None], high.nan_to_num(posinf=1)[..., None]
    ends = torch.where(torch.arange(errors.shape[-1], device=errors.device) < errors.shape[-1] / 2, low, high)
    open_share = cells.open_weights.sum(1) / (cells.weights.sum(1) + TINY)
    return torch.where(cells.is_flat, ends * open_share[..., None], errors)


def _exact(values: Tensor) -> Tensor:
    return values.cpu().double()  # not every device has float64
