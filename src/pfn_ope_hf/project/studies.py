"""A project's systems as a study: the baseline as the log, with the candidates, the history, and all labels so far."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..decide.ledger import may_be_one_scorer, rewards_on
from ..decide.requests import Rewards
from ..modeling.errors import InputError
from ..readers.columns import plain
from ..readers.history import Past, match_paired
from ..readers.join import pair_up
from ..readers.log import Log, reading
from ..readers.records import dig, show
from ..readers.rows import LogRow
from ..readers.scores import read_scores, scores_at
from ..readers.study import Study
from ..table.cases import value_text
from .contents import Contents
from .responses import Stored, as_log

LATEST_READ, MOST_SCORED_READ = 10, 4  # past systems: the latest, and of the others those with most rewards


@dataclass(frozen=True)
class Selection:
    """What a decision reads of the rows' columns."""

    rewards: Sequence[str]
    signals: Sequence[str] = ()
    by: str | None = None
    cluster: str | None = None
    void_scores: Sequence[float] = ()
    word_scores: Mapping[str, float] = field(default_factory=dict)
    compute_signals: Any = None  # as in a `Study`


def project_study(
    contents: Contents, candidates: Sequence[str], selection: Selection, scorer: str | None, own_file: str
) -> Study:
    """`own_file` holds this very decision's labels, which it replays. A `scorer` of None takes anyone's labels."""
    baseline, (labels, warnings) = contents.baseline, _labels(contents, selection.rewards, scorer, own_file)

    def log(name: str) -> Log:
        return _log(contents, name, selection, labels, is_baseline=name == baseline)

    logged = log(baseline)
    if not logged.rows:
        raise InputError(f"every prompt of the baseline {show(baseline)} is retired. Add its responses to others.")
    joins = [pair_up(logged, log(name), "id", []) for name in candidates]
    for join in joins:
        if new := len({row.id for row in join.unmatched_candidate}):
            warnings.append(
                f"new_prompts: {show(join.candidate.name)} answers {new:,} prompt(s) that the baseline lacks. They "
                f"count once {show(baseline)} has responses to them too: add those under its name."
            )
    history: list[Past] = []
    for name in _history(contents, candidates):
        past = log(name)
        if any(row.rewards for row in past.rows):
            history.append(match_paired(logged, past))
    return Study(logged, joins, history, tuple(selection.signals), warnings, selection.compute_signals)


def _history(contents: Contents, candidates: Sequence[str]) -> list[str]:
    def scored(name: str) -> int:
        return sum(reward["count"] for event in contents.additions[name] for reward in event["rewards"].values())

    past = [name for name in contents.additions if name != contents.baseline and name not in candidates]
    decided = {name for event in contents.decisions for name in event["decision"]["verdicts"]}
    telling = [name for name in past if scored(name) or name in decided or name == past[0]]
    others = [name for name in past if name not in telling]  # their files may hold a reward under a name of its own
    chosen = [*others, *telling][-LATEST_READ:]
    chosen += sorted((name for name in telling if name not in chosen), key=scored)[-MOST_SCORED_READ:]
    return [name for name in past if name in chosen]


def _labels(
    contents: Contents, rewards: Sequence[str], scorer: str | None, own_file: str
) -> tuple[dict[str, list[tuple[str, Rewards]]], list[str]]:
    """By `label_id`, each with its file; and a warning if some are of another scorer."""
    labels, others = defaultdict(list), set()
    for file, line in contents.labels([path for path in contents.label_files() if path.name != own_file]):
        if not (found := rewards_on(line, rewards)) or line.get("skipped"):
            continue
        if scorer is None or may_be_one_scorer(str(line.get("scored_by")), scorer):
            labels[line["label_id"]].append((file, found))
        else:
            others.add(line["label_id"])
    warning = (
        f"scorer_changed: {len(others):,} of the project's labels are of another scorer, or of this one before its "
        "file was edited. They are kept, and not used."
    )
    return labels, [warning] * bool(others)


def _log(
    contents: Contents,
    name: str,
    selection: Selection,
    labels: Mapping[str, list[tuple[str, Rewards]]],
    is_baseline: bool,
) -> Log:
    responses, path = contents.responses(name), contents.files(name)[0]
    stored = [one for one in responses.rows if not (is_baseline and one.key in contents.retired)]
    stale = {reward: contents.stale_files(name, reward) for reward in selection.rewards}
    with reading(path):
        scores = {column: _scores(stored, column, selection) for column in (*selection.rewards, *selection.signals)}
    groups = {role: column for role, column in (("segment", selection.by), ("cluster", selection.cluster)) if column}
    for column in groups.values() if is_baseline else ():
        if all(_field(one.row.case.row, column) is None for one in stored):
            raise InputError(f"the baseline {show(name)} has no column {show(column)}. Name one that its file has.")
    rewards, signals = ({name: scores[name] for name in names} for names in (selection.rewards, selection.signals))
    taken = set(map(plain, scores))

    def row(index: int, one: Stored) -> LogRow:
        given = {reward: score for reward, score in scores_at(rewards, index).items() if one.file not in stale[reward]}
        saved = labels.get(one.row.cell.id, ()) if labels else ()
        bought = {reward: score for file, own in saved for reward, score in own.items() if file not in stale[reward]}
        case = one.row.case
        names = {role: value_text(_field(case.row, column)) for role, column in groups.items()}
        return replace(
            one.row,
            id=one.key,
            prompt=case.prompt,
            case=replace(case, fields={name: value for name, value in case.fields.items() if plain(name) not in taken}),
            rewards=bought | given,
            signals=tuple(scores_at(signals, index).items()),
            segment=names.get("segment", ""),
            cluster=names.get("cluster") or one.key * ("cluster" in names),
        )

    rows = [row(index, one) for index, one in enumerate(stored) if one.key not in contents.retired or one.row.rewards]
    log = as_log(name, path, rows, selection.rewards)
    return replace(log, columns=log.columns | groups, left_out=responses.failed)


def _scores(stored: Sequence[Stored], column: str, selection: Selection) -> list[float]:
    """A reward that was found when the file was added, or else one of its other columns."""
    values = ((one.row.place, _field({**one.own, **one.row.rewards}, column)) for one in stored)
    return [
        float("nan") if score in selection.void_scores else score
        for score in read_scores(list(values), column, selection.word_scores)
    ]


def _field(fields: Mapping[str, Any], column: str) -> Any:
    by_name = {plain(name): value for name, value in fields.items()}
    return by_name[plain(column)] if plain(column) in by_name else dig(dict(fields), *column.split("."))
