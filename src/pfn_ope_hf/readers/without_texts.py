"""Rows without a response: a score alone, as a leaderboard publishes it, or a prompt that is yet to be run."""

from collections import defaultdict
from dataclasses import replace

from ..table.cases import is_blank, is_note, is_output, part_of, value_text
from ..table.identity import NOT_RUN, SCORE_ALONE, has_text, is_not_run, not_run, score_alone
from .columns import RIVALS, Column, FileColumns, flag, plain
from .records import Record, dig
from .rows import LeftOut, LogRow, ParsedRows

NO_SCORE = "it has neither a response nor a score"
_OWN_COLUMN = Column(("response",))
_FEWEST_WORDS = 3  # of a text that could be a response, whatever its column is called
_SAMPLED_RECORDS = 200


def mark_absent_texts(
    records: list[Record], columns: FileColumns, roles: dict[str, Column], rewards: list[Column], may_be_run: bool
) -> None:
    """Gives a placeholder to each row of a system that has no responses at all. Adds their column to the `roles`."""
    usable = [record for record in records if not record.failure]
    if "response" not in roles:
        taken = [*roles.values(), *rewards]
        others = (column for column in columns.all() if column not in taken)
        if not (rewards or may_be_run) or any(_may_be_the_response(one, usable, bool(rewards)) for one in others):
            raise columns.missing("response column", flag("response"))
        roles["response"], without_texts = _OWN_COLUMN, usable
    else:
        by_system = defaultdict(list)
        for record in usable if len(roles["response"].path) == 1 and "calls" not in roles else ():
            by_system[value_text(dig(record.fields, *roles["system"].path)) if "system" in roles else ""].append(record)
        without_texts = [one for own in by_system.values() if _has_scores_alone(own, roles, rewards) for one in own]
    for record in without_texts:
        record.fields[str(roles["response"].path[0])] = SCORE_ALONE


def _has_scores_alone(records: list[Record], roles: dict[str, Column], rewards: list[Column]) -> bool:
    """Blank responses that all have one score are rather those of a system that broke down."""
    return all(is_blank(dig(record.fields, *roles["response"].path)) for record in records) and any(
        len({value_text(dig(record.fields, *column.path)) for record in records} - {""}) > 1 for column in rewards
    )


def _may_be_the_response(column: Column, records: list[Record], has_scores: bool) -> bool:
    """Without scores, the file may be a candidate's, so any text that differs from row to row is in doubt."""
    name = str(column.path[-1])
    values = (dig(record.fields, *column.path) for record in records[:_SAMPLED_RECORDS])
    texts = [value_text(value) for value in values if value and isinstance(value, str | list)]
    if not texts or any(part_of(str(step)) for step in column.path) or is_note(name):
        return False
    is_varied = 2 * len(set(texts)) > len(texts)
    is_prose = not has_scores or any(len(text.split()) >= _FEWEST_WORDS for text in texts)
    return is_output(name) or bool(RIVALS["response"].fullmatch(plain(name))) or (is_varied and is_prose)


def name_absent_texts(parsed: ParsedRows, file: str, is_the_log: bool) -> None:
    """Each score gets a cell of its own. A row without one is not run in the log, and has failed in any other file."""
    rows, parsed.rows = parsed.rows, []
    for row in rows:
        if has_text(row.response):
            parsed.rows.append(row)
        elif row.rewards or is_the_log:
            parsed.rows.append(replace(row, response=score_alone(file, row.place) if row.rewards else NOT_RUN))
        else:
            parsed.left_out.append(LeftOut(row.place, NO_SCORE, row.system, row.id, row.prompt))


def rows_to_run(own: list[LogRow], asked: LogRow, system: str, version: str, repeats: int) -> list[LogRow]:
    """A system's rows for one case: those that it has, and a placeholder for each further run."""
    kept = [row for row in own if not is_not_run(row.response)]
    fields = {name: value for name, value in asked.case.fields.items() if not (is_note(name) or is_output(name))}
    case = replace(asked.case, fields=fields, state="")  # less what describes another system's response
    blank = LogRow(asked.place, asked.id, asked.prompt, case, "", "", asked.segment, float("nan"), {})
    blank = replace(blank, cluster=asked.cluster)
    return kept + [replace(blank, response=not_run(system, version, repeat)) for repeat in range(len(kept), repeats)]
