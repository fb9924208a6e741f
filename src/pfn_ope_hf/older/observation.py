"""What an estimator sees: n rows of a prompt, a logged response with its reward, and a target response."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .texts import Records

Floats = NDArray[np.float64]

SCOPES = ("population", "prompts")  # the mean over the distribution of prompts, or over the given ones
FLAT_SPREAD = 3e-5  # rewards that differ by less than this share of their size count as constant
RANGE_FLOOR = 0.1  # the least scale, as a share of a known reward range


@dataclass(frozen=True)
class PastSystem:
    """An earlier candidate that was scored on some of the same prompts."""

    name: str
    responses: Records
    rewards: Floats  # NaN for a missing cell, whose record means nothing


@dataclass(frozen=True)
class UnreadRows:
    """The rows of a very large input whose texts the network does not read."""

    weights: Floats = field(default_factory=lambda: np.empty(0))
    rewards: Floats = field(default_factory=lambda: np.empty(0))
    labels: Floats = field(default_factory=lambda: np.empty(0))
    unchanged: NDArray[np.bool_] = field(default_factory=lambda: np.empty(0, bool))  # the target is the logged text


@dataclass(frozen=True)
class Observation:
    prompts: Records
    logged: Records
    target: Records
    rewards: Floats  # NaN on a row that is kept for its label or its judge scores
    weights: Floats  # the rows of one unit weigh 1 together
    groups: NDArray[np.int64]  # equal for copies of a prompt, which a cross-fitted feature leaves out together
    labels: Floats  # true target rewards, NaN where unknown
    judge: Floats | None = None  # [2, n]: logged and target scores, NaN where unknown
    reward_range: tuple[float, float] | None = None
    # Generation 1 reads none of the rest.
    history: tuple[PastSystem, ...] = ()
    signals: dict[str, Floats] = field(default_factory=dict)  # each [systems, n]: the log, the target, the history
    cases: NDArray[np.int64] | None = None  # equal for rows that ask the same question; by default, `groups`
    scope: str = "population"
    left_out_share: float = 0.0  # of the caller's units, for having no reward and nothing to predict one from
    unread: UnreadRows = field(default_factory=UnreadRows)
    # These two go on over the unread rows.
    label_chances: Floats | None = None  # each label's chance in one draw; NaN where the draw was even
    clusters: NDArray[np.int64] | None = None  # rows that were drawn together, numbered from 0; by default, none were

    @property
    def share(self) -> Floats:
        return self.weights / self.weights.sum()

    @property
    def scored_weights(self) -> Floats:
        return self.weights * ~np.isnan(self.rewards)

    @property
    def logged_mean(self) -> float:
        rewards = np.concatenate([self.rewards, self.unread.rewards])
        weights = np.concatenate([self.weights, self.unread.weights]) * ~np.isnan(rewards)
        mean = np.average(np.nan_to_num(rewards), weights=weights)
        return float(np.clip(mean, np.nanmin(rewards), np.nanmax(rewards)))

    @property
    def tied_share(self) -> float:
        """The share of logged rewards that equal the commonest one."""
        values = np.unique(self.rewards, return_inverse=True)[1]
        return float(np.bincount(values, self.scored_weights).max() / self.scored_weights.sum())

    @property
    def judge_agreement(self) -> float:
        """The correlation of the judge's scores with the logged rewards; 0 where it is undefined."""
        if self.judge is None or not (both := ~np.isnan(self.judge[0] + self.rewards)).any():
            return 0.0
        pair, weights = np.stack([self.judge[0, both], self.rewards[both]]), self.weights[both]
        if (spans := np.ptp(pair, axis=1, keepdims=True)).min() == 0:
            return 0.0
        covariance = np.cov(pair / spans, aweights=weights, ddof=0)
        return float(np.clip(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]), -1, 1))

    @property
    def is_flat(self) -> bool:
        """Whether the logged rewards are constant, or too nearly so to give a scale."""
        low, high = np.nanmin(self.rewards), np.nanmax(self.rewards)
        return bool(high - low <= FLAT_SPREAD * max(abs(low), abs(high)))

    @property
    def scale(self) -> float:
        """The unit in which the network reads and answers: as a rule, the deviation of the logged rewards."""
        width = self.reward_range[1] - self.reward_range[0] if self.reward_range else 0.0
        if self.is_flat:
            return width or max(1.0, abs(self.logged_mean))
        centred = np.nan_to_num(self.rewards - self.logged_mean)
        largest = np.abs(centred).max()  # divided out, so that squares neither overflow nor vanish
        deviation = largest * np.sqrt(np.average((centred / largest) ** 2, weights=self.scored_weights))
        return max(float(deviation), RANGE_FLOOR * width)
