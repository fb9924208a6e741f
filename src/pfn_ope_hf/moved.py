"""Keeps the module names of release 0.1 importing. An old name gives the very module that has the new one."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

REPRODUCTION = ("bench", "claims", "config", "experiments", "figures", "networks", "plane", "run", "suites")
MOVED = {
    "atomic": "storage.atomic",
    "cache": "storage.cache",
    "store": "storage.texts",
    "comparison": "study.comparison",
    "decision": "result.verdicts",
    "diagnostics": "result.diagnostics",
    "estimate": "result.estimate",
    "modeling.comparisons": "modeling.pair_likeness",
    "modeling.labels": "modeling.pair_labels",
    "evaluation": "protocol",
    "evaluation.answer": "protocol.answer",
    "evaluation.metrics": "protocol.metrics",
    "evaluation.protocol": "protocol.tasks",
    "evaluation.results": "protocol.results",
    "benchmark": "experiments",
    "benchmark.run": "experiments.benchmark",
    "benchmark.saved": "experiments.runner",
    "reproduction": "experiments.reproduction",
    **{f"reproduction.{name}": f"experiments.reproduction.{name}" for name in REPRODUCTION},
}
PREFIX = "pfn_ope_hf."


class MovedModules(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        is_moved = fullname.startswith(PREFIX) and fullname.removeprefix(PREFIX) in MOVED
        return ModuleSpec(fullname, self) if is_moved else None

    def exec_module(self, module: ModuleType) -> None:
        new_name = PREFIX + MOVED[module.__name__.removeprefix(PREFIX)]
        sys.modules[module.__name__] = importlib.import_module(new_name)
