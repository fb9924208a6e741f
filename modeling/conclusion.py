"""From what is believed of a task's rows, and any labels, to the answer in the reward's own units.

With few labels or none, the interval is the network's. From `FEWEST_LABELS` up it rests on the random draw of the
labels, so that a wrong network can make it wide, but not invalid. The value always uses both.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .belief import Belief
from .calibration import deviation
from .error_bars import ErrorBars, rare_outcome_sizes
from .labels import student_posterior
from .network import quantile_levels
from .observation import Floats
from .survey import NETWORK_LABELS, hidden_sampling_variance, regression_estimate, sampling_variance

FEWEST_LABELS = 6  # of distinct open responses
SURPRISE = 0.2  # the variance allows for this many more labels, each a standard deviation from its prediction
SURPRISE_FREEDOM = 6  # what that allowance, and the network's variance as a floor, add to the degrees of freedom
PRIOR_WIDENING = 1.3  # of the network's deviation, when it is weighed against labels
WIDE_BELIEF = 0.5  # in the rewards' variances: how far a candidate's mean may lie from a wrong prediction
FEWEST_OF_EACH_VALUE, FEWEST_TWO_VALUED = 3, 30  # rewards with two values, seen this often, are taken for pass and fail
ERROR_TERMS = ("open_responses", "labelled_responses", "label_variance", "other_variance", "rare_size")


class OpenResponses(NamedTuple):
    """A candidate's distinct open responses: what a label can be bought for. Rows that repeat one are averaged."""

    rows: NDArray[np.int64]  # the open rows,
    of_row: NDArray[np.int64]  # and the response of each
    shares: Floats

    @classmethod
    def of(cls, belief: Belief) -> "OpenResponses":
        rows = np.flatnonzero(belief.is_open)
        of_row = np.unique(belief.responses[rows], return_inverse=True)[1]
        return cls(rows, of_row, np.bincount(of_row, belief.share[rows]).astype(float))

    def mean(self, by_row: Floats) -> Floats:
        """Each response's mean of the values that its rows have; NaN if they have none."""
        values = by_row[self.rows]
        totals, counts = (np.bincount(self.of_row, part) for part in (np.nan_to_num(values), ~np.isnan(values)))
        return totals / np.where(counts, counts, np.nan)


@dataclass(frozen=True)
class Conclusion:
    """In standardised rewards, until `ends` and `outputs` scale them back."""

    belief: Belief
    possible: tuple[float, float]  # the lowest and the highest reward, in its own units
    rewards: Floats  # each row's, known or predicted
    variances: Floats  # of each; 0 where it is known
    value_bars: ErrorBars
    difference_bars: ErrorBars
    error_terms: Floats  # `ERROR_TERMS`, from which the width under more labels is forecast
    mean_variance: float  # of the candidate's mean on these rows, by the network and the labels together
    rests_on_labels: bool  # the bars would hold under any network

    @property
    def logged_value(self) -> float:
        belief = self.belief
        return float(np.clip(belief.offset + belief.scale * (belief.share @ belief.logged), *self.possible))

    @property
    def other_variance(self) -> float:
        """What no label of the candidate removes: the sampling of prompts, and the log's missing rewards."""
        return float(self.error_terms[ERROR_TERMS.index("other_variance")])

    @property
    def difference(self) -> float:
        """It is rounded, or else a copy of the log would get a sign."""
        gap = self.belief.scale * (self.belief.share @ (self.rewards - self.belief.logged)).round(12)
        low, high = self.possible
        return float(np.clip(gap, low - self.logged_value, high - self.logged_value))

    def at_every_look(self) -> "Conclusion":
        """With bars that keep their level however often more labels are added and the answer is read."""
        belief = self.belief
        expected = float(belief.share @ (belief.rewards - belief.logged))
        variances = float(deviation(belief.errors)) ** 2, WIDE_BELIEF * belief.open_share**2
        value_bars, difference_bars = (
            bars.at_every_look(expected, *variances) for bars in (self.value_bars, self.difference_bars)
        )
        return replace(self, value_bars=value_bars, difference_bars=difference_bars)

    def quantiles(self, levels: Floats) -> tuple[Floats, Floats]:
        """Of the value and of the difference. Each central interval holds its own estimate."""
        logged, difference, (low, high) = self.logged_value, self.difference, self.possible

        def around_the_estimate(bars: ErrorBars) -> Floats:
            found = self.belief.scale * bars.quantiles(levels)
            return np.where(levels < 0.5, np.minimum(found, difference), np.maximum(found, difference))

        values, differences = logged + around_the_estimate(self.value_bars), around_the_estimate(self.difference_bars)
        is_fixed = not (self.belief.population or self.belief.logged_variance)
        least, most = (low - logged, high - logged) if is_fixed else (low - high, high - low)
        return np.clip(values, low, high), np.clip(differences, least, most)

    def outputs(self) -> dict[str, Floats]:
        belief, levels = self.belief, quantile_levels(len(self.belief.errors)).numpy()
        quantiles, difference_quantiles = self.quantiles(levels)
        terms = self.error_terms * belief.scale ** np.array([0, 0, 2, 2, 1])
        return {
            "value": np.clip(self.logged_value + self.difference, *self.possible),
            "difference": np.array(self.difference),
            "quantiles": quantiles,
            "difference_quantiles": difference_quantiles,
            "prob_better": self._chance_above_zero(levels),
            "row_differences": belief.scale * (self.rewards - belief.logged),
            "row_deviation": belief.scale * np.sqrt(belief.share @ self.variances),
            "row_deviations": belief.scale * np.sqrt(self.variances),
            "error_terms": terms,
        }

    def _chance_above_zero(self, levels: Floats) -> Floats:
        bars = replace(self.difference_bars, centre=self.difference / self.belief.scale, penalty=None)
        quantiles = bars.quantiles(levels)
        if self.difference == 0 or quantiles[0] == quantiles[-1]:
            return np.array((1 + np.sign(self.difference)) / 2)
        return np.array(1 - np.interp(0, quantiles, levels))


