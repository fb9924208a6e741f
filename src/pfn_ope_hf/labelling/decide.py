"""From each candidate's rows to a decision: recheck what is known, buy labels, and confirm the verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from ..result.reading import Reading
from ..result.verdicts import GOOD_ENOUGH, WORSE
from ..table.rows import Rows
from .contender import Contender, with_known_rewards
from .decision import Decision
from .entry import Entry
from .identity import LOG_NAME
from .known_rewards import KnownRewards
from .outcome import Outcome, to_decision
from .purchases import Purchases
from .recheck import Finding
from .requests import Request
from .rounds import Contest, Draw, Question
from .sparse_log import log_rows_to_label

Reader = Callable[[Sequence[Rows]], list[Reading]]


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


def decide(
    entries: list[Entry], read: Reader, purchases: Purchases, question: Question, seed: int, progress: bool
) -> Decision:
    with purchases.ledger.opened():
        known = KnownRewards(entries, purchases, seed)
        purchases.scorer.begin(purchases.ledger, known.cells_by_id)
        if purchases.scorer.is_by_people:  # all of their work counts, also where the course has changed since
            purchases.used = purchases.prepaid = sum(known.saved_scores().values())

        def run() -> Outcome:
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
    return to_decision(outcome, known, purchases, to_do)


def _run(
    given: list[Entry],
    known: KnownRewards,
    read: Reader,
    purchases: Purchases,
    question: Question,
    seed: int,
    progress: bool,
) -> Outcome:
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
    if any(entry.rows.scored_units < 2 for entry in entries):  # the log could not be scored afresh
        entries, is_checked, may_buy = given, False, False
    readings = read([entry.rows for entry in entries])
    contenders = [
        Contender(with_known_rewards(reading.belief, entry.rows.labels[entry.rows.used]), seed, _is_scored_apart(entry))
        for entry, reading in zip(entries, readings, strict=True)
    ]
    contest = Contest(contenders, question, [entry.failed for entry in entries], known.noise)
    if may_buy:
        with tqdm(desc="Labelling", total=purchases.budget, unit="label", disable=not progress, leave=False) as bar:
            contest.run(_Market(entries, contenders, purchases), lambda: bar.update(purchases.used - bar.n))
    contest.is_barred = not (is_checked and may_buy)
    return Outcome(entries, readings, contest)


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


def _confirm(outcome: Outcome, known: KnownRewards) -> None:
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
