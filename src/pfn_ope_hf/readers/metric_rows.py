"""A table with a row for each response and metric, as one with a row for each response and a column for each metric."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..modeling.errors import InputError
from ..table.cases import is_note, snake_case, value_text
from ..table.direction import may_be_a_loss
from .columns import RANKED_NAMES, USUAL_NAMES, Column, FileColumns
from .records import Record, dig, show, show_all
from .scores import is_number

_METRIC = re.compile(r"(metric|scorer|criterion|dimension|aspect|measure)(_name)?|(score|feedback)_(name|key|type)")
_RATER = re.compile(r"(.+_)?(rater|annotator|reviewer|labell?er|worker|judge|user|trial|rollout|by)(_id|_name)?")
_NAMES_A_RESPONSE = ("system", "id", "prompt", "response")
_FEWEST_TO_TELL = 3  # responses that repeat alike, before a column of an unknown name is taken to tell their rows apart


def with_a_column_for_each_metric(
    records: list[Record], columns: FileColumns, roles: Mapping[str, Column], named_rewards: Sequence[str]
) -> list[Record] | None:
    """None where the table is not of that kind."""
    scores = columns.present([*USUAL_NAMES["reward"], "value", *named_rewards])
    if not scores:
        return None
    others = [one for one in columns.all() if len(one.path) == 1 and one not in (*scores, *roles.values())]
    by_response = _by_response([record for record in records if not record.failure], roles)
    for column in (column for column in others if _METRIC.fullmatch(snake_case(column.name))):
        names = [{_text(record, column) for record in rows} for rows in by_response]
        if any(len(own) > 1 for own in names) or any(map(may_be_a_loss, set().union(*names))):
            _check_names(set().union(*names) - {""}, column, scores[0], columns)
            wide = [row for rows in by_response for row in _merged(rows, column, scores[0])]
            return wide + [record for record in records if record.failure]
    if len(repeated := [rows for rows in by_response if len(rows) > 1]) >= max(len(by_response) / 2, _FEWEST_TO_TELL):
        for column in others:
            _refuse_if_it_may_name_metrics(column, repeated, scores[0])
    return None


def _text(record: Record, column: Column) -> str:
    return value_text(dig(record.fields, *column.path))


def _by_response(records: list[Record], roles: Mapping[str, Column]) -> list[list[Record]]:
    """An id that differs on every row numbers the rows, and not the prompts."""
    naming = {role: roles[role] for role in _NAMES_A_RESPONSE if role in roles}
    if {"id", "prompt"} <= naming.keys() and len({_text(record, naming["id"]) for record in records}) == len(records):
        del naming["id"]
    groups = defaultdict(list)
    for record in records:
        groups[tuple(_text(record, column) for column in naming.values())].append(record)
    return list(groups.values())


def _check_names(metrics: set[str], metric: Column, score: Column, columns: FileColumns) -> None:
    if taken := [name for name in sorted(metrics) if columns.find(name) not in (None, score)]:
        raise InputError(f"{show(taken[0])} is both a column, and a metric in {show(metric.name)}. Rename one of them.")


def _merged(rows: list[Record], metric: Column, score: Column) -> list[Record]:
    """Of one response. A metric's second row is of a second such response, and so on."""
    repeats, seen = defaultdict(list), Counter[str]()
    for row in rows:
        repeats[seen[_text(row, metric)]].append(row)
        seen[_text(row, metric)] += 1
    merged = []
    for own in repeats.values():
        first = {name: value for name, value in own[0].fields.items() if (name,) not in (metric.path, score.path)}
        fields = {name: value for name, value in first.items() if all(row.fields.get(name) == value for row in own)}
        by_metric = {_text(row, metric) or score.name: row for row in own}
        for name, row in by_metric.items():
            # What differs between the rows, such as a reason or a mark of failure, is that metric's.
            apart = row.fields.keys() - fields.keys() - {metric.path[0], score.path[0]}
            fields |= {f"{name}_{field}": row.fields[field] for field in sorted(apart)}
            fields[name] = dig(row.fields, *score.path)
        merged.append(replace(own[0], fields=fields, scores=tuple(by_metric)))
    return merged


def _refuse_if_it_may_name_metrics(column: Column, repeated: list[list[Record]], score: Column) -> None:
    """Its few words each stand once beside every response. Scores by several raters or runs are rightly averaged."""
    name = snake_case(column.name)
    if is_note(name) or _RATER.fullmatch(name) or name in RANKED_NAMES["system"]:
        return
    words = [[_text(record, column) for record in rows] for rows in repeated]
    distinct = {word for own in words for word in own}
    tells_them_apart = all(len(set(own)) == len(own) for own in words) and len(distinct) == max(map(len, words))
    if tells_them_apart and not any(map(is_number, distinct)):
        raise InputError(
            f"each response has a {show(score.name)} for each of {show_all(sorted(distinct), 5)} in the column "
            f"{show(column.name)}. Call that column `metric` if these are different scores, or `rater` if they are to "
            "be averaged."
        )
