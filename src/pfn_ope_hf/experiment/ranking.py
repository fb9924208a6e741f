"""The loop with a ranking as its goal."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import stdtrit

from ..amounts import counted
from ..modeling.errors import InputError
from ..modeling.table import Floats
from ..results.ranking import RankedSystem, Ranking
from ..stats.leaderboard import gaps
from ..stats.race import chances_given
from ..stats.survey import NETWORK_LABELS
from ..table.table import Table
from ..warning_codes import Code
from .goal import FIRST_LOOK
from .loop import Loop
from .progress import Progress
from .race import Race


class RankingExperiment(Loop[Race]):
    """Its table comes from `on_shared_prompts`."""

    def result(self) -> Ranking:
        """As of the last whole round."""
        with self._lock:
            self.ask()
            return _to_ranking(self.goal, self.progress(self.is_unconfirmed))

    def _goal_on(self, table: Table) -> Race:
        return Race(table, self.question, self.predictor, self._draws_name)


def on_shared_prompts(table: Table) -> tuple[Table, list[str]]:
    """Without the rows that some system was not asked, and with a warning of those. A failed call was asked."""
    if table.candidate_count < 2:
        raise InputError("a ranking takes two or more systems, and there is one. Add the others.")
    is_asked: Any = np.column_stack([table.compared(column) for column in table.candidates])
    is_left_out, least = is_asked.any(1) & ~is_asked.all(1), table.systems[1 + is_asked.sum(0).argmin()].name
    if (shared := table.count_prompts(is_asked.all(1))) < 2:
        raise InputError(
            f"the systems share {counted(shared, 'prompt')}, and {least!r} has the fewest. Run all on the same prompts."
        )
    if not is_left_out.any():
        return table, []
    warning = Code.UNMATCHED_PROMPTS.warning(
        f"{counted(table.count_prompts(is_left_out), 'prompt is', 'prompts are')} left out for lack of some system's "
        f"response ({least!r} lacks most), and {shared:,} are shared. Keep a failed call's row, with an empty response."
    )
    is_ranked = np.arange(len(table.systems)) < table.candidates.stop
    return table.without(is_left_out[:, None] & is_ranked), [warning]


def _to_ranking(race: Race, progress: Progress) -> Ranking:
    question, table, scale, means = race.question, race.table, race.scale, race.means
    names, sign = [table.systems[column].name for column in table.candidates], table.rewards[race.reward].sign
    covariance = means.covariance + question.population * means.sampling_covariance
    freedom = np.where(race.left, race.drawn.sum() + NETWORK_LABELS, table.count_prompts(table.is_compared) - 1)
    critical = -stdtrit(freedom, (1 - question.level) / 2)
    gap, deviation = gaps(means.values, covariance)
    is_apart = np.abs(gap) > np.maximum(critical[:, None], critical) * deviation + 1e-9
    values = scale.mean + scale.deviation * means.values
    reach = critical * scale.deviation * np.sqrt(np.diag(covariance))
    unscored = _unscored_shares(race)
    low, high = values - reach - unscored * (values - scale.floor), values + reach + unscored * (scale.best - values)
    figures = np.sort(sign * np.clip([low, values, high], *scale.possible), 0) + 0
    chances, order = chances_given(means.values, means.covariance), np.argsort(race.ranks).tolist()
    labels = Counter(label.system for label in progress.labels if not label.is_recheck)
    entries = [
        RankedSystem(
            system=names[place],
            mean=float(figures[1, place]),
            interval=(float(figures[0, place]), float(figures[2, place])),
            chance_best=float(chances[place]),
            not_told_apart=[names[other] for other in order if other != place and not is_apart[place, other]],
            labels=labels[names[place]],
            rows_drawn=int(race.drawn[place]),
            rows_left=int(race.left[place]),
        )
        for place in order
    ]
    is_settled = not (race.in_doubt().any() or progress.hindrance)
    return Ranking(
        entries=entries,
        settled=is_settled,
        advice=progress.hindrance or _advice(entries, question.top or 1, is_settled),
        reward=race.reward,
        lower_is_better=sign < 0,
        top=None if (question.top or 1) >= len(names) else question.top,
        prompts=table.count_prompts(table.is_compared),
        **progress.spending._asdict(),
        labels_waiting=progress.waiting,
        budget=None if question.budget is None else int(question.budget),
        level=question.level,
        scope=question.scope,
        scorer=progress.scorer,
        fault=progress.fault,
        warnings=list(dict.fromkeys([*table.rewards[race.reward].warnings, *progress.warnings, *_warnings(race)])),
        agreement=progress.agreement,
        labels=progress.labels,
    )


def _unscored_shares(race: Race) -> Floats:
    """[K]: of each system's responses, those that the scorer would fail on, as far as the drawn ones show."""
    return (race.is_drawn & np.isnan(race.observed)).sum(0) / np.maximum(race.drawn, 1) * race.is_open.mean(0)


def _advice(entries: list[RankedSystem], top: int, is_settled: bool) -> str:
    best, chosen = entries[0], {entry.system for entry in entries[:top]}
    chance = min(best.chance_best, 0.99)
    advice = f"{best.system} leads, with a {chance:.0%} chance of being the best on these prompts."
    if close := best.not_told_apart:
        others = f" and {len(close) - 1} more" if len(close) > 1 else ""
        advice += f" {close[0]}{others} cannot be told apart from it."
    if 1 < top < len(entries):
        advice += f" The top {top} are {', '.join(entry.system for entry in entries if entry.system in chosen)}."
    return advice if is_settled else f"{advice} The budget ended before the answer was clear."


def _warnings(race: Race) -> Iterator[str]:
    for place, share in enumerate(race.failed.mean(0)):
        if share:
            worst = "the worst reward" if race.scale.is_worst_known else "the lowest reward that is known"
            name = race.table.systems[place + 1].name
            yield Code.FAILED_CALLS.warning(f"{share:.1%} of the calls of {name!r} failed. They count as {worst}.")
    if few := int(((race.drawn < FIRST_LOOK) & (race.left > 0)).sum()):
        yield Code.TOO_FEW_LABELS.warning(
            f"the figures of {counted(few, 'system')} rest largely on the model, with labels on under {FIRST_LOOK} "
            "prompts."
        )
