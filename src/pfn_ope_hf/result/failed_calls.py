"""A candidate's failed calls, counted against it as responses with the worst reward. Here higher is better."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from ..modeling.observation import Floats
from ..modeling.rows import Rows
from .estimate import Estimate


@dataclass(frozen=True)
class FailedCalls:
    share: float = 0.0  # of the candidate's calls, beyond the share that failed in the log
    calls: int = 1
    worst: float = 0.0

    @classmethod
    def of(cls, rows: Rows, failed: int, answered: int, share_in_log: float = 0.0) -> "FailedCalls":
        """The worst reward is the low end of the stated range, or else the lowest that is known."""
        known = [rows.rewards, rows.labels, *(past.rewards for past in rows.history)]
        worst = rows.reward_range[0] if rows.reward_range else float(np.nanmin(known))
        return cls(max(failed / (failed + answered) - share_in_log, 0), failed + answered, worst)

    def difference(self, of_answers: float, logged: float) -> float:
        return (1 - self.share) * of_answers + self.share * (self.worst - logged)

    def quantiles(
        self, of_answers: Floats, levels: Floats, value: float, logged: float, population: bool
    ) -> tuple[Floats, Floats]:
        """From those [2, Q] of the value and the difference over the calls that were answered."""
        if not self.share:
            return of_answers[0], of_answers[1]
        difference = self.difference(value - logged, logged)
        errors = (1 - self.share) * (of_answers - [[value], [value - logged]])
        share_variance = population * self.share * (1 - self.share) / self.calls
        errors = np.sign(levels - 0.5) * np.sqrt(
            errors**2 + share_variance * (ndtri(levels) * (value - self.worst)) ** 2
        )
        return logged + difference + errors[0], difference + errors[1]

    def counted_in(self, e: Estimate) -> Estimate:
        if not self.share:
            return e
        logged, is_sample, tail = e.value - e.difference, e.scope == "population", (1 - e.level) / 2
        ends = np.array([e.interval, e.difference_interval])
        (low, high), (least, most) = self.quantiles(ends, np.array([tail, 1 - tail]), e.value, logged, is_sample)
        both = np.array([e.quantiles, e.difference_quantiles])
        quantiles, difference_quantiles = self.quantiles(both, e.quantile_levels, e.value, logged, is_sample)
        difference = self.difference(e.difference, logged)
        return replace(
            e,
            value=logged + difference,
            interval=(float(low), float(high)),
            difference=difference,
            difference_interval=(float(least), float(most)),
            prob_better=float(1 - np.interp(0, difference_quantiles, e.quantile_levels)),
            quantiles=quantiles,
            difference_quantiles=difference_quantiles,
            warnings=[self.warning(), *e.warnings],
        )

    def warning(self) -> str:
        return (
            f"failed_calls: {self.share:.1%} more of the candidate's {self.calls:,} calls failed than of the log's, "
            "and count as its worst reward. Call it again for those or, if the fault was not its own, leave them out "
            "(--failed-calls ignore)."
        )
