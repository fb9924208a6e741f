"""The systems of a ranking as aligned logs. None of them is a baseline, so the first log holds the prompts alone."""

from collections.abc import Sequence
from dataclasses import replace

from ..amounts import counted
from ..table.identity import NOT_RUN, is_not_run
from ..warning_codes import Code
from .aligning import KEYS, align_matched, unmatched
from .checks import compare_prompts, left_out_warnings
from .log import Log, read_log
from .sources import Sources, read_sources
from .systems import compares_systems, named_apart, split_systems
from .tables import candidates_of
from .without_texts import rows_to_run


def read_sweep(sources: Sources) -> tuple[list[Log], list[str]]:
    """With the warnings. The first file is read as the others are: one system, several, or else the prompts."""
    file = read_log(sources.logged, sources.logged_layout)
    chosen = sources.candidate_systems
    if compares_systems(file):
        names = [name for name in split_systems(file) if name not in sources.history_systems]
        first = next((name for name in names if name in chosen), names[0])
        others = [name for name in chosen if name != first]
        sources = replace(sources, logged_system=first, candidate_systems=others)
        sources = replace(sources, candidates=[sources.logged, *sources.candidates])
    logs, warnings = read_sources(sources)
    is_a_system = not all(is_not_run(row.response) for row in logs[0].rows)
    is_ranked = is_a_system and (not sources.logged_system or not chosen or sources.logged_system in chosen)
    logs = as_a_sweep(logs, is_ranked)
    return logs, [*(one for one in warnings if not one.startswith(Code.MISSING_REWARDS)), *sweep_warnings(logs)]


def as_a_sweep(logs: Sequence[Log], is_first_ranked: bool) -> list[Log]:
    """`logs` are aligned with the first of them, which is else a past system."""
    first, others = logs[0], candidates_of(logs)
    rows = list(first.rows)
    for log in others:  # the first system's failed calls count against it, as any other's do
        key = KEYS[log.joined_on]
        failed = {key(row) for row in first.left_out if row.is_failed_call} - set(map(key, rows))
        rows += [row for row in unmatched(log) if key(row) in failed]
    blanks = (replace(rows_to_run([], row, "", "", repeats=1)[0], response=NOT_RUN) for row in rows)
    prompts = replace(first, name="the prompts", rows=list({row.case: row for row in blanks}.values()), left_out=[])
    own = replace(first, joined_on=others[0].joined_on if others else "id", is_history=not is_first_ranked)
    ranked = named_apart([own, *others] if is_first_ranked else others, "to rank")
    past = [one for one in logs if one.is_history]
    if not is_first_ranked and any(row.rewards for row in own.rows):
        past.insert(0, own)

    def aligned(log: Log) -> Log:
        is_elsewhere = not any(log.beside) and log is not own and log.is_history
        return (
            replace(log, beside=[()] * len(prompts.rows))
            if is_elsewhere
            else align_matched(prompts, log, log.joined_on)
        )

    return [prompts, *map(aligned, [*ranked, *past])]


def sweep_warnings(logs: Sequence[Log]) -> list[str]:
    warnings = list(logs[0].warnings)
    for log in candidates_of(logs):
        warnings += [*log.warnings, *left_out_warnings(log), *compare_prompts(logs[0], log)]
        if rows := unmatched(log):
            words = f"{logs[0].path} lacks the prompt of {counted(len(rows), 'row')} of {log.name}, which cannot count."
            warnings.append(Code.UNMATCHED_PROMPTS.warning(words))
    return list(dict.fromkeys(warnings))
