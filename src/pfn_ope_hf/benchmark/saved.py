"""An estimator's answers to a list of tasks. They are saved as they finish, so that a run resumes."""

import hashlib
import json
from collections.abc import Callable
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from safetensors.numpy import load_file, save

from .. import modeling
from ..atomic import atomic_path
from ..cache import cache_folder
from ..evaluation.answer import Baseline, answer_all
from ..evaluation.protocol import Case
from ..modeling.observation import Floats

PACKAGE = Path(__file__).parents[1]
PEERS = ("numpy", "torch", "scipy", "scikit-learn", "ppi-python", "cje-eval", "tabpfn", "tabicl")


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
    build: Callable[[], Baseline], name: str, cases: list[Case], level: float, pool: str, key: list[Any]
) -> dict[str, Floats]:
    """Those of `answer_all`. `key` must hold all that decides them, beside `name` and the code."""
    key = [code_digest(), *key]
    path = cache_folder() / "benchmark" / f"{name}-{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:24]}"
    if not path.exists():
        columns = answer_all(build(), cases, level, f"{pool}: {name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as temporary:
            temporary.write_bytes(save(columns))
    return load_file(path)
