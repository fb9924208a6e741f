"""One look at one requirement of one candidate: what the labels so far show, and whether that settles it."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from ..results.verdicts import BETTER, NO_WORSE, UNSURE, WORSE
from ..stats.bayes import student_posterior
from ..stats.full_mean import (
    FEWEST_LABELS,
    FEWEST_TO_FIT,
    PRIOR_WIDENING,
    FullMean,
    Sample,
    estimate_full_mean,
    freedom_of,
)
from ..stats.scale import Scale
from ..stats.stopping import BELOW, ROUNDING_DIGITS, PairedTest
from .candidate import DIFFERENCE, Assumption, Candidate
from .question import Requirement

NEARLY_WORSE, MOST_TO_SHOW_WORSE = 1.5, 24  # deviations of the estimate; drawn rows


class Status(Enum):
    OPEN = auto()
    PASSES = auto()
    FAILS = auto()  # as scoring everything would, or most likely would
    BLOCKED = auto()  # it fails only if what is absent counts as the worst that it could be


@dataclass(frozen=True)
class Look:
    """Of the candidate's mean less the baseline's, in the reward's own units."""

    status: Status = Status.OPEN
    verdict: str = UNSURE
    difference: float = 0.0
    deviation: float = np.inf  # of that, from the difference that scoring everything would give
    interval: tuple[float, float] | None = None  # None until some reward is known
    standard_error: float = np.inf  # of the difference that scoring everything would give
    rests_on_labels: bool = False
    lacks_labels_to_ship: bool = False
    drawn: int = 0
    left: int = 0
    clusters: int = 0


class MeansByAssumption(NamedTuple):
    """They are the same unless calls or scores have failed."""

    worst: FullMean
    likely: FullMean
    best: FullMean


def means_by_assumption(
    candidate: Candidate, reward: int, scale: Scale, sides: np.ndarray, among: NDArray[np.bool_] | None = None
) -> MeansByAssumption:
    def estimate(assumption: Assumption) -> FullMean:
        sample = candidate.sample(reward, scale, sides, assumption)
        return estimate_full_mean(candidate.with_templates(sample) if among is None else _only(sample, among))

    has_failures = candidate.failed.any() or candidate.run_failed(reward).any()
    is_in_doubt = candidate.is_unscored(reward).any() or (has_failures and not scale.is_worst_known)
    likely = estimate("likely")
    return (
        MeansByAssumption(estimate("worst"), likely, estimate("best"))
        if is_in_doubt
        else MeansByAssumption(likely, likely, likely)
    )


def _only(sample: Sample, among: NDArray[np.bool_]) -> Sample:
    """A segment that is one cluster is asked about by itself."""
    part = Sample._make(column[among] for column in sample)
    clusters = np.unique(part.clusters, return_inverse=True)[1]
    return part._replace(
        shares=part.shares / part.shares.sum(), clusters=clusters if clusters.any() else np.arange(len(clusters))
    )


def look_at(candidate: Candidate, reward: int, requirement: Requirement, scale: Scale, test: PairedTest) -> Look:
    found = means_by_assumption(candidate, reward, scale, DIFFERENCE)
    prior = candidate.predictions[reward].mean_deviation / scale.deviation
    predicted = float(
        np.average(candidate.sample(reward, scale, DIFFERENCE, "likely").predicted, weights=candidate.weights)
    )
    look, least = _figures(found, predicted, prior, test), -(requirement.margin or 0) / scale.deviation
    assert look.interval
    (low, high), tolerates_a_tie = look.interval, requirement.margin is not None

    def is_out_of_reach(mean: FullMean) -> bool:
        return test.is_out_of_reach(mean, least) if mean.left else not test.interval(mean)[0] > least

    status, clears = Status.OPEN, low > least or (tolerates_a_tie and low == least)
    if look.rests_on_labels and clears:
        if not look.left or candidate.distinct_draws(reward) >= scale.fewest_to_ship:
            status = Status.PASSES
        else:  # so few may have missed a failure, and the interval must not claim otherwise
            low, look = least, replace(look, lacks_labels_to_ship=True)
    elif (
        look.rests_on_labels
        and is_out_of_reach(found.worst)
        and not _is_nearly_shown_worse(look, least, test.reach(found.likely))
    ):
        status = Status.FAILS if found.best is found.worst or is_out_of_reach(found.best) else Status.BLOCKED
    verdict = WORSE if look.rests_on_labels and high < least else UNSURE
    if status is Status.PASSES:
        verdict = BETTER if low > 0 else NO_WORSE
    status = Status.FAILS if verdict == WORSE else status
    return _in_units(replace(look, status=status, verdict=verdict, interval=(low, high)), scale)


