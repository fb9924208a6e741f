"""The public names that need torch. Importing this registers the model's classes with transformers."""

from transformers import AutoConfig, AutoModel, AutoProcessor

from .estimator import Estimator
from .labelling.decision import Decision
from .modeling.configuration_pfn_ope import PFNOPEConfig
from .modeling.modeling_pfn_ope import PFNOPEModel
from .modeling.processing_pfn_ope import PFNOPEProcessor
from .result.estimate import Estimate
from .storage.checkpoints import DEFAULT_CHECKPOINT

__all__ = ["DEFAULT_CHECKPOINT", "Decision", "Estimate", "Estimator", "PFNOPEConfig", "PFNOPEModel", "PFNOPEProcessor"]

AutoConfig.register(PFNOPEConfig.model_type, PFNOPEConfig)
AutoModel.register(PFNOPEConfig, PFNOPEModel)
AutoProcessor.register(PFNOPEConfig, PFNOPEProcessor)
PFNOPEConfig.register_for_auto_class()  # `save_pretrained` and `push_to_hub` then add the code
PFNOPEModel.register_for_auto_class()
PFNOPEProcessor.register_for_auto_class()
