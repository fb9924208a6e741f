"""From what is believed of a task's rows, and any labels, to the answer in the reward's own units.

The answer has two parts: the mean on these very rows, which `labelled_mean.py` gives, and the further error of taking
it for the mean of their population.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..modeling.table import Floats, possible_range
from .belief import FLAT_NOISE, Belief
from .error_bars import ErrorBars, even_levels, rare_outcome_sizes
from .labelled_mean import FEWEST_LABELS, OpenResponses, RewardScale, open_mean
from .survey import sampling_variance, unlabelled_sampling_variance

NO_BELIEF = 100  # widens the network's errors until they no longer matter
ROUNDING_DIGITS = 12  # of a difference, or else a copy of the log would get a sign from rounding errors
ERROR_TERMS = {  # from which the width under more labels is forecast, each with the power of the reward's unit in it
    "open_responses": 0,
    "labelled_responses": 0,
    "label_variance": 2,  # of the candidate's mean, if one label had to stand for all of its open responses
    "other_variance": 2,  # of the difference: what no label of the candidate removes
    "rare_size": 1,  # the larger of `rare_outcome_sizes`
}


@dataclass(frozen=True)
class Conclusion:
    """Fields are in standardised rewards, but for `possible`. Methods answer in the reward's own units."""

    belief: Belief
    possible: tuple[float, float]  # the lowest and the highest reward
    rewards: Floats  # each row's, known or predicted
    variances: Floats  # of each; 0 where it is known
    value_bars: ErrorBars  # of the candidate's mean, measured from `logged_value` as a fixed origin
    difference_bars: ErrorBars  # of the candidate's mean, less the log's in the same scope
    error_terms: dict[str, float]  # `ERROR_TERMS`
    mean_variance: float  # of the candidate's mean on these rows, by the network and the labels together
    rests_on_labels: bool  # the bars would hold under any network

    @property
    def logged_value(self) -> float:
        belief = self.belief
        return float(np.clip(belief.offset + belief.scale * (belief.share @ belief.logged), *self.possible))

    @property
    def difference(self) -> float:
        gap = self.belief.scale * (self.belief.share @ (self.rewards - self.belief.logged)).round(ROUNDING_DIGITS)
        low, high = self.possible
        return float(np.clip(gap, low - self.logged_value, high - self.logged_value))

    def quantiles(self, levels: Floats) -> tuple[Floats, Floats]:
        """Of the value and of the difference. Each central interval is stretched to hold its own estimate."""
        logged, difference, (low, high) = self.logged_value, self.difference, self.possible

        def around_the_estimate(bars: ErrorBars) -> Floats:
            found = self.belief.scale * bars.quantiles(levels)
            return np.where(levels < 0.5, np.minimum(found, difference), np.maximum(found, difference))

        values, differences = logged + around_the_estimate(self.value_bars), around_the_estimate(self.difference_bars)
        log_is_exact = not (self.belief.unsampled_share or self.belief.logged_variance)
        least, most = (low - logged, high - logged) if log_is_exact else (low - high, high - low)
        return np.clip(values, low, high), np.clip(differences, least, most)

    def outputs(self) -> dict[str, Floats]:
        """The figures of an `Estimate`."""
        belief, levels = self.belief, even_levels(len(self.belief.errors))
        quantiles, difference_quantiles = self.quantiles(levels)
        terms = [self.error_terms[name] * belief.scale**power for name, power in ERROR_TERMS.items()]
        return {
            "value": np.clip(self.logged_value + self.difference, *self.possible),
            "difference": np.array(self.difference),
            "quantiles": quantiles,
            "difference_quantiles": difference_quantiles,
            "prob_better": self._chance_above_zero(levels),
            "row_differences": belief.scale * (self.rewards - belief.logged),
            "row_deviation": belief.scale * np.sqrt(belief.share @ self.variances),
            "row_deviations": belief.scale * np.sqrt(self.variances),
            "error_terms": np.array(terms),
        }

    def _chance_above_zero(self, levels: Floats) -> Floats:
        """By the bars of a single look, centred on the estimate."""
        bars = replace(self.difference_bars, centre=self.difference / self.belief.scale)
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
    possible = possible_range(every_reward, belief.reward_range)
    if belief.is_flat and np.ptp(every_reward) > 0:
        belief = _on_the_labels_scale(belief, labels)
    labels, seen, (low, high) = (belief.standardised(np.array(part)) for part in (labels, every_reward, possible))
    variance = float(seen.var()) if np.ptp(seen) > 0 else FLAT_NOISE * np.isfinite(high - low)  # a range gives a scale
    scale, share, row_lacks_label = RewardScale(seen, variance, low, high), belief.share, np.isnan(labels)

    # 1. The mean of the open responses.
    responses = OpenResponses.of(belief)
    found = open_mean(belief, responses, labels, chances, scale)
    is_unlabelled, label_count = found.is_unlabelled, int((~found.is_unlabelled).sum())
    unlabelled_shares = responses.shares * is_unlabelled
    possible_rewards = np.where(is_unlabelled, _within(found.rewards, unlabelled_shares, low, high), found.rewards)

    # 2. Each row's reward, and the error of their mean.
    rewards, variances, residuals = belief.known.copy(), np.zeros_like(share), np.full_like(share, np.nan)
    rewards[responses.rows] = possible_rewards[responses.of_row]
    rewards = np.where(row_lacks_label, rewards, labels)
    variances[responses.rows] = (is_unlabelled * found.variances)[responses.of_row]
    residuals[responses.first_rows] = found.residuals
    # From `FEWEST_LABELS` up, the bars lie around the labels' own estimate, which is `found.bars.centre` from ours.
    centre = (share @ (rewards - belief.logged)).round(ROUNDING_DIGITS) + found.bars.centre
    if found.bars.centre:  # `_within` has moved our estimate, and must not move theirs
        centre += responses.shares @ (found.rewards - possible_rewards)
    bars, prompts = replace(found.bars, centre=float(centre)), belief.weights.sum()
    if is_unlabelled.any() and not belief.population:  # once nothing is left to score, the shared scores are the answer
        borrowed = share * (row_lacks_label & ~belief.is_open)  # rows that take the score of an identical response
        bars = bars.widened(belief.repeat_variance * float(borrowed @ borrowed), max(prompts - 1, 1))

    # 3. The log's missing rewards are predicted. Where the candidate repeats the log, their error is the value's, and
    # elsewhere the difference's.
    repeated = float(np.sum(belief.repeats_unscored * row_lacks_label))
    value_bars = bars.widened(belief.logged_variance * repeated**2, max(prompts - 1, 1))
    difference_bars = bars.widened(belief.logged_variance * (1 - repeated) ** 2, max(prompts - 1, 1))

    # 4. Sampling the prompts adds an error to both answers.
    if unsampled := belief.unsampled_share:
        clusters = int(belief.clusters.max()) + 1
        added = scale.variance / clusters**2  # as if one more cluster had differed by a standard deviation
        if label_count > 1 and is_unlabelled.any():
            added += unlabelled_sampling_variance(residuals, share * (variances > 0), share, belief.clusters)
        value_bars, difference_bars = (
            side.widened(unsampled * (sampling_variance(rows, share, belief.clusters) + added), max(clusters - 1, 1))
            for side, rows in ((value_bars, rewards), (difference_bars, rewards - belief.logged))
        )

    # 5. What more labels would leave. Until there are two, step 4 lacks the sampling of the residuals, so it is added.
    label_variance = belief.open_share * float(responses.shares @ found.variances)
    residual_sampling = label_variance / prompts * belief.unsampled_share * (label_count <= 1)
    rare_sizes = rare_outcome_sizes(seen, np.clip(float(share @ rewards), low, high), low, high)
    error_terms = {
        "open_responses": len(is_unlabelled),
        "labelled_responses": label_count,
        "label_variance": label_variance,
        "other_variance": difference_bars.variance - bars.variance + residual_sampling,
        "rare_size": max(rare_sizes) * belief.open_share,
    }
    return Conclusion(
        belief=belief,
        possible=possible,
        rewards=rewards,
        variances=variances,
        value_bars=value_bars,
        difference_bars=difference_bars,
        error_terms=error_terms,
        mean_variance=found.mean_variance,
        rests_on_labels=label_count >= FEWEST_LABELS or not is_unlabelled.any(),
    )


def _on_the_labels_scale(belief: Belief, labels: Floats) -> Belief:
    """A constant log gives no scale, so the label that is farthest from it does, unless a range was stated.

    The network's belief had no scale either, so it is discarded.
    """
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
        errors=NO_BELIEF * belief.errors,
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
