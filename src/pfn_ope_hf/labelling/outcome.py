"""Where the loop ended, as a `Decision`: each candidate's estimate and verdict, the advice, and the warnings."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..result.estimate import Estimate
from ..result.failed_calls import Unscored, chance_above_zero, with_failures
from ..result.reading import Reading
from ..result.verdicts import GOOD_ENOUGH, UNSURE
from ..stats.labelled_mean import FEWEST_LABELS
from ..table.rows import Rows
from .contender import FEWEST_TO_SHIP
from .decision import Decision, advise
from .entry import Entry
from .known_rewards import KnownRewards
from .purchases import Purchases
from .recheck import Finding
from .rounds import Contest

KEEPS_FAILING = "Undecided: the scorer keeps failing, so mend it and run this again."


class Outcome(NamedTuple):
    entries: list[Entry]
    readings: list[Reading]
    contest: Contest


def to_decision(outcome: Outcome, known: KnownRewards, purchases: Purchases, to_do: str) -> Decision:
    entries, readings, contest = outcome
    names = [entry.name for entry in entries]
    estimates = {name: _estimate(contest, k, entries[k], readings[k]) for k, name in enumerate(names)}
    if known.of_the_log is Finding.CHANGED:  # its rewards are then missing by our own draw
        for estimate in estimates.values():
            estimate.warnings[:] = [one for one in estimate.warnings if not one.startswith("missing_rewards")]
    verdicts = dict(zip(names, contest.verdicts(), strict=True))
    chance_best = dict(zip(names, contest.race(with_sampling=True).chances.tolist(), strict=True))
    best_first = sorted(names, key=lambda name: -estimates[name].difference)
    ship = next((name for name in best_first if verdicts[name] in GOOD_ENOUGH), None)
    undecided = [names.index(name) for name in best_first if verdicts[name] == UNSURE]
    can_go_on = any(contest.needs_labels(place) or _has_unscored_rows(entries[place].rows) for place in undecided)
    advice = advise({name: verdicts[name] for name in best_first}, chance_best, ship, can_go_on)
    if ship is None and undecided:
        advice = to_do or _what_holds_it_up(outcome, undecided, known, purchases) or advice
    return Decision(
        estimates=estimates,
        verdicts=verdicts,
        best=best_first[0],
        chance_best=chance_best,
        ship=ship,
        settled=not (can_go_on or contest.is_barred or purchases.waiting),
        labels_used=purchases.used,
        labels_waiting=len(purchases.waiting),
        budget=purchases.budget,
        margin=contest.question.margin,
        rounds=contest.rounds,
        advice=advice,
        fault=known.fault(),
        warnings=[*_warnings(purchases, to_do if ship else ""), *known.warnings()],
        labels=purchases.labels,
    )


def _what_holds_it_up(outcome: Outcome, undecided: list[int], known: KnownRewards, purchases: Purchases) -> str:
    contest = outcome.contest
    if fault := known.fault():
        return f"Undecided: {fault}."
    if purchases.is_down:
        return KEEPS_FAILING
    if contest.is_barred:
        return "Undecided: the budget ended before the known rewards were confirmed or replaced, so raise it."
    if unbounded := [place for place in undecided if contest.lacks_worst_reward(place)]:
        return (
            f"Undecided: {outcome.entries[unbounded[0]].name} has failed calls or scores, and the worst reward is not "
            "known. Mend those, or state it with --reward-range (in Python, reward_range)."
        )
    if all(not contest.contenders[place].left and contest.contenders[place].failed for place in undecided):
        return KEEPS_FAILING
    return ""


def _estimate(contest: Contest, place: int, entry: Entry, reading: Reading) -> Estimate:
    contender, conclusion, rows = contest.contenders[place], contest.conclusion(place), entry.rows
    labels, chances = rows.labels.copy(), np.full(len(rows.labels), np.nan)
    labels[rows.used] = np.where(np.isnan(contender.labels), labels[rows.used], contender.labels)
    chances[rows.used] = contender.chances
    labelled = replace(rows, labels=labels, label_chances=chances)
    of_answers = reading.summarise(labelled, conclusion, contest.question.level, entry.terms)
    estimate = with_failures(of_answers, entry.failed, Unscored(), contender.extremes)
    (low, high), (least, most) = contest.quantiles(place, contest.ends)
    quantiles, difference_quantiles = contest.quantiles(place, estimate.quantile_levels)
    warnings = list(estimate.warnings)
    if not conclusion.rests_on_labels:
        warnings.append(
            f"too_few_labels: a verdict takes {FEWEST_LABELS} labels, and until then the interval is the network's."
        )
    elif least >= -contest.question.margin and not contender.has_enough_to_ship:
        warnings.append(f"too_few_labels: to ship takes {FEWEST_TO_SHIP} labels, since fewer often miss a failure.")
    return replace(
        estimate,
        interval=(float(low), float(high)),
        difference_interval=(float(least), float(most)),
        prob_better=chance_above_zero(difference_quantiles, estimate.quantile_levels),
        quantiles=quantiles,
        difference_quantiles=difference_quantiles,
        warnings=warnings,
    )


def _warnings(purchases: Purchases, to_do: str) -> Iterator[str]:
    if to_do:
        yield f"labels_pending: other candidates are still open. {to_do}"
    if purchases.failures:
        stopped = " It failed several times in a row, so the rest of the budget is unspent." * purchases.is_down
        again = "" if purchases.scorer.is_by_people else ", and another run asks again"
        yield (
            f"scorer_failed: the scorer gave no reward for {len(purchases.failures):,} response(s) (first: "
            f"{purchases.failures[0]}).{stopped} The intervals allow for any reward there{again}."
        )


def _has_unscored_rows(rows: Rows) -> bool:
    return bool(np.isnan(rows.rewards[rows.in_log]).any())
