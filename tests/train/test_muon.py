import torch

from pfn_ope_hf.train.muon import Float32Muon


def test_float32_muon_steps_as_pytorchs_does():
    torch.manual_seed(0)
    starts = [torch.randn(shape) for shape in [(12, 8), (8, 12), (12, 8), (6, 6)]]
    sizes = [1, 1, 1000, 1]  # of the gradients: a large one must not shrink the step of another of its shape
    ours, theirs = ([start.clone().requires_grad_() for start in starts] for _ in range(2))
    optimizers = Float32Muon(ours, 0.1, 0.1), torch.optim.Muon(theirs, 0.1, 0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        for one, other, size in zip(ours, theirs, sizes, strict=True):
            one.grad = size * torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for one, other, start in zip(ours, theirs, starts, strict=True):
        assert (one - other).norm() < 0.03 * (other - start).norm()
