"""A project's systems as aligned logs: the baseline, the candidates and the history, with the scores that count."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from ..amounts import counted
from ..modeling.errors import InputError
from ..readers.aligning import NothingInCommon, align_matched, unmatched
from ..readers.columns import plain
from ..readers.history import on_other_prompts
from ..readers.log import Log, reading
from ..readers.records import dig, show
from ..readers.rows import LogRow
from ..readers.scores import read_scores, scores_at
from ..readers.tables import Options
from ..storage.runs import StoredRun
from ..table.cases import value_text
from ..table.identity import earlier_name, is_not_run
from ..warning_codes import Code
from .contents import Contents
from .references import References
from .responses import Stored, as_log
from .runs import with_runs
from .trust import Trust

LATEST_READ, MOST_SCORED_READ = 10, 4  # past systems: the latest, and of the others those with most rewards


def project_logs(
    contents: Contents,
    baseline: str,
    candidates: Sequence[str],
    options: Options,
    trust: Trust,
    runs: Mapping[str, StoredRun],
    repeats: Mapping[str, int],
) -> tuple[list[Log], list[str]]:
    """With the warnings. `baseline` is the project's own, or an earlier one.

    `runs` are those of other decisions, and `repeats` has each system that can be run now.
    """
    references, warnings = References(contents), [*contents.warnings(), *trust.warnings()]

    @cache
    def rows_of(name: str) -> list[Stored]:
        is_compared = name == baseline or name in candidates
        rows = list(references.corrected(name, contents.responses(name).rows, is_compared))
        if version := contents.version(name):
            rows = list(with_runs(name, version, rows, runs, repeats.get(name, 0) if is_compared else 0))
        return rows if is_compared else [one for one in rows if not is_not_run(one.row.response)]

    def log(name: str, stored: Sequence[Stored], is_history: bool = False) -> Log:
        rows = [
            row
            for row in _rows(contents, name, stored, options, trust)
            if row.id not in contents.retired or row.rewards
        ]
        found = as_log(name, contents.files(name)[0], rows, options.rewards)
        return replace(found, left_out=contents.responses(name).failed, is_history=is_history)

    asked = [one for one in rows_of(baseline) if one.key not in contents.retired]
    logged = log(baseline, asked)
    for name in contents.stand_ins if baseline == contents.baseline and not options.random_subset else ():
        keys = contents.retired | {one.key for one in asked}
        if lacking := [one for one in rows_of(name) if one.key not in keys]:
            asked, logged = asked + lacking, replace(logged, rows=logged.rows + log(name, lacking).rows)
            words = f"{show(baseline)} lacks {counted(len(lacking), 'response')}, so {show(name)} stands in there."
            warnings.append(
                Code.UNMATCHED_PROMPTS.warning(f"{words} Add its own under its name, or retire the prompts.")
            )
    logs = [replace(logged, columns=logged.columns | _groups(baseline, asked, options))]
    for name in candidates:
        references.refuse_other_references(asked, name, stored := rows_of(name))
        logs.append(align_matched(logged, log(name, stored), "id"))
        if new := len({row.id for row in unmatched(logs[-1])} - contents.retired):
            warnings.append(
                Code.UNMATCHED_PROMPTS.warning(
                    f"{show(name)} answers {counted(new, 'prompt')} that the baseline lacks. A prompt counts once "
                    f"{show(baseline)} has a response to it too: add those under its name."
                )
            )
    readable = contents.readable(history := _history(contents, [baseline, *candidates]))
    for name in (name for name in history if name not in readable):
        words = f"two branches gave the name {show(name)} to two systems, so it is left out. Rename one under events/."
        warnings.append(Code.PROJECT_INCOMPLETE.warning(words))
    for past in (log(name, rows_of(name), is_history=True) for name in readable if rows_of(name)):
        try:
            logs.append(align_matched(logged, past, "id"))
        except NothingInCommon:
            if any(row.rewards for row in past.rows):
                logs.append(on_other_prompts(logged, past))
    return logs, warnings


def _groups(baseline: str, rows: Sequence[Stored], options: Options) -> dict[str, str]:
    """The columns of the segments and the clusters."""
    if not rows:
        raise InputError(f"every prompt of the baseline {show(baseline)} is retired. Add its responses to others.")
    groups = {role: column for role, column in (("segment", options.by), ("cluster", options.cluster)) if column}
    for column in groups.values():
        if all(_field(one.row.case.row, column) is None for one in rows):
            raise InputError(f"the baseline {show(baseline)} has no column {show(column)}. Name one that its file has.")
    return groups


def _history(contents: Contents, compared: Sequence[str]) -> list[str]:
    def scored(name: str) -> int:
        return sum(reward["count"] for event in contents.additions[name] for reward in event["rewards"].values())

    past = [name for name in contents.additions if name not in compared]
    decided = {name for event in contents.decisions for name in event["decision"]["verdicts"]}
    telling = [name for name in past if scored(name) or name in decided or name == past[0]]
    others = [name for name in past if name not in telling]  # their files may hold a reward under a name of its own
    chosen = [*others, *telling][-LATEST_READ:]
    chosen += sorted((name for name in telling if name not in chosen), key=scored)[-MOST_SCORED_READ:]
    return [name for name in past if name in chosen]


def _rows(contents: Contents, name: str, stored: Sequence[Stored], options: Options, trust: Trust) -> Iterator[LogRow]:
    with reading(contents.files(name)[0]):
        rewards, signals = (
            {one: _scores(stored, one, options) for one in own} for own in (options.rewards, options.signals)
        )
    taken, needs_ids = {*map(plain, rewards), *map(plain, signals)}, trust.needs_ids
    for index, one in enumerate(stored):
        case, given = one.row.case, scores_at(rewards, index)
        files = {reward: one.score_files.get(plain(reward), one.file) for reward in given}
        id = one.row.cell.id if needs_ids else ""
        scores, scored_by = trust.scores(name, id, given, files) if id else (given, "")
        others = {f"the reward {name}": score for name, score in one.row.rewards.items() if plain(name) not in taken}
        others |= {earlier_name(name): score for name, score in (trust.earlier_scores(id) if id else {}).items()}
        yield replace(
            one.row,
            id=one.key,
            prompt=case.prompt,
            case=replace(case, fields={name: value for name, value in case.fields.items() if plain(name) not in taken}),
            rewards=scores,
            scored_by=scored_by,
            signals=tuple((others | scores_at(signals, index)).items()),
            segment=value_text(_field(case.row, options.by)) if options.by else "",
            cluster=(value_text(_field(case.row, options.cluster)) or one.key) if options.cluster else "",
        )


def _scores(stored: Sequence[Stored], column: str, options: Options) -> list[float]:
    """A reward that was found when the file was added, or else one of its other columns."""
    values = [(one.row.place, _field({**one.own, **one.row.rewards}, column)) for one in stored]
    scores = read_scores(values, column, options.word_scores)
    return [float("nan") if score in options.void_scores else score for score in scores]


def _field(fields: Mapping[str, Any], column: str) -> Any:
    by_name = {plain(name): value for name, value in fields.items()}
    return by_name[plain(column)] if plain(column) in by_name else dig(dict(fields), *column.split("."))
