"""From each candidate's rows to where the loop ends: recheck what is known, buy labels, and confirm the verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from ..modeling.table import Floats
from ..result.verdicts import WORSE
from .contender import Contender
from .contest import Contest, Draw
from .entry import Entries
from .identity import LOG_NAME, Cell
from .known_rewards import KnownRewards
from .labels import Labels
from .look import State
from .pairing import BASELINE, CANDIDATE, compared_systems, name_of_the_draws, pair_all
from .predictions import Predictor, predict_pairings
from .purchases import Purchases
from .question import Question
from .recheck import Noise, RecheckResult
from .requests import Request

FEWEST_TO_PREDICT_AGAIN = 30  # known rewards. From there on, the network reads again whenever they have doubled.
LUCK_OF_THE_STOP = 1.5  # in deviations: a sample that ships early tends to overstate the gain, by up to half of it


class Outcome(NamedTuple):
    entries: Entries  # with the rewards that the rechecks left standing
    contest: Contest
    known: list[KnownRewards]  # by reward
    is_barred: bool  # from any verdict, since the rewards that it would rest on are not confirmed
    to_do: str = ""  # for raters

    @property
    def ship(self) -> int | None:
        return None if self.is_barred else next(iter(self.contest.in_state(State.PASSES)), None)


@dataclass
class _Market:
    """Turns the contest's draws into requests to the scorer."""

    entries: Entries
    contest: Contest
    cells: Sequence[Cell]
    purchases: Purchases

    @property
    def remaining(self) -> float:
        return self.purchases.remaining

    def cost(self, draws: Sequence[Draw]) -> int:
        return self.purchases.cost(self._requests(draws, 0))

    def buy(self, draws: Sequence[Draw], round: int) -> Floats | None:
        if (found := self.purchases.buy(self._requests(draws, round))) is None:
            return None
        signs = {reward: own[0].terms.sign for reward, own in self.entries.items()}
        return np.array([[sign * rewards.get(reward, np.nan) for rewards in found] for reward, sign in signs.items()])

    def _requests(self, draws: Sequence[Draw], round: int) -> list[Request]:
        rewards, requests = list(self.entries), []
        for place, row, side, cell, lacking in draws:
            entry, chance = self.entries[rewards[0]][place], float(self.contest.contenders[place].chances[row])
            name, drawn_for = (entry.name, entry.fingerprint) if side else (self.contest.question.baseline, LOG_NAME)
            needs = tuple(rewards[reward] for reward in lacking)
            requests.append(Request(name, self.cells[cell], round, chance, drawn_for, needs=needs))
        return requests


def run(
    entries: Entries, predictor: Predictor, purchases: Purchases, question: Question, progress: bool = False
) -> Outcome:
    with purchases.ledger.opened(name_of_the_draws(entries[question.rewards[0]], question.seed)[:16]):
        known = [KnownRewards(reward, own, purchases, question.seed) for reward, own in entries.items()]
        purchases.wanted = [one.reward for one in known if one.has_gaps] or question.rewards[:1]
        purchases.is_direction_stated = entries[question.rewards[0]][0].terms.is_direction_stated
        purchases.scorer.begin(purchases.ledger, known[0].cells_by_id, purchases.wanted)
        if purchases.scorer.is_by_people:  # all of their work counts, also where the course has changed since
            purchases.used = purchases.prepaid = sum(known[0].saved_scores.values())

        def recheck() -> None:
            """A column that the scorer does not give, such as a cost, is the user's own."""
            for one in sorted(known, key=lambda one: one.reward not in purchases.wanted):
                if question.recheck and one.reward in {*purchases.wanted, *purchases.given}:
                    one.recheck()

        def findings() -> object:
            return [(one.findings, one.noise) for one in known]

        recheck()
        outcome = _buy_labels(known, predictor, purchases, question, progress)
        before, waiting = findings(), len(purchases.waiting)
        if question.recheck and not outcome.is_barred:
            recheck()
            _confirm(outcome)
            if findings() != before:
                outcome = _buy_labels(known, predictor, purchases, question, progress)
        is_barred = outcome.is_barred or len(purchases.waiting) > waiting or any(one.fault() for one in known)
        return outcome._replace(is_barred=is_barred, to_do=purchases.scorer.end(purchases.waiting))


