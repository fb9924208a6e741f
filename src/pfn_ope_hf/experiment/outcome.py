"""Where an experiment stands, as a `Decision`: each candidate's verdict, the advice, and the warnings."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from ..results.decision import Check, Decision
from ..results.verdicts import BETTER, UNSURE, WORSE
from ..stats.race import chances_of_being_best
from ..table.identity import LOG_NAME
from ..warning_codes import Code
from .figures import Figures
from .look import Status
from .predictor import Network
from .progress import KEEPS_FAILING, Progress
from .repeats import repeats_of
from .sequential_test import SequentialTest
from .win_rates import win_rates_of


def to_decision(test: SequentialTest, progress: Progress, winner: int | None, network: Network | None) -> Decision:
    """`winner` is the place of the candidate that ships."""
    question, labels = test.question, progress.labels
    names, figures = [candidate.name for candidate in test.candidates], Figures(test, progress.is_barred)
    checks = {names[place]: list(figures.checks(place)) for place in test.with_status(*Status)}
    looks = [test.standing(place).whole[0] for place in range(len(names))]
    chances = chances_of_being_best(*np.nan_to_num([(one.difference, one.deviation) for one in looks], posinf=1).T)
    chance_best = dict(zip(names, chances.tolist(), strict=True))
    ship = None if winner is None else names[winner]
    is_open = test.in_doubt() if ship is not None else test.with_status(Status.OPEN, Status.BLOCKED)
    is_settled = not (is_open or progress.is_barred or progress.waiting or progress.is_capped)
    if ship is not None:
        advice = _advise_to_ship(checks[ship], question.baseline, chance_best)
    else:
        advice = advise_to_keep(checks, question.baseline) if is_settled else _what_holds_it_up(test, progress)
    return Decision(
        ship=ship,
        settled=is_settled,
        advice=advice,
        baseline=question.baseline,
        verdicts={name: verdict_of(checks[name]) for name in names},
        checks=[check for own in checks.values() for check in own],
        estimates=figures.estimates(network) if network else {},
        best=next(iter(checks)),
        chance_best=chance_best,
        **progress.spending._asdict(),
        labels_by_system=dict(Counter(label.system for label in labels if not label.is_recheck)),
        labels_waiting=progress.waiting,
        budget=None if question.budget is None else int(question.budget),
        level=question.level,
        margin=question.requirements[0].margin or 0.0,
        rounds=test.rounds,
        scorer=progress.scorer,
        fault=progress.fault,
        warnings=list(dict.fromkeys([*progress.warnings, *_warnings(test)])),
        repeats=repeats_of(test),
        preferences=win_rates_of(test, checks, progress) if question.pairwise else {},
        agreement=progress.agreement,
        labels=labels,
        changes={name: list(figures.changes(place)) for place, name in enumerate(names)},
        change_counts={name: figures.change_counts(place) for place, name in enumerate(names)},
    )


def verdict_of(checks: Sequence[Check]) -> str:
    """It is good enough only if every check is passed."""
    if all(check.passed for check in checks):
        return checks[0].verdict
    return WORSE if any(check.verdict == WORSE for check in checks) else UNSURE


def _advise_to_ship(checks: Sequence[Check], baseline: str, chance_best: dict[str, float]) -> str:
    name, is_better = checks[0].candidate, checks[0].verdict == BETTER
    shown = f"better than {baseline}" if is_better else f"no worse than {baseline} by more than the margin"
    if len(checks) > 1:
        shown += ", and meets every requirement"
    if len(chance_best) > 1 and chance_best[name] == max(chance_best.values()):
        shown += f". The chance that it is the best of the {len(chance_best)} is {min(chance_best[name], 0.99):.0%}"
    return f"Ship {name}: it is {shown}."


def advise_to_keep(checks: dict[str, list[Check]], baseline: str) -> str:
    """`checks` run from the best candidate down, and each candidate has failed one."""
    keep, is_one = f"Keep {_as_a_system(baseline)}", len(checks) == 1
    close = [own for own in checks.values() if verdict_of(own) != WORSE]
    own = (close or list(checks.values()))[0]
    failed = min((check for check in own if check.passed is False), key=lambda check: check.verdict != WORSE)
    on = f" on {failed.reward}" if len({check.reward for check in own}) > 1 else ""
    if not close and is_one:
        return f"{keep}: the candidate is worse{on}{'' if failed.segment is None else f' in {failed.segment}'}."
    if not close:
        return f"{keep}: every candidate is worse."
    shows = "scoring every response would most likely" if failed.rows_left else "every response has its score, and they"
    if failed.margin is None:
        whom = failed.candidate if is_one else f"{failed.candidate}, the closest candidate"
        return f"{keep}: {shows} show no gain{on} for {whom}.{_gain_left_open(failed)}"
    return f"{keep}: {shows} leave open that {failed.candidate} loses{on} by more than the margin."


def _gain_left_open(check: Check) -> str:
    low, high = check.interval or (0, 0)
    most = -low if check.lower_is_better else high
    return f" A gain of up to {most:.2g} is not ruled out." if most > 0 else ""


def _what_holds_it_up(test: SequentialTest, progress: Progress) -> str:
    if progress.hindrance:
        return progress.hindrance
    if in_doubt := test.in_doubt():
        keep = _as_a_system(test.question.baseline)
        return f"Undecided: keep {keep}, or raise the budget to settle {test.candidates[in_doubt[0]].name}."
    scales = (test.labels.scale(reward) for reward in range(len(test.question.rewards)))
    if (blocked := test.with_status(Status.BLOCKED)) and not all(one and one.is_worst_known for one in scales):
        return (
            f"Undecided: {test.candidates[blocked[0]].name} has failed calls or scores, and the worst reward is not "
            "known. Mend those, or state it with --reward-range (in Python, reward_range)."
        )
    return KEEPS_FAILING


def _as_a_system(baseline: str) -> str:
    return "the logged system" if baseline == LOG_NAME else baseline


def _warnings(test: SequentialTest) -> Iterator[str]:
    for place, candidate in enumerate(test.candidates):
        named = int(candidate.clusters.max()) + 1
        if groups := [look.clusters for look in test.standing(place).whole if 0 < look.clusters < named]:
            yield Code.ALLOWED_FOR.warning(
                f"the {named:,} prompts are variants of {groups[0]:,} templates, within which the differences move "
                "together, so the test counts templates. To name your own groups, pass --cluster."
            )
    if test.systems > len(test.candidates):
        yield Code.BEST_OF_MANY.warning(
            "a candidate is a past system, whose scores were known when it was chosen, so it must pass as the best of "
            f"{test.systems} systems."
        )
