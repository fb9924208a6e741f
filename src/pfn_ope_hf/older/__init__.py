"""Runs the checkpoints that users stored with releases 0.1 and 0.2, and gives their label-free values.

`OlderProcessor` and `OlderModel` have the interface of `PFNOPEProcessor` and `PFNOPEModel`. Generation 1 reads a log
and a candidate, in the files that start with pair_. Generation 2 reads a history too, and starts in grid_answer.py.
Stored weights were trained with these features and constants, so none may change. A twin is a duplicate response, and a
gap is a difference in mean reward.

This folder is frozen. It imports only `modeling/`, the atomic writes and the cutting of boilerplate.
"""

from typing import Any

from .config import OlderConfig
from .model import OlderModel
from .processor import OlderProcessor


def open_model(name: Any, *args: Any, **kwargs: Any) -> Any:
    """Takes the arguments of `PFNOPEModel.from_pretrained`."""
    if hasattr(config := kwargs.get("config"), "to_dict"):  # `AutoModel` has read it as a `PFNOPEConfig`
        kwargs["config"] = OlderConfig.of(config)
    return OlderModel.from_pretrained(name, *args, **kwargs)


def open_processor(name: Any, *args: Any, **kwargs: Any) -> Any:
    """Takes the arguments of `PFNOPEProcessor.from_pretrained`."""
    return OlderProcessor.from_pretrained(name, *args, **kwargs)
