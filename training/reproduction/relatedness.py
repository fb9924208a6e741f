"""How much of each unseen reward the seen ones explain. The paper assumes that a new reward is near a mix of them."""

import numpy as np

from pfn_ope_hf.evaluate.metrics import RESAMPLES, with_interval
from pfn_ope_hf.modeling.table import Floats
from pfn_ope_hf.pools.pool import Pool

from .experiments import Part

FIGURES = ("within", "between", "spread")


def relatedness(pool: Pool, seen: list[str], seed: int) -> Part:
    """By unseen reward, with intervals over prompts. One linear mix of the seen rewards is fitted within the LLMs.

    `within` and `between` are the shares of the variance that it explains among an LLM's responses, and among the
    LLMs' means. The second is negative where the mix does worse than no mix. `spread` is the deviation of those means,
    in the reward's deviations within an LLM.
    """
    rewards = np.where(pool.slots[..., None] >= 0, pool.rewards[pool.slots], np.nan)  # [prompts, LLMs, responses, R]
    is_seen, count = np.isin(pool.reward_names, seen), len(rewards)
    samples = [np.arange(count), *np.random.default_rng(seed).integers(count, size=(RESAMPLES, count))]
    draws = np.array([_explained(rewards[prompts], is_seen) for prompts in samples])  # [samples, FIGURES, unseen]
    return {
        name: {figure: with_interval(draws[:, row, column]) for row, figure in enumerate(FIGURES)}
        for column, name in enumerate(name for name in pool.reward_names if name not in seen)
    }


def _explained(rewards: Floats, is_seen: np.typing.NDArray[np.bool_]) -> Floats:
    means = np.nanmean(rewards, (0, 2))  # [LLMs, R]
    within = (rewards - means[:, None]).reshape(-1, len(is_seen))
    within, between = within[~np.isnan(within).any(1)], means - means.mean(0)
    slopes = np.linalg.lstsq(within[:, is_seen], within[:, ~is_seen])[0]

    def share(centred: Floats) -> Floats:
        unseen = centred[:, ~is_seen]
        return 1 - ((unseen - centred[:, is_seen] @ slopes) ** 2).sum(0) / ((unseen**2).sum(0) + 1e-12)

    spread = between[:, ~is_seen].std(0) / (within[:, ~is_seen].std(0) + 1e-12)
    return np.array([share(within), share(between), spread])
