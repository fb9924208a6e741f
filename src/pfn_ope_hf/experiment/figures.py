"""Where a test stands, in the figures of a `Decision`: each candidate's checks, its estimate and its changed rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from ..modeling.table import Floats
from ..results.decision import Change, ChangeCounts, Check
from ..results.diagnostics import describe_candidate
from ..results.estimate import Estimate
from ..results.label_forecast import LabelForecast
from ..results.verdicts import UNSURE
from ..stats.error_bars import even_levels
from ..stats.full_mean import FEWEST_LABELS, estimate_full_mean
from ..stats.scale import FEWEST_TO_SHIP, Scale
from ..table.identity import shown
from ..table.table import BASELINE
from ..warning_codes import Code
from .candidate import CANDIDATE, DIFFERENCE, OF_THE_BASELINE, OF_THE_CANDIDATE
from .look import Look, MeansByAssumption, Status, interval_of, means_by_assumption
from .predictor import Network, can_be_read, with_labels
from .samples import has_known_draws
from .sequential_test import SequentialTest

CHANGES_EACH_WAY = 5  # rows, for each reward
UNLABELLED_TIES_ERROR = 0.5  # in the reward's deviations: how far off their predicted mean may be
_PASSED = {Status.PASSES: True, Status.FAILS: False}


class Mean(NamedTuple):
    """Of one system, with higher as better."""

    value: float
    interval: tuple[float, float]

    def signed(self, sign: float) -> "Mean":
        low, high = sorted(sign * end + 0 for end in self.interval)
        return Mean(sign * self.value + 0, (low, high))


class Figures:
    def __init__(self, test: SequentialTest, is_barred: bool) -> None:
        """Where `is_barred`, the known scores are not confirmed, so no interval may claim a verdict."""
        self._test, self._is_barred = test, is_barred
        self._means = [self._means_of_all(reward) for reward in range(len(test.question.rewards))]

    def checks(self, place: int) -> Iterator[Check]:
        test, standing, candidate = self._test, self._test.standing(place), self._test.candidates[place]
        looks = {(reward, None): look for reward, look in enumerate(standing.whole)} | standing.segments
        for (reward, segment), found in looks.items():
            name, margin = test.question.requirements[reward]
            look, sign = self._shown(found, margin), test.table.rewards[name].sign
            difference = Mean(look.difference, look.interval).signed(sign) if look.interval else None
            means = self._means[reward] if segment is None else None
            old, new = (mean.signed(sign) for mean in means[place]) if means else (None, None)
            yield Check(
                candidate=candidate.name,
                reward=name,
                segment=segment,
                margin=margin,
                lower_is_better=sign < 0,
                verdict=look.verdict,
                passed=_PASSED.get(look.status),
                prompts=len(
                    np.unique(candidate.units[slice(None) if segment is None else candidate.segments[segment]])
                ),
                rows_drawn=look.drawn,
                rows_left=look.left,
                predicted=not look.rests_on_labels,
                difference=difference.value if difference else None,
                interval=difference.interval if difference else None,
                baseline_mean=old.value if old else None,
                baseline_interval=old.interval if old else None,
                candidate_mean=new.value if new else None,
                candidate_interval=new.interval if new else None,
            )

    def estimates(self, network: Network) -> dict[str, Estimate]:
        """Of the first reward, for the candidates beside which the baseline has scores on two prompts."""
        test, reward, found = self._test, self._test.question.rewards[0], {}
        table = with_labels(test.table, reward, test.labels.rewards[0], test.table.is_compared)
        if test.question.is_preference(reward) or not can_be_read(test.table, reward):
            return {}
        table = table.without(table.lacks_text)
        is_scored = ~np.isnan(table.rewards[reward].scores[:, BASELINE])
        rows = {column: table.answered(column) for column in table.candidates}
        rows = {column: own for column, own in rows.items() if table.count_prompts(own & is_scored) >= 2}
        for part in network.parts(table, reward, rows):
            record = network.track_record(table, part)
            for column in part.candidates:
                is_assumed = test.question.scores_are_a_sample and not has_known_draws(table, column)
                described = describe_candidate(table, reward, column, part, is_assumed)
                own = self._estimate(column - 1, even_levels(network.model.config.num_quantiles), described)
                own = replace(own, track_record=record)
                found[column] = own.negated() if table.rewards[reward].lower_is_better else own
        return {table.systems[column].name: found[column] for column in sorted(found)}

    def changes(self, place: int) -> Iterator[Change]:
        """By reward, the largest losses and then the largest gains, one for a prompt. Both rewards are known."""
        table, candidate = self._test.table, self._test.candidates[place]
        for reward, name in enumerate(self._test.question.rewards):
            rewards = candidate.rewards(reward)
            for direction in (-1, 1):
                sizes = np.nan_to_num(direction * self._gains(place, reward))
                rising = np.lexsort([candidate.lots, sizes])
                largest = {candidate.units[row]: row for row in rising[sizes[rising] > 0]}
                for row in sorted(largest.values(), key=lambda row: -sizes[row])[:CHANGES_EACH_WAY]:
                    old, new = (table.cell(candidate.rows[row], column) for column in (BASELINE, candidate.column))
                    scores = (table.rewards[name].sign * rewards[row] + 0).tolist()
                    prompt = old.case.prompt or old.case.id
                    yield Change(name, direction > 0, prompt, shown(old.response), shown(new.response), *scores)

    def change_counts(self, place: int) -> dict[str, ChangeCounts]:
        gains = {name: self._gains(place, reward) for reward, name in enumerate(self._test.question.rewards)}
        return {
            name: ChangeCounts(*(int(rows.sum()) for rows in (~np.isnan(own), own > 0, own < 0)))
            for name, own in gains.items()
        }

    def _gains(self, place: int, reward: int) -> Floats:
        """By the candidate's rows. NaN unless its response differs from the baseline's, and both have the reward."""
        candidate = self._test.candidates[place]
        is_changed = (candidate.failed < 1) & (candidate.cells[:, BASELINE] != candidate.cells[:, CANDIDATE])
        return np.where(is_changed, candidate.rewards(reward) @ DIFFERENCE, np.nan)

    def _shown(self, look: Look, margin: float | None) -> Look:
        if not (self._is_barred and look.interval):
            return look
        least, (low, high) = -(margin or 0.0), look.interval
        interval = (min(low, least), max(high, least)) if look.rests_on_labels else look.interval
        return replace(look, status=Status.OPEN, verdict=UNSURE, interval=interval)

    def _means_of_all(self, reward: int) -> list[tuple[Mean, Mean]] | None:
        """For each candidate, the baseline's mean and its own. On the same prompts the baseline has one figure."""
        if not (scale := self._test.labels.scale(reward)):
            return None
        candidates, found = self._test.candidates, []
        apart = [self._means_of(place, reward, scale) for place in range(len(candidates))]
        for candidate, (old, new) in zip(candidates, apart, strict=True):
            alike = (
                own[0] for one, own in zip(candidates, apart, strict=True) if np.array_equal(one.rows, candidate.rows)
            )
            surest = min(alike, key=lambda mean: mean.interval[1] - mean.interval[0])
            value = float(np.clip(new.value + surest.value - old.value, *new.interval))
            found.append((surest, new._replace(value=value)))
        return found

    def _means_of(self, place: int, reward: int, scale: Scale) -> tuple[Mean, Mean]:
        """They lie the look's difference apart."""
        candidate, look = self._test.candidates[place], self._test.standing(place).whole[reward]
        test, gap = self._test.paired_test(place, reward, scale), look.difference / scale.deviation
        old, new = (means_by_assumption(candidate, reward, scale, side) for side in (OF_THE_BASELINE, OF_THE_CANDIDATE))

        def mean(found: MeansByAssumption, centre: float) -> Mean:
            low, high = interval_of(found, centre, look.deviation / scale.deviation * bool(found.likely.left), test)
            unknown = UNLABELLED_TIES_ERROR * candidate.unlabelled_ties(reward)
            standardised = np.array([min(low - unknown, centre), centre, max(high + unknown, centre)])
            low, value, high = (np.clip(scale.mean + scale.deviation * standardised, *scale.possible) + 0).tolist()
            return Mean(value, (low, high))

        if not (new.likely.left or old.likely.left):
            return mean(old, old.likely.mean), mean(new, new.likely.mean)
        if new.likely.left:
            return mean(old, old.likely.mean), mean(new, old.likely.mean + gap)
        return mean(old, new.likely.mean - gap), mean(new, new.likely.mean)

    def _estimate(self, place: int, levels: Floats, described: dict[str, Any]) -> Estimate:
        test = self._test
        candidate = test.candidates[place]
        scale = test.labels.scale(0)
        means = self._means[0]
        look = self._shown(test.standing(place).whole[0], test.question.requirements[0].margin)
        assert means and scale and look.interval
        (old, new), paired_test = means[place], test.paired_test(place, 0, scale)

        def quantiles(centre: float, interval: tuple[float, float]) -> Floats:
            """Normal on each side, and through the interval's ends."""
            return centre + (np.where(levels < 0.5, *interval) - centre) * np.abs(
                ndtri(levels) / ndtri(paired_test.tail)
            )

        known = np.where(candidate.is_needed[0], test.labels.rewards[0, candidate.cells], candidate.known[0])
        row_differences = np.full(len(test.table.prompts), np.nan)
        row_differences[candidate.rows] = np.where(np.isnan(known), candidate.expected(0, scale), known) @ DIFFERENCE
        sample = candidate.sample(0, scale, DIFFERENCE, "likely")
        full, open_share = estimate_full_mean(sample), float(sample.shares @ (sample.variances > 0))
        row_variance = float(sample.shares @ sample.variances) / (open_share or 1)
        row_variance = full.variance / full.influence.sum() if len(full.influence) else row_variance
        warnings = [*self._warnings(place, look, scale), *described["warnings"]]
        described = described | {"logged_mean": old.value, "warnings": warnings}
        difference_quantiles = quantiles(look.difference, look.interval)
        return Estimate(
            value=new.value,
            interval=new.interval,
            difference=look.difference,
            difference_interval=look.interval,
            prob_better=_chance_above_zero(difference_quantiles, levels),
            level=test.question.level,
            quantile_levels=levels,
            quantiles=np.clip(quantiles(*new), *scale.possible),
            difference_quantiles=difference_quantiles,
            row_differences=row_differences,
            label_forecast=LabelForecast(
                paired_test, full, scale.deviation, open_share, row_variance, scale.fewest_to_ship
            ),
            scope=test.question.scope,
            predicted=not look.rests_on_labels,
            **described,
        )

    def _warnings(self, place: int, look: Look, scale: Scale) -> Iterator[str]:
        candidate = self._test.candidates[place]
        if failed := float(np.average(candidate.failed, weights=candidate.weights)):
            unknown = "" if scale.is_worst_known else ", which is not known: state it with --reward-range"
            yield Code.FAILED_CALLS.warning(
                f"{failed:.1%} of the candidate's calls on the log's prompts failed or are absent. They count as the "
                f"worst reward{unknown}. Call it again for those, or pass --random-subset if it was run on a random "
                "part of the prompts, or --failed-calls ignore if the fault was not its own."
            )
        if self._test.question.scores_are_a_sample and candidate.is_unscored(0).any():
            yield Code.SCORER_FAILED.warning(
                "a label was sought for some responses and not given. The interval allows for any reward there."
            )
        if self._test.standing(place).status is Status.OPEN and not look.rests_on_labels:
            yield Code.TOO_FEW_LABELS.warning(f"a verdict takes {FEWEST_LABELS} labels; until then it is predicted.")
        elif look.lacks_labels_to_ship:
            fewer = (
                ""
                if scale.is_worst_known
                else f" With --reward-range (in Python, reward_range), {FEWEST_TO_SHIP} may do."
            )
            yield Code.TOO_FEW_LABELS.warning(
                f"to ship takes {scale.fewest_to_ship} labels, since fewer often miss a failure.{fewer}"
            )


def _chance_above_zero(quantiles: Floats, levels: Floats) -> float:
    """One half where 0 lies in a gap at the middle, or is the only value."""
    if quantiles[levels < 0.5].max() <= 0 <= quantiles[levels > 0.5].min():
        return 0.5
    return float(1 - np.interp(0, quantiles, levels, left=0, right=1))
