"""From each candidate's rows to a decision: recheck what is known, buy labels, and confirm the verdict."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from ..modeling.belief import Belief
from ..modeling.labelled_mean import FEWEST_LABELS
from ..modeling.rows import Rows
from ..modeling.track_record import TrackRecord
from ..result.diagnostics import Terms
from ..result.estimate import Estimate
from ..result.failed_calls import Unscored, chance_above_zero, with_failures
from ..result.verdicts import GOOD_ENOUGH, UNSURE, WORSE
from .contender import FEWEST_TO_SHIP, Contender, with_known_rewards
from .decision import Decision, advise
from .entry import Entry
from .identity import LOG_NAME
from .known_rewards import KnownRewards
from .purchases import Purchases
from .recheck import Finding
from .requests import Request
from .rounds import Contest, Draw, Question
from .sparse_log import log_rows_to_label


class Reading(NamedTuple):
    """What the network made of one candidate's rows."""

    belief: Belief
    record: TrackRecord
    summarise: Callable[[Rows, Mapping[str, np.ndarray], float, Terms], Estimate]


Reader = Callable[[Rows, TrackRecord | None], Reading]


@dataclass
class _Market:
    """Turns the contest's draws into requests to the scorer."""

    entries: Sequence[Entry]
    contenders: Sequence[Contender]
    purchases: Purchases

    @property
    def remaining(self) -> int:
        return self.purchases.remaining

    def cost(self, draws: Sequence[Draw]) -> int:
        return self.purchases.cost(self._requests(draws, 0))

    def buy(self, draws: Sequence[Draw], round: int) -> list[float] | None:
        rewards = self.purchases.buy(self._requests(draws, round))
        return rewards and [self.entries[0].terms.sign * reward for reward in rewards]

    def _requests(self, draws: Sequence[Draw], round: int) -> list[Request]:
        requests = []
        for place, used in draws:
            entry, chance = self.entries[place], float(self.contenders[place].chances[used])
            requests.append(Request(entry.name, entry.cell(entry.rows.used[used]), round, chance, entry.fingerprint))
        return requests


class _Outcome(NamedTuple):
    entries: list[Entry]
    readings: list[Reading]
    contest: Contest


def decide(
    entries: list[Entry], read: Reader, purchases: Purchases, question: Question, seed: int, progress: bool
) -> Decision:
    with purchases.ledger.opened():
        known = KnownRewards(entries, purchases, seed)
        purchases.scorer.begin(purchases.ledger, known.cells_by_id)
        if purchases.scorer.is_by_people:  # all of their work counts, also where the course has changed since
            purchases.used = purchases.prepaid = sum(known.saved_scores().values())

        def run() -> _Outcome:
            return _run(entries, known, read, purchases, question, seed, progress)

        if question.recheck:
            known.recheck()
        outcome = run()
        before, waiting = (known.findings, known.noise), len(purchases.waiting)
        if question.recheck and not outcome.contest.is_barred:
            _confirm(outcome, known)
            if (known.findings, known.noise) != before:
                outcome = run()
            outcome.contest.is_barred |= len(purchases.waiting) > waiting
        to_do = purchases.scorer.end(purchases.waiting)
    return _decision(outcome, known, purchases, to_do)


def _run(
    given: list[Entry],
    known: KnownRewards,
    read: Reader,
    purchases: Purchases,
    question: Question,
    seed: int,
    progress: bool,
) -> _Outcome:
    """Labels that were bought before cost nothing here, so it can be run again on other findings."""
    is_checked = Finding.OPEN not in known.findings and not known.fault()
    # People get their first rechecks on one sheet with the first labels, which also hides which are which.
    may_buy = is_checked or (bool(purchases.waiting) and not known.has_begun)
    entries = known.standing()
    sources = (
        source(entry) for source in (Entry.past_rewards, Entry.own_rewards, Entry.logged_rewards) for entry in entries
    )
    purchases.known = {cell: reward for source in sources for cell, reward in source.items()}
    if may_buy:
        entries, may_buy = _with_a_fuller_log(entries, purchases, seed)
    if not all(_has_two_scored_prompts(entry.rows) for entry in entries):  # the log could not be scored afresh
        entries, is_checked, may_buy = given, False, False
    readings = read_entries([entry.rows for entry in entries], read)
    contenders = [
        Contender(with_known_rewards(reading.belief, entry.rows.labels[entry.rows.used]), seed, _is_scored_apart(entry))
        for entry, reading in zip(entries, readings, strict=True)
    ]
    contest = Contest(contenders, question, [entry.failed for entry in entries], known.noise)
    if may_buy:
        with tqdm(desc="Labelling", total=purchases.budget, unit="label", disable=not progress, leave=False) as bar:
            contest.run(_Market(entries, contenders, purchases), lambda: bar.update(purchases.used - bar.n))
    contest.is_barred = not (is_checked and may_buy)
    return _Outcome(entries, readings, contest)