def conclude_rows(belief: Belief, labels: Floats, chances: Floats) -> Conclusion:
    """`labels` are rewards in their own units, and `chances` those of one draw. Both are by row, and NaN if unknown.

    A label without a chance is taken to be from an even draw. Any label is its own row's reward, but only those of
    open responses say anything of the others.
    """
    every_reward = np.concatenate([belief.scored_rewards, labels[~np.isnan(labels)]])
    possible = _possible_range(every_reward, belief.reward_range)
    if belief.is_flat and np.ptp(every_reward) > 0:
        belief = _on_the_labels_scale(belief, labels)
    labels, seen, (low, high) = (belief.standardised(np.array(part)) for part in (labels, every_reward, possible))
    # Where all rewards are alike, only a stated range gives a scale.
    spread = float(seen.var()) if np.ptp(seen) > 0 else 0.25 * np.isfinite(high - low)
    share, unlabelled = belief.share, np.isnan(labels)

    responses = OpenResponses.of(belief)
    open_labels, predicted, expected = (responses.mean(part) for part in (labels, belief.predicted, belief.variances))
    is_hidden, count = np.isnan(open_labels), int((~np.isnan(open_labels)).sum())
    hidden_share, prior_variance = float(responses.shares @ is_hidden), float(deviation(belief.errors)) ** 2
    fitted, residuals, noise_factor = np.where(is_hidden, predicted, open_labels), np.full(len(predicted), np.nan), 1.0
    bars, mean_variance = ErrorBars(0.0, belief.errors if hidden_share else None), prior_variance * (hidden_share > 0)

    if count and hidden_share:
        rows_each, labelled_rows = (
            np.bincount(responses.of_row),
            np.bincount(responses.of_row, ~unlabelled[responses.rows]),
        )
        even_chances = rows_each / np.maximum(labelled_rows, 1) / len(predicted)
        draw_chances = np.where(np.isnan(given := responses.mean(chances)), even_chances, given)
        covariates = np.column_stack([predicted, responses.mean(belief.logged)])
        survey = regression_estimate(responses.shares, covariates, expected, open_labels, draw_chances)
        estimate, freedom = float(responses.shares @ survey.rewards), count - 1 + NETWORK_LABELS
        prior = float(responses.shares @ predicted), PRIOR_WIDENING**2 * prior_variance
        mean, mean_variance = student_posterior(*prior, estimate, survey.variance, freedom)
        fitted, residuals = survey.rewards + is_hidden * (mean - estimate) / hidden_share, survey.residuals
        noise_factor = survey.variance / survey.unit_variance / np.mean(expected[~is_hidden])
        bars = ErrorBars(0.0, None, mean_variance, freedom)
        if count >= FEWEST_LABELS:
            variance = max(survey.variance, survey.sample_variance) + SURPRISE * spread * survey.unit_variance / count
            below, above = rare_outcome_sizes(seen, np.clip(estimate / belief.open_share, low, high), low, high)
            reach = survey.unit_variance / hidden_share
            bars = ErrorBars(
                estimate - mean, None, variance, count - 1 + SURPRISE_FREEDOM, below * reach, above * reach
            )

    possible_rewards = np.where(is_hidden, _within(fitted, responses.shares * is_hidden, low, high), fitted)
    rewards, variances, row_residuals = belief.known.copy(), np.zeros_like(share), np.full_like(share, np.nan)
    rewards[responses.rows] = possible_rewards[responses.of_row]
    rewards = np.where(unlabelled, rewards, labels)
    variances[responses.rows] = (is_hidden * noise_factor * expected)[responses.of_row]
    row_residuals[responses.rows[np.unique(responses.of_row, return_index=True)[1]]] = residuals
    centre = (share @ (rewards - belief.logged)).round(12) + bars.centre
    if bars.centre:  # keeping the estimate in the range does not move the labels' own
        centre += responses.shares @ (fitted - possible_rewards)
    bars, units = replace(bars, centre=float(centre)), belief.weights.sum()
    if hidden_share and not belief.population:  # once nothing is left to score, the shared scores are the answer
        borrowed = share * (unlabelled & ~belief.is_open)
        bars = bars.widened(belief.repeat_variance * float(borrowed @ borrowed), max(units - 1, 1))

    # The log's missing rewards are an error of the difference. Sampling the prompts is one of both answers.
    value_bars, difference_bars = bars, bars.widened(belief.logged_variance, max(units - 1, 1))
    if belief.population:
        clusters = int(belief.clusters.max()) + 1
        added = spread / clusters**2  # as if one more cluster had differed by a standard deviation
        if count > 1 and hidden_share:
            added += hidden_sampling_variance(row_residuals, share * (variances > 0), share, belief.clusters)
        value_bars, difference_bars = (
            side.widened(sampling_variance(rows, share, belief.clusters) + added, max(clusters - 1, 1))
            for side, rows in ((value_bars, rewards), (difference_bars, rewards - belief.logged))
        )

    # Sampling an open response's residual is part of `other_variance` before any label, and of the network's error too.
    label_variance = noise_factor * belief.open_share * (responses.shares @ expected)
    unseen = label_variance / units * (belief.population and count <= 1)
    rare_size = max(rare_outcome_sizes(seen, np.clip(float(share @ rewards), low, high), low, high)) * belief.open_share
    terms = [len(predicted), count, label_variance, difference_bars.variance - bars.variance + unseen, rare_size]
    rests_on_labels = count >= FEWEST_LABELS or not hidden_share
    return Conclusion(
        belief,
        possible,
        rewards,
        variances,
        value_bars,
        difference_bars,
        np.array(terms),
        mean_variance,
        rests_on_labels,
    )


