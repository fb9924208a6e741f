"""The public names. Importing this registers the model's classes with transformers."""

from transformers import AutoConfig, AutoModel, AutoProcessor

from .estimator import Estimator
from .experiment.experiment import Experiment
from .experiment.requests import Request
from .modeling.configuration_pfn_ope import PFNOPEConfig
from .modeling.errors import InputError
from .modeling.modeling_pfn_ope import PFNOPEModel
from .modeling.processing_pfn_ope import PFNOPEProcessor
from .project.project import Project
from .results.decision import Decision
from .results.estimate import Estimate
from .results.forecast import Forecast
from .results.ranking import Ranking
from .scorers.calls import BatchScorer, Item
from .scorers.local_model import LocalModel
from .scorers.pairwise import Pairwise
from .storage.checkpoints import DEFAULT_CHECKPOINT

__all__ = [
    "DEFAULT_CHECKPOINT",
    "BatchScorer",
    "Decision",
    "Estimate",
    "Estimator",
    "Experiment",
    "Forecast",
    "InputError",
    "Item",
    "LocalModel",
    "PFNOPEConfig",
    "PFNOPEModel",
    "PFNOPEProcessor",
    "Pairwise",
    "Project",
    "Ranking",
    "Request",
]

AutoConfig.register(PFNOPEConfig.model_type, PFNOPEConfig)
AutoModel.register(PFNOPEConfig, PFNOPEModel)
AutoProcessor.register(PFNOPEConfig, PFNOPEProcessor)
PFNOPEConfig.register_for_auto_class()  # `save_pretrained` and `push_to_hub` then add the code
PFNOPEModel.register_for_auto_class()
PFNOPEProcessor.register_for_auto_class()
