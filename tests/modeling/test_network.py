from dataclasses import replace

import numpy as np
import pytest
import torch

from pfn_ope_hf import PFNOPEConfig, PFNOPEModel, PFNOPEProcessor
from pfn_ope_hf.modeling.attention import LeastSquaresAttention, normed
from pfn_ope_hf.modeling.cells import TASK_FIGURES, Cells
from pfn_ope_hf.modeling.offsets import posterior
from pfn_ope_hf.modeling.paper import SoftmaxBlock


@pytest.fixture
def table(estimator, example, history):
    """With graded rewards, and no response that another system has too."""
    rng = np.random.default_rng(0)
    table = estimator.observe(**example, history=history, scope="prompts")
    noise, cases = rng.normal(0, 0.3, table.rewards.shape), np.arange(table.cases.size).reshape(table.cases.shape)
    return replace(table, rewards=table.rewards + noise, cases=cases)


def random_model(processor, **settings):
    torch.manual_seed(0)
    model = PFNOPEModel(PFNOPEConfig(encoder=processor.encoder, **settings)).eval()
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.1)
    return model


@pytest.mark.parametrize("strides", [(2, 2, 2), (2, 3, 4), (1, 1, 1)])
def test_two_masks_over_the_keys_equal_the_explicit_directional_mask(strides):
    torch.manual_seed(0)
    block, tokens, weights = SoftmaxBlock(16, 2).double(), torch.randn(3, 11, 16).double(), torch.rand(3, 11).double()
    is_source = torch.arange(11) % torch.tensor(strides)[:, None] == 0
    allowed = ~is_source[:, :, None] | is_source[:, None]
    q, k, v = (part.view(3, 11, 2, 8).transpose(1, 2) for part in block.qkv(normed(tokens)).chunk(3, dim=-1))
    scores = (q @ k.mT / 8**0.5 + weights.log()[:, None, None]).masked_fill(~allowed[:, None], -torch.inf)
    attended = tokens + block.out((scores.softmax(-1) @ v).transpose(1, 2).reshape(3, 11, 16))
    torch.testing.assert_close(block(tokens, weights, is_source), attended + block.mlp(normed(attended)))


def test_without_a_source_every_token_attends_to_all():
    torch.manual_seed(0)
    block, tokens, weights = SoftmaxBlock(16, 2), torch.randn(3, 11, 16), torch.rand(3, 11)
    torch.testing.assert_close(block(tokens, weights, torch.zeros(3, 11, dtype=torch.bool)), block(tokens, weights))


def test_in_the_papers_network_no_candidates_text_reaches_a_logged_token(estimator, example):
    processor = PFNOPEProcessor(estimator.processor.encoder, "embeddings")
    model, states = random_model(processor, tokens="embeddings", attention="softmax"), []
    model.network.blocks[-1].register_forward_hook(lambda _, __, out: states.append(out[0].unflatten(0, (-1, 2))[:-1]))
    for target in (example["target_responses"], example["prompts"]):
        inputs = processor(**example | {"target_responses": target})
        model(**inputs)
    assert inputs["traits"].shape == (1, 120, 2, 2 * processor.encoder["dimensions"])
    torch.testing.assert_close(states[0][:, 0], states[1][:, 0], rtol=0, atol=0)
    assert not torch.allclose(states[0][:, 1], states[1][:, 1], atol=0.01)


def test_least_squares_attention_is_a_ridge_regression_on_the_other_systems():
    torch.manual_seed(0)
    layer, n = LeastSquaresAttention(keys=3, heads=1), 40
    torch.nn.init.zeros_(layer.priors.weight)
    layer.priors.bias.data = torch.tensor([3.2, 3.2, 3.2, 0, 20])  # a penalty of 1, and no level for each system
    keys, values = torch.randn(1, n, 3, 3), torch.randn(1, n, 3)
    fitted, _ = layer(keys, torch.zeros(1, n, 3, 0), values, torch.ones(1, n, 3), torch.zeros(1, TASK_FIGURES))
    others, targets = keys[0, :, 1:].flatten(0, 1), values[0, :, 1:].flatten()
    centred = others - others.mean(0)
    slopes = torch.linalg.solve(centred.T @ centred + torch.eye(3), centred.T @ targets)
    torch.testing.assert_close(fitted[0, :, 0, 0], (keys[0, :, 0] - others.mean(0)) @ slopes, atol=1e-3, rtol=0)


def test_no_token_sees_its_own_reward(estimator, table):
    """A scored system's rewards are shuffled, which leaves the task's scale and that system's mean as they were."""
    shuffled = table.rewards.copy()
    shuffled[:, 2] = np.random.default_rng(1).permutation(shuffled[:, 2])
    network, states, predictions = estimator.model.network, [], []
    for rewards in (table.rewards, shuffled):
        inputs = estimator.processor.encode([replace(table, rewards=rewards)])
        tokens, context = network.embed(inputs, Cells(inputs))
        states.append(tokens + network.blocks[0].within(normed(tokens), context)[0])
        predictions.append(estimator.model(**inputs).rewards[0].numpy())
    torch.testing.assert_close(states[0][:, :, 2], states[1][:, :, 2], atol=1e-4, rtol=0)
    assert not torch.allclose(states[0][:, :, 3], states[1][:, :, 3], atol=0.01)
    # Further on, a reward reaches its own token only through slopes that are fitted on all prompts.
    moved = np.polyfit(shuffled[:, 2] - table.rewards[:, 2], predictions[1] - predictions[0], 1)[0]
    assert abs(moved[2]) < 0.08


def test_the_levels_are_bayes_rule_for_a_normal_prior():
    """Two like hypotheses: levels are independent, of deviation 0.5. Only the second system's is measured."""
    prior = torch.zeros(1, 2, 2), 0.25 * torch.eye(2).expand(1, 2, 2, 2), torch.zeros(1, 2, 2)
    precision, seen = torch.tensor([[0.0, 4.0]]), 0.8
    mean, variance = posterior(*prior, seen * precision, precision, torch.ones(1, 1))
    assert mean[0].tolist() == pytest.approx([0, seen * 16 / (16 + 4)], abs=1e-5)
    assert variance[0].tolist() == pytest.approx([0.25, 1 / (16 + 4)], abs=1e-5)


@pytest.mark.parametrize("attention", ["least_squares", "softmax"])
def test_quantiles_never_cross_and_every_weight_gets_a_gradient(estimator, table, attention):
    model, inputs = random_model(estimator.processor, attention=attention), estimator.processor.encode([table])
    output = model(**inputs, true_rewards=torch.randn_like(inputs["rewards"]))
    assert (output.quantiles.diff() > 0).all()
    output.loss.backward()
    assert [
        name for name, weight in model.named_parameters() if not (weight.grad.isfinite().all() and weight.grad.any())
    ] == []


def test_the_loss_alone_is_the_same_loss(estimator, table):
    inputs = estimator.processor.encode([table])
    truths = torch.randn_like(inputs["rewards"])
    whole, alone = (estimator.model(**inputs, true_rewards=truths, loss_only=only) for only in (False, True))
    assert dict(alone) == {"loss": whole.loss}


def test_no_float64_reaches_the_device(estimator, table):
    inputs = estimator.processor.encode([table])
    assert {item.dtype for item in inputs.values()} == {torch.float32, torch.int64, torch.bool}
    seen = set()

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            if torch.is_tensor(result):
                seen.add(result.dtype)
            return result

    with Watch():
        network, cells = estimator.model.network, Cells(inputs)
        network.predict(network.run_blocks(network.embed_table(inputs, cells), cells), cells)
    assert torch.float32 in seen and torch.float64 not in seen
