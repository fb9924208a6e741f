"""What the manual of release 0.1 showed keeps importing."""

import importlib

import pytest

SHOWN = {
    "pfn_ope_hf": "DEFAULT_CHECKPOINT Estimate Estimator InputError PFNOPEConfig PFNOPEModel PFNOPEProcessor",
    "pfn_ope_hf.baselines": "BASELINES",
    "pfn_ope_hf.modeling.encoder": "Encoder",
    "pfn_ope_hf.pools.embed": "load_pool",
    "pfn_ope_hf.prior": "Prior PriorConfig",
}


@pytest.mark.parametrize("module", SHOWN)
def test_the_names_import(module):
    assert [name for name in SHOWN[module].split() if not hasattr(importlib.import_module(module), name)] == []


def test_the_manuals_example_of_the_prior_runs(sums_pool):
    import numpy as np

    from pfn_ope_hf.modeling.encoder import Encoder
    from pfn_ope_hf.pools.embed import load_pool
    from pfn_ope_hf.prior import Prior, PriorConfig

    pool = load_pool(sums_pool, Encoder("sentence-transformers/all-MiniLM-L6-v2", static=True))
    example = Prior([pool], PriorConfig()).sample_example(np.random.default_rng(0), n=96)
    assert [example.logged_value, example.value] == pytest.approx(example.true_rewards.mean(0))
    assert example.observation.rewards.shape[1] == 2
