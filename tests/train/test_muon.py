import torch

from pfn_ope_hf.train.muon import Float32Muon


def test_float32_muon_steps_as_pytorchs_does():
    torch.manual_seed(0)
    start, gradients = torch.randn(12, 8), torch.randn(3, 12, 8)
    ours, theirs = start.clone().requires_grad_(), start.clone().requires_grad_()
    optimizers = Float32Muon([ours], 0.1, 0.1), torch.optim.Muon([theirs], 0.1, 0.1, adjust_lr_fn="match_rms_adamw")
    for gradient in gradients:
        ours.grad, theirs.grad = gradient.clone(), gradient.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()