def _possible_range(known: Floats, stated: Floats) -> tuple[float, float]:
    """The stated range; or else the two values of rewards that are plainly pass and fail; or else no bound."""
    values, counts = np.unique(known, return_counts=True)
    pass_or_fail = len(values) == 2 and counts.min() >= FEWEST_OF_EACH_VALUE and counts.sum() >= FEWEST_TWO_VALUED
    low, high = values if pass_or_fail and np.isinf(stated).any() else stated
    return float(low), float(high)


def _on_the_labels_scale(belief: Belief, labels: Floats) -> Belief:
    """A constant log gives no scale, so the labels give it. The belief before them is then too wide to matter."""
    reach = float(np.nanmax(np.abs(labels - belief.offset), initial=0))
    if not reach or np.isfinite(belief.reward_range).all():
        return belief
    noise = np.nanvar(labels / reach) or belief.variances.mean()
    factor = belief.scale / reach
    return replace(
        belief,
        scale=reach,
        logged=factor * belief.logged,
        known=factor * belief.known,
        predicted=factor * belief.predicted,
        variances=np.full_like(belief.variances, noise),
        errors=100 * belief.errors,
    )


def _within(predicted: Floats, weights: Floats, low: float, high: float) -> Floats:
    """Rewards drawn towards their mean until all are possible. The mean stays, unless it is impossible itself."""
    if not weights.any():
        return predicted
    centre = np.clip(np.average(predicted, weights=weights), low, high)
    clipped = np.clip(predicted, low, high)
    departures = clipped - np.average(clipped, weights=weights)
    room = np.where(departures > 0, high - centre, centre - low) / np.maximum(np.abs(departures), 1e-12)
    return centre + departures * min(1, room[weights > 0].min(initial=1))
