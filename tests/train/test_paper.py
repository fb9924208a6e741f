"""The paper's method is a configuration of the same classes and the same loop."""

from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from pfn_ope_hf import Estimator
from pfn_ope_hf.prior import Prior
from pfn_ope_hf.train.config import RunConfig
from pfn_ope_hf.train.data import open_pools
from pfn_ope_hf.train.pretrain import new_model, pretrain

CONFIGS = Path(__file__).parents[2] / "training" / "configs"


@pytest.fixture
def small(config):
    """paper.toml, with nothing changed but its encoder, its sizes and its hardware."""
    return RunConfig.read(CONFIGS / "paper.toml").changed(
        encoder=vars(RunConfig.read(config()).encoder),
        data={"held_out_share": 0.2},
        model={"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2},
        prior={"population": 24, "median_rows": 16, "max_rows": 32},
        training={"steps": 6, "batch_size": 4, "workers": 0, "mixed_precision": "no"},
        validation={"settings": [{"rows": 16}], "tasks": 3},
    )


@pytest.mark.parametrize("attention", ["softmax", "least_squares"])
def test_it_trains_saves_loads_and_estimates(small, sums_pool, tmp_path, example, attention):
    run = small.changed(model={"attention": attention})
    estimator = Estimator.from_pretrained(pretrain(run, sums_pool, tmp_path))
    assert (estimator.model.config.attention, estimator.processor.tokens) == (attention, "embeddings")
    state = load_file(tmp_path / "final.safetensors")
    assert all(torch.equal(weight, state[f"network/{name}"]) for name, weight in estimator.model.state_dict().items())

    inputs = estimator.processor(**example)
    assert inputs["traits"].shape[-1] == 2 * run.encoder.dimensions  # two embeddings, and nothing else
    assert estimator.model(**inputs).value != new_model(run).eval()(**inputs).value
    result = estimator.estimate(**example)
    assert result.interval[0] < result.value < result.interval[1]


@pytest.mark.parametrize("name", ["paper", "paper-small", "miniature"])
def test_its_tasks_are_a_scored_log_and_an_unscored_candidate_with_a_population(small, sums_pool, name):
    run = RunConfig.read(CONFIGS / f"{name}.toml")
    assert (run.model.tokens, run.model.attention) == ("embeddings", "softmax")
    prior, rng = Prior(open_pools(small, [sums_pool]), run.prior), np.random.default_rng(0)
    for _ in range(40):
        table = prior.sample_example(rng, *prior.sample_size(rng)).observation
        assert table.population and table.present.all() and not table.signals.size
        assert (table.scored == [True, False]).all()
        assert np.isin(table.records["digest"], prior.pools[0].records["digest"]).all()  # no text is altered
