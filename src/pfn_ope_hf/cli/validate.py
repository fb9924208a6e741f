"""`pfn-ope validate`."""

import argparse
import json
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from statistics import fmean
from typing import Any

from ..amounts import counted
from ..modeling.errors import InputError
from ..readers.aligning import matched_prompts, pairs, unanswered, unmatched
from ..readers.checks import candidate_warnings, left_out_warnings
from ..readers.columns import plain
from ..readers.log import Log
from ..readers.records import show
from ..readers.sources import read_sources, read_systems
from ..report.wording import one_line
from ..table.direction import is_lower_better
from ..table.identity import shown
from . import options

SCHEMA_VERSION = 1
_DIRECTIONS = {
    True: "lower is better",
    False: "higher is better",
    None: "whether higher is better is not known: a verdict on it takes --maximise or --minimise",
}


def add_parser(subparsers: options.Subparsers) -> None:
    summary = "say what `decide` would read, match and leave out, without loading a model"
    parser = subparsers.add_parser(
        "validate", help=summary, description=summary, usage="%(prog)s LOGGED [CANDIDATE ...] [options]"
    )
    parser.add_argument("--json", action="store_true", help="print only JSON, which lists every row left out")
    parser.add_argument("--by", metavar="COLUMN", help="also count the rows for each value of this column of LOGGED")
    options.add_require_option(parser.add_argument)
    options.add_reward_options(parser)
    options.add_input_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    sources = options.sources(arguments, needs_rewards=False)
    logs: list[dict[str, Any]]
    history: list[dict[str, Any]] = []
    if sources.candidates or sources.history or sources.logged_system or sources.candidate_layout.columns:
        (logged, *others), warnings = read_sources(sources)
        logs = [_describe_logged(arguments, [logged, *others]) | {"warnings": warnings}]
        history = [
            _describe(past)
            | {"matched_prompts": matched_prompts(past), "unused_rows": len(unmatched(past)), "warnings": []}
            for past in others
            if past.is_history
        ]
        candidates = [_describe(log) | _describe_alignment(logged, log) for log in others if not log.is_history]
    else:
        logs = [
            _describe_logged(arguments, [log]) | {"warnings": log.warnings + left_out_warnings(log)}
            for log in read_systems(sources)
        ]
        candidates = []
    if arguments.json:
        document = {"schema_version": SCHEMA_VERSION, "logs": logs, "candidates": candidates, "history": history}
        print(json.dumps(document, indent=2))
        return 0
    for kind, files in (("Log", logs), ("Candidate", candidates), ("Past system", history)):
        for file in files:
            print(
                one_line(f"{kind} {file['name']}: {file['rows']:,} rows from {file['file']}, read as {file['format']}")
            )
            for label, text in _lines(file):
                print(f"  {label:<10}{one_line(text)}")
    return 0


def _describe_logged(arguments: argparse.Namespace, logs: list[Log]) -> dict[str, Any]:
    """Refuses what `decide` would, but for a direction in doubt: that is None, since the reward may not be chosen."""
    from ..readers.tables import stated_directions, to_table

    read, found = options.table_options(arguments, rewards := list(logs[0].rewards)), {}
    table = to_table(logs, replace(read, directions=dict.fromkeys(map(plain, rewards), False)))
    for name, reward in table.rewards.items():
        with suppress(InputError):
            stated = stated_directions(logs, read).get(plain(name))
            found[name] = is_lower_better(name, stated, reward.scores.T[: table.candidates.stop])
    described = _describe(logs[0])
    if rewards == ["reward"] and not described["rewards"]["reward"]["count"]:  # that name stands for the scorer's
        described["rewards"] = {}
    return described | {"lower_is_better": {reward: found.get(reward) for reward in rewards}}


def _describe(log: Log) -> dict[str, Any]:
    rewards = {}
    for name in dict.fromkeys([*log.rewards, *(name for row in log.rows for name in row.rewards)]):
        values = [row.rewards[name] for row in log.rows if name in row.rewards]
        rewards[name] = {"column": log.rewards.get(name, name), "count": len(values)}
        if values:
            rewards[name] |= {"mean": fmean(values), "min": min(values), "max": max(values)}
    return {
        "name": log.name,
        "file": str(log.path),
        "format": log.format,
        "rows": len(log.rows),
        "columns": log.columns,
        "first_row": {"prompt": show(log.rows[0].prompt), "response": show(shown(log.rows[0].response))},
        "empty_responses": sum(not row.response for row in log.rows),
        "rewards": rewards,
        "segments": Counter(row.segment for row in log.rows) if "segment" in log.columns else {},
        "left_out": [{"place": row.place, "reason": row.reason} for row in log.left_out],
    } | _describe_tools(log)


def _describe_tools(log: Log) -> dict[str, Any]:
    calls = Counter(tool for row in log.rows for tool in row.tools)
    return {"tool_calls": dict(calls.most_common())} if calls else {}


def _describe_alignment(logged: Log, candidate: Log) -> dict[str, Any]:
    return {
        "joined_on": candidate.joined_on,
        "matched_prompts": matched_prompts(candidate),
        "judge_used": any(not math.isnan(old.judge + new.judge) for old, new in pairs(logged, candidate)),
        "unmatched_logged": [row.place for row in unanswered(logged, candidate)],
        "unmatched_candidate": [row.place for row in unmatched(candidate)],
        "warnings": candidate_warnings(logged, candidate, logged.rewards),
    }


def _lines(file: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "columns", ", ".join(r if r == c else f"{r} from {show(c)}" for r, c in file["columns"].items())
    yield "first row", "{prompt} -> {response}".format(**file["first_row"])
    for name, reward in file["rewards"].items():
        spread = ", mean {mean:.6g}, from {min:.6g} to {max:.6g}".format(**reward) if reward["count"] else ""
        yield "reward", f"{show(reward['column'])} on {reward['count']:,} of {file['rows']:,} rows{spread}"
        if name in file.get("lower_is_better", ()):
            yield "", _DIRECTIONS[file["lower_is_better"][name]]
    if not file["rewards"]:
        yield "reward", "none"
    if file["empty_responses"]:
        yield "empty", f"{counted(file['empty_responses'], 'response')}; each counts as an answer that says nothing"
    if "tool_calls" in file:
        yield "calls", ", ".join(f"{show(tool)} ({count:,})" for tool, count in file["tool_calls"].items())
    if file["segments"]:
        yield "segments", ", ".join(f"{show(name)} ({count:,})" for name, count in sorted(file["segments"].items()))
    if "joined_on" in file:
        judge = "; both sides have judge scores" if file["judge_used"] else ""
        yield "matched", f"{file['matched_prompts']:,} prompts, joined on the {file['joined_on']}{judge}"
    if "unused_rows" in file:
        unused = counted(file["unused_rows"], "row is", "rows are")
        yield "matched", f"{file['matched_prompts']:,} prompts; {unused} not used"
    for warning in file["warnings"]:
        yield "warning", warning
