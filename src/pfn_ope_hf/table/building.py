"""From the checked rows of one or more candidates to one `Table`."""

from collections.abc import Callable, Sequence

import numpy as np

from ..modeling.columns import numbered
from ..modeling.limits import MAX_TEXTS_READ
from ..modeling.table import NO_RESPONSE, UNBOUNDED, Table
from ..modeling.texts import Records
from .boilerplate import without_boilerplate
from .rows import Rows

MOST_CANDIDATES = 8  # in one table. More would crowd the history out of a response's neighbours.


def share_tables(all_rows: Sequence[Rows]) -> list[list[int]]:
    """The places of the candidates that can stand in one table: those with the same prompts, log and history."""
    groups: list[list[int]] = []
    for place, rows in enumerate(all_rows):
        open_groups = (group for group in groups if len(group) < MOST_CANDIDATES)
        if group := next((group for group in open_groups if _fit_together(all_rows[group[0]], rows)), None):
            group.append(place)
        else:
            groups.append([place])
    return groups


def _fit_together(one: Rows, other: Rows) -> bool:
    def shared_part(rows: Rows) -> list[object]:
        texts: list[Sequence[object]] = [rows.logged_cases, rows.units, rows.logged]
        texts += [past.responses for past in rows.history]
        numbers = [rows.in_log, rows.rewards, *(past.rewards for past in rows.history)]
        numbers += [np.delete(scores, 1, 0).T for scores in rows.signals.values()]
        columns = [[column[row] for row in rows.used] for column in texts]
        return [list(rows.signals), columns, [column[rows.used].tobytes() for column in numbers]]

    is_small = len(one.used) * (len(one.history) + MOST_CANDIDATES + 2) <= MAX_TEXTS_READ
    return is_small and shared_part(one) == shared_part(other)


def build_table(candidates: Sequence[Rows], describe: Callable[[list[str]], Records], cut_boilerplate: bool) -> Table:
    """The log, the candidates and the history, on the rows that are used. Of a very large input, the first of those.

    `describe` is called once, with each text once.
    """
    first = candidates[0]
    count = MAX_TEXTS_READ // (len(first.history) + len(candidates) + 2)
    read = first.used[:count]
    systems = [
        (first.logged, first.logged_cases, first.rewards, read),
        *((rows.target, rows.target_cases, rows.labels, rows.used[:count]) for rows in candidates),
        *((past.responses, past.cases, past.rewards, read) for past in first.history),
    ]
    whole = [[texts[row] for row in rows] for texts, _, _, rows in systems]
    asked, answers = [first.prompts[row] for row in read], whole
    if cut_boilerplate:
        (asked,), answers = without_boilerplate([asked], sides=1), without_boilerplate(whole, 1 + len(candidates))

    places: dict[str, int] = {}
    prompts, *columns = ([places.setdefault(text, len(places)) for text in texts] for texts in (asked, *answers))
    responses = np.column_stack(columns)
    responses[~first.in_log[read], : 1 + len(candidates)] = NO_RESPONSE
    for column, past in enumerate(first.history, 1 + len(candidates)):
        responses[~past.present[read], column] = NO_RESPONSE
    cases = numbered(  # a response that lost its boilerplate is no duplicate of one that never had it
        (own_cases[row], len(before) - len(after))
        for (_, own_cases, _, rows), uncut, cut in zip(systems, whole, answers, strict=True)
        for row, before, after in zip(rows, uncut, cut, strict=True)
    )
    signals = np.empty((*responses.shape, len(first.signals)))
    for place, (name, scores) in enumerate(first.signals.items()):
        of_candidates = [rows.signals[name][1, rows.used[:count]] for rows in candidates]
        signals[..., place] = np.vstack([scores[0, read], *of_candidates, scores[2:, read]]).T
    return Table(
        records=describe(list(places)),
        prompts=np.array(prompts),
        responses=responses,
        rewards=np.column_stack([rewards[rows] for _, _, rewards, rows in systems]),
        signals=signals,
        cases=cases.reshape(len(systems), -1).T,
        weights=first.weights[:count],
        reward_range=first.reward_range or UNBOUNDED,
        population=first.scope == "population",
    )
