"""The model: a frozen transformer that predicts every unscored cell of a table, and each system's mean, in one pass.

Shapes: B tasks, n prompts, S systems, Q quantiles.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from scipy.special import stdtrit
from torch import Tensor
from transformers import initialization as init
from transformers.utils.generic import ModelOutput

from .attention import ZeroLinear
from .cells import TINY, Cells, system_mean
from .configuration_pfn_ope import FORMAT_VERSION, PFNOPEConfig
from .errors import InputError
from .features import feature_widths
from .head import Prediction
from .loss import cells_loss, systems_loss
from .network import NETWORKS
from .quantiles import error_quantiles, quantile_levels
from .table import CANDIDATE, LOG
from .track_record import track_record
from .weights import CheckedModel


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
        self.network = NETWORKS[config.attention](config, widths)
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
        cells = Cells(inputs)
        with torch.autocast(self.device.type, self.dtype) if self.dtype.itemsize < 4 else nullcontext():
            prediction = self.network(inputs, cells)
        prediction = prediction._replace(rewards=prediction.rewards * ~cells.is_flat)  # constant rewards teach nothing

        # A system's mean, and its error: the network's, and for a population that of sampling the prompts.
        bounds = cells.standardised(inputs["bounds"][:, None]).unbind(-1)  # the lowest and the highest, [B, 1] each
        filled = _fill(prediction.rewards, cells, *bounds)
        values = system_mean(filled[..., None], cells.weights)[..., 0]
        deviation = prediction.deviation * (1 if self.training else self.config.width_factor)
        own_errors = deviation[..., None] * error_quantiles(prediction.shape, self.config.num_quantiles)
        population = inputs["population"]

        loss = None
        if true_rewards is not None:
            true_rewards = cells.standardised(true_rewards.to(self.device))
            true_means = system_mean(true_rewards[..., None], cells.weights)[..., 0]
            if true_values is not None:
                true_means = cells.standardised(true_values.to(self.device)[:, None])[:, 0]
            of_systems = systems_loss(cells, values, _with_sampling(own_errors, filled, cells, population), true_means)
            loss = (of_systems + cell_loss * cells_loss(cells, prediction, true_rewards)).mean()
        if loss_only:
            return PFNOPEOutput(loss=loss)

        own_errors = _unless_flat(own_errors, cells, *bounds).clamp(*((bound - values)[..., None] for bound in bounds))
        errors = _with_sampling(own_errors, filled, cells, population)
        difference_errors = _in_squares(own_errors, own_errors[:, [LOG]].flip(-1))
        difference_errors = _with_sampling(difference_errors, filled - filled[..., [LOG]], cells, population)
        figures = _in_reward_units(inputs["units"], cells, prediction, values, errors, difference_errors, bounds)
        output = PFNOPEOutput(loss=loss, **figures)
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


def _fill(predicted: Tensor, cells: Cells, low: Tensor, high: Tensor) -> Tensor:
    """[B, n, S]: the known reward, or else the prediction. A system's mean prediction stays possible."""
    mean = system_mean(predicted[..., None], cells.open_weights)[..., 0]
    return torch.where(cells.open_weights > 0, predicted + (mean.clamp(low, high) - mean)[:, None], cells.known)


def _with_sampling(errors: Tensor, rewards: Tensor, cells: Cells, population: Tensor) -> Tensor:
    """Adds Student's error of a mean over the prompts, as if one more prompt had differed by a standard deviation."""
    prompts, mean = cells.weights.sum(1).clamp(min=2), system_mean(rewards[..., None], cells.weights)
    spread = system_mean((rewards[..., None] - mean[:, None]) ** 2, cells.weights)[..., 0]
    variance = spread / (prompts - 1) + ~cells.is_flat[:, 0] / prompts**2 + TINY**3
    student = stdtrit(prompts[..., None].cpu().numpy() - 1, quantile_levels(errors.shape[-1]).numpy())
    sampling = variance[..., None].sqrt() * torch.from_numpy(student).float().to(errors.device)
    return _in_squares(errors, population[:, None, None] * sampling)


def _in_squares(errors: Tensor, others: Tensor) -> Tensor:
    """The quantiles [..., Q] of a sum of two independent errors, each with a median of 0."""
    side = torch.linspace(-1, 1, errors.shape[-1], device=errors.device).sign()
    return side * (errors**2 + others**2 + TINY**3).sqrt()


def _unless_flat(errors: Tensor, cells: Cells, low: Tensor, high: Tensor) -> Tensor:
    """Under constant rewards, an open response may lie at either end of what is possible."""
    low, high = low.nan_to_num(neginf=-1)[..., None], high.nan_to_num(posinf=1)[..., None]
    ends = torch.where(torch.arange(errors.shape[-1], device=errors.device) < errors.shape[-1] / 2, low, high)
    open_share = cells.open_weights.sum(1) / (cells.weights.sum(1) + TINY)
    return torch.where(cells.is_flat, ends * open_share[..., None], errors)


def _in_reward_units(
    units: Tensor,
    cells: Cells,
    prediction: Prediction,
    values: Tensor,
    errors: Tensor,
    difference_errors: Tensor,
    bounds: tuple[Tensor, ...],
) -> dict[str, Tensor]:
    """The fields of `PFNOPEOutput`."""
    offset, scale = units.cpu().view(torch.float64)[..., None, None].unbind(1)  # [B, 1, 1] each
    offset, scale = offset + scale * _exact(cells.offset), scale * _exact(cells.scale)
    low, high, values = (_exact(part)[..., None] for part in (*bounds, values))
    quantiles = offset + scale * (values + _exact(errors)).clamp(low, high)
    differences = values - values[:, [LOG]]
    difference_quantiles = (differences + _exact(difference_errors)).clamp(low - high, high - low)
    return {
        "value": (offset + scale * values)[:, CANDIDATE, 0],
        "difference": (scale * differences)[:, CANDIDATE, 0],
        "quantiles": quantiles[:, CANDIDATE],
        "difference_quantiles": (scale * difference_quantiles)[:, CANDIDATE],
        "quantile_levels": quantile_levels(errors.shape[-1]),
        "prob_better": (1 + difference_quantiles[:, CANDIDATE].round(decimals=5).sign().mean(1)) / 2,
        "system_values": (offset + scale * values)[..., 0],
        "system_quantiles": quantiles,
        "rewards": offset + scale * _exact(prediction.rewards),
        "reward_deviations": scale * _exact(prediction.variances).sqrt(),
    }


def _exact(values: Tensor) -> Tensor:
    return values.cpu().double()  # not every device has float64