def prepare(
    entries: Entries, predictor: Predictor, question: Question, noise: Sequence[Noise] = ()
) -> tuple[Contest, list[Cell]]:
    """The contest before its first label, and the cell that each of its numbers stands for."""
    (pairings, cells), first = pair_all(entries, question.seed), next(iter(entries.values()))
    known = [
        np.concatenate([own[0].rows.rewards, *(e.rows.labels for e in own), *(p.rewards for p in own[0].rows.history)])
        for own in entries.values()
    ]
    labels = Labels(len(cells), known, [own[0].rows.reward_range for own in entries.values()])
    by_reward = [predict_pairings(predictor, own, pairings, labels.rewards[0]) for own in entries.values()]
    contenders = [Contender(pairing, own, labels) for pairing, *own in zip(pairings, *by_reward, strict=True)]
    population, noise = first[0].rows.scope == "population", noise or [Noise()] * len(entries)
    return Contest(contenders, labels, question, population, compared_systems(first), noise), cells


def _buy_labels(
    known: list[KnownRewards], predictor: Predictor, purchases: Purchases, question: Question, progress: bool
) -> Outcome:
    """Labels that were bought before cost nothing here, so it can be run again on other findings."""
    is_checked = not any(RecheckResult.OPEN in one.findings or one.fault() for one in known)
    entries = {one.reward: one.standing() for one in known}
    contest, cells = prepare(entries, predictor, question, [one.noise for one in known])
    # People get their first rechecks on one sheet with the first labels, which also hides which are which.
    if is_checked or (purchases.waiting and not any(one.has_begun for one in known)):
        predict_again = _predicting_again(contest, entries, predictor)
        with tqdm(desc="Labelling", total=purchases.budget, unit="label", disable=not progress, leave=False) as bar:

            def after_round() -> bool:
                bar.update(purchases.used - bar.n)
                return predict_again()

            contest.run(_Market(entries, contest, cells, purchases), after_round)
    return Outcome(entries, contest, known, is_barred=not is_checked)


def _predicting_again(contest: Contest, entries: Entries, predictor: Predictor) -> Callable[[], bool]:
    labels, pairings = contest.labels, [contender.pairing for contender in contest.contenders]
    counts = [len(labels.seen(reward)) for reward in range(len(entries))]

    def predict_again() -> bool:
        due = [r for r, count in enumerate(counts) if len(labels.seen(r)) >= max(2 * count, FEWEST_TO_PREDICT_AGAIN)]
        for reward in due:
            counts[reward], own = len(labels.seen(reward)), list(entries.values())[reward]
            found = predict_pairings(predictor, own, pairings, labels.rewards[reward])
            for contender, prediction in zip(contest.contenders, found, strict=True):
                contender.predictions[reward] = prediction
        return bool(due)

    return predict_again


def _confirm(outcome: Outcome) -> None:
    """Rechecks what speaks for the candidate to ship, or for a "worse" that claims to be exact."""
    contest = outcome.contest
    exactly_worse = [
        place
        for place in contest.in_state(State.FAILS)
        if (look := contest.standing(place).whole[0]).verdict == WORSE and not (look.left or contest.population)
    ]
    if not (places := contest.in_state(State.PASSES) or exactly_worse):
        return
    place, ships = places[0], outcome.ship is not None
    pairing = contest.contenders[place].pairing
    for reward, (known, requirement) in enumerate(zip(outcome.known, contest.question.requirements, strict=True)):
        entry, rewards = outcome.entries[known.reward][place], contest.contenders[place].rewards(reward)
        if not known.noise.variance and known.is_coarse:
            gains = np.nan_to_num(rewards[:, CANDIDATE] - rewards[:, BASELINE]) * (1 if ships else -1)
            rows = [pairing.rows[k] for k in np.lexsort([pairing.lots, -gains]) if gains[k] > 0]
            known.recheck_also(cell for row in rows for cell in (entry.logged_cell(row), entry.cell(row)))
        rests_on_the_log = pairing.is_scored_apart[reward] & ~np.isnan(pairing.known[reward, :, BASELINE])
        if ships and known.noise.variance and known.of_the_log is RecheckResult.CONFIRMED and rests_on_the_log.any():
            look = contest.standing(place).whole[reward]
            lead = look.difference + (requirement.margin or 0)
            lead = max(lead - LUCK_OF_THE_STOP * look.deviation, lead / 2)
            known.rule_out_shift(lead / np.average(rests_on_the_log, weights=pairing.weights))
