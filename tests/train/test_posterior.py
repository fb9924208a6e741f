"""Training on a prior whose posterior is known in closed form must approach that posterior."""

from dataclasses import asdict, dataclass

import numpy as np
import pytest
import torch
from scipy import stats

from pfn_ope_hf import PFNOPEProcessor
from pfn_ope_hf.modeling.quantiles import central_interval
from pfn_ope_hf.modeling.table import CANDIDATE, Records, Table
from pfn_ope_hf.prior import Example
from pfn_ope_hf.train.config import RunConfig
from pfn_ope_hf.train.loop import start_accelerator, train
from pfn_ope_hf.train.pretrain import new_model

ROWS, SYSTEMS, MOST_LABELS = 12, 3, 3
LEVEL_DEVIATION = 1.0  # of a system's level, in deviations of the noise


@dataclass
class GaussianPrior:
    """A reward is its system's level plus noise, both Gaussian. Texts say nothing. The candidate has 0-3 labels."""

    records: Records

    def sample_size(self, rng):
        return ROWS, SYSTEMS

    def sample_example(self, rng, n, systems):
        rewards = rng.normal(0, LEVEL_DEVIATION, systems) + rng.normal(size=(n, systems))
        seen, texts = rewards.copy(), rng.permutation(len(self.records))[: n * (systems + 1)].reshape(n, -1)
        seen[rng.integers(MOST_LABELS + 1) :, CANDIDATE] = np.nan
        signals, cases = np.empty((n, systems, 0)), np.indices((n, systems))[0]
        table = Table(self.records, texts[:, 0], texts[:, 1:], seen, signals, cases, np.ones(n))
        return Example(table, rewards, rewards.mean(0))


def exact_posterior(table):
    """Of the candidate's mean. The network knows no origin and no scale, so both get flat priors, which gives a t."""
    system, scored = np.indices(table.rewards.shape)[1].ravel(), table.scored.ravel()
    covariance = LEVEL_DEVIATION**2 * (system[:, None] == system) + np.eye(len(system))
    share, rewards = (system == CANDIDATE) / ROWS, table.rewards.ravel()[scored]
    precision, cross = np.linalg.inv(covariance[scored][:, scored]), covariance[scored] @ share
    residuals = rewards - (origin := (precision @ rewards).sum() / precision.sum())
    freedom = len(rewards) - 1
    variance = share @ covariance @ share - cross @ precision @ cross
    variance += (1 - (precision @ cross).sum()) ** 2 / precision.sum()  # the origin's
    scale = np.sqrt(variance * (residuals @ precision @ residuals) / freedom)
    return stats.t(freedom, origin + cross @ precision @ residuals, scale)


def distances(model, processor, tables):
    """How far the mean and the ends of the 90% interval lie from the exact ones, in exact deviations."""
    with torch.no_grad():
        output = model.eval()(**processor.encode(tables))
    found = np.c_[output.value, [central_interval(quantiles.numpy(), 0.9) for quantiles in output.quantiles]]
    exact = [exact_posterior(table) for table in tables]
    errors = [(row - one.ppf([0.5, 0.05, 0.95])) / one.std() for row, one in zip(found, exact, strict=True)]
    return np.sqrt(np.square(errors)[:, 0].mean()), np.sqrt(np.square(errors)[:, 1:].mean())


@pytest.fixture
def run(config):
    return RunConfig.read(config(training={"steps": 120, "batch_size": 16, "learning_rate": 0.02, "save_every": 1000}))


@pytest.fixture
def processor(run):
    return PFNOPEProcessor(asdict(run.encoder))


@pytest.fixture
def prior(processor):
    return GaussianPrior(processor.describe([f"Text {number}." for number in range(100, 300)]))


def test_the_closed_form_is_the_posterior(prior):
    examples = [prior.sample_example(np.random.default_rng(seed), ROWS, SYSTEMS) for seed in range(500)]
    ranks = [exact_posterior(one.observation).cdf(one.true_values[CANDIDATE]) for one in examples]
    assert stats.kstest(ranks, "uniform").pvalue > 0.05


@pytest.mark.slow
def test_training_recovers_the_posterior(run, processor, prior, tmp_path):
    tables = [prior.sample_example(np.random.default_rng(seed), ROWS, SYSTEMS).observation for seed in range(200)]
    model = new_model(run)
    before = distances(model, processor, tables)
    accelerator = start_accelerator(run.training, tmp_path)
    train(model, prior, run, run.training.steps, tmp_path / "state.safetensors", accelerator)
    after = distances(model, processor, tables)
    print(f"the mean and the interval's ends: {np.round(before, 2)} before, and {np.round(after, 2)} after")
    assert after[0] < min(0.2, before[0] / 2)
    assert after[1] < min(0.4, before[1] / 2)