def _is_nearly_shown_worse(look: Look, least: float, reach: float) -> bool:
    """Then a few more labels turn "no gain" into the more useful "worse"."""
    is_far_below = look.difference + NEARLY_WORSE * look.deviation + reach < least
    return is_far_below and look.left > 0 and look.drawn < MOST_TO_SHOW_WORSE


def look_at_segment(
    candidate: Candidate,
    reward: int,
    requirement: Requirement,
    scale: Scale,
    test: PairedTest,
    among: NDArray[np.bool_],
) -> Look:
    """It passes once it is clear that scoring everything would not show the segment to be worse."""
    found = means_by_assumption(candidate, reward, scale, DIFFERENCE, among)
    look, least = _figures(found, found.likely.mean, np.nan, test), -(requirement.margin or 0) / scale.deviation
    assert look.interval
    if look.rests_on_labels and found.best.clusters > 1 and look.interval[1] < least:
        look = replace(look, status=Status.FAILS, verdict=WORSE)
    elif look.rests_on_labels:
        lowest_end = found.worst.mean - test.sample_reach(found.worst, BELOW)[0] + test.reach(found.worst)
        look = replace(look, status=Status.PASSES if lowest_end >= least or not look.left else Status.OPEN)
    return _in_units(look, scale)


def interval_of(found: MeansByAssumption, centre: float, deviation: float, test: PairedTest) -> tuple[float, float]:
    """By the labels alone, once there are enough. Before that, `deviation` is the error to expect of `centre`."""
    if _rests_on_labels(found):
        return test.interval(found.worst)[0], test.interval(found.best)[1]
    reach = float(np.hypot(ndtri(test.tail) * deviation, test.reach(found.likely)))
    return centre + found.worst.mean - found.likely.mean - reach, centre + found.best.mean - found.likely.mean + reach


def _rests_on_labels(found: MeansByAssumption) -> bool:
    return not found.worst.left or found.likely.drawn >= FEWEST_LABELS


def _figures(found: MeansByAssumption, predicted: float, prior: float, test: PairedTest) -> Look:
    """Standardised. `prior` is the error that the network expects of `predicted`."""
    mean, variance = _posterior(found.likely, predicted, prior)
    low, high = interval_of(found, mean, variance**0.5, test)
    return Look(
        difference=round(float(np.clip(mean, low, high)), ROUNDING_DIGITS),
        deviation=variance**0.5,
        interval=(low, high),
        standard_error=found.likely.standard_error,
        rests_on_labels=_rests_on_labels(found),
        drawn=found.worst.drawn,
        left=found.worst.left,
        clusters=found.likely.clusters,
    )


def _posterior(found: FullMean, predicted: float, prior: float) -> tuple[float, float]:
    """The mean and the variance, by the network and the labels together. Without a `prior`, it is a wide one."""
    if not found.left:
        return found.mean, 0.0
    if found.drawn < FEWEST_TO_FIT:
        return found.mean, prior**2 if prior > 0 else 1.0
    if not prior > 0:
        return found.mean, found.variance
    return student_posterior(predicted, (PRIOR_WIDENING * prior) ** 2, found.mean, found.variance, freedom_of(found))


def _in_units(look: Look, scale: Scale) -> Look:
    assert look.interval
    unit, (lowest, highest) = scale.deviation, scale.possible
    widest = max(highest - min(lowest, scale.floor), 0)
    low, difference, high = np.clip(
        unit * np.array([look.interval[0], look.difference, look.interval[1]]), -widest, widest
    ).tolist()
    return replace(
        look,
        difference=difference + 0,
        deviation=unit * look.deviation,
        interval=(low + 0, high + 0),
        standard_error=unit * look.standard_error,
    )
