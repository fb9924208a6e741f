import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomlkit
from accelerate.state import AcceleratorState

import pfn_ope_hf
from pfn_ope_hf.train.config import RunConfig
from pfn_ope_hf.train.pretrain import pretrain

WORDS = "the a cat dog runs sleeps quickly under over bridge river stone green old light".split()  # noqa: SIM905
SHIPPED = json.loads((Path(pfn_ope_hf.__file__).parent / "checkpoint" / "processor_config.json").read_bytes())
TINY = {
    "encoder": SHIPPED["encoder"] | {"dimensions": 32},
    "data": {"held_out_share": 0},
    "model": {"hidden_size": 16, "pair_size": 8, "num_hidden_layers": 1, "num_quantiles": 20},
    "prior": {"median_rows": 12, "max_rows": 24, "systems": [2, 3, 5]},
    "training": {"steps": 9, "batch_size": 4, "save_every": 2},
    "validation": {"pools": ["three"], "settings": [{"rows": 16, "history": 2}], "tasks": 4},
}


@pytest.fixture(autouse=True)
def _fresh_accelerate():
    """Accelerate keeps one precision for a whole process."""
    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.fixture(scope="session")
def write_pool():
    def write_pool(path: Path, systems=4, prompts=40, seed=0, by_system=False):
        """Random words. The reward is their count or, `by_system`, the rate at which that system asks questions."""
        rng, rows = np.random.default_rng(seed), []
        for system in range(systems):
            for prompt in range(prompts):
                words = rng.choice(WORDS, rng.integers(3, 12 + (0 if by_system else 4 * system))).tolist()
                response = " ".join(words) + "?" * system * by_system
                reward = rng.normal() + (system if by_system else len(words) / 3)
                rows.append((f"p{prompt}", f"Tell story {prompt}.", f"s{system}", response, reward))
        pd.DataFrame(rows, columns=["prompt_id", "prompt", "system", "response", "reward_main"]).to_parquet(path)
        path.with_suffix(".json").write_text(json.dumps({"licence": "CC0-1.0", "scored_by": "a rule"}))
        return path

    return write_pool


@pytest.fixture(scope="session")
def pools(tmp_path_factory, write_pool):
    folder = tmp_path_factory.mktemp("pools")
    for seed, name in enumerate(["one", "two", "three"]):
        write_pool(folder / f"{name}.parquet", seed=seed)
    return folder


@pytest.fixture(scope="session")
def config(tmp_path_factory):
    def config(**changes):
        """The file of a run of a second, with some sections changed."""
        path = tmp_path_factory.mktemp("config") / "tiny.toml"
        path.write_text(tomlkit.dumps(TINY | {key: TINY.get(key, {}) | change for key, change in changes.items()}))
        return path

    return config


@pytest.fixture(scope="session")
def finished(_private_cache, tmp_path_factory, config, pools):
    """The output folder of a run that nothing disturbed."""
    AcceleratorState._reset_state(reset_partial_state=True)
    return pretrain(RunConfig.read(config()), pools, tmp_path_factory.mktemp("run")).parent
