"""Estimate how a candidate LLM would score, from scored logs and its unscored responses."""

import sys

from .modeling.errors import InputError

__version__ = "0.1.0"
__all__ = [
    "DEFAULT_CHECKPOINT",
    "Decision",
    "Estimate",
    "Estimator",
    "InputError",
    "PFNOPEConfig",
    "PFNOPEModel",
    "PFNOPEProcessor",
]

if "_pfn_ope_launcher" not in sys.modules:  # `pfn-ope --help` must not wait seconds for torch
    from transformers import AutoConfig, AutoModel, AutoProcessor

    from .estimate import Estimate
    from .estimator import DEFAULT_CHECKPOINT, Estimator
    from .labelling.decision import Decision
    from .modeling.configuration_pfn_ope import PFNOPEConfig
    from .modeling.modeling_pfn_ope import PFNOPEModel
    from .modeling.processing_pfn_ope import PFNOPEProcessor

    AutoConfig.register(PFNOPEConfig.model_type, PFNOPEConfig)
    AutoModel.register(PFNOPEConfig, PFNOPEModel)
    AutoProcessor.register(PFNOPEConfig, PFNOPEProcessor)
    PFNOPEConfig.register_for_auto_class()  # `save_pretrained` and `push_to_hub` then add the code
    PFNOPEModel.register_for_auto_class()
    PFNOPEProcessor.register_for_auto_class()
