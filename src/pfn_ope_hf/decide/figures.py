"""Where the loop ended, in the figures of a `Decision`: each candidate's checks, its estimate and its changed rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ..modeling.table import Floats
from ..result.estimate import Estimate
from ..result.failed_calls import FailedCalls, chance_above_zero
from ..result.reading import Reading
from ..result.verdicts import UNSURE
from ..stats.labelled_mean import FEWEST_LABELS
from ..table.rows import Rows
from .contender import OF_THE_BASELINE, OF_THE_CANDIDATE
from .decision import Change, Check
from .look import Look, Outlooks, State, interval_of, outlooks
from .pairing import BASELINE, CANDIDATE
from .predictions import with_labels
from .run import Outcome

Reader = Callable[[Sequence[Rows]], list[Reading]]

CHANGES_EACH_WAY = 5  # rows, for each reward
UNLABELLED_TIES_ERROR = 0.5  # in the reward's deviations: how far off their predicted mean may be
_PASSED = {State.PASSES: True, State.FAILS: False}


class Mean(NamedTuple):
    """Of one system."""

    value: float
    interval: tuple[float, float]


def final_look(outcome: Outcome, look: Look, margin: float | None) -> Look:
    """Where the rewards are not confirmed, no interval may claim a verdict."""
    if not (outcome.is_barred and look.interval):
        return look
    least, (low, high) = -(margin or 0.0), look.interval
    interval = (min(low, least), max(high, least)) if look.rests_on_labels else look.interval
    return replace(look, state=State.OPEN, verdict=UNSURE, interval=interval)


def means_of(outcome: Outcome, place: int, reward: int, sign: float = 1.0) -> tuple[Mean, Mean] | None:
    """The baseline's and the candidate's, which lie the look's difference apart."""
    contest, contender = outcome.contest, outcome.contest.contenders[place]
    if not (scale := contest.labels.scale(reward)):
        return None
    look, test = contest.standing(place).whole[reward], contest.test(place, reward, scale)
    old, new = (outlooks(contender, reward, scale, sides) for sides in (OF_THE_BASELINE, OF_THE_CANDIDATE))

    def mean(found: Outlooks, centre: float) -> Mean:
        low, high = interval_of(found, centre, look.deviation / scale.deviation * bool(found.likely.left), test)
        unknown = UNLABELLED_TIES_ERROR * contender.unlabelled_ties(reward)
        standardised = np.array([min(low - unknown, centre), centre, max(high + unknown, centre)])
        low, value, high = sorted(
            (sign * np.clip(scale.mean + scale.deviation * standardised, *scale.possible) + 0).tolist()
        )
        return Mean(value, (low, high))

    if new.likely.left or not old.likely.left:
        return mean(old, old.likely.mean), mean(new, old.likely.mean + look.difference / scale.deviation)
    return mean(old, new.likely.mean - look.difference / scale.deviation), mean(new, new.likely.mean)


def checks_of(outcome: Outcome, place: int) -> Iterator[Check]:
    contest, standing = outcome.contest, outcome.contest.standing(place)
    pairing = contest.contenders[place].pairing
    looks = {(reward, None): look for reward, look in enumerate(standing.whole)} | standing.segments
    for (reward, segment), found in looks.items():
        name, margin = contest.question.requirements[reward]
        entry, look = outcome.entries[name][place], final_look(outcome, found, margin)
        sign = entry.terms.sign
        old, new = (segment is None and means_of(outcome, place, reward, sign)) or (None, None)
        low, high = sorted(sign * end + 0 for end in look.interval or (0, 0))
        yield Check(
            candidate=entry.name,
            reward=name,
            segment=segment,
            margin=margin,
            lower_is_better=sign < 0,
            verdict=look.verdict,
            passed=_PASSED.get(look.state),
            prompts=len(np.unique(pairing.units if segment is None else pairing.units[pairing.segments[segment]])),
            rows_drawn=look.drawn,
            rows_left=look.left,
            predicted=not look.rests_on_labels,
            difference=sign * look.difference + 0 if look.interval else None,
            interval=(low, high) if look.interval else None,
            baseline_mean=old.value if old else None,
            baseline_interval=old.interval if old else None,
            candidate_mean=new.value if new else None,
            candidate_interval=new.interval if new else None,
        )


