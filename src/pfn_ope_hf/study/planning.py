"""The rows that `pfn-ope plan` puts on a sheet. They are chosen at once, before any of their labels is known."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..decide.identity import Cell
from ..estimator import Estimator
from ..readers.join import Join, Pair
from ..readers.labels import Drawn
from ..readers.study import Study
from ..result.estimate import Estimate
from ..stats.conclusion import conclude_rows
from ..stats.race import chances_of_being_best
from .allocation import importance, next_candidate
from .draws import Queue
from .pairs import read_pairs
from .settings import StudySettings
from .sparse_log import log_rows_to_label


class LabellingPlan(NamedTuple):
    drawn: list[Drawn]  # so ordered that any beginning is a random sample
    from_log: int


def even_sample(join: Join, estimate: Estimate, reward: str, count: int, seed: int) -> list[Drawn]:
    """Responses whose reward is not known, each with the same chance. `join.pairs` has an order fixed by content."""
    open_pairs: dict[Cell, Pair] = {
        pair.target.cell: pair
        for pair, deviation in zip(join.pairs, estimate.row_deviations, strict=True)
        if deviation != 0 and reward not in pair.target.rewards
    }
    chosen = random.Random(seed).sample(list(open_pairs.values()), min(count, len(open_pairs)))
    return [Drawn(join, pair.target, None) for pair in chosen]


def plan_budget(estimator: Estimator, study: Study, settings: StudySettings, budget: int, seed: int) -> LabellingPlan:
    """The log's own responses where it is sparse, and then those that tell most."""
    (reward,) = study.rewards
    all_rows = [read_pairs(study, join.pairs, reward, settings) for join in study.joins]
    widest = max(range(len(all_rows)), key=lambda place: len(all_rows[place].prompts))
    chosen = log_rows_to_label(all_rows[widest], len(all_rows), budget, seed)
    log_pairs = [study.joins[widest].pairs[row] for row in chosen]
    drawn = [Drawn(None, replace(pair.logged, case=pair.logged_case), None) for pair in log_pairs]

    # Those rows will be scored, so the candidates' responses there are worth a label too. Their rewards stand in.
    soon_scored = {pair.logged.place for pair in log_pairs}
    for place, (join, rows) in enumerate(zip(study.joins, all_rows, strict=True)):
        is_soon = [pair.logged.place in soon_scored for pair in join.pairs]
        all_rows[place] = rows.with_rewards(np.where(is_soon, np.nanmean(rows.rewards), rows.rewards))

    queues = [Queue(reading.belief, seed) for reading in estimator.read(all_rows)]
    labels = [rows.labels[rows.used] for rows in all_rows]
    weights, counts = _weights(queues, labels), [int((~np.isnan(own)).sum()) for own in labels]
    asked = {one.row.cell for one in drawn}
    while len(asked) < budget and (turn := next_candidate(weights, counts, [len(q.rows) for q in queues])) is not None:
        used, join = queues[turn].rows.pop(0), study.joins[turn]
        if np.isnan(labels[turn][used]):
            pair = join.pairs[all_rows[turn].used[used]]
            drawn.append(Drawn(join, pair.target, float(queues[turn].chances[used])))
            asked.add(pair.target.cell)
            counts[turn] += 1
    return LabellingPlan(mixed(drawn, seed), len(log_pairs))


def mixed(drawn: Sequence[Drawn], seed: int) -> list[Drawn]:
    """Each system's rows keep their order, and the systems take random turns, so that a row's place hides it."""
    queues: dict[int, list[Drawn]] = {}
    for one in reversed(drawn):
        queues.setdefault(id(one.join), []).append(one)
    return [queues[id(one.join)].pop() for one in random.Random(seed).sample(drawn, len(drawn))]


def _weights(queues: Sequence[Queue], labels: Sequence[np.ndarray]) -> np.ndarray:
    found = [conclude_rows(one.belief, own, one.chances) for one, own in zip(queues, labels, strict=True)]
    means, deviations = np.array([(one.difference, one.belief.scale * one.mean_variance**0.5) for one in found]).T
    return importance(chances_of_being_best(means, deviations))
