"""The pipeline: from a dict of the processor's arguments to a dict of plain numbers."""

import os
from collections.abc import Mapping
from typing import Any

from transformers import Pipeline

from .errors import InputError
from .quantiles import central_interval

REQUIRED = ("prompts", "logged_responses", "rewards", "target_responses")
LEFT_OUT = ("system_quantiles", "rewards", "reward_deviations")  # too large to print
INTERVALS = {"interval": "quantiles", "difference_interval": "difference_quantiles"}


class PFNOPEPipeline(Pipeline):
    """Call it with a dict of the arguments of `PFNOPEProcessor`, or with a list of such dicts.

    `level` is that of the two intervals. Any other keyword goes to the processor, unless the dict has it too.
    """

    model: Any
    processor: Any

    _load_processor: Any = True
    _load_tokenizer: Any = False
    _load_image_processor: Any = False
    _load_video_processor: Any = False
    _load_feature_extractor: Any = False

    def _sanitize_parameters(self, **parameters: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        parameters.pop("local_files_only", None)  # an option of loading, which `pipeline` passes on
        if "level" not in parameters:
            return parameters, {}, {}
        level, highest = parameters.pop("level"), 1 - 1 / self.model.config.num_quantiles
        if not isinstance(level, float) or not 0 < level <= highest + 1e-9:
            raise InputError(f"level is {level!r}. Pass a share above 0 and at most {highest:g}, such as 0.9.")
        return parameters, {}, {"level": level}

    def preprocess(self, input_: Any, **shared: Any) -> Any:
        if not isinstance(input_, Mapping):
            raise InputError(f"The input is a {type(input_).__name__}. Pass a dict with {', '.join(REQUIRED)}.")
        arguments = {**shared, **input_}
        if missing := [name for name in REQUIRED if name not in arguments]:
            raise InputError(f"The input lacks {', '.join(missing)}. Pass a dict with {', '.join(REQUIRED)}.")
        return self.processor(**arguments)

    def forward(self, model_inputs: Any, **parameters: Any) -> Any:
        """Leaves the inputs on the CPU: the model moves them."""
        return self._forward(model_inputs)

    def _forward(self, input_tensors: Any, **parameters: Any) -> Any:
        return self.model(**input_tensors)

    def postprocess(self, model_outputs: Any, level: Any = 0.9, **parameters: Any) -> dict[str, Any]:
        """The model's outputs for its batch of one, without those that are None, and the intervals."""
        outputs = {name: item for name, item in model_outputs.items() if item is not None and name not in LEFT_OUT}
        arrays = {name: item.squeeze(0).cpu().numpy() for name, item in outputs.items()}
        intervals = {name: list(central_interval(arrays[source], level)) for name, source in INTERVALS.items()}
        return {name: array.tolist() for name, array in arrays.items()} | intervals

    def get_iterator(self, inputs: Any, num_workers: int, batch_size: int, *parameters: Any, **named: Any) -> Any:
        """One task at a time, whatever the batch size: transformers can pad only a tokenizer's output."""
        return super().get_iterator(inputs, num_workers, 1, *parameters, **named)

    def save_pretrained(self, save_directory: str | os.PathLike[str], **kwargs: Any) -> None:
        """As transformers' own, which leaves out the processor."""
        super().save_pretrained(save_directory, **kwargs)
        self.processor.save_pretrained(save_directory)
