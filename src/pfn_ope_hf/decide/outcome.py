"""Where the loop ended, as a `Decision`: each candidate's verdict, the advice, and the warnings."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from ..result.verdicts import BETTER, UNSURE, WORSE
from ..stats.race import chances_of_being_best
from .decision import Check, Decision
from .figures import Reader, changes_of, checks_of, estimates_of
from .identity import LOG_NAME
from .look import State
from .purchases import Purchases
from .run import Outcome

KEEPS_FAILING = "Undecided: the scorer keeps failing, so mend it and run this again."


def to_decision(outcome: Outcome, purchases: Purchases, read: Reader) -> Decision:
    contest, question = outcome.contest, outcome.contest.question
    names = [entry.name for entry in next(iter(outcome.entries.values()))]
    checks = {names[place]: list(checks_of(outcome, place)) for place in contest.in_state(*State)}
    looks = [contest.standing(place).whole[0] for place in range(len(names))]
    chances = chances_of_being_best(*np.nan_to_num([(one.difference, one.deviation) for one in looks], posinf=1).T)
    chance_best = dict(zip(names, chances.tolist(), strict=True))
    ship = None if outcome.ship is None else names[outcome.ship]
    is_open = contest.in_doubt() if ship is not None else contest.in_state(State.OPEN, State.BLOCKED)
    if ship is not None:
        advice = _advise_to_ship(checks[ship], question.baseline, chance_best)
    elif is_open or outcome.is_barred:
        advice = outcome.to_do or _what_holds_it_up(outcome, purchases, names)
    else:
        advice = _advise_to_keep(checks, question.baseline)
    return Decision(
        ship=ship,
        settled=not (is_open or outcome.is_barred or purchases.waiting),
        advice=advice,
        baseline=question.baseline,
        verdicts={name: _verdict(checks[name]) for name in names},
        checks=[check for own in checks.values() for check in own],
        estimates=estimates_of(outcome, read),
        best=next(iter(checks)),
        chance_best=chance_best,
        labels_used=purchases.used,
        labels_in_full=contest.labels_in_full(),
        labels_by_system=dict(Counter(label.system for label in purchases.labels if not label.is_recheck)),
        labels_waiting=len(purchases.waiting),
        budget=None if purchases.budget is None else int(purchases.budget),
        level=question.level,
        margin=question.requirements[0].margin or 0.0,
        rounds=contest.rounds,
        scorer=purchases.ledger.scorer,
        fault=_fault(outcome),
        warnings=list(dict.fromkeys(_warnings(outcome, purchases, names))),
        labels=purchases.labels,
        changes={name: list(changes_of(outcome, place)) for place, name in enumerate(names)},
    )


def _verdict(checks: Sequence[Check]) -> str:
    """It is good enough only if every check is passed."""
    if all(check.passed for check in checks):
        return checks[0].verdict
    return WORSE if any(check.verdict == WORSE for check in checks) else UNSURE


def _fault(outcome: Outcome) -> str:
    return next(filter(None, (known.fault() for known in outcome.known)), "")


def _advise_to_ship(checks: Sequence[Check], baseline: str, chance_best: dict[str, float]) -> str:
    name, is_better = checks[0].candidate, checks[0].verdict == BETTER
    shown = f"better than {baseline}" if is_better else f"no worse than {baseline} by more than the margin"
    shown += ", and meets every requirement" * (len(checks) > 1)
    if len(chance_best) > 1 and chance_best[name] == max(chance_best.values()):
        shown += f", and the best of the {len(chance_best)} with a chance of {min(chance_best[name], 0.99):.0%}"
    return f"Ship {name}: it is {shown}."


def _advise_to_keep(checks: dict[str, list[Check]], baseline: str) -> str:
    """`checks` run from the best candidate down, and each candidate has failed one."""
    keep, is_one = f"Keep {_as_a_system(baseline)}", len(checks) == 1
    close = [own for own in checks.values() if _verdict(own) != WORSE]
    own = (close or list(checks.values()))[0]
    failed = min((check for check in own if check.passed is False), key=lambda check: check.verdict != WORSE)
    on = f" on {failed.reward}" * (len({check.reward for check in own}) > 1)
    if not close and is_one:
        return f"{keep}: the candidate is worse{on}{'' if failed.segment is None else f' in {failed.segment}'}."
    if not close:
        return f"{keep}: every candidate is worse."
    shows = "scoring every response would most likely" if failed.rows_left else "every response has its score, and they"
    if failed.margin is None:
        whom = failed.candidate + ", the closest candidate" * (not is_one)
        return f"{keep}: {shows} show no gain{on} for {whom}.{_gain_left_open(failed)}"
    return f"{keep}: {shows} leave open that {failed.candidate} loses{on} by more than the margin."


def _gain_left_open(check: Check) -> str:
    low, high = check.interval or (0, 0)
    most = -low if check.lower_is_better else high
    return f" One of up to {most:.2g} is not ruled out." * (most > 0)


def _what_holds_it_up(outcome: Outcome, purchases: Purchases, names: list[str]) -> str:
    contest = outcome.contest
    if fault := _fault(outcome):
        return f"Undecided: {fault}."
    if purchases.is_down:
        return KEEPS_FAILING
    if outcome.is_barred:
        return "Undecided: the budget ended before the known rewards were confirmed or replaced, so raise it."
    if in_doubt := contest.in_doubt():
        keep = _as_a_system(contest.question.baseline)
        return f"Undecided: keep {keep}, or raise the budget to settle {names[in_doubt[0]]}."
    scales = (contest.labels.scale(reward) for reward in range(len(outcome.entries)))
    if (blocked := contest.in_state(State.BLOCKED)) and not all(one and one.extremes.is_known for one in scales):
        return (
            f"Undecided: {names[blocked[0]]} has failed calls or scores, and the worst reward is not "
            "known. Mend those, or state it with --reward-range (in Python, reward_range)."
        )
    return KEEPS_FAILING


def _as_a_system(baseline: str) -> str:
    return "the logged system" if baseline == LOG_NAME else baseline


def _warnings(outcome: Outcome, purchases: Purchases, names: list[str]) -> Iterator[str]:
    contest = outcome.contest
    if outcome.to_do and outcome.ship is not None:
        yield f"labels_pending: other candidates are still open. {outcome.to_do}"
    if purchases.failures:
        stopped = " It failed several times in a row, so the rest of the budget is unspent." * purchases.is_down
        again = "" if purchases.scorer.is_by_people else ", and another run asks again"
        yield (
            f"scorer_failed: the scorer gave no reward for {len(purchases.failures):,} response(s) (first: "
            f"{purchases.failures[0]}).{stopped} The intervals allow for any reward there{again}."
        )
    for known in outcome.known:
        yield from known.warnings()
    for place, contender in enumerate(contest.contenders):
        named = int(contender.pairing.clusters.max()) + 1
        if groups := [look.clusters for look in contest.standing(place).whole if 0 < look.clusters < named]:
            yield (
                f"prompts_in_groups: the {named:,} prompts are variants of {groups[0]:,} templates, within which the "
                "differences move together, so the test counts templates. To name your own groups, pass --cluster."
            )
    if contest.systems > len(names):
        yield (
            f"chosen_from_history: a candidate is a past system, whose scores were known when it was chosen, so the "
            f"level is kept over {contest.systems} systems."
        )
