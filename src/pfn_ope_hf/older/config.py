"""The config.json of format versions 1 and 2."""

from inspect import signature
from typing import Any, Self

from transformers import PreTrainedConfig


class OlderConfig(PreTrainedConfig):
    """`logged_size`, `target_size` and `task_size` are the widths of generation 1's three feature arrays.

    `calibration` holds the arguments of `PairCalibration` or `GridCalibration`; empty takes their defaults.
    """

    model_type = "pfn_ope"

    def __init__(
        self,
        logged_size: int = 0,
        target_size: int = 0,
        task_size: int = 0,
        hidden_size: int = 64,
        num_hidden_layers: int = 3,
        num_attention_heads: int = 2,
        num_quantiles: int = 100,
        min_rows: int = 8,
        max_rows: int = 2048,
        encoder: dict[str, Any] | None = None,
        calibration: dict[str, float] | None = None,
        format_version: int = 1,
        generation: int = 1,
        **kwargs: Any,
    ) -> None:
        self.logged_size, self.target_size, self.task_size = logged_size, target_size, task_size
        self.hidden_size, self.num_hidden_layers = hidden_size, num_hidden_layers
        self.num_attention_heads, self.num_quantiles = num_attention_heads, num_quantiles
        self.min_rows, self.max_rows = min_rows, max_rows
        self.encoder, self.calibration = encoder, calibration or {}
        self.generation, self.format_version = generation, max(format_version, generation)
        # A copy is saved without code, so it must name none.
        super().__init__(**{key: item for key, item in kwargs.items() if key not in ("auto_map", "custom_pipelines")})

    @classmethod
    def of(cls, config: Any) -> Self:
        """Without the settings that only later formats have."""
        names = {*signature(cls.__init__).parameters, "dtype", "weight_digests"}
        return cls(**{name: item for name, item in config.to_dict().items() if name in names})
