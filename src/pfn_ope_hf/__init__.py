"""Reach the verdict of a full LLM evaluation for a part of its runs and scores."""

import sys
from importlib import import_module
from typing import Any

from .modeling.errors import InputError as InputError

__version__ = "0.4.0"


def _is_the_command_line() -> bool:
    """Python sets `sys.argv[0]` to "-m" while it looks for the module that `python -m` is to run."""
    is_run_as_module = sys.argv[:1] == ["-m"] and sys.orig_argv[-len(sys.argv)] in (__name__, f"-m{__name__}")
    return is_run_as_module or "_pfn_ope_launcher" in sys.modules


# A program's `import pfn_ope_hf` must register the classes with transformers. That takes seconds, for which
# `pfn-ope --help` must not wait, so on the command line it happens when a public name is first used.
if not _is_the_command_line():
    from .api import *  # noqa: F403
    from .api import __all__ as __all__


def __getattr__(name: str) -> Any:
    if name[:1].isupper() or name == "__all__":  # Python also asks here for submodules, which are in lower case
        return getattr(import_module(".api", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