def read_entries(all_rows: Sequence[Rows], read: Reader) -> list[Reading]:
    """Candidates that answer the same prompts share one track record, which is most of the network's work."""
    records: dict[tuple[str, ...], TrackRecord] = {}
    readings = []
    for rows in all_rows:
        asked = tuple(rows.units[row] for row in rows.used)
        readings.append(read(rows, records.get(asked)))
        records[asked] = readings[-1].record
    return readings


def _has_two_scored_prompts(rows: Rows) -> bool:
    return len({rows.units[row] for row in rows.used if not np.isnan(rows.rewards[row])}) >= 2


def _has_unscored_rows(rows: Rows) -> bool:
    return bool(np.isnan(rows.rewards[rows.in_log]).any())


def _is_scored_apart(entry: Entry) -> np.typing.NDArray[np.bool_]:
    """Of the rows that are used, those on which the candidate does not simply take the log's reward."""
    rows = entry.rows
    return np.array([not (rows.is_unchanged(row) and np.isnan(rows.labels[row])) for row in rows.used])


def _with_a_fuller_log(entries: list[Entry], purchases: Purchases, seed: int) -> tuple[list[Entry], bool]:
    """Buys labels of the log's own responses first, where it has too few for the budget. False if they must wait."""
    widest = max(entries, key=lambda entry: entry.rows.in_log.sum())
    chosen, chance = log_rows_to_label(widest.rows, len(entries), purchases.remaining + purchases.prepaid, seed)
    requests = purchases.affordable([Request(LOG_NAME, widest.logged_cell(row), 0, chance, LOG_NAME) for row in chosen])
    if not (bought := purchases.buy(requests)):
        return entries, bought is not None
    found = {request.cell: reward for request, reward in zip(requests, bought, strict=True)}

    def filled(entry: Entry) -> Entry:
        new = [found.get(entry.logged_cell(row), np.nan) for row in range(len(entry.rows.logged))]
        rewards = np.where(np.isnan(entry.rows.rewards), entry.terms.sign * np.array(new), entry.rows.rewards)
        return replace(entry, rows=entry.rows.with_rewards(np.where(entry.rows.in_log, rewards, np.nan)))

    return [filled(entry) for entry in entries], True


def _confirm(outcome: _Outcome, known: KnownRewards) -> None:
    """Rechecks what speaks for the candidate to ship, or for a "worse" that claims to be exact."""
    contest, verdicts = outcome.contest, outcome.contest.verdicts()
    good = [place for place, verdict in enumerate(verdicts) if verdict in GOOD_ENOUGH]
    exactly_worse = [
        place
        for place, one in enumerate(contest.contenders)
        if verdicts[place] == WORSE and not (one.left or one.belief.unsampled_share)
    ]
    if not (places := good or exactly_worse):
        return
    place = max(places, key=contest.difference)
    entry, contender = outcome.entries[place], contest.contenders[place]
    conclusion, scored_apart = contender.conclusion, float(contender.belief.share @ contender.is_scored_apart)
    if not known.noise.variance and known.is_coarse:
        gains = (conclusion.variances == 0) * (conclusion.rewards - conclusion.belief.logged) * (1 if good else -1)
        rows = [entry.rows.used[k] for k in np.argsort(-gains, kind="stable") if gains[k] > 1e-9]
        known.recheck_also(cell for row in rows for cell in (entry.logged_cell(row), entry.cell(row)))
    if known.noise.variance and known.of_the_log is Finding.CONFIRMED and good and scored_apart:
        known.rule_out_shift((contest.difference(place) + contest.question.margin) / scored_apart)


def _decision(outcome: _Outcome, known: KnownRewards, purchases: Purchases, to_do: str) -> Decision:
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


def _what_holds_it_up(outcome: _Outcome, undecided: list[int], known: KnownRewards, purchases: Purchases) -> str:
    contest = outcome.contest
    if fault := known.fault():
        return f"Undecided: {fault}."
    if purchases.is_down:
        return "Undecided: the scorer keeps failing, so mend it and run this again."
    if contest.is_barred:
        return "Undecided: the budget ended before the known rewards were confirmed or replaced, so raise it."
    if unbounded := [place for place in undecided if contest.lacks_worst_reward(place)]:
        return (
            f"Undecided: {outcome.entries[unbounded[0]].name} has failed calls or scores, and the worst reward is not "
            "known. Mend those, or state it with --reward-range (in Python, reward_range)."
        )
    if all(not contest.contenders[place].left and contest.contenders[place].failed for place in undecided):
        return "Undecided: the scorer keeps failing, so mend it and run this again."
    return ""


def _estimate(contest: Contest, place: int, entry: Entry, reading: Reading) -> Estimate:
    contender, conclusion, rows = contest.contenders[place], contest.conclusion(place), entry.rows
    labels, chances = rows.labels.copy(), np.full(len(rows.labels), np.nan)
    labels[rows.used] = np.where(np.isnan(contender.labels), labels[rows.used], contender.labels)
    chances[rows.used] = contender.chances
    labelled = replace(rows, labels=labels, label_chances=chances)
    of_answers = reading.summarise(labelled, conclusion.outputs(), contest.question.level, entry.terms)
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
