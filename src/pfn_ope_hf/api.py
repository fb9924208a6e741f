"""The public names that need torch. Importing this registers the model's classes with transformers."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from transformers import AutoConfig, AutoModel, AutoProcessor

from .estimator import Estimator
from .labelling.decision import Decision
from .modeling.configuration_pfn_ope import PFNOPEConfig
from .modeling.modeling_pfn_ope import PFNOPEModel
from .modeling.processing_pfn_ope import PFNOPEProcessor
from .result.estimate import Estimate
from .storage.checkpoints import DEFAULT_CHECKPOINT

__all__ = ["DEFAULT_CHECKPOINT", "Decision", "Estimate", "Estimator", "PFNOPEConfig", "PFNOPEModel", "PFNOPEProcessor"]


def _from_older(name: str) -> Callable[..., Any]:
    """A function of `older`, which is imported only once a checkpoint needs it."""
    return lambda *args, **kwargs: getattr(import_module(".older", __package__), name)(*args, **kwargs)


PFNOPEModel.open_older, PFNOPEProcessor.open_older = _from_older("open_model"), _from_older("open_processor")
AutoConfig.register(PFNOPEConfig.model_type, PFNOPEConfig)
AutoModel.register(PFNOPEConfig, PFNOPEModel)
AutoProcessor.register(PFNOPEConfig, PFNOPEProcessor)
PFNOPEConfig.register_for_auto_class()  # `save_pretrained` and `push_to_hub` then add the code
PFNOPEModel.register_for_auto_class()
PFNOPEProcessor.register_for_auto_class()
