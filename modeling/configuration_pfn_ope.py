"""The model's configuration.

With remote code, transformers keeps the first model class that it loads for a config class, and tells config classes
apart by a hash of the files that their text imports. It takes the next line for an import, so the hash covers the
model's code, and two folders that differ only in that each run their own.

    from .modeling_pfn_ope import PFNOPEModel

In the same way, the next line makes `save_pretrained` copy the pipeline, which a published config names.

    from .pipeline_pfn_ope import PFNOPEPipeline
"""

from collections.abc import Sequence
from typing import Any

from transformers import PreTrainedConfig

from .errors import InputError

FORMAT_VERSION = 3


class PFNOPEConfig(PreTrainedConfig):
    """The network's sizes, and what it was trained on.

    Args:
        tokens: "features" of the texts, or the paper's raw "embeddings".
        attention: "least_squares" across prompts, or the paper's "softmax" over all cells.
        extra_inputs: any of "references", "absent_texts" and "signal_fit", each of which adds layers.
        encoder: what the training texts were embedded with, so that another one can be refused.
        width_factor: the calibration. It multiplies the width of every interval.
    """

    model_type = "pfn_ope"

    def __init__(
        self,
        tokens: str = "features",
        attention: str = "least_squares",
        hidden_size: int = 48,
        pair_size: int = 32,
        num_hidden_layers: int = 2,
        num_attention_heads: int = 3,
        num_quantiles: int = 100,
        encoder: dict[str, Any] | None = None,
        width_factor: float = 1.0,
        format_version: int = FORMAT_VERSION,
        extra_inputs: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        if format_version > FORMAT_VERSION:
            raise InputError(
                f"The checkpoint has format version {format_version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade pfn-ope-hf."
            )
        self.tokens = tokens
        self.attention = attention
        self.hidden_size = hidden_size
        self.pair_size = pair_size
        self.num_hidden_layers = num_hidden_layers
        self.num_attention_heads = num_attention_heads
        self.num_quantiles = num_quantiles
        self.extra_inputs = list(extra_inputs)
        self.encoder = encoder
        self.width_factor = width_factor
        self.format_version = format_version
        super().__init__(**kwargs)
