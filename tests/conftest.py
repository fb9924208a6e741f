import itertools
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import settings

import pfn_ope_hf
from pfn_ope_hf.modeling.encoder import Encoder
from pfn_ope_hf.pools.embed import load_pool

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["PFN_OPE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _subnormal_numbers():
    """Pretraining turns them off for its process, and Hypothesis then refuses to draw floats."""
    yield
    torch.set_flush_denormal(False)


@pytest.fixture(scope="session")
def estimator(_private_cache):
    return pfn_ope_hf.Estimator.from_pretrained()


@pytest.fixture
def embedded(monkeypatch):
    """The texts that reach the encoder."""
    seen, embed = [], Encoder.embed
    monkeypatch.setattr(Encoder, "embed", lambda self, texts, *more: seen.extend(texts) or embed(self, texts, *more))
    return seen


@pytest.fixture(scope="session")
def example_files():
    folder = Path(pfn_ope_hf.__file__).parent / "example"
    return {path.stem: [json.loads(line) for line in path.read_text().splitlines()] for path in folder.glob("*.jsonl")}


@pytest.fixture
def example(example_files):
    """The bundled example, as the arguments of `Estimator.estimate`."""
    return {
        "prompts": [row["prompt"] for row in example_files["logged"]],
        "logged_responses": [row["response"] for row in example_files["logged"]],
        "rewards": [row["reward"] for row in example_files["logged"]],
        "target_responses": [row["response"] for row in example_files["candidate"]],
    }


@pytest.fixture
def history(example_files):
    """Its past systems, as the argument `history`."""
    past = pd.DataFrame(example_files["history"]).groupby("system")
    return {name: (list(rows["response"]), list(rows["reward"])) for name, rows in past}


@pytest.fixture
def write(tmp_path):
    def write(name, rows):
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return tmp_path / name

    return write


@pytest.fixture
def truth(example_files):
    return [row["reward"] for row in example_files["truth"]]


@pytest.fixture(scope="session")
def sums_pool(tmp_path_factory):
    """The file of a small pool with gaps: five systems of rising skill answer 40 sums twice each, for two rewards."""
    rng, rows = np.random.default_rng(0), []
    for prompt, system, _ in itertools.product(range(40), range(5), range(2)):
        right = rng.random() < 0.3 + 0.15 * system
        response = (
            "Let me think. " * rng.integers(3) + f"The answer is {2 * prompt + (not right) * rng.integers(1, 9)}."
        )
        taste = np.nan if system == 0 else rng.normal(len(response) / 20)
        if rng.random() > 0.1:
            rows.append((prompt, f"What is {prompt} + {prompt}?", f"s{system}", response, float(right), taste))
    path = tmp_path_factory.mktemp("sums") / "sums.parquet"
    columns = ["prompt_id", "prompt", "system", "response", "reward_right", "reward_taste"]
    pd.DataFrame(rows, columns=columns).to_parquet(path)
    return path


@pytest.fixture(scope="session")
def sums(sums_pool, estimator):
    return load_pool(sums_pool, Encoder(**estimator.processor.encoder))
