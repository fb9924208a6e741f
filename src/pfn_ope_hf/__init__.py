"""Estimate how a candidate LLM would score, from scored logs and its unscored responses."""

import sys
from typing import TYPE_CHECKING, Any

from .modeling.errors import InputError

if TYPE_CHECKING:
    from .api import (
        DEFAULT_CHECKPOINT,
        BatchScorer,
        Decision,
        Estimate,
        Estimator,
        Forecast,
        Item,
        LocalModel,
        PFNOPEConfig,
        PFNOPEModel,
        PFNOPEProcessor,
        Project,
    )

__version__ = "0.2.0"
__all__ = [
    "DEFAULT_CHECKPOINT",
    "BatchScorer",
    "Decision",
    "Estimate",
    "Estimator",
    "Forecast",
    "InputError",
    "Item",
    "LocalModel",
    "PFNOPEConfig",
    "PFNOPEModel",
    "PFNOPEProcessor",
    "Project",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _is_the_command_line() -> bool:
    """Python sets `sys.argv[0]` to "-m" while it looks for the module that `python -m` is to run."""
    is_run_as_module = sys.argv[:1] == ["-m"] and sys.orig_argv[-len(sys.argv)] in (__name__, f"-m{__name__}")
    return is_run_as_module or "_pfn_ope_launcher" in sys.modules


# A program's `import pfn_ope_hf` must register the classes with transformers. That takes seconds, for which
# `pfn-ope --help` must not wait, so on the command line it happens when one of the names above is first used.
if not _is_the_command_line():
    from . import api as api
