"""The model's configuration.

With remote code, transformers keeps the first model class that it loads for a config class, and tells config classes
apart by a hash of the files that their text imports. It takes the next line for an import, so the hash covers the
model's code, and two folders that differ only in that each run their own.

    from .modeling_pfn_ope import PFNOPEModel

In the same way, the next line makes `save_pretrained` copy the pipeline, which a published config names.

    from .pipeline_pfn_ope import PFNOPEPipeline
"""

from typing import Any

from transformers import PreTrainedConfig

from .errors import InputError

FORMAT_VERSION = 2  # the latest. Version 1 is still written for generation 1, which release 0.1 can read.


class PFNOPEConfig(PreTrainedConfig):
    """Sizes of the network, the range of rows it was trained on, and its calibration.

    `generation` selects the network and the calibration: 1 reads a log alone, and 2 a history as well.
    `logged_size`, `target_size` and `task_size` are the widths of generation 1's three feature arrays.
    `encoder` records what the training texts were embedded with, so that another one can be refused.
    `calibration` holds the arguments of `Calibration` or `GridCalibration`; empty takes their defaults.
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
        if (format_version := max(format_version, generation)) > FORMAT_VERSION:
            raise InputError(
                f"The checkpoint has format version {format_version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade pfn-ope-hf."
            )
        self.logged_size = logged_size
        self.target_size = target_size
        self.task_size = task_size
        self.hidden_size = hidden_size
        self.num_hidden_layers = num_hidden_layers
        self.num_attention_heads = num_attention_heads
        self.num_quantiles = num_quantiles
        self.min_rows = min_rows
        self.max_rows = max_rows
        self.encoder = encoder
        self.calibration = calibration or {}
        self.generation = generation
        self.format_version = format_version
        super().__init__(**kwargs)
