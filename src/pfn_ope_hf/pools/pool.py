"""A pool ready for sampling: index arrays over memory-mapped text records."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..modeling.table import Indices, Records
from .table import hashed

HELD_OUT_SHARE = 0.2
FEWEST_SYSTEMS_TO_SPLIT = 10


@dataclass(frozen=True)
class Pool:
    name: str
    info: dict[str, Any]  # the pool's JSON, with its `group` and `fingerprint`
    prompt_ids: NDArray[np.str_]  # [P]
    systems: NDArray[np.str_]  # [S]
    reward_names: list[str]  # [J]
    records: Records  # of every distinct text; the first ones are those of STOCK_TEXTS
    prompts: Indices  # [P] -> records
    slots: Indices  # [P, S, K] -> rows, -1 for a gap
    responses: Indices  # [rows] -> records
    rewards: NDArray[np.float64]  # [rows, J], standardised over the pool, NaN for a gap
    damaged: Indices  # [rows] -> records, -1 where no broken version was made
    kept: NDArray[np.float64]  # [rows]: the share of the response that its broken version keeps
    references: Records | None = None  # [P]: an empty text where a prompt has none

    @cached_property
    def scored(self) -> NDArray[np.bool_]:
        """[S, J]: whether a system has a reward on most of its responses."""
        present = self.slots >= 0
        known = ~np.isnan(self.rewards)[self.slots] & present[..., None]
        return 2 * known.sum((0, 2)) > present.sum((0, 2))[:, None]

    @cached_property
    def means(self) -> NDArray[np.float64]:
        """[S, J]: each system's mean rewards; 0 where it has none."""
        rewards = np.where((self.slots >= 0)[..., None], self.rewards[self.slots], np.nan)
        return np.nansum(rewards, (0, 2)) / np.maximum(np.isfinite(rewards).sum((0, 2)), 1)

    @cached_property
    def floors(self) -> NDArray[np.float64]:
        """[J]: the reward of a useless response."""
        return np.nanquantile(self.rewards, 0.002, axis=0, method="lower")

    def one_response_each(self, prompts: Indices, systems: Indices, rng: np.random.Generator) -> Indices:
        """[prompts, systems] -> rows: a random one of each system's responses to each prompt, or -1."""
        slots = self.slots[prompts[:, None], systems]
        choices = (rng.random(slots.shape[:2]) * (slots >= 0).sum(2)).astype(int)
        return np.take_along_axis(slots, choices[..., None], 2)[..., 0]

    def select(self, prompts: NDArray[np.bool_], systems: NDArray[np.bool_]) -> Self:
        return replace(
            self,
            prompt_ids=self.prompt_ids[prompts],
            systems=self.systems[systems],
            prompts=self.prompts[prompts],
            slots=self.slots[prompts][:, systems],
            references=None if self.references is None else self.references[prompts],
        )

    def with_rewards(self, names: list[str]) -> Self:
        """Only these rewards; the first becomes the main one."""
        return replace(self, reward_names=names, rewards=self.rewards[:, list(map(self.reward_names.index, names))])

    def held_out(self, share: float) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """The prompts and the systems that training leaves out, chosen by hash."""
        systems = (hashed("held-out", self.systems) < share) & (len(self.systems) >= FEWEST_SYSTEMS_TO_SPLIT)
        return hashed("held-out", self.prompt_ids) < share, systems

    def split(self, part: str, share: float = HELD_OUT_SHARE) -> Self:
        """`train`; `seen`: held-out prompts; `unseen`: held-out prompts and systems; or `all`."""
        prompts, systems = self.held_out(share)
        parts = {"train": (~prompts, ~systems), "seen": (prompts, ~systems), "unseen": (prompts, systems)}
        return self if part == "all" else self.select(*parts[part])
