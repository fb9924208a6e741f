"""Gives estimators the same tasks. Their answers are saved as they finish, so that a run resumes."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save

from .. import modeling
from ..baselines import BASELINES
from ..baselines.answer import Baseline, NotRun
from ..estimator import Estimator
from ..modeling.table import Floats
from ..storage.atomic import atomic_path
from ..storage.cache import cache_folder
from .answers import answer_all, answer_with
from .score_table import Answers
from .tasks import BenchmarkTask

PACKAGE = Path(__file__).parents[1]
PEERS = ("numpy", "torch", "scipy", "scikit-learn", "ppi-python", "cje-eval", "tabpfn", "tabicl")


@dataclass(frozen=True)
class Method:
    """An estimator that is no checkpoint as it is shipped, and no named baseline."""

    identity: Any  # all that decides its answers, beside the code; JSON must be able to hold it
    build: Callable[[], Baseline]  # called only if its answers are not saved


Entrant = Estimator | Method
Entrants = dict[str, Entrant | None]  # None is the baseline of that name


@dataclass
class Runner:
    not_run: dict[str, str] = field(default_factory=dict)  # the reason, by name

    def answers(
        self,
        entrants: Mapping[str, Entrant | None],
        tasks: list[BenchmarkTask],
        level: float,
        pool: str,
        key: list[Any],
    ) -> Answers:
        """Of every entrant that can run. `key` must hold all that decides the tasks."""
        truths = np.round([(task.value, task.difference) for task in tasks], 6).tolist()
        answers = {}
        for name in (name for name in entrants if name not in self.not_run):
            method = _as_method(name, entrants[name])
            try:
                answers[name] = saved_answers(method.build, name, tasks, level, pool, [*key, truths, method.identity])
            except NotRun as reason:
                self.not_run[name] = str(reason)
        return answers


def _as_method(name: str, entrant: Entrant | None) -> Method:
    if entrant is None:
        return Method(name, lambda: BASELINES[name])
    if isinstance(entrant, Method):
        return entrant
    learned = [entrant.checkpoint_sha256, entrant.model.config.to_json_string()]  # the config holds the calibration
    return Method(learned, partial(answer_with, entrant.model, entrant.processor))


@cache
def code_digest() -> str:
    """Of the package's source, and the versions of the libraries that estimators run on."""
    digest = hashlib.sha256()
    for path in sorted(
        {*PACKAGE.rglob("*.py"), *Path(modeling.__file__).parent.glob("*.py")}, key=lambda path: path.parts[-2:]
    ):
        digest.update(path.read_bytes())
    installed = sorted(f"{one.name} {one.version}" for name in PEERS for one in distributions(name=name))
    digest.update(json.dumps(installed).encode())
    return digest.hexdigest()


def saved_answers(
    build: Callable[[], Baseline], name: str, tasks: list[BenchmarkTask], level: float, pool: str, key: list[Any]
) -> dict[str, Floats]:
    """Those of `answer_all`. `key` must hold all that decides them, beside the code and the level."""
    digest = hashlib.sha256(json.dumps([code_digest(), level, *key]).encode()).hexdigest()
    path = cache_folder() / "benchmark" / digest[:24]
    if not path.exists():
        columns = answer_all(build(), tasks, level, f"{pool}: {name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as temporary:
            temporary.write_bytes(save(columns))
    return load_file(path)
