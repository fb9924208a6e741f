"""The table that everything reads: a row for each prompt, a column for each system, and a reward in some cells."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Records = NDArray[Any]  # what `texts.describe` makes of each text
Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

LOG, CANDIDATE = 0, 1  # columns: differences are measured from the first, and the second is the one asked about
NO_RESPONSE = -1
UNBOUNDED = (-np.inf, np.inf)
FLAT_SPREAD = 3e-5  # rewards that differ by less than this share of their size count as constant
FEWEST_OF_EACH_VALUE, FEWEST_TWO_VALUED = 3, 30  # rewards with two values, seen this often, are taken for pass and fail


@dataclass(frozen=True)
class Table:
    """n rows, S systems and J signals. A prompt with several responses from each system has a row for each."""

    records: Records  # of the texts
    prompts: Indices  # [n] -> records
    responses: Indices  # [n, S] -> records, or `NO_RESPONSE`
    rewards: Floats  # [n, S], NaN where unscored
    signals: Floats  # [n, S, J]: cheap scores on any scales, NaN where unknown
    cases: Indices  # [n, S]: equal for responses that answer the same question
    weights: Floats  # [n]: the rows of one prompt weigh 1 together
    reward_range: tuple[float, float] = UNBOUNDED
    population: bool = False  # the question is about all prompts like these, and not about these alone
    references: Records | None = None  # [n, R]: each prompt's reference answers; an empty text stands for none
    # [n, S]: cells with a score and no text, or that are not run yet. Their records mean nothing.
    lacks_text: NDArray[np.bool_] | None = None

    @property
    def present(self) -> NDArray[np.bool_]:
        return self.responses != NO_RESPONSE

    @property
    def has_text(self) -> NDArray[np.bool_]:
        return self.present if self.lacks_text is None else self.present & ~self.lacks_text

    @property
    def scored(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.rewards)

    @property
    def share(self) -> Floats:
        return self.weights / self.weights.sum()

    def prompt_records(self) -> Records:
        return take(self.records, self.prompts)

    def response_records(self, system: int) -> Records:
        """[n]. The record of a missing response means nothing."""
        return take(self.records, self.responses[:, system])

    def scored_mean(self, system: int) -> float:
        rewards, scored = self.rewards[:, system], self.scored[:, system]
        return bounded_mean(rewards[scored], self.weights[scored])

    def duplicates(self) -> tuple[Indices, Indices]:
        """[n, S] each: a number that cells share if they hold the same response to the same question; and system."""
        keys = self.records["digest"][self.responses] + self.cases.astype(np.uint64)  # digests are random numbers
        if self.lacks_text is not None:
            keys = np.where(self.lacks_text, np.arange(keys.size, dtype=np.uint64).reshape(keys.shape), keys)
        anywhere = np.unique(keys, return_inverse=True)[1].reshape(keys.shape)
        by_system = anywhere * keys.shape[1] + np.arange(keys.shape[1])
        return anywhere, np.unique(by_system, return_inverse=True)[1].reshape(keys.shape)

    def of_systems(self, systems: list[int]) -> Self:
        columns = {name: getattr(self, name)[:, systems] for name in ("responses", "rewards", "signals", "cases")}
        return replace(self, **columns, lacks_text=None if self.lacks_text is None else self.lacks_text[:, systems])

    def without_rewards(self, systems: int | list[int]) -> Self:
        rewards = self.rewards.copy()
        rewards[:, systems] = np.nan
        return replace(self, rewards=rewards)

    def with_texts_alone(self) -> Self:
        """Without the cells that lack a text, and the systems that then have none."""
        if self.lacks_text is None:
            return self
        responses = np.where(self.lacks_text, NO_RESPONSE, self.responses)
        rewards = np.where(self.lacks_text, np.nan, self.rewards)
        kept = np.flatnonzero(self.has_text.any(0)).tolist()
        return replace(self, responses=responses, rewards=rewards, lacks_text=None).of_systems(kept)

    def offset_and_scale(self) -> tuple[float, float]:
        """The mean and the standard deviation of the rewards. Constant ones take their range, or else their size."""
        known, weights = self.rewards[self.scored], (self.weights[:, None] * self.scored)[self.scored]
        mean, width = bounded_mean(known, weights), self.reward_range[1] - self.reward_range[0]
        if is_flat(known):
            return mean, width if np.isfinite(width) else max(1.0, abs(mean))
        span = np.ptp(known)  # divided out, so that squares neither overflow nor vanish
        return mean, float(span * np.sqrt(np.average(((known - mean) / span) ** 2, weights=weights)))


def take(records: Records, index: NDArray[np.int64]) -> Records:
    """`records[index]`, copied as plain bytes, which is many times faster than field by field."""
    return records.view(f"V{records.itemsize}")[index].view(records.dtype)


def is_flat(rewards: Floats) -> bool:
    """Whether the known rewards are constant, or too nearly so to give a scale."""
    low, high = np.nanmin(rewards), np.nanmax(rewards)
    return bool(high - low <= FLAT_SPREAD * max(abs(low), abs(high)))


def possible_range(known: Floats, stated: tuple[float, float]) -> tuple[float, float]:
    """The stated range; or else the two values of rewards that are plainly pass and fail; or else no bound."""
    values, counts = np.unique(known, return_counts=True)
    pass_or_fail = len(values) == 2 and counts.min() >= FEWEST_OF_EACH_VALUE and counts.sum() >= FEWEST_TWO_VALUED
    low, high = values if pass_or_fail and np.isinf(stated).any() else stated
    return float(low), float(high)


def bounded_mean(values: Floats, weights: Floats) -> float:
    """Rounding never takes it outside the values."""
    return float(np.clip(np.average(values, weights=weights), values.min(), values.max()))
