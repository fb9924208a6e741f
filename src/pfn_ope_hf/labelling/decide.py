"""From each candidate's rows to a decision. Rewards here are the model's, in which higher is better.

A cost was negated on its way in, and `Terms.sign` turns it back.
"""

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
from ..result.failed_calls import FailedCalls
from ..result.verdicts import GOOD_ENOUGH, UNSURE
from .contender import Contender, with_known_rewards
from .decision import Decision, advise
from .ledger import Request
from .purchases import Purchases
from .rounds import Contest, Draw, Question
from .sparse_log import log_rows_to_label

LOG_NAME = "the log"


class Reading(NamedTuple):
    """What the network made of one candidate's rows."""

    belief: Belief
    record: TrackRecord
    summarise: Callable[[Rows, Mapping[str, np.ndarray], float, Terms], Estimate]


Reader = Callable[[Rows, TrackRecord | None], Reading]


@dataclass(frozen=True)
class Entry:
    name: str
    rows: Rows
    failed: FailedCalls
    terms: Terms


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
            name, rows, chance = (
                self.entries[place].name,
                self.entries[place].rows,
                self.contenders[place].chances[used],
            )
            row = rows.used[used]
            requests.append(Request(name, rows.units[row], rows.prompts[row], rows.target[row], round, float(chance)))
        return requests


def decide(
    entries: list[Entry], read: Reader, purchases: Purchases, question: Question, seed: int, progress: bool
) -> Decision:
    purchases.known |= {key: reward for entry in entries for key, reward in _known_rewards(entry)}
    entries = _with_a_fuller_log(entries, purchases, seed)
    readings = read_entries([entry.rows for entry in entries], read)
    contenders = [
        Contender(with_known_rewards(reading.belief, entry.rows.labels[entry.rows.used]), seed)
        for entry, reading in zip(entries, readings, strict=True)
    ]
    contest = Contest(contenders, question, [entry.failed for entry in entries])
    with tqdm(desc="Labelling", total=purchases.budget, unit="label", disable=not progress, leave=False) as bar:

        def show_progress() -> None:
            bar.set_postfix(undecided=contest.verdicts().count(UNSURE), refresh=False)
            bar.update(len(purchases.labels) - bar.n)

        if not purchases.pending:
            contest.run(_Market(entries, contenders, purchases), show_progress)

    names = [entry.name for entry in entries]
    estimates = {name: _estimate(contest, k, entries[k], readings[k]) for k, name in enumerate(names)}
    verdicts = dict(zip(names, contest.verdicts(), strict=True))
    chance_best = dict(zip(names, contest.race(with_sampling=True).chances.tolist(), strict=True))
    best_first = sorted(names, key=lambda name: -estimates[name].difference)
    ship = next((name for name in best_first if verdicts[name] in GOOD_ENOUGH), None)
    undecided = [one for name, one in zip(names, contenders, strict=True) if verdicts[name] == UNSURE]
    can_go_on = any(one.left for one in undecided)
    advice = advise({name: verdicts[name] for name in best_first}, chance_best, ship, can_go_on)
    is_held_up = purchases.is_down or (not can_go_on and any(one.failures for one in undecided))
    if ship is None and undecided and is_held_up:
        advice = "Undecided: the scorer keeps failing, so mend it and run this again."
    return Decision(
        estimates=estimates,
        verdicts=verdicts,
        best=best_first[0],
        chance_best=chance_best,
        ship=ship,
        labels_used=len(purchases.labels),
        budget=purchases.budget,
        margin=question.margin,
        rounds=contest.rounds,
        advice=purchases.pending if purchases.pending and ship is None else advice,
        warnings=list(_warnings(purchases, can_ship=ship is not None)),
        labels=purchases.labels,
    )


