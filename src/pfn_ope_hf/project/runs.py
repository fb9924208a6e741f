"""A project's systems that are run on demand. Each has a placeholder for every prompt, which its runs then replace."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..modeling.errors import InputError
from ..readers.records import show
from ..readers.without_texts import rows_to_run
from ..storage.runs import StoredRun
from ..table.identity import NOT_RUN, is_not_run, score_alone
from .adding import check_name
from .contents import Contents
from .journal import SYSTEMS, Journal
from .responses import Responses, Stored, grouped, write_responses


def add_runnable(journal: Journal, versions: Mapping[str, str], candidates: Sequence[str]) -> None:
    """Gives each system the prompts that it lacks. The baseline comes first, and also takes the candidates' own."""
    baseline = (contents := Contents(journal)).baseline
    for name in sorted(versions, key=lambda name: name != baseline):
        check_name(contents, name)
        if name not in (baseline, *candidates, *contents.additions):
            raise InputError(f"{show(name)} can be run, but is neither a candidate nor in the project. Check its name.")
        if contents.version(name) != versions[name] and contents.has_runs(name):
            raise InputError(
                f"{show(name)} has been edited since it was first run, and its runs must not be mixed with the new "
                "ones. Give the edited system a new name, or restore its code and settings."
            )
        sources = [baseline, *contents.stand_ins, *(one for one in candidates if name == baseline)]
        own = contents.responses(name) if name in contents.additions else Responses([], [])
        keys = contents.retired | {one.key for one in own.rows} | {call.id for call in own.failed}
        asked: dict[str, list[Stored]] = {}
        for source in (source for source in sources if source in contents.additions):
            asked = grouped(one for one in contents.responses(source).rows if one.key not in keys) | asked
        blanks = (_not_run(one) for rows in asked.values() for one in rows)
        lacking = list({(one.key, one.row.case): one for one in blanks}.values())
        if lacking or contents.version(name) != versions[name]:
            with journal.writing():
                file = write_responses(journal.folder / SYSTEMS, name, Responses(lacking, []), journal.mode)
            counts = {"prompts": len(asked), "responses": len(lacking), "rewards": {}}
            journal.record("add", system=name, file=file, **counts, version=versions[name])
            contents = Contents(journal)


def _not_run(one: Stored) -> Stored:
    (row,) = rows_to_run([], one.row, "", "", repeats=1)
    return Stored(one.key, replace(row, response=NOT_RUN), {})


def with_runs(
    name: str, version: str, rows: Sequence[Stored], runs: Mapping[str, StoredRun], repeats: int
) -> Iterator[Stored]:
    """With `repeats` of 0 it cannot be run now, so a prompt keeps a placeholder only if it has no run.

    A run that failed keeps its placeholder too, and counts when it is drawn.
    """
    most = max([repeats, 1, *(stored.repeat + 1 for stored in runs.values() if stored.system == name)])
    for same_key in grouped(rows).values():
        for case in dict.fromkeys(replace(one.row.case, state="") for one in same_key):
            own = [one for one in same_key if replace(one.row.case, state="") == case]
            found = [one for one in own if not is_not_run(one.row.response)]
            blanks = rows_to_run([one.row for one in found], own[0].row, name, version, most)[len(found) :]
            for repeat, row in enumerate(blanks, len(found)):
                run = stored.run if (stored := runs.get(row.cell.id)) else None
                if run and not run.error:
                    response = score_alone(name, repeat) if run.response is None else run.response
                    row = replace(row, response=response, rewards=run.rewards)
                if run or repeat < repeats:
                    found.append(own[0]._replace(row=row, own={}))
            yield from found or own
