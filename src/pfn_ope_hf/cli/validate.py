"""`pfn-ope validate`."""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from ..readers.checks import join_warnings, left_out_warnings, reward_warnings
from ..readers.join import Join, is_judged
from ..readers.log import Log
from ..readers.records import show
from ..readers.study import check_estimable, load_study, load_systems
from ..report.wording import one_line
from . import options

SCHEMA_VERSION = 1


def add_parser(subparsers: options.Subparsers) -> None:
    summary = "say what is read, matched and left out, without loading a model"
    parser = subparsers.add_parser(
        "validate", help=summary, description=summary, usage="%(prog)s LOGGED [CANDIDATE ...] [options]"
    )
    parser.add_argument("--json", action="store_true", help="print only JSON, which lists every row left out")
    parser.add_argument("--by", metavar="COLUMN", help="also count the rows for each value of this column of LOGGED")
    options.add_input_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    sources = options.sources(arguments)
    logs: list[dict[str, Any]]
    history: list[dict[str, Any]] = []
    if sources.candidates or sources.history or sources.logged_system or sources.candidate_layout.columns:
        study = load_study(sources)
        check_estimable(study)
        logs = [_describe(study.logged) | {"warnings": study.warnings}]
        history = [
            _describe(past.log) | {"matched_prompts": past.prompts, "unused_rows": past.unused_rows, "warnings": []}
            for past in study.history
        ]
        candidates = [_describe(join.candidate) | _describe_join(join) for join in study.joins]
    else:
        logs = [_describe(log) | {"warnings": log.warnings + left_out_warnings(log)} for log in load_systems(sources)]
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
        "first_row": {"prompt": show(log.rows[0].prompt), "response": show(log.rows[0].response)},
        "empty_responses": sum(not row.response for row in log.rows),
        "rewards": rewards,
        "segments": Counter(row.segment for row in log.rows) if "segment" in log.columns else {},
        "left_out": [{"place": row.place, "reason": row.reason} for row in log.left_out],
    } | _describe_tools(log)


def _describe_tools(log: Log) -> dict[str, Any]:
    calls = Counter(tool for row in log.rows for tool in row.tools)
    return {"tool_calls": dict(calls.most_common())} if calls else {}


def _describe_join(join: Join) -> dict[str, Any]:
    return {
        "joined_on": join.on,
        "matched_prompts": join.prompts,
        "judge_used": is_judged(join.pairs),
        "unmatched_logged": [row.place for row in join.unmatched_logged],
        "unmatched_candidate": [row.place for row in join.unmatched_candidate],
        "warnings": join_warnings(join) + [w for reward in join.logged.rewards for w in reward_warnings(join, reward)],
    }


def _lines(file: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "columns", ", ".join(r if r == c else f"{r} from {show(c)}" for r, c in file["columns"].items())
    yield "first row", "{prompt} -> {response}".format(**file["first_row"])
    for reward in file["rewards"].values():
        spread = ", mean {mean:.6g}, from {min:.6g} to {max:.6g}".format(**reward) if reward["count"] else ""
        yield "reward", f"{show(reward['column'])} on {reward['count']:,} of {file['rows']:,} rows{spread}"
    if not file["rewards"]:
        yield "reward", "none"
    if file["empty_responses"]:
        yield "empty", f"{file['empty_responses']:,} response(s), which count as answers that say nothing"
    if "tool_calls" in file:
        yield "calls", ", ".join(f"{show(tool)} ({count:,})" for tool, count in file["tool_calls"].items())
    if file["segments"]:
        yield "segments", ", ".join(f"{show(name)} ({count:,})" for name, count in sorted(file["segments"].items()))
    if "joined_on" in file:
        judge = "; both sides have judge scores" if file["judge_used"] else ""
        yield "matched", f"{file['matched_prompts']:,} prompts, joined on the {file['joined_on']}{judge}"
    if "unused_rows" in file:
        yield (
            "matched",
            f"{file['matched_prompts']:,} prompts; {file['unused_rows']:,} row(s) are not used",
        )
    for warning in file["warnings"]:
        yield "warning", warning
