"""Muon in float32. PyTorch's own works in bfloat16, which a CPU without that hardware does many times slower."""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # these, the steps and the rate's factor are PyTorch's
NEWTON_SCHULZ_STEPS = 5
ADAMW_RMS = 0.2


class Float32Muon(torch.optim.Optimizer):
    """`torch.optim.Muon` with `adjust_lr_fn="match_rms_adamw"`, but for the rounding."""

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float, lr: float = 1e-3) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for shape in {matrix.shape for matrix in group["params"]}:  # a GPU does a stack in the time of one matrix
                matrices = [matrix for matrix in group["params"] if matrix.shape == shape]
                updates = _orthogonalise(torch.stack([self._with_momentum(matrix) for matrix in matrices]))
                for matrix, update in zip(matrices, updates, strict=True):
                    matrix.mul_(1 - group["lr"] * group["weight_decay"])
                    matrix.sub_(update, alpha=group["lr"] * ADAMW_RMS * max(shape) ** 0.5)

    def _with_momentum(self, matrix: Tensor) -> Tensor:
        """Its gradient, with Nesterov's momentum."""
        assert matrix.grad is not None
        momentum = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
        return matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)


def _orthogonalise(stack: Tensor) -> Tensor:
    """Each matrix of [N, rows, columns]."""
    if stack.shape[1] > stack.shape[2]:
        return _orthogonalise(stack.mT).mT
    (a, b, c), stack = NEWTON_SCHULZ, stack / torch.linalg.matrix_norm(stack, keepdim=True).clamp(min=1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = stack @ stack.mT
        stack = stack.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), stack, beta=a)
    return stack
