import numpy as np
import pytest
import torch
from scipy.stats import norm

from pfn_ope_hf import PFNOPEConfig, PFNOPEModel
from pfn_ope_hf.modeling.network import Block
from pfn_ope_hf.modeling.quantiles import quantile_levels
from pfn_ope_hf.train.loss import training_loss


@pytest.fixture
def block():
    torch.manual_seed(0)
    return Block(16, 2).double()


def test_two_attention_calls_equal_an_explicit_mask(block):
    n, tokens, log_weights = 5, torch.randn(3, 11, 16).double(), torch.rand(3, 11).double().log()
    allowed = torch.ones(11, 11, dtype=torch.bool)
    allowed[:n, n:] = False
    q, k, v = (
        part.view(3, 11, 2, 8).transpose(1, 2) for part in block.qkv(block.attention_norm(tokens)).chunk(3, dim=-1)
    )
    scores = (q @ k.mT / 8**0.5 + log_weights[:, None, None]).masked_fill(~allowed, -torch.inf)
    attended = tokens + block.out((scores.softmax(-1) @ v).transpose(1, 2).reshape(3, 11, 16))
    torch.testing.assert_close(block(tokens, log_weights, n), attended + block.mlp(attended))


def test_no_target_reaches_a_logged_token(first_generation, example):
    """From the texts to the last layer, with judge scores and labels that differ too."""
    n, states = len(example["prompts"]), []
    rng = np.random.default_rng(0)
    judge = rng.random(n)
    hook = first_generation.model.network.blocks[-1].register_forward_hook(lambda _, __, out: states.append(out))
    for target in (example["target_responses"], ["", *example["prompts"][1:]]):
        scores = {"logged_judge_scores": judge, "target_judge_scores": rng.random(n), "target_rewards": rng.random(n)}
        first_generation.estimate(**example | scores | {"target_responses": target})
    hook.remove()
    torch.testing.assert_close(states[0][:, :n], states[1][:, :n], rtol=0, atol=0)
    assert not torch.allclose(states[0][:, n:], states[1][:, n:], atol=0.01)


def test_quantiles_never_cross_whatever_the_weights():
    torch.manual_seed(0)
    network = PFNOPEModel(PFNOPEConfig(3, 3, 2)).network
    for weight in network.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    features = torch.randn(8, 9, 3), torch.randn(8, 9, 3), torch.randn(8, 2)
    quantiles = network(*features, torch.randn(8, 9), torch.ones(8, 9), torch.full((8,), 9)).quantiles
    assert (quantiles.diff() >= 0).all()
    assert quantiles.std(-1).min() > 0


@pytest.mark.slow
def test_training_recovers_a_known_posterior():
    """A gap from N(0, 1), seen through n readings of deviation 2, has a normal posterior."""

    def draw(n, tasks):
        gap = torch.randn(tasks)
        readings = gap[:, None] + 2 * torch.randn(tasks, n)
        inputs = {
            "logged_features": torch.zeros(tasks, n, 1),
            "target_features": readings[..., None] / 2,
            "task_features": torch.zeros(tasks, 0),
            "rewards": torch.zeros(tasks, n),
            "weights": torch.ones(tasks, n),
            "units": torch.full((tasks,), n),
        }
        return inputs, {"truths": gap[:, None].expand(-1, 2), "row_truths": readings, "weights": inputs["weights"]}

    torch.manual_seed(0)
    network = PFNOPEModel(PFNOPEConfig(1, 1, 0, hidden_size=16, num_hidden_layers=1, num_quantiles=20)).network
    optimizer = torch.optim.Adam(network.parameters(), 0.02)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, 600)
    for step in range(600):
        inputs, truths = draw((8, 24)[step % 2], 128)
        optimizer.zero_grad()
        training_loss(network(**inputs), truths, row_weight=0).backward()
        optimizer.step()
        schedule.step()

    for n in (8, 24):
        inputs, truths = draw(n, 500)
        variance = 1 / (1 + n / 4)
        means = variance * truths["row_truths"].sum(1, keepdim=True).numpy() / 4
        exact = norm.ppf(quantile_levels(20).numpy(), means, variance**0.5)
        learned = network(**inputs).quantiles[:, 0].sinh().detach().numpy()
        assert np.abs(learned - exact).mean() < 0.15 * variance**0.5
        assert learned.std(1).mean() == pytest.approx(exact.std(1).mean(), rel=0.1)
