"""A mixture of Gaussian processes over whole systems: the scored ones show which predicted gaps to believe.

In each component, a system's true gap is a weighted sum of its predicted gaps, plus a term for each kernel, plus noise.
The components differ in how large those parts are, and are weighed by how well they explain the scored systems
(Rasmussen and Williams 2006, sections 2.2 and 5.4). Shapes: B tasks, S systems, G predicted gaps, C components.
"""

import torch
from torch import Tensor, nn

COMPONENTS = 8
LEVEL_VARIANCE = 25.0  # of the level that all systems share: so wide that only differences between them count
JITTER = 1e-4
# Where training starts: the weight of each predicted gap, and the logs of the parts' standard deviations.
START_TRUST, START_GAP, START_KERNEL, START_NOISE = 0.5, -1.0, -2.5, -2.0
TRUST_GAIN, SCALE_GAIN = 2.0, 3.0  # let these few numbers move faster than the other weights


class SystemProcess(nn.Module):
    def __init__(self, gaps: int, kernels: int) -> None:
        super().__init__()
        self.trust = nn.Embedding(COMPONENTS, gaps)
        self.log_scales = nn.Embedding(COMPONENTS, gaps + kernels + 1)
        steps = [2 * place / (COMPONENTS - 1) - 1 for place in range(COMPONENTS)]  # from close systems to far ones
        self.start = [[START_GAP] * gaps + [START_KERNEL + step] * kernels + [START_NOISE + step] for step in steps]

    def forward(
        self,
        gaps: Tensor,  # [B, S, G]
        kernels: Tensor,  # [B, S, S, kernels]
        noise: Tensor,  # [B, S]: multiplies the variance of what nothing explains
        sampling_variance: Tensor,  # [B, S]: of a mean over so few rows
        true_gaps: Tensor,  # [B, S]
        observed: Tensor,  # [B, S]: whether `true_gaps` is known
        log_prior: Tensor,  # [B, C]
    ) -> tuple[Tensor, Tensor]:
        """The mean and the standard deviation [B, S] of the true gap of each system that is not observed."""
        variances = (2 * (gaps.new_tensor(self.start) + SCALE_GAIN * self.log_scales.weight)).exp()
        parts = torch.cat([gaps[:, :, None] * gaps[:, None], kernels, noise.diag_embed()[..., None]], -1)
        covariance = torch.einsum("bstk,ck->bcst", parts.double(), variances.double()) + LEVEL_VARIANCE
        # Rounding in float32 grows with the entries, and must not leave the matrix indefinite.
        jitter = JITTER * (1 + covariance.diagonal(dim1=2, dim2=3) - LEVEL_VARIANCE)
        covariance = covariance + (sampling_variance[:, None] + jitter).diag_embed()  # [B, C, S, S]
        prior_mean = torch.einsum("bsg,cg->bcs", gaps, START_TRUST + TRUST_GAIN * self.trust.weight).double()

        seen = observed[:, None].double()  # [B, 1, S]
        with_seen = covariance * seen[..., None]
        factor = torch.linalg.cholesky_ex(with_seen * seen[..., None, :] + (1 - seen).diag_embed()).L
        misses = ((true_gaps[:, None] - prior_mean) * seen)[..., None]
        whitened = torch.linalg.solve_triangular(factor, torch.cat([misses, with_seen], -1), upper=False)
        white_misses, white_covariance = whitened[..., :1], whitened[..., 1:]
        means = prior_mean + (white_misses * white_covariance).sum(2)  # [B, C, S]
        own_variances = (covariance.diagonal(dim1=2, dim2=3) - white_covariance.pow(2).sum(2)).clamp(min=JITTER)

        log_evidence = -white_misses.pow(2).sum((2, 3)) / 2 - factor.diagonal(dim1=2, dim2=3).log().sum(2)
        chances = (log_prior + log_evidence).softmax(1)[..., None]
        mean = (chances * means).sum(1)
        variance = (chances * (own_variances + (means - mean[:, None]) ** 2)).sum(1)
        return mean.to(gaps.dtype), variance.sqrt().to(gaps.dtype)
