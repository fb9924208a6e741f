"""promptfoo's `--output` as CSV: the variables, then a column of outputs for each provider and prompt template."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...modeling.errors import InputError
from ...warning_codes import Code
from ..columns import plain
from ..records import Caveat, JsonObject, Record, show
from ..text import tidied, to_text
from .common import GRADER_FAILED, variables_text
from .promptfoo import GRADER_FAILURES, named_directions, variables_id

_OUTPUT_COLUMN = re.compile(r"\[([^\]]+)\] ?(.*)", re.DOTALL)  # [provider] template
_REPEAT_NUMBER = re.compile(r"\.\d+$")  # of a column whose name is used again
_DETAILS = (  # the columns that follow each column of outputs; the last are a red team's
    *("status", "score", "named_scores", "grader_reason", "comment"),
    *("messages", "redteamhistory", "redteamtreehistory", "pluginid", "strategyid", "sessionid", "sessionids"),
)
_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
# Older releases put all in one cell: the status, the scores in brackets, the output and the grader's reason.
_STATUS = re.compile(r"\[(PASS|FAIL|ERROR)\]\s*(?:\((-?[\d.]+)(?:, ([^\n]*?))?\)(?=\s|$))?\s*")
_REASON = re.compile(r"(?:^|\s*\n)(?:Pass|Fail) Reason: ")
_ESCAPED_FORMULA = re.compile(r"'(?=\s*[-+=@])")
_SOUNDS_BROKEN = re.compile(r"\berror\b|timed? ?out|rate.limit", re.IGNORECASE)
_MAY_BE_VOID = Caveat(
    Code.SUSPECT_SCORES,
    "the reason for a fail speaks of an error. The score counts, since promptfoo's CSV does not mark a "
    "grader's failure. Its JSON does, so export that",
)


class _Result(NamedTuple):
    status: str
    score: Any
    named_scores: JsonObject
    output: str
    reason: str


def recognises(fields: JsonObject) -> bool:
    outputs = [name for name in fields if _OUTPUT_COLUMN.fullmatch(name)]
    has_status = {"status", "grader_reason"} <= set(map(plain, fields))
    return any(has_status or _STATUS.match(str(fields[name])) for name in outputs)


def convert(records: list[Record]) -> Iterator[Record]:
    for record in records:
        variables, columns = _split(record.fields)
        description = variables.pop("Description", None)
        providers_differ = len({provider for provider, _, _ in columns}) == len(columns)
        if not columns:
            yield Record(record.place, {}, failure="no column is named as `[provider] prompt`")
        for index, (provider, template, cells) in enumerate(columns):
            result = _in_columns(cells) if "status" in cells else _in_one_cell(record, cells["output"])
            fields = {
                "prompt_id": variables_id({k: tidied(v) for k, v in variables.items()}) if variables else None,
                "prompt": _prompt(template, variables),
                "response": _unescaped(result.output),
                "system": provider if providers_differ else f"{provider} #{index}",
                "score": _score(result),
                "namedScores": result.named_scores,
                "vars": variables,
                "description": description,
            }
            failure = {"PASS": "", "FAIL": "", "ERROR": "promptfoo recorded an error"}.get(result.status, "no result")
            is_doubtful = result.status == "FAIL" and fields["score"] is not GRADER_FAILED
            caveat = _MAY_BE_VOID if is_doubtful and _SOUNDS_BROKEN.search(result.reason) else None
            fields |= {"error": result.reason} if caveat else {}  # which is asked about, beside the lowest score
            yield Record(record.place, fields, ("score",), failure, caveat, named_directions(fields, {}))


def _split(fields: JsonObject) -> tuple[JsonObject, list[tuple[str, str, dict[str, str]]]]:
    """The test's variables, and for each column of outputs its provider, its template and the cells that follow it."""
    variables: JsonObject = {}
    columns: list[tuple[str, str, dict[str, str]]] = []
    for name, value in fields.items():
        text = to_text(value)
        if header := _OUTPUT_COLUMN.fullmatch(name):
            columns.append((header[1], header[2], {"output": text}))
        elif (detail := _REPEAT_NUMBER.sub("", name)).startswith("Metric: ") and columns:
            columns[-1][2][detail] = tidied(text)
        elif plain(detail) in _DETAILS and columns:
            columns[-1][2][plain(detail)] = tidied(text)
        elif text.strip() and not name.startswith("Unnamed: "):  # pandas' index
            variables[name] = _unescaped(text)
    return variables, columns


def _in_columns(cells: dict[str, str]) -> _Result:
    named = {name.removeprefix("Metric: "): value for name, value in cells.items() if name.startswith("Metric: ")}
    return _Result(cells["status"].upper(), cells.get("score"), named, cells["output"], cells.get("grader_reason", ""))


def _in_one_cell(record: Record, cell: str) -> _Result:
    if not (cell := cell.strip()):
        return _Result("", None, {}, "", "")
    if not (status := _STATUS.match(cell)):
        raise InputError(
            f"{record.place}: the output {show(cell)} has no Status column after it, and does not start with [PASS], "
            "[FAIL] or [ERROR]. Keep the columns in promptfoo's order, or export JSON."
        )
    rest = cell[status.end() :]
    output, reason = rest, ""
    if marks := list(_REASON.finditer(rest)):
        output, reason = rest[: marks[-1].start()], rest[marks[-1].end() :]
    elif status[1] == "FAIL" and not status[2]:
        raise InputError(f"{record.place}: this CSV mixes the grader's reason with the output. Export JSON.")
    named = dict(pair.rpartition(": ")[::2] for pair in status[3].split(", ")) if status[3] else {}
    return _Result(status[1], status[2] or float(status[1] == "PASS"), named, output, reason)


def _score(result: _Result) -> Any:
    if result.status == "FAIL" and result.reason.startswith(GRADER_FAILURES):
        return GRADER_FAILED
    return None if result.reason.startswith("No assertions") else result.score


def _prompt(template: str, variables: JsonObject) -> str:
    """The header has the template's label, which is the template itself unless it was given a name."""
    used = set(_PLACEHOLDER.findall(template))
    if variables and not used & variables.keys():
        return variables_text(variables)
    return _PLACEHOLDER.sub(lambda found: variables.get(found[1], ""), template)


def _unescaped(text: str) -> str:
    """promptfoo puts an apostrophe before what a spreadsheet would take for a formula."""
    return text[1:] if _ESCAPED_FORMULA.match(text) else text