def estimates_of(outcome: Outcome, read: Reader) -> dict[str, Estimate]:
    """Of the first reward. The network gives the warnings and the rows' predictions, and the loop the figures."""
    contest, entries = outcome.contest, next(iter(outcome.entries.values()))
    labelled = {}
    for place, (entry, contender) in enumerate(zip(entries, contest.contenders, strict=True)):
        rows = with_labels(entry, contender.pairing, contest.labels.rewards[0][contender.pairing.cells])
        chances = np.full(len(rows.labels), np.nan)
        chances[contender.pairing.rows] = np.where(contender.chances > 0, contender.chances, np.nan)
        if (rows := replace(rows, label_chances=chances).on_every_row()).scored_units >= 2:
            labelled[place] = rows
    found = {}
    for (place, rows), reading in zip(labelled.items(), read(list(labelled.values())), strict=True):
        estimate = _with_the_loops_figures(
            reading.estimate(rows, contest.question.level, entries[place].terms), outcome, place
        )
        found[entries[place].name] = estimate.negated() if entries[place].terms.sign < 0 else estimate
    return found


def _with_the_loops_figures(estimate: Estimate, outcome: Outcome, place: int) -> Estimate:
    contest, contender = outcome.contest, outcome.contest.contenders[place]
    look = final_look(outcome, contest.standing(place).whole[0], contest.question.requirements[0].margin)
    means, scale, levels = means_of(outcome, place, 0), contest.labels.scale(0), estimate.quantile_levels
    assert means and scale and look.interval
    (old, new), tail = means, contest.test(place, 0, scale).tail

    def quantiles(centre: float, interval: tuple[float, float]) -> Floats:
        """Normal on each side, and through the interval's ends."""
        return centre + (np.where(levels < 0.5, *interval) - centre) * np.abs(ndtri(levels) / ndtri(tail))

    warnings = [one for one in estimate.warnings if not one.startswith("missing_rewards")]  # they are ours to draw
    if failed := float(np.average(contender.pairing.failed, weights=contender.pairing.weights)):
        warnings.insert(0, FailedCalls(failed).warning(scale.extremes))
    if contest.standing(place).state is State.OPEN and not look.rests_on_labels:
        warnings.append(
            f"too_few_labels: a verdict takes {FEWEST_LABELS} labels; until then the figures are predicted."
        )
    elif look.lacks_labels_to_ship:
        warnings.append(scale.extremes.too_few_labels)
    difference_quantiles = quantiles(look.difference, look.interval)
    return replace(
        estimate,
        value=new.value,
        interval=new.interval,
        difference=look.difference,
        difference_interval=look.interval,
        prob_better=chance_above_zero(difference_quantiles, levels),
        logged_mean=old.value,
        quantiles=np.clip(quantiles(*new), *scale.possible),
        difference_quantiles=difference_quantiles,
        predicted=not look.rests_on_labels,
        warnings=warnings,
    )


def changes_of(outcome: Outcome, place: int) -> Iterator[Change]:
    """By reward, the largest losses and then the largest gains, one for a prompt. Both rewards are known."""
    contender = outcome.contest.contenders[place]
    pairing = contender.pairing
    for reward, (name, entries) in enumerate(outcome.entries.items()):
        for direction in (-1, 1):
            entry, rewards = entries[place], contender.rewards(reward)
            sizes = np.nan_to_num(direction * (rewards[:, CANDIDATE] - rewards[:, BASELINE])) * (pairing.failed < 1)
            sizes *= pairing.cells[:, BASELINE] != pairing.cells[:, CANDIDATE]
            rising = np.lexsort([pairing.lots, sizes])
            largest = {pairing.units[row]: row for row in rising[sizes[rising] > 0]}
            for row in sorted(largest.values(), key=lambda row: -sizes[row])[:CHANGES_EACH_WAY]:
                old, new = entry.logged_cell(pairing.rows[row]), entry.cell(pairing.rows[row])
                scores = (entry.terms.sign * rewards[row] + 0).tolist()
                yield Change(name, direction > 0, old.case.prompt or old.case.id, old.response, new.response, *scores)