def read_entries(all_rows: Sequence[Rows], read: Reader) -> list[Reading]:
    """Candidates that answer the same prompts share one track record, which is most of the network's work."""
    records: dict[tuple[str, ...], TrackRecord] = {}
    readings = []
    for rows in all_rows:
        asked = tuple(rows.units[row] for row in rows.used)
        readings.append(read(rows, records.get(asked)))
        records[asked] = readings[-1].record
    return readings


def _known_rewards(entry: Entry) -> Iterator[tuple[tuple[str, str], float]]:
    """In the user's own sign, by `Request.key`."""
    rows = entry.rows
    scored = [(past.responses, past.rewards) for past in rows.history]
    for responses, rewards in (*scored, (rows.target, rows.labels), (rows.logged, rows.rewards)):
        for row in np.flatnonzero(~np.isnan(rewards)).tolist():
            yield (rows.prompts[row] or rows.units[row], responses[row]), entry.terms.sign * float(rewards[row])


def _with_a_fuller_log(entries: list[Entry], purchases: Purchases, seed: int) -> list[Entry]:
    """Buys labels of the log's own responses first, where it has too few for the budget."""
    rows = max((entry.rows for entry in entries), key=lambda rows: rows.in_log.sum())
    chosen, chance = log_rows_to_label(rows, len(entries), purchases.budget, seed)
    requests = [Request(LOG_NAME, rows.units[row], rows.prompts[row], rows.logged[row], 0, chance) for row in chosen]
    if not (bought := purchases.buy(requests)):
        return entries
    found = {(request.prompt_id, request.response): reward for request, reward in zip(requests, bought, strict=True)}

    def filled(entry: Entry) -> Entry:
        new = [found.get(key, np.nan) for key in zip(entry.rows.units, entry.rows.logged, strict=True)]
        rewards = np.where(np.isnan(entry.rows.rewards), entry.terms.sign * np.array(new), entry.rows.rewards)
        return replace(entry, rows=entry.rows.with_rewards(rewards))

    return [filled(entry) for entry in entries]


def _estimate(contest: Contest, place: int, entry: Entry, reading: Reading) -> Estimate:
    contender, conclusion, rows = contest.contenders[place], contest.conclusion(place), entry.rows
    labels, chances = rows.labels.copy(), np.full(len(rows.labels), np.nan)
    labels[rows.used] = np.where(np.isnan(contender.labels), labels[rows.used], contender.labels)
    chances[rows.used] = contender.chances
    labelled = replace(rows, labels=labels, label_chances=chances)
    estimate = entry.failed.counted_in(
        reading.summarise(labelled, conclusion.outputs(), contest.question.level, entry.terms)
    )
    (low, high), (least, most) = contest.quantiles(place, contest.ends)
    quantiles, difference_quantiles = contest.quantiles(place, estimate.quantile_levels)
    no_verdict = (
        f"too_few_labels: a verdict takes {FEWEST_LABELS} labels, and until then the interval is the network's."
    )
    return replace(
        estimate,
        interval=(float(low), float(high)),
        difference_interval=(float(least), float(most)),
        quantiles=quantiles,
        difference_quantiles=difference_quantiles,
        warnings=estimate.warnings + [no_verdict] * (not conclusion.rests_on_labels),
    )


def _warnings(purchases: Purchases, can_ship: bool) -> Iterator[str]:
    if purchases.pending and can_ship:
        yield f"labels_pending: other candidates are still open. {purchases.pending}"
    if purchases.failures:
        stopped = (
            " It failed several times in a row, so the rest of the budget is unspent." if purchases.is_down else ""
        )
        yield (
            f"scorer_failed: the scorer gave no reward for {len(purchases.failures):,} response(s) (first: "
            f"{purchases.failures[0]}).{stopped} The intervals allow for any reward there, and another run asks again."
        )
    if changed := sum(label.id in purchases.ledger.by_another_scorer for label in purchases.labels):
        yield (
            f"scorer_changed: {changed:,} label(s) from {purchases.ledger.path} were given before the scorer was "
            "changed. If it now scores differently, name a new file for the labels."
        )
